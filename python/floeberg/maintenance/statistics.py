"""Computes a snapshot's statistics files, for other engines' optimisers.

A snapshot has at most one Puffin file of sketches, and one partition statistics file. A file that
is replaced is left to orphan removal, because a delayed request may still name it.
"""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange, PendingCommit
from floeberg.commit.change import Change
from floeberg.errors import (
    CommitConflictError,
    CorruptFileError,
    InvalidArgumentError,
    NoSuchFileError,
    UnsupportedError,
)
from floeberg.maintenance.reports import StatisticsReport
from floeberg.maintenance.sketched_columns import choose_columns, column_names
from floeberg.maintenance.table import MaintainedTable
from floeberg.scan.time_travel import choose
from floeberg.spec import updates as u
from floeberg.spec.metadata import MAIN, Snapshot, TableMetadata
from floeberg.spec.properties import metadata_folder
from floeberg.spec.requirements import AssertRefSnapshotId

_log = logging.getLogger(__name__)

_THETA = "apache-datasketches-theta-v1"
_Record: TypeAlias = dict[str, Any]
"""What table metadata says about a statistics file."""


@dataclass(frozen=True)
class StatisticsSettings:
    """The arguments of `Maintenance.compute_statistics`."""

    columns: str | Iterable[str] | None = None
    snapshot_id: int | str | None = None
    ref: str | None = None
    partitions: bool = True
    recompute: bool = False
    case_sensitive: bool = False


class _Written(msgspec.Struct):
    size: int
    footer_size: int
    sketches: list[dict[str, Any]]


class _NewFiles(Change):
    """Writes statistics files for one snapshot, and records them in the table."""

    def __init__(self, state: TableState, snapshot: Snapshot) -> None:
        self._state, self._snapshot = state, snapshot
        self.seen = _records(state.metadata, snapshot.snapshot_id)
        self.new: list[u.Update] = []
        self._started: list[str] = []
        self._finished: list[str] = []

    def write_sketches(
        self, field_ids: list[int], schema_id: int | None, earlier: _Record | None
    ) -> _Record:
        """Write a Puffin file with these columns' sketches, and the other blobs of `earlier`."""
        snapshot, location = self._snapshot, self._start("{}.stats")
        request = {
            "location": location,
            "snapshot_id": snapshot.snapshot_id,
            "sequence_number": snapshot.sequence_number,
            "columns": field_ids,
            "earlier": _path(earlier),
        }
        plan = self._state.plan(snapshot, None, schema_id)
        answer = _native.write_sketches(plan, msgspec.json.encode(request))
        written = msgspec.json.decode(answer, type=_Written)
        kept = [blob for blob in _blobs(earlier) if _sketched_field(blob) not in field_ids]
        record = self._finish(location, written.size) | {
            "file-footer-size-in-bytes": written.footer_size,
            "blob-metadata": [*kept, *written.sketches],
        }
        self.new.append(u.SetStatistics(record))
        return record

    def write_partitions(self) -> _Record | None:
        """Write a partition statistics file, unless the snapshot has no partition."""
        state, location = self._state, self._start("partition-stats-{}.parquet")
        history = msgspec.json.encode({"snapshots": state.metadata.snapshots})
        size = _native.write_partition_statistics(
            state.files, self._snapshot.to_json(), history, location
        )
        if size is None:
            self._started.remove(location)
            return None
        record = self._finish(location, size)
        self.new.append(u.SetPartitionStatistics(record))
        return record

    def _start(self, pattern: str) -> str:
        metadata = self._state.metadata
        folder = metadata_folder(metadata.location.rstrip("/"), metadata.properties)
        name = pattern.format(f"{self._snapshot.snapshot_id}-{uuid.uuid4()}")
        self._started.append(f"{folder.rstrip('/')}/{name}")
        return self._started[-1]

    def _finish(self, location: str, size: int) -> _Record:
        self._finished.append(location)
        return {
            "snapshot-id": self._snapshot.snapshot_id,
            "statistics-path": location,
            "file-size-in-bytes": size,
        }

    def updates(self, state: TableState) -> Sequence[u.Update]:
        metadata, snapshot_id = state.metadata, self._snapshot.snapshot_id
        metadata.require_snapshot(snapshot_id)
        if _records(metadata, snapshot_id) != self.seen:
            raise CommitConflictError(
                f"another writer has changed the statistics of table {state.name!r}"
            )
        # No requirement says that a snapshot exists, but a ref that points to it implies that.
        refs = {name: ref.snapshot_id for name, ref in metadata.refs.items()}
        name = next((name for name, head in refs.items() if head == snapshot_id), MAIN)
        self.requirements = [AssertRefSnapshotId(name, refs.get(name))]
        return self.new

    def written_files(self) -> Iterable[str]:
        return self._started

    def used_files(self) -> Iterable[str]:
        return self._finished


