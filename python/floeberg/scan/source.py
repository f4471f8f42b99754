"""A scan as the source of an engine, which narrows it further."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakSet

import pyarrow as pa

from floeberg import _native
from floeberg.errors import FilterError, UnsupportedError
from floeberg.filters import Expression

if TYPE_CHECKING:
    from floeberg.scan.scan import Scan


class ScanSource:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self.name = scan._state.name
        self.schema = scan._schema()
        self.compact_schema = scan._schema(compact=True)
        self._readers: WeakSet[_native.Reader] = WeakSet()

    def accepts(self, row_filter: Expression) -> bool:
        if self._scan._limit is not None:  # the engine's filter comes after the limit
            return False
        try:
            self._scan._bind(str(row_filter))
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
        scan = self._scan if row_filter is None else self._scan.filter(row_filter)
        limit = min((n for n in (limit, scan._limit) if n is not None), default=None)
        # Two kinds of column cannot be asked for by name: a struct of which the scan selects only
        # some fields, and a column named "*".
        is_whole = {*scan._columns} <= {"*", *self.schema.names} and "*" not in columns
        names = columns if is_whole else scan._columns
        reader = scan._plan.read(
            names, limit=limit, case_sensitive=scan._case_sensitive, compact=compact
        )
        self._readers.add(reader)
        return reader if is_whole else (batch.select(columns) for batch in reader)

    def stop(self) -> None:
        with suppress(RuntimeError):  # another thread has just started a read
            for reader in self._readers:
                reader.stop()
