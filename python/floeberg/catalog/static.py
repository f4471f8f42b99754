"""The read-only back end of `open_table`, for a table that is in no catalog."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, NoReturn

from floeberg._native import Storage
from floeberg.catalog.names import without_file_scheme
from floeberg.catalog.state import Identifier, TableState
from floeberg.catalog.store import TableStore
from floeberg.catalog.version_hint import HINT, is_outdated
from floeberg.errors import (
    CorruptFileError,
    InvalidArgumentError,
    NoSuchFileError,
    NoSuchTableError,
    StorageError,
    UnsupportedError,
)
from floeberg.spec.codec import decode_metadata
from floeberg.spec.metadata import TableMetadata
from floeberg.storage import open_storage
from floeberg.warn import warn

if TYPE_CHECKING:
    from floeberg.catalog.request import CommitRequest

_SUFFIXES = (".metadata.json", ".gz.metadata.json", ".metadata.json.gz")
_NUMBERED = re.compile(r"v?(\d{1,18})(?:-[^/]*?)?(?:\.gz)?\.metadata\.json(?:\.gz)?")
_MAX_SUSPECTS = 8


class StaticStore(TableStore):
    """A read-only table, found by its metadata file or its folder."""

    def __init__(
        self, location: str, properties: dict[str, str], relocate: dict[str, str] | None
    ) -> None:
        self._location = location
        self._properties = properties
        self._relocate = relocate
        is_local = location.startswith(("/", "file:")) and not properties and relocate is None
        # The caller gives the metadata's present location, so that is read without relocation.
        self._direct = _local_storage(os.getpid()) if is_local else open_storage(properties)
        self._storage = self._direct if relocate is None else open_storage(properties, relocate)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self._location, self._properties, self._relocate)

    def load(self, identifier: Identifier, known: TableState | None = None) -> TableState:
        location, listed = self._location, list[str]()
        if not location.endswith((".json", ".json.gz")):
            location, listed = _current_metadata(self._direct, location)
        if known is not None and known.metadata_location == location:
            return known
        metadata = decode_metadata(self._direct.read(location), location)
        if known is None or known.metadata.table_uuid != metadata.table_uuid:
            _warn_of_other_tables(self._direct, location, metadata, listed)
        name = (metadata.location.rstrip("/").rpartition("/")[2],)
        return TableState(name, metadata, location, self._storage, self._properties, self._relocate)

    def commit(self, request: CommitRequest) -> NoReturn:
        self.check_writable(request.base)

    def check_writable(self, state: TableState) -> NoReturn:
        raise UnsupportedError(
            f"{self._location} was opened without a catalog, and so is read-only; to change it, "
            "load it from its catalog, or give it one with catalog.register_table"
        )


@lru_cache(maxsize=1)
def _local_storage(process_id: int) -> Storage:
    """One shared storage for local tables. The argument gives a forked child its own."""
    return open_storage({})


def _current_metadata(storage: Storage, table_folder: str) -> tuple[str, list[str]]:
    """The metadata file to open, and a list of all the metadata files in its folder."""
    folders = [f"{table_folder}/metadata"]
    if table_folder.endswith("/metadata"):
        folders.append(table_folder)
    for folder in folders:
        hinted = _hinted(storage, folder)
        try:
            listed = _metadata_files(storage, folder)
        except (StorageError, UnsupportedError):
            # With a version hint, a table can be read without permission to list its folder.
            if hinted is None:
                raise
            listed = []
        if hinted and "-" in _name(hinted) and (later := _after_hint(folder, hinted, listed)):
            return later, listed
        if found := hinted or _highest(storage, folder, listed):
            return found, listed
    raise NoSuchTableError(f"no table at {table_folder}: it has no metadata/*.metadata.json")


def _after_hint(folder: str, hinted: str, listed: list[str]) -> str | None:
    """A catalog's later version, whose writer was killed before it set the hint, or sets none."""
    versions = _by_version([hinted, *listed])
    newest = versions[max(versions)] if versions else [hinted]
    return newest[0] if len(newest) == 1 and is_outdated(folder, newest[0]) else None


