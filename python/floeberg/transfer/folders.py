"""Chooses the folder for a table's first copy, such that a repeat after a kill finds it again."""

from itertools import count

from floeberg.catalog.backend import Backend
from floeberg.catalog.metastore import MetastoreBackend
from floeberg.catalog.names import dotted, folder_name
from floeberg.catalog.state import Identifier, TableState
from floeberg.errors import InvalidArgumentError, UnsupportedError
from floeberg.spec.create import TableDefinition
from floeberg.spec.layout import PartitionSpec, SortOrder
from floeberg.spec.metadata import TableMetadata
from floeberg.sql.names import namespaces
from floeberg.transfer.marks import digest, source_id


def stage_copy(backend: Backend, identifier: Identifier, source: TableMetadata) -> TableState:
    """Return a staged table, of which only the location and the storage matter."""
    location = None
    if isinstance(backend, MetastoreBackend):
        location = _claim_folder(backend, identifier, source)
    spec, order = PartitionSpec(0, ()), SortOrder(0, ())
    definition = TableDefinition(source.schema(), spec, order, source.format_version, {}, location)
    staged = backend.stage(identifier, definition)
    if staged.metadata_location is not None:
        backend.drop_table(identifier)
        raise UnsupportedError(
            f"catalog {backend.name!r} cannot stage a table, so no table can be copied into it"
        )
    if location:
        staged.storage.write(claim_file(location, source, identifier), b"")
    return staged


def claim_file(folder: str, source: TableMetadata, identifier: Identifier) -> str:
    """The empty file that says whose unfinished copy a folder holds."""
    return f"{folder}/metadata/.copy-{digest(source_id(source), identifier)}"


def _claim_folder(backend: MetastoreBackend, identifier: Identifier, source: TableMetadata) -> str:
    if not (parent := backend.folder_of(identifier[:-1])):
        raise InvalidArgumentError(
            f"the copy {dotted(identifier)!r} needs a folder: set the property warehouse of "
            f"catalog {backend.name!r}, or the property location of the namespace"
        )
    name = folder_name(identifier[-1])
    # An altered name always gets a suffix, since two names could map to the same empty folder.
    for number in count(name != identifier[-1]):
        suffix = f"-{digest(source_id(source), identifier, number)[:12]}" if number else ""
        folder = f"{parent}/{name}{suffix}"
        files = backend.storage.list(f"{folder}/metadata", recursive=False)["location"].to_pylist()
        if claim_file(folder, source, identifier) in files:
            # A copy that was killed just after its commit also leaves its claim behind. That table
            # may have been renamed since, and then still uses this folder.
            has_metadata = any(file.endswith(".metadata.json") for file in files)
            if not (has_metadata and _holds_a_table(backend, folder)):
                break
        elif not (files or backend.storage.list(folder).num_rows):
            break
    return folder


def _holds_a_table(backend: Backend, folder: str) -> bool:
    names = (name for level in namespaces(backend) for name in backend.list_tables(level))
    return any(backend.load(name).metadata.location == folder for name in names)
