"""Proves files unreachable and then deletes them, for expiry, orphan removal and purging.

A `Sweep` of the core first gathers candidate files. Then every file that the table still uses is
spared, and the rest are deleted.
"""

from __future__ import annotations

import logging
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit.loaded_files import files_to_keep
from floeberg.errors import FloebergWarning, InvalidArgumentError
from floeberg.maintenance.reports import DeletionReport
from floeberg.maintenance.table import MaintainedTable
from floeberg.spec.metadata import MetadataLogEntry, Snapshot, TableMetadata
from floeberg.spec.properties import metadata_folder

_log = logging.getLogger(__name__)


def check_gc_enabled(state: TableState, action: str) -> None:
    """Refuse to delete files if the table's property `gc.enabled` forbids it."""
    if not state.is_gc_enabled:
        raise InvalidArgumentError(
            f"cannot {action} table {state.name!r}: its property gc.enabled is false, which says "
            "that its files may be another table's too"
        )
    if not state.has_history:
        raise InvalidArgumentError(
            f"cannot {action} table {state.name!r}: its catalog hides the versions that may still "
            "use its files"
        )


def why_deletes_are_off(state: TableState) -> str | None:
    """Why the storage settings let no file in the table's metadata folder be deleted, if so."""
    metadata = state.metadata
    folder = metadata_folder(metadata.location, metadata.properties)
    return next((why for _, why in state.storage.undeletable([folder])), None)


def check_deletes_enabled(state: TableState, action: str) -> None:
    """Refuse a step whose only purpose is to delete files, if the storage settings forbid that."""
    if why := why_deletes_are_off(state):
        raise InvalidArgumentError(f"cannot {action} table {state.name!r}: {why}")


def snapshots_json(snapshots: Iterable[Snapshot]) -> bytes:
    """Encode snapshots as the JSON list that the core takes."""
    return msgspec.json.encode([*snapshots])


def statistics_files(metadata: TableMetadata) -> list[tuple[str, int | None]]:
    """The location of each statistics file, with its size if the metadata records that."""

    def size_of(file: dict[str, Any]) -> int | None:
        size = file.get("file-size-in-bytes")
        return size if isinstance(size, int) and 0 <= size < 2**63 else None

    files = (*metadata.statistics, *metadata.partition_statistics)
    return [(str(file.get("statistics-path")), size_of(file)) for file in files]


def metadata_files(state: TableState) -> list[str]:
    """The locations of the current metadata file, and of the earlier ones in its log."""
    logged = [entry.metadata_file for entry in state.metadata.metadata_log]
    return [*logged, *filter(None, [state.metadata_location])]


def spare_reachable(
    sweep: _native.Sweep, state: TableState, ignored_snapshots: Iterable[int] = ()
) -> None:
    """Spare every file that the table uses, as if it did not have the ignored snapshots."""
    metadata, ignored = state.metadata, {*ignored_snapshots}
    statistics = [
        str(file.get("statistics-path"))
        for file in (*metadata.statistics, *metadata.partition_statistics)
        if file.get("snapshot-id") not in ignored
    ]
    hint = f"{metadata.location.rstrip('/')}/metadata/version-hint.text"
    index = metadata.properties.get(_native.INDEX_LOCATION_PROPERTY, hint)
    kept = [s for s in metadata.snapshots if s.snapshot_id not in ignored]
    named = [*metadata_files(state), *statistics, hint, index, *files_to_keep(state, kept)]
    sweep.spare(state.files, snapshots_json(kept), named)


def check_sole_owner(sweep: _native.Sweep, state: TableState) -> None:
    """Raise if the folders that were listed also hold another table's metadata."""
    sweep.check_sole_owner(history_json(state))


def history_json(state: TableState) -> bytes:
    """Encode the table's UUID and its metadata log, with the current file, for the core."""
    metadata = state.metadata
    current = MetadataLogEntry(state.metadata_location or "", metadata.last_updated_ms)
    history = {"table-uuid": metadata.table_uuid, "metadata-log": [*metadata.metadata_log, current]}
    return msgspec.json.encode(history)


def delete_unreachable(
    table: MaintainedTable, sweep: _native.Sweep, *, by_catalog: bool = False
) -> tuple[DeletionReport, Counter[str]]:
    """Delete the files that were not spared. Returns the report, and their counts by kind.

    `by_catalog` marks the dry run of a deletion that the catalog would make, with its own settings.
    """
    name, unreachable = table.state.name, sweep.unreachable()
    if table.dry_run:
        checked = [] if by_catalog else [location for location, _, _ in unreachable]
        failures = dict(table.state.storage.undeletable(checked))
    else:
        failures = dict(sweep.delete())
    if failures and not table.dry_run:
        # The reasons are not logged, because they name files, whose paths hold partition values.
        _log.warning(
            "could not delete %d files of %s; the report's failures say why",
            len(failures),
            table.label,
        )
        first = next(iter(failures.values()))
        message = f"{len(failures):,} files of table {name!r} stay behind as orphans: {first}"
        warnings.warn(message, FloebergWarning, stacklevel=4)
    files = [file for file in unreachable if file[0] not in failures]
    report = DeletionReport(
        name,
        table.dry_run,
        deleted_files=len(files),
        deleted_bytes=sum(size for _, size, _ in files),
        paths=tuple(location for location, _, _ in files),
        failures=tuple(failures.items()),
    )
    return report, Counter(kind for _, _, kind in files)
