"""Brings back the rows and the schema of an earlier snapshot, as a new one.

Files that have not changed since then stay in the table. The other rows are written again. Putting
their old files back would be quicker, but Iceberg Java's expiry deletes a file once the snapshot
that removed it has expired, without looking whether it has returned.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import TypeAlias

from msgspec.structs import replace as with_fields

from floeberg._native import Files, Plan
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, MetadataChange, PendingCommit, WriteSettings
from floeberg.commit.checkpoints import LOADED_FILES, checkpoints_of
from floeberg.errors import InvalidArgumentError, NoSuchFileError, NoSuchSnapshotError, SchemaError
from floeberg.operations.data_files import new_files
from floeberg.operations.rewrite import has_lineage, rewrite
from floeberg.operations.row_snapshot import RowSnapshot, RowsRead
from floeberg.operations.update_schema import stage_schema
from floeberg.scan.time_travel import Instant, choose, time_ago, to_milliseconds
from floeberg.spec import MAIN, Snapshot, TableMetadata, decode_metadata
from floeberg.spec.layout import PartitionField, SortField, sources_of
from floeberg.spec.schema import Field, Schema
from floeberg.spec.schema.types import IcebergType, can_promote, children, with_children
from floeberg.spec.updates import Update
from floeberg.warn import warn

Point: TypeAlias = Instant
"""A snapshot's id, the name of a branch or tag, or a time."""

_RESTORED = "floeberg.restored-snapshot-id"


def restore(pending: PendingCommit, point: Point | timedelta, settings: WriteSettings) -> None:
    if pending.skips(settings):
        return
    before = pending.begin_reading()
    point = time_ago(point) if isinstance(point, timedelta) else point
    target = _snapshot_at(before, point)
    # All branches share the schema, so restoring another branch must not take columns from main.
    if settings.branch == MAIN and (old := _schema_at(before, point, target)):
        stage_schema(pending, before.metadata, _schema_to_restore(before.metadata, old))
    read = BranchRead(pending, settings.branch)
    state, now = read.state, read.plan()
    then = state.plan(target)
    matches, missing = now.differing_from(then).match_rows(), then.differing_from(now)
    checkpoints = checkpoints_of(state.metadata, target)
    is_same = checkpoints == checkpoints_of(state.metadata, read.head)
    is_same &= state.metadata.current_schema_id == before.metadata.current_schema_id
    if not (is_same and len(matches.files) == len(missing) == 0):
        properties = {**settings.snapshot_properties, _RESTORED: str(target.snapshot_id)}
        settings = replace(settings, snapshot_properties=properties, checkpoint=checkpoints)

    # Even a compaction conflicts, since it writes no values of the columns that are to return.
    rows = RowsRead(read, matches, None, read.check_not_moved)
    removal = rewrite(pending, matches, "delete")
    change = RowSnapshot(rows, removal, settings, copy_rows(pending, missing))
    change.resets_checkpoints = True
    pending.add(change)

    def check_record_is_kept(now: TableState) -> Sequence[Update]:
        """An expiry of the target may have deleted the files of its record of loads."""
        now.metadata.require_snapshot(target.snapshot_id)
        return []

    if LOADED_FILES in checkpoints:
        pending.add(MetadataChange(check_record_is_kept))


def copy_rows(pending: PendingCommit, files: Plan) -> Files:
    """Write the live rows of these files again. They keep their row ids, and count as updated."""
    if not len(files):
        return Files()
    lineage = has_lineage(pending.state)
    with new_files(pending.state, lineage=lineage, lineage_below=(2**63 - 1, 0)) as writer:
        writer.write_all(files.read(lineage=lineage))
        return pending.own(writer.finish())


def _is_time(state: TableState, point: Point) -> bool:
    is_name = isinstance(point, str) and (point in state.metadata.refs or not point[:1].isdigit())
    return not (is_name or hasattr(point, "__index__"))


def _schema_at(state: TableState, point: Point, target: Snapshot) -> Schema | None:
    """At a time, the columns may have changed since the snapshot. The metadata log tells."""
    table = state.metadata
    if _is_time(state, point):
        if (limit := to_milliseconds(point)) >= table.last_updated_ms:
            return table.schema()
        for entry in [each for each in table.metadata_log if each.timestamp_ms <= limit][-1:]:
            with suppress(NoSuchFileError):
                file = entry.metadata_file
                return decode_metadata(state.storage.read(file), file).schema()
    return None if target.schema_id is None else table.schema_by_id(target.schema_id)


def _snapshot_at(state: TableState, point: Point) -> Snapshot:
    if point is None or isinstance(point, bool):
        raise InvalidArgumentError("give a snapshot's id, a branch, a tag or a time to restore")
    if not _is_time(state, point):
        snapshot = choose(state, point, None, None)[0]  # type: ignore[arg-type]
    else:
        snapshot = choose(state, None, None, point)[0]
    if snapshot is None:
        raise NoSuchSnapshotError(f"table {state.name!r} has no snapshot to restore")
    return snapshot


def _schema_to_restore(table: TableMetadata, old: Schema) -> Schema:
    """The old schema, as far as the table's other files and its layout allow."""
    current = table.schema()
    has_other_rows = sum(ref.type == "branch" for ref in table.refs.values()) > 1

    def restored(field: Field) -> Field:
        if inner := children(field.field_type):
            kind = with_children(field.field_type, [*map(restored, inner)])
        else:
            kind = _widest_type(table, field)
        now = current.paths.get(field.field_id)
        is_safe = not has_other_rows or bool(now and now[-1].required)
        return with_fields(field, field_type=kind, required=field.required and is_safe)

    in_layout: list[PartitionField | SortField] = [
        *table.sort_order().fields,
        *(f for s in table.partition_specs for f in s.fields),
    ]
    used = {source for field in in_layout for source in sources_of(field)} & current.paths.keys()
    later = {current.paths[source][0].field_id for source in used} - old.paths.keys()
    kept = [with_fields(f, required=False) for f in current.fields if f.field_id in later]
    for field in kept:
        if field.name in old.column_names:
            raise SchemaError(
                f"the table is partitioned or sorted by a later column named {field.name!r}, which "
                "must stay; rename it first, so that the earlier one can return"
            )
        warn(f"the column {field.name!r} stays, because the table is partitioned or sorted by it")
    new = Schema((*map(restored, old.fields), *kept))
    keys: Sequence[int] = old.identifier_field_ids
    are_required = all(field.required for key in keys for field in new.paths[key])
    return with_fields(new, identifier_field_ids=tuple(keys) if are_required else ())


def _widest_type(table: TableMetadata, field: Field) -> IcebergType:
    """A column that was promoted stays so, since later snapshots have files of the wider type."""
    widest = field.field_type
    for schema in table.schemas:
        path = schema.paths.get(field.field_id)
        if path and can_promote(widest, path[-1].field_type, table.format_version):
            widest = path[-1].field_type
    return widest
