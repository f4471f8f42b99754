"""Applies updates to table metadata. Pure: nothing here reads a file or the clock."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from msgspec.structs import replace

from floeberg.errors import CommitConflictError, InvalidArgumentError, UnsupportedError
from floeberg.spec import counters
from floeberg.spec import updates as u
from floeberg.spec.metadata import (
    MAIN,
    MAX_FORMAT_VERSION,
    MetadataLogEntry,
    Snapshot,
    SnapshotLogEntry,
    TableMetadata,
)
from floeberg.spec.properties import PREVIOUS_VERSIONS_MAX
from floeberg.spec.schema.model import same_columns

_Addition: TypeAlias = u.AddSchema | u.AddSpec | u.AddSortOrder
_CHOOSERS: dict[type[u.Update], Callable[[int], u.Update]] = {
    u.AddSchema: u.SetCurrentSchema,
    u.AddSpec: u.SetDefaultSpec,
    u.AddSortOrder: u.SetDefaultSortOrder,
}


def apply_updates(base: TableMetadata, updates: Sequence[u.Update], now_ms: int) -> TableMetadata:
    """The metadata after `updates`. The metadata log is left to `log_previous`."""
    # Readers refuse logs that run backwards, so a slow clock must not show in them.
    times = [update.snapshot.timestamp_ms for update in updates if type(update) is u.AddSnapshot]
    metadata = replace(base, last_updated_ms=max(now_ms, counters.last_updated_ms(base), *times))
    last_added: dict[type[u.Update], int] = {}
    for update in updates:
        metadata = _apply(metadata, update, last_added)
    return _log_current_snapshot(base, metadata)


def log_previous(metadata: TableMetadata, base: TableMetadata, location: str) -> TableMetadata:
    """Record that `metadata` follows the file at `location`, and trim the log."""
    log = (*base.metadata_log, MetadataLogEntry(location, counters.last_updated_ms(base)))
    return replace(metadata, metadata_log=log[-max(1, PREVIOUS_VERSIONS_MAX.of(metadata)) :])


def make_current(table: TableMetadata, addition: _Addition) -> list[u.Update]:
    """The updates that make a schema, a partition spec or a sort order the table's current one.

    One that the table already has is chosen by its id, because Iceberg Java refuses `LAST_ADDED`
    after an addition that added nothing.
    """
    choose, known = _CHOOSERS[type(addition)], _known_id(table, addition)
    return [addition, choose(u.LAST_ADDED)] if known is None else [choose(known)]


def _known_id(table: TableMetadata, addition: _Addition) -> int | None:
    match addition:
        case u.AddSchema(schema):
            ids = [old.schema_id for old in table.schemas if same_columns(old, schema)]
        case u.AddSpec(spec):
            ids = [old.spec_id for old in table.partition_specs if old.fields == spec.fields]
        case u.AddSortOrder(order):
            ids = [old.order_id for old in table.sort_orders if old.fields == order.fields]
    return ids[0] if ids else None


def _apply(
    table: TableMetadata, update: u.Update, last_added: dict[type[u.Update], int]
) -> TableMetadata:
    match update:
        case u.AssignUuid(uuid):
            return replace(table, table_uuid=uuid)
        case u.UpgradeFormatVersion(version):
            return _upgrade(table, version)
        case u.SetLocation(location):
            return replace(table, location=location.rstrip("/"))
        case u.SetProperties(given):
            return replace(table, properties=table.properties | given)
        case u.RemoveProperties(keys):
            kept = {key: value for key, value in table.properties.items() if key not in keys}
            return replace(table, properties=kept)

        case u.AddSchema(schema, last_column_id):
            known = _known_id(table, update)
            new_id = _next_id(old.schema_id for old in table.schemas)
            last_added[u.AddSchema] = new_id if known is None else known
            new_schemas = (replace(schema, schema_id=new_id),) if known is None else ()
            return replace(
                table,
                schemas=table.schemas + new_schemas,
                last_column_id=max(
                    counters.last_column_id(table), schema.highest_field_id, last_column_id or 0
                ),
            )
        case u.SetCurrentSchema(schema_id):
            ids = [schema.schema_id for schema in table.schemas]
            chosen = _choose("schema", schema_id, last_added.get(u.AddSchema), ids)
            return replace(table, current_schema_id=chosen)
        case u.RemoveSchemas(schema_ids):
            _refuse_if(table.current_schema_id in schema_ids, "the current schema cannot go")
            schemas = tuple(old for old in table.schemas if old.schema_id not in schema_ids)
            return replace(table, schemas=schemas, last_column_id=counters.last_column_id(table))

        case u.AddSpec(spec):
            known, new_id = _known_id(table, update), _next_id(table.specs())
            last_added[u.AddSpec] = new_id if known is None else known
            new_specs = (replace(spec, spec_id=new_id),) if known is None else ()
            highest = max([counters.last_partition_id(table), *(f.field_id for f in spec.fields)])
            return replace(
                table, partition_specs=table.partition_specs + new_specs, last_partition_id=highest
            )
        case u.SetDefaultSpec(spec_id):
            chosen = _choose("partition spec", spec_id, last_added.get(u.AddSpec), table.specs())
            return replace(table, default_spec_id=chosen)
        case u.RemovePartitionSpecs(spec_ids):
            _refuse_if(table.default_spec_id in spec_ids, "the default partition spec cannot go")
            specs = tuple(old for old in table.partition_specs if old.spec_id not in spec_ids)
            highest = counters.last_partition_id(table)
            return replace(table, partition_specs=specs, last_partition_id=highest)

        case u.AddSortOrder(order):
            ids = [old.order_id for old in table.sort_orders]
            known, new_id = _known_id(table, update), _next_id([0, *ids]) if order.fields else 0
            last_added[u.AddSortOrder] = new_id if known is None else known
            new_orders = (replace(order, order_id=new_id),) if known is None else ()
            return replace(table, sort_orders=table.sort_orders + new_orders)
        case u.SetDefaultSortOrder(order_id):
            ids = [order.order_id for order in table.sort_orders]
            chosen = _choose("sort order", order_id, last_added.get(u.AddSortOrder), ids)
            return replace(table, default_sort_order_id=chosen)

        case u.AddSnapshot(snapshot):
            return _add_snapshot(table, snapshot)
        case u.RemoveSnapshots(snapshot_ids):
            return _remove_snapshots(table, {*snapshot_ids})
        case u.SetSnapshotRef(name, snapshot_id, kind):
            _refuse_if(name == MAIN and kind != "branch", "main must be a branch")
            table.require_snapshot(snapshot_id)
            return replace(table, refs=table.refs | {name: update.ref})
        case u.RemoveSnapshotRef(name):
            return replace(table, refs={key: ref for key, ref in table.refs.items() if key != name})

        case u.SetStatistics(file):
            others = _without(table.statistics, {file["snapshot-id"]})
            return replace(table, statistics=(*others, file))
        case u.RemoveStatistics(snapshot_id):
            return replace(table, statistics=_without(table.statistics, {snapshot_id}))
        case u.SetPartitionStatistics(file):
            others = _without(table.partition_statistics, {file["snapshot-id"]})
            return replace(table, partition_statistics=(*others, file))
        case u.RemovePartitionStatistics(snapshot_id):
            others = _without(table.partition_statistics, {snapshot_id})
            return replace(table, partition_statistics=others)
    raise UnsupportedError(f"cannot apply {update!r}")


def _refuse_if(condition: bool, reason: str) -> None:
    if condition:
        raise InvalidArgumentError(reason)


def _next_id(ids: Iterable[int]) -> int:
    return max(ids, default=-1) + 1


def _choose(what: str, given: int, last_added: int | None, known: Iterable[int]) -> int:
    chosen = last_added if given == u.LAST_ADDED else given
    if chosen is None or chosen not in known:
        raise InvalidArgumentError(f"the table has no {what} {given}")
    return chosen


def _without(files: Iterable[dict[str, Any]], snapshot_ids: set[int]) -> tuple[dict[str, Any], ...]:
    return tuple(file for file in files if file.get("snapshot-id") not in snapshot_ids)


def _upgrade(table: TableMetadata, version: int) -> TableMetadata:
    if version > MAX_FORMAT_VERSION:
        raise UnsupportedError(
            f"format version {version}: floeberg supports 1 to {MAX_FORMAT_VERSION}"
        )
    _refuse_if(
        version < table.format_version,
        f"format version {table.format_version} cannot be downgraded to {version}",
    )
    next_row_id = (table.next_row_id or 0) if version >= 3 else None
    return replace(table, format_version=version, next_row_id=next_row_id)


def _add_snapshot(table: TableMetadata, snapshot: Snapshot) -> TableMetadata:
    if table.snapshot_by_id(snapshot.snapshot_id):
        raise CommitConflictError(f"the table already has a snapshot {snapshot.snapshot_id}")
    last_sequence_number = counters.last_sequence_number(table)
    if table.format_version > 1 and snapshot.sequence_number <= last_sequence_number:
        raise CommitConflictError(f"sequence number {snapshot.sequence_number} is taken")
    next_row_id = table.next_row_id
    if table.format_version >= 3:
        if snapshot.first_row_id is None or snapshot.first_row_id < counters.next_row_id(table):
            raise CommitConflictError(f"the row ids from {snapshot.first_row_id} on are taken")
        next_row_id = snapshot.first_row_id + (snapshot.added_rows or 0)
    return replace(
        table,
        snapshots=(*table.snapshots, snapshot),
        last_sequence_number=max(last_sequence_number, snapshot.sequence_number),
        next_row_id=next_row_id,
    )


def _remove_snapshots(table: TableMetadata, ids: set[int]) -> TableMetadata:
    # Time travel must not land on an older snapshot in place of a removed one.
    log = table.snapshot_log
    start = max((at + 1 for at, entry in enumerate(log) if entry.snapshot_id in ids), default=0)
    return replace(
        table,
        snapshots=tuple(old for old in table.snapshots if old.snapshot_id not in ids),
        refs={name: ref for name, ref in table.refs.items() if ref.snapshot_id not in ids},
        snapshot_log=log[start:],
        # The removed snapshots may have been the only sign that these counters were too low.
        last_sequence_number=counters.last_sequence_number(table),
        next_row_id=counters.next_row_id(table) if table.format_version >= 3 else None,
        statistics=_without(table.statistics, ids),
        partition_statistics=_without(table.partition_statistics, ids),
    )


def _log_current_snapshot(base: TableMetadata, table: TableMetadata) -> TableMetadata:
    """Log only where `main` ends up: no reader ever saw the steps in between."""
    head = table.snapshot_by_name(MAIN)
    if head is None:
        return replace(table, current_snapshot_id=None)
    if head.snapshot_id == base.current_snapshot_id:
        return table
    is_new = base.snapshot_by_id(head.snapshot_id) is None
    when = head.timestamp_ms if is_new else table.last_updated_ms
    when = max([when, *(entry.timestamp_ms for entry in table.snapshot_log[-1:])])
    log = (*table.snapshot_log, SnapshotLogEntry(head.snapshot_id, when))
    return replace(table, current_snapshot_id=head.snapshot_id, snapshot_log=log)