def compute_statistics(table: MaintainedTable, settings: StatisticsSettings) -> StatisticsReport:
    """Write whichever of a snapshot's statistics are missing, and commit them together."""
    if settings.snapshot_id is not None and settings.ref is not None:
        raise InvalidArgumentError("compute_statistics takes snapshot_id or ref, not both")
    started = time.perf_counter()
    settings = replace(settings, columns=column_names(settings.columns))
    report = table.commit(partial(_stage, settings, table.dry_run))
    if report.snapshot_id is not None and not table.dry_run:
        _withdraw_if_expired(table, report.snapshot_id)
    _log.info(
        "computed statistics of %s in %.3f s: sketched %d columns",
        table.label,
        time.perf_counter() - started,
        len(report.sketched_columns),
    )
    return report


def _stage(settings: StatisticsSettings, dry_run: bool, pending: PendingCommit) -> StatisticsReport:
    state = pending.begin_reading()
    metadata = state.metadata
    snapshot, naming_id = choose(state, settings.snapshot_id, settings.ref, None)
    # Like Spark, hash each value in the type that its column had when the snapshot was made.
    schema_id = choose(state, snapshot.snapshot_id, None, None)[1] if snapshot else None
    columns = choose_columns(
        metadata, settings.columns, naming_id, schema_id, settings.case_sensitive
    )
    if snapshot is None:
        return StatisticsReport(state.name, dry_run)
    files = _NewFiles(state, snapshot)
    pending.ledger.track(state.storage, files.written_files)
    sketches, partitions = files.seen
    sketches = _if_intact(state, sketches) if columns else sketches
    if settings.partitions:
        partitions = None if settings.recompute else _if_intact(state, partitions)
    known = {} if settings.recompute else _distinct_values(sketches)
    missing = [field_id for field_id in columns if field_id not in known]
    is_partitioned = any(spec.fields for spec in metadata.partition_specs)
    counts_partitions = bool(settings.partitions) and is_partitioned and partitions is None
    if not dry_run:
        if counts_partitions:
            partitions = files.write_partitions()
            counts_partitions = partitions is not None
        if missing:
            sketches = files.write_sketches(missing, schema_id, sketches)
            known = _distinct_values(sketches)
        if files.new:
            pending.add(files)
    return StatisticsReport(
        state.name,
        dry_run,
        snapshot_id=snapshot.snapshot_id,
        distinct_values={name: known[at] for at, name in columns.items() if at in known},
        sketched_columns=tuple(columns[field_id] for field_id in missing),
        counted_partitions=counts_partitions,
        statistics_file=_path(sketches),
        partition_statistics_file=_path(partitions),
    )


def _withdraw_if_expired(table: MaintainedTable, snapshot_id: int) -> None:
    """Remove the records if a REST catalog has accepted them just after their snapshot expired.

    No later expiry would remove them, and they could describe rows that have been erased.
    """
    metadata = table.state.metadata
    if metadata.snapshot_by_id(snapshot_id) is None and any(_records(metadata, snapshot_id)):
        updates = [u.RemoveStatistics(snapshot_id), u.RemovePartitionStatistics(snapshot_id)]
        table.commit(lambda pending: pending.add(MetadataChange(lambda _: updates)))
        metadata.require_snapshot(snapshot_id)


def _records(metadata: TableMetadata, snapshot_id: int) -> tuple[_Record | None, _Record | None]:
    """The records of a snapshot's Puffin file and of its partition statistics file."""

    def find(records: Iterable[_Record]) -> _Record | None:
        return next((each for each in records if each.get("snapshot-id") == snapshot_id), None)

    return find(metadata.statistics), find(metadata.partition_statistics)


def _if_intact(state: TableState, record: _Record | None) -> _Record | None:
    """The record, or None if its file is missing or damaged, and so must be replaced."""
    try:
        if location := _path(record):
            _native.check_statistics(state.files, location)
    except (NoSuchFileError, CorruptFileError) as error:
        _log.warning("replacing a statistics file of table %r: %s", state.name, error)
        return None
    except UnsupportedError:
        pass  # Its writer may be able to read it.
    return record


def _path(record: _Record | None) -> str | None:
    return None if record is None else str(record.get("statistics-path"))


def _blobs(record: _Record | None) -> list[dict[str, Any]]:
    return (record or {}).get("blob-metadata") or []


def _sketched_field(blob: Mapping[str, Any]) -> int | None:
    """The id of the one column that a blob is a theta sketch of, if it is."""
    fields = blob.get("fields") or []
    return fields[0] if blob.get("type") == _THETA and len(fields) == 1 else None


def _distinct_values(record: _Record | None) -> dict[int, int]:
    """The estimates that a Puffin file's record has, by field id.

    Trino carries sketches over from earlier snapshots. Those are left out, as they may be stale.
    """
    found, snapshot_id = {}, (record or {}).get("snapshot-id")
    for blob in (each for each in _blobs(record) if each.get("snapshot-id") == snapshot_id):
        estimate = str((blob.get("properties") or {}).get("ndv"))
        if (field_id := _sketched_field(blob)) is not None and estimate.isdecimal():
            found[field_id] = int(estimate)
    return found
