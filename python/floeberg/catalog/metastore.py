"""The base of the SQL, Glue and Hive back ends.

These catalogs store only a *pointer* for each table: the location of its current metadata file.
The client reads and writes the metadata files itself.
"""

from __future__ import annotations

import logging
import re
import uuid
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from floeberg import _native
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import absolute, dotted, folder_name
from floeberg.catalog.state import Identifier, TableState
from floeberg.errors import (
    InvalidArgumentError,
    NoSuchFileError,
    NoSuchNamespaceError,
    NoSuchTableError,
)
from floeberg.lazy import cached_property
from floeberg.spec.codec import decode_metadata, encode_metadata
from floeberg.spec.metadata import TableMetadata, now_ms
from floeberg.spec.properties import DELETE_AFTER_COMMIT, METADATA_CODEC
from floeberg.storage import open_storage

if TYPE_CHECKING:
    from floeberg.catalog.request import CommitRequest
    from floeberg.spec.create import TableDefinition

_LOG = logging.getLogger(__name__)


class MetastoreBackend(Backend):
    """A commit writes a new metadata file, then swaps the pointer unless another writer has."""

    stages_locally = True
    _has_direct_connection = False
    """Whether calls bypass any proxy that could send them twice. If so, a refusal is final."""

    @abstractmethod
    def _read_pointer(self, identifier: Identifier) -> str:
        """The location of the table's current metadata file."""

    @abstractmethod
    def _create_pointer(self, table: TableState) -> None:
        """Add a new table, or raise `TableAlreadyExistsError`. Otherwise like `_swap_pointer`."""

    @abstractmethod
    def _swap_pointer(self, base: TableState, new: TableState) -> None:
        """Point to `new.metadata_location`, if the pointer is still `base.metadata_location`.

        Raises `CommitConflictError` if it is not, `CommitStateUnknownError` if the swap may have
        happened, and any other `FloebergError` only if it certainly has not.
        """

    def _namespace_folder(self, namespace: Identifier) -> str:
        """The folder, under the warehouse, of a namespace that has no `location` property."""
        return folder_name(dotted(namespace))

    @cached_property
    def _storage(self) -> _native.Storage:
        return open_storage(self.properties)

    def table_exists(self, identifier: Identifier) -> bool:
        try:
            self._read_pointer(identifier)
        except (NoSuchTableError, NoSuchNamespaceError):
            return False
        return True

    def load(self, identifier: Identifier, known: TableState | None = None) -> TableState:
        location = self._read_pointer(identifier)
        if known is not None and known.metadata_location == location:
            return known
        while True:
            try:
                return self._read(identifier, location)
            except NoSuchFileError:
                # Later commits may have deleted the file since the pointer was read.
                missing, location = location, self._read_pointer(identifier)
                if location == missing:
                    raise
                _LOG.warning(
                    "table %r changed while it was being loaded; loading it again",
                    dotted(identifier),
                )

    def stage(self, identifier: Identifier, definition: TableDefinition) -> TableState:
        from floeberg.spec.create import new_metadata

        if self.table_exists(identifier):
            raise self._table_taken(identifier)
        location = definition.location or self._unused_folder(identifier)
        metadata = new_metadata(definition, location)
        return TableState(identifier, metadata, None, self._storage, self.properties)

    def register(self, identifier: Identifier, metadata_location: str) -> TableState:
        self.namespace_properties(identifier[:-1])
        table = self._read(identifier, metadata_location)
        self._create_pointer(table)
        return table

    def commit(self, request: CommitRequest) -> TableState:
        from floeberg.spec.apply import apply_updates, log_previous

        base = request.base
        metadata = apply_updates(base.metadata, request.updates, now_ms())
        if previous := base.metadata_location:
            metadata = log_previous(metadata, base.metadata, previous)
        location, data = _metadata_file(metadata, previous)
        request.metadata_location = location
        request.obsolete_files = _dropped_from_log(base.metadata, metadata)
        base.storage.write(location, data)
        new = replace(base, metadata=metadata, metadata_location=location)
        request.may_be_duplicated = not self._has_direct_connection
        if previous:
            self._swap_pointer(base, new)
        else:
            self._create_pointer(new)
        return new

    def _read(
        self, identifier: Identifier, location: str, relocate: Mapping[str, str] | None = None
    ) -> TableState:
        storage = self._storage if relocate is None else open_storage(self.properties, relocate)
        metadata = decode_metadata(storage.read(location), location)
        return TableState(identifier, metadata, location, storage, self.properties, relocate)

    def _unused_folder(self, identifier: Identifier) -> str:
        """Choose a new table's folder. If two shared one, cleaning up one would break the other."""
        parent = None
        with suppress(NoSuchNamespaceError):
            parent = self.namespace_properties(identifier[:-1]).get("location")
        if not parent:
            if not self.properties.get("warehouse"):
                raise InvalidArgumentError(
                    f"table {dotted(identifier)!r} needs a folder: give a location, or set the "
                    f"property warehouse of catalog {self.name!r}"
                )
            warehouse = absolute(self.properties["warehouse"])
            parent = f"{warehouse}/{self._namespace_folder(identifier[:-1])}"
        name = folder_name(identifier[-1])
        folder = f"{absolute(parent)}/{name}"
        # An altered name always gets a suffix: two names could map to the same empty folder.
        in_use = (
            name != identifier[-1]
            or self._storage.list(f"{folder}/metadata", recursive=False).num_rows
            or self._storage.list(folder).num_rows
        )
        return f"{folder}-{uuid.uuid4().hex[:12]}" if in_use else folder


def _metadata_file(metadata: TableMetadata, previous: str | None) -> tuple[str, bytes]:
    """The location and the contents of the metadata file that follows `previous`."""
    numbered = re.match(r"v?(\d+)[-.]", (previous or "").rpartition("/")[2])
    version = int(numbered[1]) + 1 if numbered else 0
    folder = metadata.properties.get("write.metadata.path") or f"{metadata.location}/metadata"
    stem, data = f"{folder.rstrip('/')}/{version:05}-{uuid.uuid4()}", encode_metadata(metadata)
    if METADATA_CODEC.of(metadata) == "gzip":
        import gzip

        return f"{stem}.gz.metadata.json", gzip.compress(data, compresslevel=6)
    return f"{stem}.metadata.json", data


def _dropped_from_log(base: TableMetadata, new: TableMetadata) -> list[str]:
    """The old metadata files to delete. Those in other folders may be another table's, and stay."""
    if not DELETE_AFTER_COMMIT.of(new):
        return []
    folder = new.properties.get("write.metadata.path") or f"{new.location}/metadata"
    kept = {entry.metadata_file for entry in new.metadata_log}
    dropped = {entry.metadata_file for entry in base.metadata_log} - kept
    return [file for file in dropped if file.rpartition("/")[0] == folder.rstrip("/")]
