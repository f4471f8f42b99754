"""What expiry, orphan removal and purging share: proving files unreachable, then deleting them."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.errors import FloebergWarning, InvalidArgumentError
from floeberg.maintenance.reports import DeletionReport
from floeberg.maintenance.session import Session
from floeberg.spec.metadata import MetadataLogEntry, Snapshot, TableMetadata
from floeberg.spec.properties import GC_ENABLED


def check_gc_enabled(state: TableState, action: str) -> None:
    if not GC_ENABLED.of(state.metadata):
        raise InvalidArgumentError(
            f"cannot {action} table {state.name!r}: its property gc.enabled is false, which says "
            "that its files may be another table's too"
        )


def encoded(snapshots: Iterable[Snapshot]) -> bytes:
    return msgspec.json.encode([*snapshots])


def statistics_files(metadata: TableMetadata) -> list[tuple[str, int | None]]:
    """The location of each, and its size if that is recorded."""

    def size_of(file: dict[str, Any]) -> int | None:
        size = file.get("file-size-in-bytes")
        return size if isinstance(size, int) and 0 <= size < 2**63 else None

    files = (*metadata.statistics, *metadata.partition_statistics)
    return [(str(file.get("statistics-path")), size_of(file)) for file in files]


def metadata_files(state: TableState) -> list[str]:
    """The current one, and those in its log."""
    logged = [entry.metadata_file for entry in state.metadata.metadata_log]
    return [*logged, *filter(None, [state.metadata_location])]


def spare_reachable(sweep: _native.Sweep, state: TableState, without: Iterable[int] = ()) -> None:
    """Spare all that the table reaches, but for what it does only through some snapshots."""
    metadata, gone = state.metadata, {*without}
    statistics = [
        str(file.get("statistics-path"))
        for file in (*metadata.statistics, *metadata.partition_statistics)
        if file.get("snapshot-id") not in gone
    ]
    hint = f"{metadata.location.rstrip('/')}/metadata/version-hint.text"
    staying = encoded(s for s in metadata.snapshots if s.snapshot_id not in gone)
    sweep.spare(state.files, staying, [*metadata_files(state), *statistics, hint])


def check_sole_owner(sweep: _native.Sweep, state: TableState) -> None:
    metadata = state.metadata
    current = MetadataLogEntry(state.metadata_location or "", metadata.last_updated_ms)
    lineage = {"table-uuid": metadata.table_uuid, "metadata-log": [*metadata.metadata_log, current]}
    sweep.check_sole_owner(msgspec.json.encode(lineage))


def delete_unreachable(
    session: Session, sweep: _native.Sweep
) -> tuple[DeletionReport, Counter[str]]:
    """Also returns how many files of each kind went."""
    name = session.state.name
    failures = {} if session.dry_run else dict(sweep.delete())
    if failures:
        first = next(iter(failures.values()))
        message = f"{len(failures):,} files of table {name!r} stay behind as orphans: {first}"
        warnings.warn(message, FloebergWarning, stacklevel=4)
    files = [file for file in sweep.unreachable() if file[0] not in failures]
    report = DeletionReport(
        name,
        session.dry_run,
        deleted_files=len(files),
        deleted_bytes=sum(size for _, size, _ in files),
        paths=tuple(location for location, _, _ in files),
        failures=tuple(failures.items()),
    )
    return report, Counter(kind for _, _, kind in files)
