"""The base of the SQL, Glue and Hive back ends.

These catalogs store only a *pointer* for each table or view: the location of its current metadata
file. The client reads and writes the metadata files itself.
"""

from __future__ import annotations

import logging
import re
import uuid
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from floeberg import _native
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import dotted, folder_name
from floeberg.catalog.state import Identifier, Kind, State, TableState, ViewState
from floeberg.errors import (
    InvalidArgumentError,
    NoSuchFileError,
    NoSuchNamespaceError,
    NoSuchTableError,
    NoSuchViewError,
)
from floeberg.lazy import cached_property
from floeberg.spec.codec import decode_metadata, encode_metadata
from floeberg.spec.metadata import TableMetadata, now_ms
from floeberg.spec.properties import DELETE_AFTER_COMMIT, METADATA_CODEC, metadata_folder
from floeberg.storage import open_storage

if TYPE_CHECKING:
    from floeberg.catalog.request import CommitRequest
    from floeberg.spec.create import TableDefinition
    from floeberg.spec.view import ViewDefinition, ViewMetadata
    from floeberg.spec.view.updates import ViewUpdate

_LOG = logging.getLogger(__name__)


class MetastoreBackend(Backend):
    """A commit writes a new metadata file, then swaps the pointer unless another writer has."""

    stages_locally = True
    _has_direct_connection = False
    """Whether calls bypass any proxy that could send them twice. If so, a refusal is final."""

    @abstractmethod
    def _read_pointer(self, identifier: Identifier, kind: Kind) -> str:
        """The location of the current metadata file."""

    @abstractmethod
    def _create_pointer(self, new: State) -> None:
        """Like `_swap_pointer`, for a new name. Raises `TableAlreadyExistsError` if it is taken."""

    @abstractmethod
    def _swap_pointer(self, base: State, new: State) -> None:
        """Point to `new.metadata_location`, if the pointer is still `base.metadata_location`.

        Raises `CommitConflictError` if it is not, `CommitStateUnknownError` if the swap may have
        happened, and any other `FloebergError` only if it certainly has not.
        """

    @abstractmethod
    def _list(self, namespace: Identifier, kind: Kind) -> Iterable[Identifier]: ...

    @abstractmethod
    def _drop(self, identifier: Identifier, kind: Kind) -> None: ...

    @abstractmethod
    def _rename(self, source: Identifier, target: Identifier, kind: Kind) -> None:
        """Raises `TableAlreadyExistsError` if anything has the new name."""

    def _check_new(self, identifier: Identifier, kind: Kind) -> None:
        """Raise if this catalog cannot have a table or view of this name."""

    @cached_property
    def _storage(self) -> _native.Storage:
        return open_storage(self.properties)

    @property
    def storage(self) -> _native.Storage:
        """The storage with the catalog's own settings, which relocates nothing."""
        return self._storage

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_storage"}

    # Tables

    def table_exists(self, identifier: Identifier) -> bool:
        return self._exists(identifier, "table")

    def list_tables(self, namespace: Identifier) -> Iterable[Identifier]:
        return self._list(namespace, "table")

    def drop_table(self, identifier: Identifier) -> None:
        self._drop(identifier, "table")

    def rename_table(self, source: Identifier, target: Identifier) -> None:
        with self._taking(target):
            self._rename(source, target, "table")

    def load(self, identifier: Identifier, known: TableState | None = None) -> TableState:
        location = self._read_pointer(identifier, "table")
        if known is not None and known.metadata_location == location:
            return known
        while True:
            try:
                return self._read(identifier, location)
            except NoSuchFileError:
                # Later commits may have deleted the file since the pointer was read.
                missing, location = location, self._read_pointer(identifier, "table")
                if location == missing:
                    raise
                _LOG.warning(
                    "table %r changed while it was being loaded; loading it again",
                    dotted(identifier),
                )

    def stage(self, identifier: Identifier, definition: TableDefinition) -> TableState:
        from floeberg.spec.create import new_metadata

        self._check_new(identifier, "table")
        self._check_free(identifier)
        location = definition.location or self._unused_folder(identifier, "table")
        metadata = new_metadata(definition, location)
        return TableState(identifier, metadata, None, self._storage, self.properties)

    def register(self, identifier: Identifier, metadata_location: str) -> TableState:
        self.namespace_properties(identifier[:-1])
        table = self._read(identifier, metadata_location)
        with self._taking(identifier):
            self._create_pointer(table)
        return table

    def register_again(self, identifier: Identifier, metadata_location: str) -> TableState:
        table, old = (
            self._read(identifier, metadata_location),
            self._read_pointer(identifier, "table"),
        )
        self._swap_pointer(replace(table, metadata_location=old), table)
        return table

    def replace_metadata(self, base: TableState, metadata: TableMetadata) -> None:
        """Make `metadata` the table's next version, if `base` is still current. Raises as `commit`.

        This is for a table whose files have new locations, which no list of updates can express.
        """
        location, data = metadata_file(metadata, encode_metadata(metadata), base.metadata_location)
        self._storage.write(location, data)
        new = TableState(base.identifier, metadata, location, self._storage, self.properties)
        self._swap_pointer(base, new)

    def commit(self, request: CommitRequest) -> TableState:
        new = self._write_table(request)
        request.may_be_duplicated = not self._has_direct_connection
        if request.is_creation:
            self._create_pointer(new)
        else:
            self._swap_pointer(request.base, new)
        return new

    def _write_table(self, request: CommitRequest) -> TableState:
        """Write the request's metadata file, and return the table that it describes."""
        from floeberg.spec.apply import apply_updates, log_previous

        base = request.base
        metadata = apply_updates(base.metadata, request.updates, now_ms())
        if previous := base.metadata_location:
            metadata = log_previous(metadata, base.metadata, previous)
        location, data = metadata_file(metadata, encode_metadata(metadata), previous)
        request.metadata_location = location
        request.obsolete_files = _dropped_from_log(base.metadata, metadata)
        base.storage.write(location, data)
        return replace(base, metadata=metadata, metadata_location=location)

    # Views

    def view_exists(self, identifier: Identifier) -> bool:
        return self._exists(identifier, "view")

    def list_views(self, namespace: Identifier) -> Iterable[Identifier]:
        return self._list(namespace, "view")

    def drop_view(self, identifier: Identifier) -> None:
        self._drop(identifier, "view")

    def rename_view(self, source: Identifier, target: Identifier) -> None:
        with self._taking(target):
            self._rename(source, target, "view")

    def load_view(self, identifier: Identifier) -> ViewState:
        return self._read_view(identifier, self._read_pointer(identifier, "view"))

    def register_view(self, identifier: Identifier, metadata_location: str) -> ViewState:
        self._check_new(identifier, "view")
        self.namespace_properties(identifier[:-1])
        view = self._read_view(identifier, metadata_location)
        with self._taking(identifier):
            self._create_pointer(view)
        return view

    def _read_view(self, identifier: Identifier, location: str) -> ViewState:
        from floeberg.spec.view.codec import decode_view

        data = self._storage_for(self._relocation(location)).read(location)
        return ViewState(identifier, decode_view(data, location), location)

    def create_view(self, identifier: Identifier, definition: ViewDefinition) -> ViewState:
        from floeberg.spec.view.apply import new_view

        self._check_new(identifier, "view")
        self.namespace_properties(identifier[:-1])
        self._check_free(identifier)
        location = definition.location or self._unused_folder(identifier, "view")
        view = self._write_view(identifier, new_view(definition, location), None)
        with self._taking(identifier):
            self._create_pointer(view)
        return view

    def commit_view(self, base: ViewState, updates: Sequence[ViewUpdate]) -> ViewState:
        from floeberg.spec.view.apply import apply_view_updates

        metadata = apply_view_updates(base.metadata, updates, now_ms())
        view = self._write_view(base.identifier, metadata, base.metadata_location)
        self._swap_pointer(base, view)
        return view

    def replace_view_metadata(self, base: ViewState, metadata: ViewMetadata) -> None:
        """Like `replace_metadata`, for a view."""
        self._swap_pointer(
            base, self._write_view(base.identifier, metadata, base.metadata_location)
        )

    def _write_view(
        self, identifier: Identifier, metadata: ViewMetadata, previous: str | None
    ) -> ViewState:
        from floeberg.spec.view.codec import encode_view

        location, data = metadata_file(metadata, encode_view(metadata), previous)
        self._storage.write(location, data)
        return ViewState(identifier, metadata, location)

    # Names, files and folders

    def _exists(self, identifier: Identifier, kind: Kind) -> bool:
        try:
            self._read_pointer(identifier, kind)
        except (NoSuchTableError, NoSuchViewError, NoSuchNamespaceError):
            return False
        return True

    def _check_free(self, identifier: Identifier) -> None:
        if self.table_exists(identifier):
            raise self._table_taken(identifier)
        if self.view_exists(identifier):
            raise self._view_taken(identifier)

    def _relocation(self, metadata_location: str) -> Mapping[str, str] | None:
        """If the warehouse was copied or moved, the mapping from recorded paths to its own."""
        return None

    def _storage_for(self, relocate: Mapping[str, str] | None) -> _native.Storage:
        return self._storage if relocate is None else open_storage(self.properties, relocate)

    def _read(
        self, identifier: Identifier, location: str, relocate: Mapping[str, str] | None = None
    ) -> TableState:
        storage = self._storage_for(relocate)
        metadata = decode_metadata(storage.read(location), location)
        return TableState(identifier, metadata, location, storage, self.properties, relocate)

    def _unused_folder(self, identifier: Identifier, kind: Kind) -> str:
        """Choose a new folder. If two tables shared one, cleaning up one would break the other."""
        if not (parent := self.folder_of(identifier[:-1])):
            raise InvalidArgumentError(
                f"{kind} {dotted(identifier)!r} needs a folder: give a location, or set the "
                f"property warehouse of catalog {self.name!r}"
            )
        name = folder_name(identifier[-1])
        folder = f"{parent}/{name}"
        # An altered name always gets a suffix: two names could map to the same empty folder.
        # So does a view, since a table of the same name may be staged and have no files yet.
        in_use = (
            kind == "view"
            or name != identifier[-1]
            or self._storage.list(f"{folder}/metadata", recursive=False).num_rows
            or self._storage.list(folder).num_rows
        )
        return f"{folder}-{uuid.uuid4().hex[:12]}" if in_use else folder


def metadata_file(
    metadata: TableMetadata | ViewMetadata, data: bytes, previous: str | None
) -> tuple[str, bytes]:
    """The location and the contents of the metadata file that follows `previous`."""
    numbered = re.match(r"v?(\d+)[-.]", (previous or "").rpartition("/")[2])
    version = int(numbered[1]) + 1 if numbered else 0
    folder = metadata_folder(metadata.location, metadata.properties)
    stem = f"{folder.rstrip('/')}/{version:05}-{uuid.uuid4()}"
    if METADATA_CODEC.of(metadata) == "gzip":
        import gzip

        return f"{stem}.gz.metadata.json", gzip.compress(data, compresslevel=6)
    return f"{stem}.metadata.json", data


def _dropped_from_log(base: TableMetadata, new: TableMetadata) -> list[str]:
    """The old metadata files to delete. Those in other folders may be another table's, and stay."""
    if not DELETE_AFTER_COMMIT.of(new):
        return []
    folder = metadata_folder(new.location, new.properties)
    kept = {entry.metadata_file for entry in new.metadata_log}
    dropped = {entry.metadata_file for entry in base.metadata_log} - kept
    return [file for file in dropped if file.rpartition("/")[0] == folder.rstrip("/")]
