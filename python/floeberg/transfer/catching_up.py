"""Brings a copy in a REST catalog up to date.

The protocol can replace a table's metadata file, but not on a condition, so a concurrent commit
would be lost. Instead, the difference is sent as an ordinary commit with requirements.
"""

from collections.abc import Iterator

from floeberg.catalog.backend import Backend
from floeberg.catalog.request import CommitRequest
from floeberg.catalog.state import TableState
from floeberg.errors import FloebergError, UnsupportedError
from floeberg.spec import updates as u
from floeberg.spec.apply import apply_updates
from floeberg.spec.metadata import MAIN, TableMetadata, now_ms
from floeberg.spec.requirements import requirements_for
from floeberg.transfer.marks import fingerprint


def catch_up(backend: Backend, copy: TableState, wanted: TableMetadata) -> None:
    """Commit the updates that turn the copy into `wanted`, or raise if there are none that do."""
    base = copy.metadata
    updates = [*_definition(base, wanted), *_history(base, wanted), *_properties(base, wanted)]
    try:
        expected = apply_updates(base, updates, now_ms())
    except FloebergError as error:
        raise _cannot(copy, str(error)) from None
    if _essence(expected) != _essence(wanted):
        raise _cannot(copy, "the catalog would record other ids or files than the table has")
    requirements = requirements_for(base, updates, [MAIN, *base.refs])
    backend.commit(CommitRequest(copy, requirements, updates, expected, frozenset()))


def _essence(table: TableMetadata) -> object:
    return (
        fingerprint(table),
        {snapshot.snapshot_id: snapshot.manifest_list for snapshot in table.snapshots},
        {schema.schema_id: schema.fields for schema in table.schemas},
        {spec.spec_id: spec.fields for spec in table.partition_specs},
        {order.order_id: order.fields for order in table.sort_orders},
    )


def _cannot(copy: TableState, why: str) -> UnsupportedError:
    return UnsupportedError(
        f"the REST protocol cannot bring the copy {copy.name!r} up to date: {why}. Copy the table "
        "under a new name"
    )


def _definition(base: TableMetadata, new: TableMetadata) -> Iterator[u.Update]:
    if new.format_version != base.format_version:
        yield u.UpgradeFormatVersion(new.format_version)
    current = base.current_schema_id
    for schema in sorted(new.schemas, key=lambda schema: schema.schema_id):
        if base.schema_by_id(schema.schema_id) is None:
            yield from (u.AddSchema(schema, new.last_column_id), u.SetCurrentSchema(u.LAST_ADDED))
            current = schema.schema_id
    if current != new.current_schema_id:
        yield u.SetCurrentSchema(new.current_schema_id)
    yield from (u.AddSpec(s) for key, s in sorted(new.specs().items()) if key not in base.specs())
    if new.default_spec_id != base.default_spec_id:
        yield u.SetDefaultSpec(new.default_spec_id)
    known = {order.order_id for order in base.sort_orders}
    yield from (u.AddSortOrder(order) for order in new.sort_orders if order.order_id not in known)
    if new.default_sort_order_id != base.default_sort_order_id:
        yield u.SetDefaultSortOrder(new.default_sort_order_id)


def _history(base: TableMetadata, new: TableMetadata) -> Iterator[u.Update]:
    for snapshot in sorted(new.snapshots, key=lambda snapshot: snapshot.sequence_number):
        if base.snapshot_by_id(snapshot.snapshot_id) is None:
            yield u.AddSnapshot(snapshot)
    yield from (u.RemoveSnapshotRef(name) for name in base.refs if name not in new.refs)
    for name, ref in new.refs.items():
        if base.refs.get(name) != ref:
            yield u.SetSnapshotRef.of(name, ref)
    yield from (u.SetStatistics(file) for file in new.statistics if file not in base.statistics)
    for file in new.partition_statistics:
        if file not in base.partition_statistics:
            yield u.SetPartitionStatistics(file)
    for removal, before, after in (
        (u.RemoveStatistics, base.statistics, new.statistics),
        (u.RemovePartitionStatistics, base.partition_statistics, new.partition_statistics),
    ):
        kept = {file["snapshot-id"] for file in after}
        yield from (removal(old["snapshot-id"]) for old in before if old["snapshot-id"] not in kept)
    ids = (snapshot.snapshot_id for snapshot in base.snapshots)
    if expired := tuple(key for key in ids if new.snapshot_by_id(key) is None):
        yield u.RemoveSnapshots(expired)
    if specs := tuple(key for key in base.specs() if key not in new.specs()):
        yield u.RemovePartitionSpecs(specs)
    ids = (schema.schema_id for schema in base.schemas)
    if schemas := tuple(key for key in ids if new.schema_by_id(key) is None):
        yield u.RemoveSchemas(schemas)


def _properties(base: TableMetadata, new: TableMetadata) -> Iterator[u.Update]:
    if removed := tuple(key for key in base.properties if key not in new.properties):
        yield u.RemoveProperties(removed)
    if changed := dict(new.properties.items() - base.properties.items()):
        yield u.SetProperties(changed)
