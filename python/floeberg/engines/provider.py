"""A scan as the input of a query engine, which can push down a filter, columns and a limit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakSet

from floeberg import _native
from floeberg.errors import FilterError, UnsupportedError
from floeberg.filters import Expression
from floeberg.scan.description import ScanDescription

if TYPE_CHECKING:
    import pyarrow as pa


class TableProvider:
    """The rows of a scan, which stay the same however often an engine reads them.

    Attributes:
        name: The table's name, for error messages.
        schema: The columns of the scan.
        compact_schema: The same columns in the types that are cheapest to read, such as
            dictionaries.
    """

    def __init__(self, scan: ScanDescription) -> None:
        self._scan = scan
        self.name = scan.state.name
        self.schema = scan.arrow_schema()
        self.compact_schema = scan.arrow_schema(compact=True)
        self._readers: WeakSet[_native.Reader] = WeakSet()

    def accepts(self, row_filter: Expression) -> bool:
        """Whether `read` can apply this filter."""
        if self._scan.limit is not None:  # the engine's filter must be applied after the limit
            return False
        try:
            self._scan.bind(row_filter)
        except (FilterError, UnsupportedError):
            return False
        return True

    def read(
        self,
        row_filter: Expression | None,
        columns: Sequence[str],
        limit: int | None = None,
        *,
        compact: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        """Read these top-level columns of exactly the rows that pass the filter."""
        scan = self._scan if row_filter is None else self._scan.filtered(row_filter)
        limit = min((n for n in (limit, scan.limit) if n is not None), default=None)
        # Two kinds of column cannot be asked for by name: a struct of which the scan selects only
        # some fields, and a column named "*". Then read all of the scan's columns, and drop some.
        by_name = {*scan.columns} <= {"*", *self.schema.names} and "*" not in columns
        names = columns if by_name else scan.columns
        reader = scan.plan.read(
            names, limit=limit, case_sensitive=scan.case_sensitive, compact=compact
        )
        self._readers.add(reader)
        return reader if by_name else (batch.select(columns) for batch in reader)

    def stop(self) -> None:
        """Interrupt the reads that other threads are doing. Repeat it until all have ended."""
        with suppress(RuntimeError):  # another thread has just started a read
            for reader in self._readers:
                reader.stop()


def empty_table(schema: pa.Schema) -> pa.Table:
    """Like `Schema.empty_table`, which fails on a uuid inside a struct, a list or a map."""
    import pyarrow as pa

    return pa.Table.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)
