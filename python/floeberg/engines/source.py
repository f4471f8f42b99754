"""All that an engine needs of a table."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from floeberg.filters import Expression


def no_rows(schema: pa.Schema) -> pa.Table:
    """`Schema.empty_table` fails on a uuid inside a struct, a list or a map."""
    return pa.Table.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)


class Source(Protocol):
    """Rows that stay the same however often they are read."""

    @property
    def name(self) -> str: ...

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def compact_schema(self) -> pa.Schema:
        """The same columns in the types that are cheapest to read, such as dictionaries."""

    def accepts(self, row_filter: Expression) -> bool:
        """Whether `read` can apply this filter."""

    def read(
        self,
        row_filter: Expression | None,
        columns: Sequence[str],
        limit: int | None = None,
        *,
        compact: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        """These top-level columns of exactly the rows that pass."""

    def stop(self) -> None:
        """Interrupt the reads under way in other threads. Repeat it until they have all ended."""
