"""Decides which locations a client may give to a table or a view.

A new one gets a folder directly in its namespace's folder, and whatever its metadata names must lie
in there. So a client cannot make the server read, write, delete or sign anywhere else. Locations
that were set without the server are trusted.

A table's folder must be empty at first. Until the table has a metadata file, an empty marker file
shows whose folder it is. Admins of the whole catalog need no marker, as they may reach every table.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec

from floeberg import _native
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import absolute, dotted
from floeberg.catalog.state import Identifier, TableState
from floeberg.server.access import Client, Level
from floeberg.server.refusals import bad_request, forbidden
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.properties import FOLDER_PROPERTIES, metadata_folder
from floeberg.spec.view import ViewMetadata
from floeberg.storage import open_storage

_Metadata = TableMetadata | ViewMetadata
_LONGEST_LOCATION = 900
"""In bytes. It leaves room for a metadata file's name in an SQL catalog's column."""
_LONGEST_STEP = 255
_MARKER_SUFFIX = ".staged"


def is_metadata_file(location: str) -> bool:
    return location.endswith((".metadata.json", ".metadata.json.gz"))


def is_written_by_server(location: str) -> bool:
    """These files say which folders are a table's, so no client may write one."""
    return is_metadata_file(location) or location.endswith(_MARKER_SUFFIX)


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
        if is_folder_new:
            if old:
                client.require(Level.ADMIN, (), "changing a location")
            self._check_new_folder(client, name[:-1], new.location, recursive=True)
        known = {*_named(old)} if old else set()
        own = [new.location, *self._allowed_for(client)]
        if old and is_folder_new:
            # Through these, a table that has moved would keep a folder that another may be given.
            known.difference_update(_folders(old))
        elif old:
            own += _folders(old)
        self._check_inside({*_named(new)} - known, own, f"the folder of {dotted(name)!r}")
        # The server is about to write there, and a link may have appeared since the last commit.
        folder = metadata_folder(new.location, new.properties)
        if new.location and not self._holds(own, f"{folder}/new"):
            raise forbidden(f"{folder!r} is no folder, or leads out of that of {dotted(name)!r}")

    def claim(self, client: Client, name: Identifier, folder: str) -> None:
        """Reserve an empty folder for a new table, unless it is reserved for that name already.

        Of two claims that race, at least one sees the other's marker and gives up.
        """
        marker = _marker(name, folder)
        if client.may(Level.ADMIN, ()) or marker in (files := self._files(folder, True)):
            return
        if not files:
            self._storage.write(marker, b"")
            if self._files(folder, True) == [marker]:
                return
            self._storage.delete([marker])
        raise forbidden(f"the location {folder!r} is not empty")

    def release(self, client: Client, name: Identifier, folder: str) -> None:
        """End a claim. From now on the table's metadata file shows that the folder is in use."""
        if not client.may(Level.ADMIN, ()):
            self._storage.delete([_marker(name, folder)])

    def _check_new_folder(
        self, client: Client, namespace: Identifier, location: str, *, recursive: bool
    ) -> list[str]:
        """Returns the files that were found there: all, or else those in its folder `metadata`."""
        location = _well_formed(location).rstrip("/")
        parent, _, last = location.rpartition("/")
        is_plain = last not in (".", "..") and not os.path.islink(local_path(location) or "")
        # Some stores take `a//b` for `a/b`, yet list none of that folder's files under this name.
        is_plain = is_plain and not parent.endswith("/")
        if is_plain and self._holds(self._allowed_for(client), parent):
            return []
        folder = self._backend.folder_of(namespace)
        if not (
            is_plain and folder and self._holds([folder], parent) and self._holds([parent], folder)
        ):
            where = f"a folder directly in {folder!r}" if folder else "allowed by the server"
            raise forbidden(f"the location {location!r} must be {where}")
        files = self._files(location if recursive else f"{location}/metadata", recursive)
        if any(map(is_metadata_file, files)):
            raise forbidden(f"the location {location!r} holds another table or view")
        return files

    def _files(self, folder: str, recursive: bool) -> list[str]:
        return [*self._storage.list(folder, recursive=recursive)["location"].to_pylist()]

    def check_namespace_folder(self, client: Client, location: str) -> None:
        client.require(Level.ADMIN, (), "setting a namespace's location")
        self._check_inside({location}, self._roots, "the warehouse")

    def check_staged_file(self, client: Client, name: Identifier, location: str) -> None:
        """Check a file of a table that is not created yet, and so has only its claimed folder."""
        if self._holds(self._allowed_for(client), location):
            return
        depth = (self._backend.folder_of(name[:-1]) or "").count("/")
        own = "/".join(location.split("/")[: depth + 2])
        files = self._check_new_folder(client, name[:-1], own, recursive=False)
        if not (_marker(name, own) in files or client.may(Level.ADMIN, ())):
            raise forbidden(f"no table {dotted(name)!r} exists, or is staged in {own!r}")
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


def _marker(name: Identifier, folder: str) -> str:
    digest = hashlib.sha256(msgspec.json.encode(name)).hexdigest()[:32]
    return f"{folder.rstrip('/')}/metadata/{digest}{_MARKER_SUFFIX}"


def _folders(metadata: _Metadata) -> list[str]:
    return [metadata.location, *filter(None, map(metadata.properties.get, FOLDER_PROPERTIES))]


def _named(metadata: _Metadata) -> Iterator[str]:
    """The folders and files that the metadata names, besides its location and its log."""
    keys = (*FOLDER_PROPERTIES, _native.INDEX_LOCATION_PROPERTY)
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
