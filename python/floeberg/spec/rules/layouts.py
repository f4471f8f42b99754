"""What makes partition specs and sort orders valid, and how they must fit the schema."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from floeberg.errors import SchemaError
from floeberg.spec import counters
from floeberg.spec.layout import (
    FIRST_PARTITION_FIELD_ID,
    PartitionField,
    PartitionSpec,
    SortField,
    SortOrder,
    sources_of,
)
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.rules.faults import Fault, first_new, refuse_new
from floeberg.spec.schema.model import Schema
from floeberg.spec.schema.types import dotted
from floeberg.spec.transforms import describe, source_problem

_TRANSFORM = re.compile(
    r"identity|year|month|day|hour|void|(?:bucket|truncate)\[(\d{1,10})\]", re.ASCII | re.IGNORECASE
)


def check_spec(spec: PartitionSpec, schema: Schema, before: TableMetadata | None = None) -> None:
    """Refuse a spec that floeberg will not use with `schema`. `before` is None for a new table."""
    existing = _strict_faults(before.spec(), before.schema(), None) if before else ()
    refuse_new(_strict_faults(spec, schema, before.schema() if before else None), existing)


def check_layouts(
    table: TableMetadata, before: TableMetadata | None, added: Iterable[PartitionSpec | SortOrder]
) -> None:
    """Refuse a commit that leaves the table's specs or sort orders at odds with its schema.

    The default ones must fit the current schema. Any other that the commit `added` must fit one of
    the table's schemas, because a later step of the same commit may have dropped its columns.
    """
    existing = [*_table_faults(before, None)] if before else []
    refuse_new(_table_faults(table, before.schema() if before else None), existing)
    for layout in added:
        fault = first_new(_layout_faults(layout, table.schema(), None), existing)
        others = (_layout_faults(layout, schema, None) for schema in reversed(table.schemas))
        if fault and all(first_new(faults, existing) for faults in others):
            raise fault.error


def check_partition_ids(spec: PartitionSpec, table: TableMetadata, format_version: int) -> None:
    """Refuse a new spec whose field ids would be misread in the manifests of `table`."""
    meanings: dict[int, set[tuple[tuple[int, ...], str]]] = {}
    for field in (field for known in table.partition_specs for field in known.fields):
        meanings.setdefault(field.field_id, set()).add(_meaning(field))
    for field in spec.fields:
        sources, transform = _meaning(field)
        known = meanings.get(field.field_id, set())
        # Version 1 removes a field by making it void, so void goes with any transform.
        conflicts = any(
            old_sources != sources or "void" not in (old_transform, transform)
            for old_sources, old_transform in known
        )
        if conflicts and (sources, transform) not in known:
            raise SchemaError(
                f"the partition field {field.name!r} cannot have the id {field.field_id}, which "
                "an earlier spec gives to another column or transform"
            )
    if format_version == 1 and not _is_sequential(spec.fields) and _stayed_sequential(table):
        raise SchemaError(
            f"format version 1 numbers partition fields from {FIRST_PARTITION_FIELD_ID} without "
            f"gaps, not {[field.field_id for field in spec.fields]}; make a removed field void"
        )


def _table_faults(table: TableMetadata, previous: Schema | None) -> Iterator[Fault]:
    schema = table.schema()
    yield from _layout_faults(table.spec(), schema, previous)
    yield from _layout_faults(table.sort_order(), schema, previous)
    # Iceberg Java binds every spec to the current schema, and cannot load a table with a clash.
    fields = (field for spec in table.partition_specs for field in spec.fields)
    for field in _named_like_another_column(fields, schema):
        reason = (
            f"a column cannot be named {field.name!r}: that was the name of the partition "
            f"field {describe(field, schema)}, which the table's older files still have"
        )
        yield Fault(("column's name", field.field_id, field.name), SchemaError(reason))


def _layout_faults(
    layout: PartitionSpec | SortOrder, schema: Schema, previous: Schema | None
) -> Iterator[Fault]:
    """`previous` is the schema before the change. It names the columns that are being dropped."""
    for field in layout.fields:
        if reason := _source_problem(field, schema, previous):
            yield Fault((type(field), _meaning(field)), SchemaError(reason))
    if isinstance(layout, PartitionSpec):
        yield from _partition_field_faults(layout.fields, schema)


def _strict_faults(spec: PartitionSpec, schema: Schema, previous: Schema | None) -> Iterator[Fault]:
    """The format's rules, and one more: only an identity field may take its own column's name."""
    own_names = (
        _name_clash(field, schema)
        for field in spec.fields
        if field.transform not in ("identity", "void")
        and field.name in map(schema.find_column_name, sources_of(field))
    )
    return chain(_layout_faults(spec, schema, previous), own_names)


def _source_problem(
    field: PartitionField | SortField, schema: Schema, previous: Schema | None
) -> str | None:
    is_partition = isinstance(field, PartitionField)
    verb, source_id = "partition" if is_partition else "sort", field.source_id
    found = _TRANSFORM.fullmatch(field.transform)
    if found is None or not 0 < int(found[1] or 1) < 2**31:
        return f"cannot {verb} by {field.transform!r:.80}: Iceberg has no such transform"
    if source_id is None or sources_of(field) != (source_id,) or not 0 <= source_id < 2**31:
        return f"cannot {verb} by {field.transform}: it takes the id of one column, as source-id"
    transform = field.transform.lower()
    if is_partition and transform == "void":
        return None
    if source_id in schema.paths:
        path = schema.paths[source_id]
        # floeberg does not offer this, since all values are null, but the format allows it.
        is_all_null = (transform, path[-1].field_type) == ("identity", "unknown")
        return source_problem(path, "void" if is_all_null else transform)
    if previous is None or source_id not in previous.paths:
        return f"cannot {verb} by the id {source_id}: no column has it"
    how = "partitioned" if is_partition else "sorted"
    remedy = "update_spec" if is_partition else "update_sort_order"
    return (
        f"cannot drop {previous.find_column_name(source_id)!r}: the table is {how} by "
        f"{describe(field, previous)}; change that with {remedy} first, or with ALTER TABLE in SQL"
    )


def _partition_field_faults(fields: Sequence[PartitionField], schema: Schema) -> Iterator[Fault]:
    ids, names, meanings = set(), set(), set()
    for field in fields:
        if field.field_id in ids or not 0 <= field.field_id < 2**31:
            reason = (
                f"the partition field {field.name!r} needs an id of its own, not {field.field_id}"
            )
            yield Fault(("partition id", field.field_id), SchemaError(reason))
        if (meaning := _meaning(field)) in meanings and meaning[1] != "void":
            reason = f"the table is already partitioned by {describe(field, schema)}"
            yield Fault(("redundant", meaning), SchemaError(reason))
        if not field.name or field.name in names:
            reason = f"a partition field needs a name of its own, not {field.name!r}"
            yield Fault(("partition name", field.name), SchemaError(reason))
        ids.add(field.field_id)
        names.add(field.name)
        meanings.add(meaning)
    for field in _named_like_another_column(fields, schema):
        yield _name_clash(field, schema)


def _named_like_another_column(
    fields: Iterable[PartitionField], schema: Schema
) -> Iterator[PartitionField]:
    """The name of a partition field whose own column was dropped is free again."""
    live = [field for field in fields if field.source_id in schema.paths]
    columns = {dotted(path): field_id for field_id, path in schema.paths.items()} if live else {}
    return (field for field in live if columns.get(field.name, field.source_id) != field.source_id)


def _name_clash(field: PartitionField, schema: Schema) -> Fault:
    reason = (
        f"{field.name!r} cannot name both a column and the partition field "
        f"{describe(field, schema)}; rename one of them"
    )
    return Fault(("column's name", field.field_id, field.name), SchemaError(reason))


def _meaning(field: PartitionField | SortField) -> tuple[tuple[int, ...], str]:
    return sources_of(field), field.transform.lower()


def _is_sequential(fields: Sequence[PartitionField]) -> bool:
    return all(f.field_id == number for number, f in enumerate(fields, FIRST_PARTITION_FIELD_ID))


def _stayed_sequential(table: TableMetadata) -> bool:
    """Whether the current spec has each id assigned so far. If not, a gap cannot be avoided."""
    fields = table.specs().get(table.default_spec_id, PartitionSpec(0, ())).fields
    next_id = counters.last_partition_id(table) + 1
    return _is_sequential(fields) and FIRST_PARTITION_FIELD_ID + len(fields) == next_id
