"""Table metadata and updates for the tests of `apply_updates`, built without any file."""

import sys
import typing

import msgspec
from msgspec.structs import replace

from floeberg.operations.new_columns import to_schema
from floeberg.spec import PartitionField, PartitionSpec, Snapshot, SortField, SortOrder
from floeberg.spec import updates as u
from floeberg.spec.apply import apply_updates
from floeberg.spec.codec import decode_metadata, encode_metadata
from floeberg.spec.create import define_table, new_metadata
from floeberg.spec.schema.types import children, with_children

NOW = 2_000_000_000_000
UPDATES = list[typing.Union[tuple(u.Update.__subclasses__())]]  # noqa: UP007
COLUMNS = {
    "id": "long not null",  # 1
    "n": "int",  # 2
    "day": "date",  # 3
    "price": "decimal(5, 2)",  # 4
    "home": "struct<city: string, zip: int>",  # 5: 9, 10
    "pets": "list<struct<kilos: double>>",  # 6: 11: 12
    "tags": "map<struct<k: int, j: int>, long>",  # 7: 13: 15, 16; 14
    "note": "string",  # 8
}


def new_table(version=2, columns=COLUMNS, partition_by="day", sort_by="n"):
    definition = define_table(
        to_schema(columns, version),
        partition_by=partition_by,
        sort_by=sort_by,
        properties={"format-version": version},
    )
    return new_metadata(definition, "/lake/t")


def commit(table, *steps):
    """Send the steps as one request, and read the result back. A step may depend on `table`."""
    parts = [step(table) if callable(step) else step for step in steps]
    updates = [u for part in parts for u in (part if isinstance(part, list) else [part])]
    received = msgspec.json.decode(msgspec.json.encode(updates), type=UPDATES)
    return decode_metadata(encode_metadata(apply_updates(table, received, NOW)), "t.json")


def snapshot(table, snapshot_id, **changes):
    plain = Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=table.current_snapshot_id,
        sequence_number=table.last_sequence_number + 1 if table.format_version > 1 else 0,
        timestamp_ms=NOW,
        manifest_list=f"/lake/t/{snapshot_id}.avro",
        summary={"operation": "append"},
        schema_id=table.current_schema_id,
        first_row_id=table.next_row_id,
        added_rows=10 if table.format_version == 3 else None,
    )
    return replace(plain, **changes)


def append(snapshot_id, branch="main", **changes):
    return lambda table: [
        u.AddSnapshot(snapshot(table, snapshot_id, **changes)),
        u.SetSnapshotRef(branch, snapshot_id, "branch"),
    ]


def edited(fields, target, changes):
    """`fields` with one changed at any depth, or without it if there are no changes."""
    result = []
    for field in fields:
        if field.field_id != target:
            inner = edited(children(field.field_type), target, changes)
            result.append(replace(field, field_type=with_children(field.field_type, inner)))
        elif changes:
            result.append(replace(field, **changes))
    return tuple(result)


def use_schema(schema):
    return [u.AddSchema(schema), u.SetCurrentSchema(u.LAST_ADDED)]


def schema_with(**changes):
    return lambda table: use_schema(replace(table.schema(), **changes))


def change(target, **changes):
    return lambda table: schema_with(fields=edited(table.schema().fields, target, changes))(table)


def drop(target):
    return change(target)


def add(*fields):
    return lambda table: schema_with(fields=(*table.schema().fields, *fields))(table)


def spec_of(*fields):
    """Each field is its source's id, its own id, its name and its transform."""
    keys = "source_id", "field_id", "name", "transform"
    return PartitionSpec(
        9, tuple(PartitionField(**dict(zip(keys, f, strict=True))) for f in fields)
    )


def partition(*fields):
    return [u.AddSpec(spec_of(*fields)), u.SetDefaultSpec(u.LAST_ADDED)]


def sort(source_id, transform="identity"):
    field = SortField(
        source_id=source_id, transform=transform, direction="asc", null_order="nulls-first"
    )
    return [u.AddSortOrder(SortOrder(9, (field,))), u.SetDefaultSortOrder(u.LAST_ADDED)]


def lines_run(action):
    """A measure of work that does not depend on the machine."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(previous)
    return count
