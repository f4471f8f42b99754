"""The inputs of a query engine, which can push down a filter, columns and a limit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol
from weakref import WeakSet

from floeberg import _native
from floeberg.errors import FilterError, UnsupportedError
from floeberg.filters import Expression
from floeberg.scan.description import ScanDescription

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_ROWS = 122_880


class Provider(Protocol):
    """Rows that stay the same however often an engine reads them.

    Attributes:
        name: The table's name, for error messages.
        schema: The columns.
        compact_schema: The same columns in the types that are cheapest to read, such as
            dictionaries.
    """

    name: str
    schema: pa.Schema
    compact_schema: pa.Schema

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
        """Read these top-level columns of exactly the rows that pass the filter."""

    def stop(self) -> None:
        """Interrupt the reads that other threads are doing. Repeat it until all have ended."""


class TableProvider:
    """Provides the rows of a scan."""

    def __init__(self, scan: ScanDescription) -> None:
        self.scan = scan
        self.name = scan.state.name
        self.schema = scan.arrow_schema()
        self.compact_schema = scan.arrow_schema(compact=True)
        self._readers: WeakSet[_native.Reader] = WeakSet()

    def accepts(self, row_filter: Expression) -> bool:
        if self.scan.limit is not None:  # the engine's filter must be applied after the limit
            return False
        try:
            self.scan.bind(row_filter)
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
        scan = self.scan if row_filter is None else self.scan.filtered(row_filter)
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
        with suppress(RuntimeError):  # another thread has just started a read
            for reader in self._readers:
                reader.stop()


class FrameProvider:
    """Provides a table in memory, or the streams of a function that starts again at each call.

    It applies no filter. With a `schema`, the function is not called until the rows are read.
    """

    def __init__(
        self,
        name: str,
        source: pa.Table | Callable[[], pa.RecordBatchReader],
        schema: pa.Schema | None = None,
    ) -> None:
        self.name = name
        self.row_count = None if callable(source) else len(source)
        self._open = source if callable(source) else lambda: source.to_reader(_BATCH_ROWS)
        self.schema = self.compact_schema = self._open().schema if schema is None else schema

    def accepts(self, row_filter: Expression) -> bool:
        return False

    def read(
        self,
        row_filter: Expression | None,
        columns: Sequence[str],
        limit: int | None = None,
        *,
        compact: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        for batch in self._open():
            yield batch.select(columns).slice(0, limit)
            if limit is not None and (limit := limit - len(batch)) <= 0:
                return

    def stop(self) -> None:
        pass


def empty_table(schema: pa.Schema) -> pa.Table:
    """Like `Schema.empty_table`, which fails on a uuid inside a struct, a list or a map."""
    import pyarrow as pa

    return pa.Table.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)
