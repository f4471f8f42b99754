"""Spark's Iceberg procedures. Each takes its arguments by name, and returns Spark's columns."""

import re
from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.adopt.add_files import add_files as stage_files
from floeberg.adopt.add_files import locations_of, read_lake
from floeberg.catalog.names import absolute
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit
from floeberg.engines.provider import FrameProvider
from floeberg.errors import (
    InvalidArgumentError,
    NoSuchSnapshotError,
    StorageError,
    UnsupportedError,
)
from floeberg.maintenance import DeletionReport, expire, manifests, orphans
from floeberg.maintenance.arguments import Cutoff, cutoff_ms, positive
from floeberg.maintenance.compact import CompactionSettings, compact
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.statistics import StatisticsSettings, compute_statistics
from floeberg.maintenance.table import MaintainedTable
from floeberg.operations.manage_snapshots import ManageSnapshots
from floeberg.scan.changes import Changes
from floeberg.scan.commit_range import commits_after
from floeberg.scan.time_travel import Instant, choose, to_milliseconds
from floeberg.spec.metadata import MAIN, now_ms
from floeberg.spec.properties import MAX_SNAPSHOT_AGE_MS
from floeberg.spec.transforms import parse_sort_field
from floeberg.sql.statements.clauses import sort_term, term
from floeberg.sql.statements.cursor import Cursor
from floeberg.sql.statements.session import Session

_Name = tuple[str, ...]
_FLAGS = {"true": True, "false": False}
_COMPACTION_OPTIONS: dict[str, tuple[str, Callable[[str], object]]] = {
    "target-file-size-bytes": ("target_file_size_bytes", int),
    "min-input-files": ("min_input_files", int),
    "max-file-group-size-bytes": ("max_group_bytes", int),
    "delete-ratio-threshold": ("min_delete_ratio", float),
    "rewrite-all": ("rewrite_all", lambda text: _FLAGS[text.lower()]),
}
_CHANGELOG_OPTIONS = ("start-snapshot-id", "end-snapshot-id")

# Snapshots


def rollback_to_snapshot(session: Session, table: _Name, snapshot_id: int) -> pa.Table:
    before, after = _move(session, table, lambda refs, _: refs.rollback_to_snapshot(snapshot_id))
    return _row(previous_snapshot_id=before, current_snapshot_id=after)


def rollback_to_timestamp(session: Session, table: _Name, timestamp: Instant) -> pa.Table:
    limit = to_milliseconds(timestamp)
    before, after = _move(session, table, lambda refs, _: refs.rollback_to_timestamp(limit))
    return _row(previous_snapshot_id=before, current_snapshot_id=after)


def set_current_snapshot(
    session: Session, table: _Name, snapshot_id: int | None = None, ref: str | None = None
) -> pa.Table:
    if (snapshot_id is None) == (ref is None):
        raise InvalidArgumentError("set_current_snapshot takes either snapshot_id or ref")
    before, after = _move(
        session, table, lambda refs, _: refs.set_current_snapshot(snapshot_id, ref)
    )
    return _row(previous_snapshot_id=before, current_snapshot_id=after)


def cherrypick_snapshot(session: Session, table: _Name, snapshot_id: int) -> pa.Table:
    _, after = _move(session, table, lambda refs, _: refs.cherrypick(snapshot_id))
    return _row(source_snapshot_id=snapshot_id, current_snapshot_id=after)


def publish_changes(session: Session, table: _Name, wap_id: str) -> pa.Table:
    state = session.table(table)
    found = [s.snapshot_id for s in state.metadata.snapshots if s.summary.get("wap.id") == wap_id]
    if len(found) != 1:
        raise NoSuchSnapshotError(
            f"table {state.name!r} has {len(found)} snapshots with the wap.id {wap_id!r}, not one"
        )
    return cherrypick_snapshot(session, table, found[0])


def fast_forward(session: Session, table: _Name, branch: str, to: str) -> pa.Table:
    def forward(refs: ManageSnapshots, state: TableState) -> None:
        target = state.metadata.snapshot_by_name(to)
        if target and branch not in state.metadata.refs:
            refs.create_branch(target.snapshot_id, branch)
        else:
            refs.fast_forward_branch(branch, to)

    before, after = _move(session, table, forward, branch)
    return _row(branch_updated=branch, previous_ref=before, updated_ref=after)


def ancestors_of(session: Session, table: _Name, snapshot_id: int | None = None) -> pa.Table:
    metadata = session.table(table).metadata
    head = (
        metadata.current_snapshot()
        if snapshot_id is None
        else metadata.require_snapshot(snapshot_id)
    )
    found = [*metadata.ancestors(head)]
    columns = [[s.snapshot_id for s in found], [s.timestamp_ms for s in found]]
    return pa.table([pa.array(c, pa.int64()) for c in columns], ["snapshot_id", "timestamp"])


