"""Recognizes a warehouse, or a table's folder, that was copied or moved on local disk.

Iceberg stores absolute paths, so the tables of a copy still name the files of the original. No
catalog records the folder that it was created in. But a copy can be recognized: its database or
metadata names a file in another folder, and the copy has its own file at the same relative path.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from floeberg.catalog.names import without_file_scheme
from floeberg.catalog.state import Kind, TableState, ViewState
from floeberg.errors import CatalogError, InvalidArgumentError, UnsupportedError
from floeberg.lazy import cached_property

_REMEDY = "To make it writable here, call catalog.relocate() or run `floeberg relocate`"


class CopyGuard:
    """Keeps an SQL catalog from changing the files of the warehouse that it was copied from.

    `database` is the catalog's SQLite file, if it has one. `read_pointers` lists the metadata
    locations that such a file records.
    """

    def __init__(self, database: str | None, read_pointers: Callable[[Path], list[str]]) -> None:
        self._database = Path(database) if database else None
        self._read_pointers = read_pointers

    def relocation(self, metadata_location: str) -> dict[str, str] | None:
        """If this warehouse is a copy, the mapping from the table's recorded paths to its own."""
        if self._database and (original := _original_folder(self._database, metadata_location)):
            return _mapping(original, self._database.parent)
        return None

    def relocation_of_registered(self, table: TableState) -> dict[str, str] | None:
        """Like `relocation`, for a copied table folder that was registered in the catalog."""
        file, recorded = (
            local_path(table.metadata_location or ""),
            local_path(table.metadata.location),
        )
        if file is None or recorded is None or file.parent.parent == recorded:
            return None
        if file.parent == local_path(table.metadata.properties.get("write.metadata.path", "")):
            return None
        if relocate := self.relocation(str(recorded / "metadata" / file.name)):
            return relocate
        snapshot = table.metadata.current_snapshot()
        manifest_list = local_path(snapshot.manifest_list or "") if snapshot else None
        if manifest_list is None or manifest_list.parent.parent != recorded:
            return None
        copied = file.with_name(manifest_list.name)
        is_copy = os.path.exists(copied) and not (
            os.path.exists(manifest_list) and copied.samefile(manifest_list)
        )
        return _mapping(recorded, file.parent.parent) if is_copy else None

    def check_writable(self, table: TableState) -> None:
        """Raise if a commit to this table would change the files of the original warehouse."""
        if table.relocate:
            raise _read_only(table, *next(iter(table.relocate.items())))
        database, file = self._database, table.metadata_location
        if database is None or file is None or _lies_in(file, database.parent):
            return
        # If a commit happened during the copying, the copy may have only the table's older files.
        for entry in table.metadata.metadata_log[:1]:
            if original := _original_folder(database, entry.metadata_file):
                raise _read_only(table, original, database.parent)
        # A table outside the folder was not copied with it, so both catalogs name the same files.
        for original in self._originals:
            folders = {at.rpartition("/")[0] for at in self._pointers_in(original, database)}
            if file.rpartition("/")[0] in folders:
                raise _read_only(table, original, database.parent)

    def check_view_writable(self, view: ViewState) -> None:
        """Raise if a commit to this view would write into the original warehouse."""
        if relocate := self.relocation(view.metadata_location):
            raise UnsupportedError(
                f"view {view.name!r} is read-only here, since this warehouse was copied or moved "
                f"from {next(iter(relocate))}. {_REMEDY}"
            )

    def check_new_folder(self, location: str, kind: Kind, name: str) -> None:
        """Raise if a copied namespace's `location` would put a new folder in the original."""
        if self._database is None or _lies_in(location, self._database.parent):
            return
        for original in self._originals:
            if _lies_in(location, original):
                raise InvalidArgumentError(
                    f"{kind} {name!r} would be stored in {original}, which this warehouse was "
                    f"copied or moved from. {_REMEDY}; or give the {kind} a location"
                )

    def moves(self) -> dict[str, str]:
        """Map each folder that this warehouse was copied or moved from to its own."""
        self.forget()
        here = self._database.parent if self._database else None
        # Of two folders that lie in each other, the inner one must match first.
        return {str(original): str(here) for original in sorted(self._originals, reverse=True)}

    def forget(self) -> None:
        """Find out again where the warehouse came from, since its tables have been relocated."""
        vars(self).pop("_originals", None)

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
    """The folder that the database's folder was copied or moved from, judging by one table."""
    file, here = local_path(metadata_location), database.parent
    if file is None:
        return None
    for depth in range(1, len(file.parts)):
        if not os.path.exists(os.sep.join([str(here), *file.parts[-depth:]])):
            continue
        if (old := file.parents[depth - 1]) == here:
            continue
        if not os.path.exists(file):
            return old
        # A symbolic link or a second mount is the same folder, and not a copy.
        if _databases_like(database, old) and not old.samefile(here):
            return old
    return None


def _databases_like(database: Path, folder: Path) -> list[Path]:
    """The files in `folder` that `database` could be a copy of. It may have been renamed since."""
    if os.path.exists(folder / database.name):
        return [folder / database.name]
    similar = folder.glob(f"*{database.suffix}") if database.suffix else []
    return [file for file in similar if file.is_file()]


def local_path(location: str) -> Path | None:
    """The absolute path that a location names, or None if it is not on the local disk."""
    path = Path(without_file_scheme(location))
    return path if path.is_absolute() else None


def _lies_in(location: str, folder: Path) -> bool:
    return (path := local_path(location)) is not None and path.is_relative_to(folder)


def _mapping(original: Path, here: Path) -> dict[str, str]:
    return {str(original): str(here), "*": "*"}


def _read_only(table: TableState, original: Path | str, here: Path | str) -> UnsupportedError:
    return UnsupportedError(
        f"table {table.name!r} is read-only here: the folder {here} was copied or moved from "
        f"{original}, and a change would write and delete the files of the original. "
        f"{_REMEDY}. If it was moved, making {original} a symbolic link to it works too"
    )
