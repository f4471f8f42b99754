"""All that an engine needs of a table."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from floeberg.filters import Expression


class Source(Protocol):
    """Rows that stay the same however often they are read."""

    @property
    def name(self) -> str: ...

    @property
    def schema(self) -> pa.Schema: ...

    def accepts(self, row_filter: Expression) -> bool:
        """Whether `read` can apply this filter."""

    def read(
        self, row_filter: Expression | None, columns: Sequence[str], limit: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        """These top-level columns of exactly the rows that pass."""