def _hinted(storage: Storage, folder: str) -> str | None:
    """The metadata file that `version-hint.text` leads to.

    The hint is not written atomically, so it is ignored if it is damaged or names no file.
    """
    try:
        hint = storage.read(f"{folder}/{HINT}").decode(errors="replace").strip()
    except NoSuchFileError:
        return None
    if not re.fullmatch(r"[\w.-]{1,200}", hint, re.ASCII):
        return None
    if not hint.isdigit():
        return _existing(storage, f"{folder}/{hint}", ("", *_SUFFIXES))
    version = int(hint)
    found = _existing(storage, f"{folder}/v{version}", _SUFFIXES)
    # The hint is written after the commit, and so may lag.
    while found and (later := _existing(storage, f"{folder}/v{version + 1}", _SUFFIXES)):
        found, version = later, version + 1
    return found


def _existing(storage: Storage, stem: str, suffixes: Sequence[str]) -> str | None:
    files = (stem + suffix for suffix in suffixes if (stem + suffix).endswith(_SUFFIXES))
    return next(filter(storage.exists, files), None)


def _metadata_files(storage: Storage, folder: str) -> list[str]:
    # The core lists into an Arrow batch, and importing pyarrow takes longer than planning a scan.
    if (path := without_file_scheme(folder)).startswith("/"):
        # If this fails, the core finds the folder empty or words the error.
        with suppress(OSError), os.scandir(path) as entries:
            names = [
                each.name for each in entries if each.name.endswith(_SUFFIXES) and each.is_file()
            ]
            return sorted(f"{folder}/{os.fsencode(n).decode(errors='replace')}" for n in names)
    import pyarrow.compute as pc

    listed = storage.list(folder, recursive=False)["location"]
    files = listed.filter(pc.match_substring(listed, ".metadata.json")).to_pylist()
    return sorted(file for file in files if file.endswith(_SUFFIXES))


def _name(location: str) -> str:
    return location.rpartition("/")[2]


def _by_version(files: Iterable[str]) -> dict[int, list[str]]:
    versions: dict[int, list[str]] = {}
    for location in files:
        if numbered := _NUMBERED.fullmatch(_name(location)):
            versions.setdefault(int(numbered[1]), []).append(location)
    return versions


def _highest(storage: Storage, folder: str, files: list[str]) -> str | None:
    """The metadata file with the highest version number. Raises if the choice is ambiguous."""
    versions = _by_version(files)
    if not versions:
        return None
    first, newest = versions[min(versions)], versions[max(versions)]
    # Only the catalog knows which table is meant, or which of two files was committed.
    for same_version in (newest, first):
        if len(same_version) > 1 and len(tables := _tables(storage, same_version)) > 1:
            raise InvalidArgumentError(
                f"{folder} holds the metadata of several tables, {_described(tables)}; open the "
                "metadata file that you mean"
            )
    if len(newest) > 1:
        raise InvalidArgumentError(f"cannot tell which is current; open one of {newest}")
    return newest[0]


def _warn_of_other_tables(
    storage: Storage, location: str, metadata: TableMetadata, files: list[str]
) -> None:
    """Warn if the folder also holds another table's metadata.

    A file that the table's log does not name is an older version, a failed commit, or another
    table's. There may be thousands, so only the most suspect are read: those with the lowest and
    highest version numbers, those that share a number, and those without a number.
    """
    own = {_name(location), *(_name(entry.metadata_file) for entry in metadata.metadata_log)}
    versions = _by_version(files)
    unknown = _by_version(file for file in files if _name(file) not in own)
    numbers = sorted(unknown)
    shared = [number for number in numbers if len(versions[number]) > 1][-_MAX_SUSPECTS:]
    suspects = [file for n in sorted({*numbers[:1], *shared, *numbers[-1:]}) for file in unknown[n]]
    unnumbered = (f for f in files if _name(f) not in own and not _NUMBERED.fullmatch(_name(f)))
    others = _tables(storage, [*islice(unnumbered, _MAX_SUSPECTS), *suspects])
    uuid = (metadata.table_uuid or "").lower()
    others.pop(uuid, None)
    if uuid and others:
        warn(
            f"{location.rpartition('/')[0]} holds the metadata of several tables: opened "
            f"{_described({uuid: location})}, not {_described(others)}. To choose, open a "
            "metadata file"
        )


def _tables(storage: Storage, files: Iterable[str]) -> dict[str, str]:
    """Map each table UUID in these files to the last file that has it. Skips unreadable files."""
    tables = {}
    for file in files:
        with suppress(CorruptFileError, StorageError, UnsupportedError):
            if uuid := decode_metadata(storage.read(file), file).table_uuid:
                tables[uuid.lower()] = file
    return tables


def _described(tables: Mapping[str, str]) -> str:
    return " and ".join(f"{uuid} (in {_name(file)})" for uuid, file in tables.items())
