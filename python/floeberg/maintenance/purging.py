"""Decides who deletes the files of a purged table: its catalog, or floeberg."""

import logging
import re
from contextlib import suppress
from dataclasses import replace

from floeberg.catalog.backend import Backend
from floeberg.catalog.state import Identifier, TableState
from floeberg.errors import StorageError
from floeberg.maintenance.orphans import purge
from floeberg.maintenance.reports import DeletionReport
from floeberg.maintenance.table import MaintainedTable
from floeberg.scan.inspect import Inspect

_LOG = logging.getLogger(__name__)


def purge_table(backend: Backend, name: Identifier, dry_run: bool) -> DeletionReport:
    """A REST catalog is asked first, since it may keep a table for a while to allow an undrop."""
    state = backend.load(name)

    def purge_here(dry_run: bool) -> DeletionReport:
        table = MaintainedTable(backend, state, lambda _: None, dry_run)
        return purge(table, lambda: backend.drop_table(name), by_catalog=backend.can_purge)

    if dry_run or not backend.can_purge:
        return purge_here(dry_run)
    try:
        # A server may delete every file that the table uses, wherever that lies.
        if _has_foreign_files(state):
            found = None
        else:
            found = replace(purge_here(dry_run=True), dry_run=False)
    except StorageError as error:
        # S3 Tables, for one, lets no client list a table's folder.
        _LOG.warning("cannot find the files of table %r (%s)", state.name, type(error).__name__)
        found = DeletionReport(state.name, False)
    if found is None or not backend.purge_table(name):
        return purge_here(dry_run=False)
    # The catalog does not know of the planning index, which an undropped table can do without.
    with suppress(StorageError):
        state.storage.delete([path for path in found.paths if "/_floeberg/" in path])
    return found


def _has_foreign_files(state: TableState) -> bool:
    """Whether the table uses data files that were added from other folders."""

    def bare(location: str) -> str:
        return re.sub(r"^(\w+:)?/+", "", location)

    folders = filter(
        None, [state.metadata.location, state.metadata.properties.get("write.data.path")]
    )
    own = tuple(bare(folder).rstrip("/") + "/" for folder in folders)
    # A data path around the table's location, such as the warehouse, holds other tables too.
    own = tuple(folder for folder in own if folder == own[0] or not own[0].startswith(folder))
    paths = Inspect(state).all_data_files()["file_path"].to_pylist()
    return not all(bare(path).startswith(own) for path in paths)