def _move(
    session: Session,
    table: _Name,
    move: Callable[[ManageSnapshots, TableState], object],
    branch: str = MAIN,
) -> tuple[int | None, int | None]:
    """Change a branch, and return the ids of its head before and after."""

    def head(pending: PendingCommit) -> int | None:
        ref = pending.state.metadata.refs.get(branch)
        return ref.snapshot_id if ref else None

    def step(pending: PendingCommit) -> tuple[int | None, int | None]:
        before = head(pending)
        with ManageSnapshots(pending.stage) as refs:
            move(refs, pending.state)
        return before, head(pending)

    return session.change(session.table(table), step, redo=False) or (None, None)


# Maintenance


def expire_snapshots(
    session: Session, table: _Name, older_than: Cutoff | None = None, retain_last: int | None = None
) -> pa.Table:
    maintained = _maintained(session, table)
    metadata, now = maintained.state.metadata, now_ms()
    # Unlike the method, Spark keeps the recent snapshots even if it is given only `retain_last`.
    before = now - MAX_SNAPSHOT_AGE_MS.of(metadata) if older_than is None else cutoff_ms(older_than)
    kept = None if retain_last is None else positive("retain_last", retain_last)
    report = expire.expire_snapshots(maintained, Retention(now, before, kept))
    check_deleted(report)
    # The report does not tell the two kinds of delete file apart.
    has_equality = any(s.summary.get("total-equality-deletes") != "0" for s in metadata.snapshots)
    is_unknown = has_equality and report.delete_files
    return _row(
        deleted_data_files_count=report.data_files,
        deleted_position_delete_files_count=None if is_unknown else report.delete_files,
        deleted_equality_delete_files_count=None if is_unknown else 0,
        deleted_manifest_files_count=report.manifests,
        deleted_manifest_lists_count=report.manifest_lists,
        deleted_statistics_files_count=report.statistics_files,
    )


def remove_orphan_files(
    session: Session,
    table: _Name,
    older_than: Cutoff = timedelta(days=3),
    location: str | None = None,
    dry_run: bool = False,
) -> pa.Table:
    report = orphans.remove_orphans(_maintained(session, table, dry_run), older_than, location)
    check_deleted(report)
    return pa.table({"orphan_file_location": pa.array(report.paths, pa.string())})


def rewrite_data_files(
    session: Session,
    table: _Name,
    strategy: str | None = None,
    sort_order: str | None = None,
    options: dict[str, object] | None = None,
    where: str | None = None,
    branch: str | None = None,
    cluster_by: str | None = None,
) -> pa.Table:
    maintained = _maintained(session, table)
    implied = "sort" if sort_order else "binpack" if cluster_by is None else "cluster"
    strategy = strategy.lower() if strategy else implied
    zorder = re.fullmatch(r"(?is)\s*zorder\s*\((.*)\)\s*", sort_order or "")
    if zorder and strategy == "sort" and cluster_by is None:
        strategy, cluster_by = "cluster", zorder[1]
    elif sort_order is not None:
        _check_own_order(maintained.state, sort_order, strategy)
    terms = None if cluster_by is None else Cursor.parse(cluster_by, lambda c: c.list_of(term))
    given = options or {}
    _check_options(given, _COMPACTION_OPTIONS)
    chosen = {
        name: _option(given, key, parse)
        for key, (name, parse) in _COMPACTION_OPTIONS.items()
        if key in given
    }
    branch = branch or session.settings.branch
    settings = CompactionSettings(where, strategy, cluster_by=terms, branch=branch, **chosen)
    report = compact(maintained, settings)
    return _row(
        rewritten_data_files_count=pa.scalar(report.rewritten_files, pa.int32()),
        added_data_files_count=pa.scalar(report.added_files, pa.int32()),
        rewritten_bytes_count=report.rewritten_bytes,
        failed_data_files_count=pa.scalar(report.conflicted_files, pa.int32()),
        removed_delete_files_count=pa.scalar(report.removed_delete_files, pa.int32()),
    )


def rewrite_manifests(session: Session, table: _Name) -> pa.Table:
    report = manifests.rewrite_manifests(_maintained(session, table), None, session.settings.branch)
    return _row(
        rewritten_manifests_count=pa.scalar(report.rewritten_files, pa.int32()),
        added_manifests_count=pa.scalar(report.added_files, pa.int32()),
    )


def compute_table_stats(
    session: Session, table: _Name, snapshot_id: int | None = None, columns: list[str] | None = None
) -> pa.Table:
    if columns == []:
        raise InvalidArgumentError("the argument columns cannot be empty")
    settings = StatisticsSettings(columns, snapshot_id, partitions=False)
    report = compute_statistics(_maintained(session, table), settings)
    return _file_if_any("statistics_file", report.statistics_file)


def compute_partition_stats(
    session: Session, table: _Name, snapshot_id: int | None = None
) -> pa.Table:
    maintained = _maintained(session, table)
    if not any(spec.fields for spec in maintained.state.metadata.partition_specs):
        raise InvalidArgumentError(f"table {maintained.state.name!r} has never been partitioned")
    report = compute_statistics(maintained, StatisticsSettings([], snapshot_id))
    return _file_if_any("partition_statistics_file", report.partition_statistics_file)


