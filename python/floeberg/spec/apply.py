"""Applies a commit's updates to table metadata, and refuses those that would damage the table.

Nothing here reads a file or the clock. The rules are in `rules`, and this module decides when each
is checked: an update's own content at once, and whether the parts fit together after the last one.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from floeberg.errors import InvalidArgumentError, UnsupportedError
from floeberg.spec import counters
from floeberg.spec import updates as u
from floeberg.spec.create import DEFAULT_FORMAT_VERSION, blank_metadata
from floeberg.spec.history import History
from floeberg.spec.layout import PartitionSpec, SortOrder
from floeberg.spec.metadata import MAIN, MAX_FORMAT_VERSION, MetadataLogEntry, TableMetadata
from floeberg.spec.properties import PREVIOUS_VERSIONS_MAX
from floeberg.spec.rules import evolution, layouts
from floeberg.spec.rules.faults import refuse_new
from floeberg.spec.rules.properties import property_faults
from floeberg.spec.rules.schemas import schema_faults
from floeberg.spec.schema.model import Schema, same_columns, too_deep

_Addition: TypeAlias = u.AddSchema | u.AddSpec | u.AddSortOrder
_CHOOSERS: dict[type[u.Update], Callable[[int], u.Update]] = {
    u.AddSchema: u.SetCurrentSchema,
    u.AddSpec: u.SetDefaultSpec,
    u.AddSortOrder: u.SetDefaultSortOrder,
}
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def apply_updates(
    base: TableMetadata | None, updates: Sequence[u.Update], now_ms: int
) -> TableMetadata:
    """Work out a table's metadata after a commit. The metadata log is left to `log_previous`.

    The updates may come from any client. A fault that `base` already has never causes a refusal.
    What only the files can show is not checked: that they exist, that a column made required holds
    no null, or that no manifest still uses a removed partition spec. As in Iceberg Java, a branch
    may point to a snapshot from before `REPLACE TABLE`, whose files the new schema cannot read.

    Args:
        base: The table before the commit, or None if the commit creates it.
        updates: The steps of the commit, in order.
        now_ms: The time of the commit.

    Returns:
        The new metadata.

    Raises:
        CommitConflictError: A snapshot's id, sequence number or row ids are taken. The client can
            load the table again and retry. Each of the other errors means a bad request.
        SchemaError: A schema, partition spec or sort order is invalid, they do not fit together, or
            a new schema would misread existing files.
        NoSuchSnapshotError: A branch or tag would point to a snapshot that the table lacks.
        UnsupportedError: The table would need a feature that floeberg lacks, or pass a limit.
        InvalidArgumentError: An update is invalid in any other way.
    """
    commit = _Commit(base, updates, now_ms)
    for update in updates:
        commit.apply(update)
    return commit.finish()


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


class _Commit:
    """The table after the updates so far, and what must be checked after the last one."""

    def __init__(self, base: TableMetadata | None, updates: Sequence[u.Update], now: int) -> None:
        versions = [step.format_version for step in updates if type(step) is u.UpgradeFormatVersion]
        start = base or blank_metadata(max([*versions, DEFAULT_FORMAT_VERSION][0], 1))
        # Readers refuse logs that run backwards, so a slow clock must not show in them.
        times = [step.snapshot.timestamp_ms for step in updates if type(step) is u.AddSnapshot]
        self._base = base
        self._table = replace(
            start, last_updated_ms=max(now, counters.last_updated_ms(start), *times)
        )
        self._final_version = max([start.format_version, *versions])
        self._is_replacement = _replaces_table(base, updates)
        self._history = History(start, self._is_replacement)
        self._properties = dict(start.properties)
        self._last_added: dict[type[u.Update], int] = {}
        self._added_layouts: list[PartitionSpec | SortOrder] = []
        self._removed_schemas: set[int] = set()
        self._checked_against: dict[int, int] = {}
        """For each added schema's id, the id of the schema that was current at the time."""
        self._is_redefined = False
        self._has_jumped = False
        """Whether a schema became current that was not checked against the one that it followed."""

    def apply(self, update: u.Update) -> None:
        table, history = self._table, self._history
        match update:
            case u.AddSnapshot(snapshot):
                history.add(snapshot, table.format_version)
            case u.RemoveSnapshots(snapshot_ids):
                history.remove(snapshot_ids)
            case u.SetSnapshotRef(name):
                history.set_ref(name, update.ref)
            case u.RemoveSnapshotRef(name):
                history.remove_ref(name)
            case u.SetStatistics(file):
                history.statistics.set(file)
            case u.RemoveStatistics(snapshot_id):
                history.statistics.remove(snapshot_id)
            case u.SetPartitionStatistics(file):
                history.partition_statistics.set(file)
            case u.RemovePartitionStatistics(snapshot_id):
                history.partition_statistics.remove(snapshot_id)
            case u.SetProperties(given):
                self._properties |= given
            case u.RemoveProperties(keys):
                for key in keys:
                    self._properties.pop(key, None)
            case _:
                self._table, self._is_redefined = self._redefined(table, update), True

    def finish(self) -> TableMetadata:
        base = self._base
        table = self._history.applied_to(replace(self._table, properties=self._properties))
        if base is None:
            _check_complete(table)
        if table.format_version > (base.format_version if base else 1):
            _refuse_if(not table.table_uuid, "format versions after 1 need a UUID; assign one")
        old_properties = base.properties if base else {}
        if table.properties != old_properties:
            refuse_new(property_faults(table.properties), property_faults(old_properties))
        if self._is_redefined:
            layouts.check_layouts(table, base, self._added_layouts)
        self._check_snapshots_have_schemas(table)
        if base and self._has_jumped and not self._is_replacement:
            evolution.check_branches_readable(table, base)
        return table

    def _redefined(self, table: TableMetadata, update: u.Update) -> TableMetadata:
        """`table` after an update of its identity, schemas, partition specs or sort orders."""
        match update:
            case u.AssignUuid(uuid):
                return _with_uuid(table, uuid)
            case u.UpgradeFormatVersion(version):
                return _upgraded(table, version)
            case u.SetLocation(location):
                is_path = location.strip("/ ") and "\0" not in location
                _refuse_if(not is_path, f"{location!r} cannot be the location of a table")
                return replace(table, location=location.rstrip("/"))

            case u.AddSchema():
                try:
                    return self._with_schema(table, update)
                except RecursionError:
                    raise too_deep() from None
            case u.SetCurrentSchema(schema_id):
                ids, current = [old.schema_id for old in table.schemas], table.current_schema_id
                chosen = self._choose("schema", u.AddSchema, schema_id, ids)
                self._has_jumped |= current not in (chosen, self._checked_against.get(chosen))
                return replace(table, current_schema_id=chosen)
            case u.RemoveSchemas(schema_ids):
                gone = {*schema_ids}
                _refuse_if(table.current_schema_id in gone, "cannot remove the current schema")
                self._removed_schemas |= gone.intersection(s.schema_id for s in table.schemas)
                kept = tuple(old for old in table.schemas if old.schema_id not in gone)
                return replace(table, schemas=kept, last_column_id=counters.last_column_id(table))

            case u.AddSpec():
                return self._with_spec(table, update)
            case u.SetDefaultSpec(spec_id):
                chosen = self._choose("partition spec", u.AddSpec, spec_id, table.specs())
                return replace(table, default_spec_id=chosen)
            case u.RemovePartitionSpecs(spec_ids):
                gone = {*spec_ids}
                _refuse_if(
                    table.default_spec_id in gone, "cannot remove the default partition spec"
                )
                specs = tuple(old for old in table.partition_specs if old.spec_id not in gone)
                highest = counters.last_partition_id(table)
                return replace(table, partition_specs=specs, last_partition_id=highest)

            case u.AddSortOrder():
                return self._with_sort_order(table, update)
            case u.SetDefaultSortOrder(order_id):
                ids = [order.order_id for order in table.sort_orders]
                chosen = self._choose("sort order", u.AddSortOrder, order_id, ids)
                return replace(table, default_sort_order_id=chosen)
        raise UnsupportedError(f"cannot apply the update {type(update).__name__}")

    def _with_schema(self, table: TableMetadata, update: u.AddSchema) -> TableMetadata:
        claimed, last_id = update.last_column_id or 0, counters.last_column_id(table)
        is_too_high = claimed > last_id and claimed >= counters.FIRST_RESERVED_FIELD_ID
        _refuse_if(is_too_high, f"last-column-id cannot be {claimed}, which is reserved")
        schema_id = _known_id(table, update)
        if schema_id is None:
            schema_id = _next_id(old.schema_id for old in table.schemas)
            schema = replace(update.schema, schema_id=schema_id)
            self._check_schema(table, schema)
            self._checked_against[schema_id] = table.current_schema_id
            table = replace(table, schemas=(*table.schemas, schema))
            last_id = max(last_id, schema.highest_field_id)
        self._last_added[u.AddSchema] = schema_id
        return replace(table, last_column_id=max(last_id, claimed))

    def _check_schema(self, table: TableMetadata, new: Schema) -> None:
        current, version = table.schema_by_id(table.current_schema_id), self._final_version
        existing = schema_faults(current, version) if current else ()
        refuse_new(schema_faults(new, version), existing)
        if current and not self._is_replacement:
            evolution.check_new_schema(table, new, version)

    def _with_spec(self, table: TableMetadata, update: u.AddSpec) -> TableMetadata:
        spec_id = _known_id(table, update)
        if spec_id is None:
            spec_id = _next_id(table.specs())
            spec = replace(update.spec, spec_id=spec_id)
            layouts.check_partition_ids(spec, table, self._final_version)
            self._added_layouts.append(spec)
            table = replace(table, partition_specs=(*table.partition_specs, spec))
        self._last_added[u.AddSpec] = spec_id
        return replace(table, last_partition_id=counters.last_partition_id(table))

    def _with_sort_order(self, table: TableMetadata, update: u.AddSortOrder) -> TableMetadata:
        order_id, ids = _known_id(table, update), [old.order_id for old in table.sort_orders]
        if order_id is None:
            # The id 0 is kept for "unsorted", unless another writer has given it to a real order.
            order_id = _next_id([0, *ids]) if update.sort_order.fields or 0 in ids else 0
            order = replace(update.sort_order, order_id=order_id)
            self._added_layouts.append(order)
            table = replace(table, sort_orders=(*table.sort_orders, order))
        self._last_added[u.AddSortOrder] = order_id
        return table

    def _choose(self, what: str, kind: type[u.Update], given: int, known: Iterable[int]) -> int:
        chosen = self._last_added.get(kind) if given == u.LAST_ADDED else given
        if chosen is None:
            raise InvalidArgumentError(f"-1 means the {what} added last, but none was added")
        _refuse_if(chosen not in known, f"the table has no {what} {chosen}")
        return chosen

    def _check_snapshots_have_schemas(self, table: TableMetadata) -> None:
        """Time travel reads a snapshot with the schema that it names."""
        added, known = self._history.added, {schema.schema_id for schema in table.schemas}
        for snapshot in table.snapshots if self._removed_schemas else added.values():
            snapshot_id, schema_id = snapshot.snapshot_id, snapshot.schema_id
            if snapshot_id in added:
                if schema_id is not None and schema_id not in known:
                    raise InvalidArgumentError(
                        f"cannot add snapshot {snapshot_id}: the table has no schema {schema_id}"
                    )
            elif schema_id in self._removed_schemas:
                raise InvalidArgumentError(
                    f"cannot remove schema {schema_id}, which snapshot {snapshot_id} still uses"
                )


