"""Gives a table a new definition and an empty branch `main`, and keeps its history.

Ids are assigned as in Iceberg Java. A column keeps its id if its name stays, whatever its type, and
a partition field gets back the id that the same transform of the same column once had.

There is one exception. The partition values in older manifests are read with their column's current
type, so a column that the table was ever partitioned by gets a new id if its type cannot hold
them.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from msgspec.structs import replace

from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange, PendingCommit
from floeberg.errors import CommitConflictError
from floeberg.operations.properties import set_properties, upgrade
from floeberg.spec import counters
from floeberg.spec import updates as u
from floeberg.spec.apply import make_current
from floeberg.spec.create import TableDefinition
from floeberg.spec.layout import PartitionField, PartitionSpec, SortOrder
from floeberg.spec.metadata import MAIN, TableMetadata
from floeberg.spec.schema import Field, Schema
from floeberg.spec.schema.types import can_promote, children, same_primitive, with_children


def replace_table(pending: PendingCommit, definition: TableDefinition) -> None:
    """Stage the replacement. Rows that are staged afterwards start the new history of `main`.

    Rows that other writers commit in the meantime are replaced too, and stay in the history.
    """
    upgrade(pending, definition.format_version)
    read = pending.state.metadata
    schema = _with_old_ids(definition.schema, read)
    ids = dict(zip(definition.schema.paths, schema.paths, strict=True))
    keys = tuple(ids[key] for key in definition.schema.identifier_field_ids)
    schema = replace(schema, identifier_field_ids=keys)
    partition = [replace(f, source_id=ids[f.source_id or 0]) for f in definition.spec.fields]
    order = tuple(replace(f, source_id=ids[f.source_id or 0]) for f in definition.sort_order.fields)
    number_fields = _after_old_fields if read.format_version == 1 else with_old_partition_ids
    spec = PartitionSpec(max(read.specs()) + 1, tuple(number_fields(partition, read)))
    order_id = max(old.order_id for old in read.sort_orders) + 1 if order else 0
    last_id = max(counters.last_column_id(read), schema.highest_field_id)

    def updates(state: TableState) -> Sequence[u.Update]:
        now = state.metadata
        if _definitions(now) != _definitions(read):
            raise CommitConflictError(
                f"the schema, partitioning or order of table {state.name!r} was changed meanwhile"
            )
        moves = definition.location not in (None, now.location)
        return [
            u.RemoveSnapshotRef(MAIN),
            *make_current(now, u.AddSchema(schema, last_id)),
            *make_current(now, u.AddSpec(spec)),
            *make_current(now, u.AddSortOrder(SortOrder(order_id, order))),
            *([u.SetLocation(definition.location)] if definition.location and moves else []),
        ]

    pending.add(MetadataChange(updates))
    changed = {k: v for k, v in definition.properties.items() if read.properties.get(k) != v}
    set_properties(pending, changed)


def _definitions(metadata: TableMetadata) -> tuple[object, ...]:
    """What decides the ids that the new data files carry."""
    layouts = metadata.partition_specs, metadata.sort_orders, metadata.last_partition_id
    return metadata.format_version, metadata.schemas, metadata.last_column_id, layouts


def _with_old_ids(new: Schema, metadata: TableMetadata) -> Schema:
    old_fields = {_names(path): path[-1] for path in metadata.schema().paths.values()}
    sources = {field.source_id for spec in metadata.partition_specs for field in spec.fields}
    fresh = count(counters.last_column_id(metadata) + 1)

    def field_id_of(field: Field, old: Field | None) -> int:
        if old is None:
            return next(fresh)
        types = old.field_type, field.field_type
        fits = same_primitive(*types) or can_promote(*types, format_version=2)
        return old.field_id if fits or old.field_id not in sources else next(fresh)

    def numbered(fields: Sequence[Field], above: tuple[str, ...]) -> Iterator[Field]:
        ids = [field_id_of(field, old_fields.get((*above, field.name))) for field in fields]
        for field, field_id in zip(fields, ids, strict=True):
            inner = [*numbered(children(field.field_type), (*above, field.name))]
            yield replace(
                field, field_id=field_id, field_type=with_children(field.field_type, inner)
            )

    schema_id = max(old.schema_id for old in metadata.schemas) + 1
    return Schema(tuple(numbered(new.fields, ())), schema_id=schema_id)


def _names(path: Sequence[Field]) -> tuple[str, ...]:
    return tuple(field.name for field in path)


def with_old_partition_ids(
    fields: list[PartitionField], metadata: TableMetadata
) -> Iterator[PartitionField]:
    """Give each field the id that the same transform of the same column has had, or a new one."""
    earlier = sorted(
        (f for s in metadata.partition_specs for f in s.fields), key=lambda f: f.field_id
    )
    old_ids = {(field.source_id, field.transform): field.field_id for field in earlier}
    fresh = count(counters.last_partition_id(metadata) + 1)
    for field in fields:
        yield replace(
            field, field_id=old_ids.get((field.source_id, field.transform)) or next(fresh)
        )


def _after_old_fields(
    fields: list[PartitionField], metadata: TableMetadata
) -> Iterator[PartitionField]:
    """Format version 1 knows partition fields by position, so those that go become void."""
    wanted = {(field.source_id, field.transform): field for field in fields}
    names = {field.name for field in fields}
    for old in metadata.spec().fields:
        if new := wanted.pop((old.source_id, old.transform), None):
            yield replace(new, field_id=old.field_id)
        else:
            name = f"{old.name}_{old.field_id}" if old.name in names else old.name
            yield replace(old, name=name, transform="void")
    for field_id, new in enumerate(wanted.values(), counters.last_partition_id(metadata) + 1):
        yield replace(new, field_id=field_id)
