"""Reading a table that is in no catalog."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NoReturn

from floeberg._native import Storage
from floeberg.catalog.names import absolute
from floeberg.errors import (
    CorruptFileError,
    InvalidArgumentError,
    NoSuchFileError,
    NoSuchTableError,
    UnsupportedError,
)
from floeberg.metadata.codec import decode_metadata
from floeberg.metadata.properties import as_strings
from floeberg.metadata.requirements import Requirement
from floeberg.metadata.state import Identifier, TableState
from floeberg.metadata.updates import Update
from floeberg.storage import open_storage
from floeberg.table import Table

_SUFFIXES = (".metadata.json", ".gz.metadata.json", ".metadata.json.gz")
_NUMBERED = re.compile(r"v?(\d{1,18})(?:-[^/]*?)?(?:\.gz)?\.metadata\.json(?:\.gz)?")


def open_table(
    location: str | os.PathLike[str],
    properties: Mapping[str, object] | None = None,
    *,
    relocate: Mapping[str, str | os.PathLike[str]] | None = None,
) -> Table:
    """Open a table for reading, by its metadata file or its folder.

    In a folder, `version-hint.text` names the version; without one, the highest-numbered metadata
    file is taken. `properties` are storage settings, such as `s3.endpoint`. `relocate` maps the
    path prefixes that the table records to where the files are now; any other path is an error.
    """
    moved = None
    if relocate is not None:
        moved = {os.fspath(old): absolute(new) for old, new in relocate.items()}
    store = _StaticStore(absolute(location), as_strings(properties, "storage properties"), moved)
    return Table(store, store._load(()))


class _StaticStore:
    def __init__(
        self, location: str, properties: dict[str, str], relocate: dict[str, str] | None
    ) -> None:
        self._location = location
        self._properties = properties
        self._relocate = relocate
        # The caller names the metadata by where it is now, so that path is not relocated.
        is_local = location.startswith(("/", "file:")) and not properties and relocate is None
        self._direct = _local_storage(os.getpid()) if is_local else open_storage(properties)
        self._storage = self._direct if relocate is None else open_storage(properties, relocate)

    def _load(self, identifier: Identifier, known: TableState | None = None) -> TableState:
        location = self._location
        if not location.endswith((".json", ".json.gz")):
            location = _current_metadata(self._direct, location)
        if known is not None and known.metadata_location == location:
            return known
        metadata = decode_metadata(self._direct.read(location), location)
        name = (metadata.location.rstrip("/").rpartition("/")[2],)
        return TableState(name, metadata, location, self._storage, self._properties, self._relocate)

    def _commit(
        self, base: TableState, requirements: Sequence[Requirement], updates: Sequence[Update]
    ) -> NoReturn:
        self._check_writable(base)

    def _check_writable(self, state: TableState) -> NoReturn:
        raise UnsupportedError(
            f"{self._location} was opened without a catalog, and so is read-only; to change it, "
            "load it from its catalog, or give it one with catalog.register_table"
        )


@lru_cache(maxsize=1)
def _local_storage(process_id: int) -> Storage:
    return open_storage({})


def _current_metadata(storage: Storage, table_folder: str) -> str:
    folders = [f"{table_folder}/metadata"]
    if table_folder.endswith("/metadata"):
        folders.append(table_folder)
    for folder in folders:
        if found := _hinted(storage, folder) or _highest(storage, folder):
            return found
    raise NoSuchTableError(f"no table at {table_folder}: it has no metadata/*.metadata.json")


def _hinted(storage: Storage, folder: str) -> str | None:
    """A hint is not written atomically, so one that is damaged or names no file counts as none."""
    try:
        hint = storage.read(f"{folder}/version-hint.text").decode(errors="replace").strip()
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


def _highest(storage: Storage, folder: str) -> str | None:
    import pyarrow.compute as pc

    listed = storage.list(folder, recursive=False)["location"]
    versions: dict[int, list[str]] = {}
    for location in listed.filter(pc.match_substring(listed, ".metadata.json")).to_pylist():
        if numbered := _NUMBERED.fullmatch(location.rpartition("/")[2]):
            versions.setdefault(int(numbered[1]), []).append(location)
    if not versions:
        return None
    newest = sorted(versions[max(versions)])
    # Only the catalog knows which of two rivals was committed, or which table is meant.
    if len(newest) > 1:
        raise InvalidArgumentError(f"cannot tell which is current; open one of {newest}")
    if len(versions[min(versions)]) > 1:
        _check_one_table(storage, folder, versions[min(versions)])
    return newest[0]


def _check_one_table(storage: Storage, folder: str, first_versions: list[str]) -> None:
    try:
        tables = {decode_metadata(storage.read(file), file).table_uuid for file in first_versions}
    except (CorruptFileError, NoSuchFileError):
        return
    if len(tables) > 1:
        raise InvalidArgumentError(
            f"{folder} holds the metadata of several tables; open the metadata file that you mean"
        )