def _replaces_table(base: TableMetadata | None, updates: Sequence[u.Update]) -> bool:
    """Whether this is `REPLACE TABLE`, after which `main` has none of the earlier files.

    Iceberg Java then keeps the id of each column whose name stays, whatever its new type. The
    protocol has no flag for it. Such a commit removes `main`; or, since there may be no `main` yet,
    it sets the schema, the spec and the sort order, even those that do not change.
    """
    head, parents = base.current_snapshot_id if base else None, {}
    is_marked = base is not None and {*map(type, updates)}.issuperset(_CHOOSERS.values())
    for update in updates:
        match update:
            case u.AddSnapshot(snapshot):
                parents[snapshot.snapshot_id] = snapshot.parent_snapshot_id
            case u.SetSnapshotRef(name, snapshot_id) if name == MAIN:
                head = snapshot_id
            case u.RemoveSnapshotRef(name) if name == MAIN:
                head, is_marked = None, True
    while head in parents:
        head = parents.pop(head)
    return is_marked and head is None


def _known_id(table: TableMetadata, addition: _Addition) -> int | None:
    """The id under which the table already has what is being added."""
    match addition:
        case u.AddSchema(schema):
            ids = [old.schema_id for old in table.schemas if same_columns(old, schema)]
        case u.AddSpec(spec):
            ids = [old.spec_id for old in table.partition_specs if old.fields == spec.fields]
        case u.AddSortOrder(order):
            ids = [old.order_id for old in table.sort_orders if old.fields == order.fields]
    return ids[0] if ids else None


def _with_uuid(table: TableMetadata, uuid: str) -> TableMetadata:
    if uuid.lower() == (table.table_uuid or "").lower() != "":
        return table
    _refuse_if(not _UUID.fullmatch(uuid), f"{uuid!r:.80} is not a UUID")
    # Clients that have the table open would take it for another table of the same name.
    _refuse_if(bool(table.table_uuid), f"the table has the UUID {table.table_uuid}, and keeps it")
    return replace(table, table_uuid=uuid)


def _upgraded(table: TableMetadata, version: int) -> TableMetadata:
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


def _check_complete(table: TableMetadata) -> None:
    has = {
        "current schema": table.current_schema_id >= 0,
        "default partition spec": table.default_spec_id >= 0,
        "default sort order": table.default_sort_order_id >= 0,
        "location": bool(table.location),
    }
    missing = [part for part, is_present in has.items() if not is_present]
    _refuse_if(bool(missing), f"a new table needs a {' and a '.join(missing)}")


def _refuse_if(condition: bool, reason: str) -> None:
    if condition:
        raise InvalidArgumentError(reason)


def _next_id(ids: Iterable[int]) -> int:
    return max(ids, default=-1) + 1
