"""A scan as the input of a query engine, which can push down a filter, columns and a limit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from weakref import WeakSet

import pyarrow as pa

from floeberg import _native
from floeberg.errors import FilterError, UnsupportedError
from floeberg.filters import Expression
from floeberg.scan.description import ScanDescription


class ScanSource:
    """Implements the protocol in `floeberg.engines.source`, which documents each member."""

    def __init__(self, scan: ScanDescription) -> None:
        self._scan = scan
        self.name = scan.state.name
        self.schema = scan.arrow_schema()
        self.compact_schema = scan.arrow_schema(compact=True)
        self._readers: WeakSet[_native.Reader] = WeakSet()

    def accepts(self, row_filter: Expression) -> bool:
        if self._scan.limit is not None:  # the engine's filter must be applied after the limit
            return False
        try:
            self._scan.bind(str(row_filter))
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
        with suppress(RuntimeError):  # another thread has just started a read
            for reader in self._readers:
                reader.stop()