def _file_if_any(column: str, location: str | None) -> pa.Table:
    return pa.table({column: pa.array([location] if location else [], pa.string())})


def check_deleted(report: DeletionReport) -> None:
    """Raise if some files could not be deleted. A statement's result has no place for them."""
    if report.failures:
        file, reason = report.failures[0]
        raise StorageError(
            f"the statement took effect, but {len(report.failures)} of the files that it freed "
            f"could not be deleted: {reason}",
            file=file,
        )


def _maintained(session: Session, table: _Name, dry_run: bool = False) -> MaintainedTable:
    return MaintainedTable(session.backend, session.table(table), lambda _: None, dry_run)


def _check_own_order(state: TableState, sort_order: str, strategy: str) -> None:
    if strategy != "sort":
        raise InvalidArgumentError(f"sort_order needs the strategy 'sort', not {strategy!r}")
    metadata = state.metadata
    if "zorder(" not in sort_order.lower():
        terms = Cursor.parse(sort_order, lambda cursor: cursor.list_of(sort_term))
        fields = tuple(parse_sort_field(term, metadata.schema()) for term in terms)
        if fields == metadata.sort_order().fields:
            return
    raise UnsupportedError(
        "a sort_order other than the table's own is not supported; "
        "set that with ALTER TABLE ... WRITE ORDERED BY"
    )


# Changes


def create_changelog_view(
    session: Session,
    table: _Name,
    changelog_view: str | None = None,
    options: dict[str, object] | None = None,
) -> pa.Table:
    """Give the changes a name for the rest of the script, with the columns that Spark adds."""
    state, given = session.table(table), options or {}
    _check_options(given, _CHANGELOG_OPTIONS)
    start, end = (_option(given, key, int) if key in given else None for key in _CHANGELOG_OPTIONS)
    changes = Changes(state, start, end, None, ["*"], False)
    commits = commits_after(state, start, choose(state, end, None, None)[0])
    ids = pa.array([s.snapshot_id for s in commits if s.operation != "replace"], pa.int64())
    *columns, kind, commit = changes.to_arrow_batch_reader().schema
    schema = pa.schema(
        [*columns, kind.with_type(pa.string()), ("_change_ordinal", pa.int32()), commit]
    )

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in changes.to_arrow_batch_reader():
            *values, kinds, commit_ids = batch.columns
            added = pc.utf8_upper(kinds.cast(pa.string())), pc.index_in(commit_ids, ids), commit_ids
            yield pa.record_batch([*values, *added], schema=schema)

    name = changelog_view or f"{state.identifier[-1]}_changes"
    session.tables[name] = FrameProvider(
        name, lambda: pa.RecordBatchReader.from_batches(schema, batches()), schema
    )
    return _row(changelog_view=name)


# Other programs' files


def add_files(
    session: Session, table: _Name, source_table: str, check_duplicate_files: bool = True
) -> pa.Table:
    source = re.fullmatch(r"(?is)\s*`?(?:parquet|orc)`?\.`((?:[^`]|``)+)`\s*", source_table)
    if source is None:
        raise UnsupportedError("source_table must have the form `parquet`.`path` or `orc`.`path`")
    state = session.table(table)
    lake = read_lake(state.storage, locations_of(source[1].replace("``", "`")))

    def step(pending: PendingCommit) -> dict[str, str]:
        before = pending.state.metadata.snapshot_by_name(session.settings.branch)
        stage_files(pending, lake, session.settings, False, check_duplicate_files)
        after = pending.state.metadata.snapshot_by_name(session.settings.branch)
        return dict(after.summary) if after and after != before else {}

    summary = session.change(state, step, redo=True) or {}
    return _row(
        added_files_count=int(summary.get("added-data-files", 0)),
        changed_partition_count=_count(summary, "changed-partition-count"),
    )


def register_table(session: Session, table: _Name, metadata_file: str) -> pa.Table:
    name = session.full_name(table, session.table_names)
    snapshot = session.backend.register(name, absolute(metadata_file)).metadata.current_snapshot()
    summary = dict(snapshot.summary) if snapshot else {}
    return _row(
        current_snapshot_id=snapshot.snapshot_id if snapshot else None,
        total_records_count=_count(summary, "total-records"),
        total_data_files_count=_count(summary, "total-data-files"),
    )


def _check_options(options: dict[str, object], known: Collection[str]) -> None:
    for key in options:
        if key not in known:
            raise UnsupportedError(
                f"the option {key!r} is not supported; there are {', '.join(known)}"
            )


def _option(options: dict[str, object], key: str, parse: Callable[[str], object]) -> Any:
    try:
        return parse(str(options[key]))
    except (ValueError, KeyError):
        raise InvalidArgumentError(f"the option {key!r} cannot be {options[key]!r}") from None


def _count(summary: dict[str, str], key: str) -> int | None:
    return int(summary[key]) if summary.get(key, "").isdecimal() else None


def _row(**values: object) -> pa.Table:
    """A result of one row. A column without a value is of type long."""
    return pa.table({k: pa.nulls(1, pa.int64()) if v is None else [v] for k, v in values.items()})
