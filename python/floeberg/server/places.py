"""Decides which locations a client may give to a table or a view.

A new one gets a folder directly in its namespace's folder, which nothing else uses. Whatever its
metadata names must lie in that folder. So a client cannot make the server read, write, delete or
sign anywhere else. Locations that were set without the server are trusted.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from floeberg import _native
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import absolute, dotted
from floeberg.catalog.state import Identifier, TableState
from floeberg.server.access import Client, Level
from floeberg.server.refusals import bad_request, forbidden
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.view import ViewMetadata
from floeberg.storage import open_storage

_Metadata = TableMetadata | ViewMetadata
_FOLDER_KEYS = tuple(
    f"write.{name}.path" for name in ("data", "metadata", "object-storage", "folder-storage")
)
_LONGEST_LOCATION = 900
"""In bytes. It leaves room for a metadata file's name in an SQL catalog's column."""
_LONGEST_STEP = 255


def is_metadata_file(location: str) -> bool:
    return location.endswith((".metadata.json", ".metadata.json.gz"))


def confined(state: TableState) -> TableState:
    """The table with a storage that reaches only its own folders."""
    return replace(state, storage=state.storage.within(_folders(state.metadata)))


def make_folders(table: TableMetadata) -> None:
    """Create a new table's folders on local disk, because DuckDB's writer does not."""
    if path := local_path(table.location):
        for name in ("data", "metadata"):
            with suppress(OSError):  # The first write reports the cause.
                os.makedirs(os.path.join(path, name), exist_ok=True)


class Places:
    """`allowed` are further folders, in which admins of the whole catalog may put anything."""

    def __init__(self, backend: Backend, allowed: Sequence[str | os.PathLike[str]]) -> None:
        self._backend, self._allowed = backend, [*map(absolute, allowed)]
        self._storage = open_storage(backend.properties)
        warehouse = backend.warehouse_folder
        self._roots = [warehouse, *self._allowed] if warehouse else self._allowed

    def check_change(
        self,
        client: Client,
        name: Identifier,
        old: _Metadata | None,
        new: _Metadata,
        *,
        is_folder_new: bool,
    ) -> None:
        """Check what `new` names and `old` does not, and with `is_folder_new` its location."""
        known = {*_named(old)} if old else set()
        if is_folder_new:
            self.check_new_folder(client, name[:-1], new.location)
        own = [new.location, *(_folders(old) if old else ()), *self._allowed_for(client)]
        self._check_inside({*_named(new)} - known, own, f"the folder of {dotted(name)!r}")
        # The server is about to write there, and a link may have appeared since the last commit.
        folder = new.properties.get("write.metadata.path") or f"{new.location}/metadata"
        if new.location and not self._holds(own, folder):
            raise forbidden(f"{folder!r} leads out of the folder of {dotted(name)!r}")

    def check_new_folder(self, client: Client, namespace: Identifier, location: str) -> None:
        location = _well_formed(location).rstrip("/")
        parent, _, last = location.rpartition("/")
        is_plain = last not in (".", "..") and not os.path.islink(local_path(location) or "")
        if is_plain and self._holds(self._allowed_for(client), parent):
            return
        folder = self._backend.folder_of(namespace)
        if not (
            is_plain and folder and self._holds([folder], parent) and self._holds([parent], folder)
        ):
            where = f"a folder directly in {folder!r}" if folder else "allowed by the server"
            raise forbidden(f"the location {location!r} must be {where}")
        if any(map(is_metadata_file, self._storage.list(location)["location"].to_pylist())):
            raise forbidden(f"the location {location!r} holds another table or view")

    def check_namespace_folder(self, client: Client, location: str) -> None:
        client.require(Level.ADMIN, (), "setting a namespace's location")
        self._check_inside({location}, self._roots, "the warehouse")

    def check_staged_file(self, client: Client, namespace: Identifier, location: str) -> None:
        """Check a file of a table that is not created yet, and so has only a new folder."""
        if self._holds(self._allowed_for(client), location):
            return
        folder = self._backend.folder_of(namespace)
        depth = folder.count("/") if folder else 0
        own = "/".join(location.split("/")[: depth + 2])
        self.check_new_folder(client, namespace, own)
        self._check_inside({location}, [own], "the new table's folder")

    def read_to_register(self, client: Client, location: str) -> bytes:
        """Registering could reach any table's folder, so it is not granted by namespace."""
        client.require(Level.ADMIN, (), "registering")
        self._check_inside({location}, self._roots, "the warehouse")
        if not is_metadata_file(location):
            raise bad_request(f"{location!r} is not named like a metadata file")
        return self._storage.read(location)

    def check_registered(self, location: str, metadata: _Metadata) -> None:
        parent = metadata.location.rstrip("/").rpartition("/")[0]
        self._check_inside({metadata.location, parent}, self._roots, "the warehouse")
        log = metadata.metadata_log if isinstance(metadata, TableMetadata) else ()
        named = {location, *_named(metadata), *(entry.metadata_file for entry in log)}
        self._check_inside(named, [metadata.location, *self._allowed], repr(metadata.location))

    def _allowed_for(self, client: Client) -> list[str]:
        return self._allowed if client.may(Level.ADMIN, ()) else []

    def _holds(self, folders: Sequence[str], location: str) -> bool:
        return self._storage.within(folders).reaches(location)

    def _check_inside(self, locations: set[str], folders: Sequence[str], what: str) -> None:
        for location in sorted(locations):
            if not self._holds(folders, _well_formed(location)):
                raise forbidden(f"{location!r} lies outside {what}")


def _folders(metadata: _Metadata) -> list[str]:
    return [metadata.location, *filter(None, map(metadata.properties.get, _FOLDER_KEYS))]


def _named(metadata: _Metadata) -> Iterator[str]:
    """The folders and files that the metadata names, besides its location and its log."""
    keys = (*_FOLDER_KEYS, _native.INDEX_LOCATION_PROPERTY)
    yield from filter(None, map(metadata.properties.get, keys))
    if isinstance(metadata, TableMetadata):
        for snapshot in metadata.snapshots:
            yield from filter(None, [snapshot.manifest_list, *(snapshot.manifests or ())])
        for file in (*metadata.statistics, *metadata.partition_statistics):
            yield str(file.get("statistics-path"))


def _well_formed(location: str) -> str:
    encoded = location.encode()
    if len(encoded) > _LONGEST_LOCATION or max(map(len, encoded.split(b"/"))) > _LONGEST_STEP:
        raise bad_request(
            f"a location is limited to {_LONGEST_LOCATION} bytes, and each name in it to "
            f"{_LONGEST_STEP}"
        )
    if re.search(r"[\x00-\x1f\x7f]", location):
        raise bad_request(f"the location {location!r} has a control character")
    return location


def local_path(location: str) -> str | None:
    path = re.sub("(?i)^file:(//(localhost)?)?", "", location)
    return None if "://" in path else path
