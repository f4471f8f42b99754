"""Data files that are written in one process and committed in another."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import TYPE_CHECKING

from floeberg import _native, ingest
from floeberg.errors import InvalidArgumentError
from floeberg.metadata.portable import PortableFiles
from floeberg.metadata.state import TableState
from floeberg.schema import Schema

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from floeberg.ingest import ReadOptions


@dataclass(frozen=True, eq=False)
class WrittenFiles:
    """Data files that no snapshot has yet. It can be pickled; `append_files` commits it."""

    _table: str = field(repr=False)
    _files: _native.Files = field(repr=False)

    @property
    def paths(self) -> list[str]:
        """Where the files are."""
        return self._files.paths()

    @property
    def record_count(self) -> int:
        """How many rows they hold."""
        return self._files.record_count

    def __repr__(self) -> str:
        return f"WrittenFiles({len(self._files):,} files, {self.record_count:,} rows)"


class FileWriter:
    """Writes a table's data files without its catalog. Made by `Table.file_writer`.

    It can be pickled, and then holds the storage settings of its table, keys included.
    """

    def __init__(self, state: TableState) -> None:
        self._table = _identity(state)
        self._portable = PortableFiles(state)
        self._schema = state.metadata.schema().to_json()

    def write(self, df: object, **options: Unpack[ReadOptions]) -> WrittenFiles:
        """Write whatever `Table.append` takes into new files. A failure leaves none behind."""
        return self._write([df], options)

    def discard(self, files: WrittenFiles) -> None:
        """Delete files that have not been committed, and never will be."""
        self._portable.storage.delete(files.paths)

    def _write(self, inputs: Iterable[object], options: ReadOptions) -> WrittenFiles:
        schema, writer = Schema.from_json(self._schema), self._portable.files.writer()
        truncate = bool(options.get("truncate_nanoseconds"))
        try:
            for df in inputs:
                reader = ingest.open_input(df, schema=schema, **options)
                for batch in ingest.conform(reader, schema, truncate_nanoseconds=truncate):
                    writer.write(batch)
            return WrittenFiles(self._table, writer.finish())
        except BaseException:
            writer.abort()
            raise


def gather(state: TableState, written: WrittenFiles | Iterable[WrittenFiles]) -> _native.Files:
    """All the files as one list, once they are known to be this table's and to be distinct."""
    parts = [*written] if isinstance(written, Iterable) else [written]
    for part in parts:
        if not isinstance(part, WrittenFiles):
            raise InvalidArgumentError(
                f"append_files takes what a FileWriter has written, not a {type(part).__name__}; "
                "add_files adopts other Parquet files"
            )
        if part._table != _identity(state):
            raise InvalidArgumentError(f"{part} were written for another table than {state.name!r}")
    lists = [part._files for part in parts] or [_native.Files()]
    while len(lists) > 1:  # in pairs, because each sum is a copy
        lists = [reduce(add, lists[at : at + 2]) for at in range(0, len(lists), 2)]
    if len(lists[0].paths()) < len(lists[0]):
        raise InvalidArgumentError("the same written files are given twice")
    return lists[0]


def _identity(state: TableState) -> str:
    return (state.metadata.table_uuid or state.metadata.location).lower()
