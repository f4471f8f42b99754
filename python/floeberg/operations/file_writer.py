"""Writes data files in one process, so that another process can commit them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from floeberg import _native, convert, load
from floeberg.catalog.portable import PortableFiles
from floeberg.catalog.state import TableState
from floeberg.commit import TableStore, reload
from floeberg.commit.cleanup import Custody
from floeberg.errors import InvalidArgumentError
from floeberg.operations.data_files import joined
from floeberg.spec.schema import Schema

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from floeberg.load import ReadOptions


@dataclass(eq=False)
class WrittenFiles:
    """Data files that a `FileWriter` has written, and that are not yet part of the table.

    It can be pickled. Pass it to `Table.append_files` to commit the files.
    """

    _table: str = field(repr=False)
    _files: _native.Files = field(repr=False)
    _schema: bytes = field(repr=False)
    _table_time_ms: int = field(repr=False)
    """When the table was last changed before the files were written."""
    _written_ns: int = field(default_factory=time.time_ns, repr=False)
    _custody: Custody = field(default_factory=Custody, repr=False)

    @property
    def paths(self) -> list[str]:
        """The locations of the files."""
        return self._files.paths()

    @property
    def record_count(self) -> int:
        """The number of rows in all the files together."""
        return self._files.record_count

    def __repr__(self) -> str:
        return f"WrittenFiles({len(self._files):,} files, {self.record_count:,} rows)"


class FileWriter:
    """Writes a table's data files without contacting its catalog.

    `Table.file_writer` makes one. It can be pickled and sent to other processes, whose results
    are then committed together with `Table.append_files`. The pickle holds the table's storage
    settings, including any keys.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1]})
        >>> writer = table.file_writer()
        >>> parts = [writer.write({"id": [2, 3]}), writer.write({"id": [4]})]
        >>> _ = table.append_files(parts)
        >>> table.scan().count()
        4
    """

    def __init__(self, state: TableState, store: TableStore | None = None) -> None:
        self._catalog = None if store is None else (store, state)
        self._table_time_ms = state.metadata.last_updated_ms
        self._table = _identity(state)
        self._portable = PortableFiles(state)
        self._schema = state.metadata.schema().to_json()

    def write(self, df: object, **options: Unpack[ReadOptions]) -> WrittenFiles:
        """Write rows to new data files. If this fails, it leaves no file behind.

        Args:
            df: The rows, in any form that `Table.append` takes.
            **options: How to read the input, such as `delimiter` or `encoding`. See `ReadOptions`.

        Returns:
            The files, which readers do not see until `Table.append_files` commits them.

        Raises:
            SchemaError: If a column or a value does not fit the table's schema.
            InvalidArgumentError: If the input cannot be read as rows, or an option is invalid.
            NoSuchFileError: If an input file does not exist.
            StorageError: If a file cannot be written.
        """
        schema, writer = Schema.from_json(self._schema), self._portable.files.writer()
        truncate = bool(options.get("truncate_nanoseconds"))
        storage = self._catalog[1].input_storage if self._catalog else self._portable.storage
        try:
            reader = load.open_input(df, schema=schema, storage=storage, **options)
            for batch in convert.conform(reader, schema, truncate_nanoseconds=truncate):
                writer.write(batch)
            return WrittenFiles(self._table, writer.finish(), self._schema, self._table_time_ms)
        except BaseException:
            writer.abort()
            raise

    def discard(self, files: WrittenFiles) -> None:
        """Delete written files that will never be committed.

        A writer that was unpickled cannot ask the catalog whether the files were committed. If
        another process knows of them, it therefore warns, and leaves them to `remove_orphans`. A
        forked child does not delete files that it inherited, because its parent may still commit
        them.

        Args:
            files: The result of one call of `write`.

        Raises:
            InvalidArgumentError: If the files are committed or may yet be, or belong to another
                table.
            StorageError: If a file cannot be deleted.
        """
        if not isinstance(files, WrittenFiles):
            raise InvalidArgumentError(
                f"discard takes the result of one call of write, not a {type(files).__name__}"
            )
        if files._table != self._table:
            raise InvalidArgumentError(f"cannot discard {files}: they are another table's")
        paths = files.paths
        ask = partial(_is_any_committed, *self._catalog, paths) if self._catalog else None
        files._custody.discard(self._portable.storage, paths, ask)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_catalog": None}


def gather(state: TableState, parts: Sequence[WrittenFiles]) -> _native.Files:
    """Join the parts into one list, after checking that they are this table's and are distinct."""
    for part in parts:
        if not isinstance(part, WrittenFiles):
            raise InvalidArgumentError(
                f"append_files takes what a FileWriter has written, not a {type(part).__name__}; "
                "add_files adopts other Parquet files"
            )
        if part._table != _identity(state):
            raise InvalidArgumentError(f"{part} were written for another table than {state.name!r}")
    files = joined([part._files for part in parts])
    if len(files.paths()) < len(files):
        raise InvalidArgumentError("the same written files are given twice")
    return files


def _is_any_committed(store: TableStore, known: TableState, paths: list[str]) -> bool:
    now = reload(store, known)
    sweep = _native.Sweep(now.files)
    sweep.consider([(path, 0) for path in paths], False)
    sweep.spare(now.files, msgspec.json.encode(now.metadata.snapshots), [])
    return len(sweep.unreachable()) < len(paths)


def _identity(state: TableState) -> str:
    return (state.metadata.table_uuid or state.metadata.location).lower()
