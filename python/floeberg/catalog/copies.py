"""Recognizes a warehouse, or a table's folder, that was copied or moved on local disk.

Iceberg stores absolute paths, so the tables of a copy still name the files of the original. No
catalog records where it was made, but a copy shows itself: it holds a twin of a file that its
database or its metadata names in another folder.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from floeberg.catalog.state import TableState
from floeberg.errors import CatalogError, InvalidArgumentError, UnsupportedError
from floeberg.lazy import cached_property


class Copies:
    """Keeps an SQL catalog from changing the files of the warehouse that it was copied from.

    `database` is the catalog's SQLite file, if it has one. `read_pointers` gives the metadata
    locations in such a file.
    """

    def __init__(self, database: str | None, read_pointers: Callable[[Path], list[str]]) -> None:
        self._database = Path(database) if database else None
        self._read_pointers = read_pointers

    def relocation(self, metadata_location: str) -> dict[str, str] | None:
        """The path mapping that reads a table from this warehouse, if that is a copy."""
        if self._database and (original := _original_folder(self._database, metadata_location)):
            return _mapping(original, self._database.parent)
        return None

    def relocation_of_registered(self, table: TableState) -> dict[str, str] | None:
        """The same for a table that was registered by the metadata file in its copy."""
        file, recorded = _local(table.metadata_location or ""), _local(table.metadata.location)
        if file is None or recorded is None or file.parent.parent == recorded:
            return None
        if relocate := self.relocation(str(recorded / "metadata" / file.name)):
            return relocate
        snapshot = table.metadata.current_snapshot()
        listed = _local(snapshot.manifest_list or "") if snapshot else None
        if listed is None or listed.parent.parent != recorded:
            return None
        twin = file.with_name(listed.name)
        is_copy = os.path.exists(twin) and not (os.path.exists(listed) and twin.samefile(listed))
        return _mapping(recorded, file.parent.parent) if is_copy else None

    def check_writable(self, table: TableState) -> None:
        if table.relocate:
            raise _read_only(table, *next(iter(table.relocate.items())))
        database, file = self._database, table.metadata_location
        if database is None or file is None or _lies_in(file, database.parent):
            return
        # A commit during the copying leaves the copy with the table's earlier files only.
        for entry in table.metadata.metadata_log[:1]:
            if original := _original_folder(database, entry.metadata_file):
                raise _read_only(table, original, database.parent)
        # A table outside the folder was not copied with it, so both catalogs name the same files.
        for original in self._originals:
            folders = {at.rpartition("/")[0] for at in self._pointers_in(original, database)}
            if file.rpartition("/")[0] in folders:
                raise _read_only(table, original, database.parent)

    def check_new_folder(self, table: TableState) -> None:
        """The `location` of a copy's namespace still names a folder of the original."""
        location = table.metadata.location
        if self._database is None or _lies_in(location, self._database.parent):
            return
        for original in self._originals:
            if _lies_in(location, original):
                raise InvalidArgumentError(
                    f"table {table.name!r} would be stored in {original}, which this warehouse was "
                    "copied or moved from; give the table a location, or change its namespace's"
                )

    @cached_property
    def _originals(self) -> set[Path]:
        """The folders that this warehouse was copied from."""
        if (database := self._database) is None:
            return set()
        folders = (_original_folder(database, at) for at in self._read_pointers(database))
        return {folder for folder in folders if folder}

    def _pointers_in(self, folder: Path, database: Path) -> Iterable[str]:
        for file in _databases_like(database, folder):
            with suppress(CatalogError):  # It is some other program's database.
                yield from self._read_pointers(file)


def _original_folder(database: Path, metadata_location: str) -> Path | None:
    """The folder that the database's folder was copied or moved from, if this file shows one."""
    file, here = _local(metadata_location), database.parent
    if file is None:
        return None
    for old in file.parents:
        if old == here or not os.path.exists(here / file.relative_to(old)):
            continue
        if not os.path.exists(file):
            return old
        # A link or a second mount is another name for the same folder.
        if _databases_like(database, old) and not old.samefile(here):
            return old
    return None


def _databases_like(database: Path, folder: Path) -> list[Path]:
    """The files in `folder` that `database` could be a copy of. It may have been renamed since."""
    if os.path.exists(folder / database.name):
        return [folder / database.name]
    similar = folder.glob(f"*{database.suffix}") if database.suffix else []
    return [file for file in similar if file.is_file()]


def _local(location: str) -> Path | None:
    path = Path(location.removeprefix("file://").removeprefix("file:"))
    return path if path.is_absolute() else None


def _lies_in(location: str, folder: Path) -> bool:
    return (path := _local(location)) is not None and path.is_relative_to(folder)


def _mapping(original: Path, here: Path) -> dict[str, str]:
    return {str(original): str(here), "*": "*"}


def _read_only(table: TableState, original: Path | str, here: Path | str) -> UnsupportedError:
    return UnsupportedError(
        f"table {table.name!r} is read-only here: the folder {here} was copied or moved from "
        f"{original}, and a change would write and delete the files of the original. If it was "
        f"moved, move it back or make {original} a symbolic link to it. Otherwise copy the rows "
        "into a new table, with catalog.write(new_name, table.scan())"
    )
