"""Turns the arguments of `create_table` into the first metadata of a table."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from floeberg.errors import InvalidArgumentError
from floeberg.spec import borrowed
from floeberg.spec import updates as u
from floeberg.spec.ignored import warn_if_ignored
from floeberg.spec.layout import (
    FIRST_PARTITION_FIELD_ID,
    PartitionField,
    PartitionSpec,
    SortOrder,
)
from floeberg.spec.metadata import TableMetadata, now_ms
from floeberg.spec.properties import FORMAT_VERSION, checked_properties, format_version_of
from floeberg.spec.rules.layouts import check_spec
from floeberg.spec.rules.schemas import check_schema
from floeberg.spec.schema.model import ColumnName, Schema
from floeberg.spec.schema.types import dotted, renumber, walk
from floeberg.spec.transforms import (
    default_name,
    parse_sort_field,
    parse_term,
    terms_of,
)

DEFAULT_FORMAT_VERSION = 2


@dataclass(frozen=True)
class TableDefinition:
    """A validated description of a new table. `properties` leaves out the format version."""

    schema: Schema
    spec: PartitionSpec
    sort_order: SortOrder
    format_version: int
    properties: dict[str, str]
    location: str | None
    is_version_stated: bool = True
    """Whether the user chose the format version. If not, a REST catalog chooses it."""


def requested_format_version(properties: Mapping[str, object] | None) -> int:
    version = checked_properties(properties).get(FORMAT_VERSION, DEFAULT_FORMAT_VERSION)
    return format_version_of(version)


def define_table(
    schema: Schema,
    *,
    partition_by: str | Sequence[str] | None = None,
    sort_by: str | Sequence[str] | None = None,
    partition_spec: object = None,
    sort_order: object = None,
    identifier_fields: str | Sequence[str] | None = None,
    properties: Mapping[str, object] | None = None,
    location: str | None = None,
    keep_ids: bool = False,
) -> TableDefinition:
    """Validate the arguments for a new table, and resolve their column names to field ids.

    The schema's fields are numbered from 1, unless `keep_ids` is set. `partition_spec` and
    `sort_order` refer to columns by the ids that `schema` has before that.
    """
    if partition_spec is not None and partition_by is not None:
        raise InvalidArgumentError("give partition_by or partition_spec, not both")
    if sort_order is not None and sort_by is not None:
        raise InvalidArgumentError("give sort_by or sort_order, not both")
    version = requested_format_version(properties)
    stored = checked_properties(properties)
    warn_if_ignored(stored, schema.column_names)
    is_stated = stored.pop(FORMAT_VERSION, None) is not None

    keys: list[ColumnName] = [*terms_of(identifier_fields, "identifier_fields")]
    keys += [[f.name for f in schema.find_path(key)] for key in schema.identifier_field_ids]
    given = schema
    schema = Schema(schema.fields if keep_ids else renumber(schema.fields, count(1)))
    key_ids = tuple(dict.fromkeys(schema.find_field(key).field_id for key in keys))
    schema = _with_identifiers(schema, key_ids)
    check_schema(schema, version)

    fields = [_partition_field(term, schema) for term in terms_of(partition_by, "partition_by")]
    if partition_spec is not None:
        fields = borrowed.partition_fields(partition_spec, given, schema)
    numbered = enumerate(fields, FIRST_PARTITION_FIELD_ID)
    spec = PartitionSpec(0, tuple(replace(field, field_id=number) for number, field in numbered))
    check_spec(spec, schema)

    order = [parse_sort_field(term, schema) for term in terms_of(sort_by, "sort_by")]
    if sort_order is not None:
        order = borrowed.sort_fields(sort_order, given, schema)
    sorting = SortOrder(1 if order else 0, tuple(order))
    return TableDefinition(schema, spec, sorting, version, stored, location, is_stated)


def _partition_field(term: str, schema: Schema) -> PartitionField:
    """The partition field for a term such as `day(ts)`. Its id is not yet assigned."""
    source_id, transform = parse_term(term, schema)
    name = default_name(schema, source_id, transform)
    columns = {dotted(path) for path in walk(schema.fields)}
    while transform != "identity" and name in columns:
        name += "_"
    return PartitionField(source_id=source_id, field_id=0, name=name, transform=transform)


def _with_identifiers(schema: Schema, key_ids: tuple[int, ...]) -> Schema:
    """Set the identifier fields, and make top-level ones required: the table has no rows yet."""
    fields = (replace(f, required=True) if f.field_id in key_ids else f for f in schema.fields)
    return Schema(tuple(fields), identifier_field_ids=key_ids)


def new_metadata(definition: TableDefinition, location: str) -> TableMetadata:
    """The first metadata of a table at `location`."""
    return TableMetadata(
        format_version=definition.format_version,
        table_uuid=str(uuid.uuid4()),
        location=location.rstrip("/"),
        last_updated_ms=now_ms(),
        last_column_id=definition.schema.highest_field_id,
        schemas=(definition.schema,),
        current_schema_id=0,
        partition_specs=(definition.spec,),
        default_spec_id=0,
        last_partition_id=FIRST_PARTITION_FIELD_ID - 1 + len(definition.spec.fields),
        sort_orders=(definition.sort_order,),
        default_sort_order_id=definition.sort_order.order_id,
        properties={"write.parquet.compression-codec": "zstd"} | definition.properties,
        next_row_id=0 if definition.format_version >= 3 else None,
    )


def blank_metadata(format_version: int) -> TableMetadata:
    """What the updates that create a table are applied to. It has no schema, spec or location."""
    return TableMetadata(
        format_version=format_version,
        location="",
        last_updated_ms=0,
        last_column_id=0,
        schemas=(),
        current_schema_id=-1,
        partition_specs=(),
        default_spec_id=-1,
        last_partition_id=FIRST_PARTITION_FIELD_ID - 1,
        sort_orders=(),
        default_sort_order_id=-1,
    )


def creation_updates(staged: TableMetadata) -> list[u.Update]:
    """The updates that tell a REST catalog to create a staged table."""
    return [
        *([u.AssignUuid(staged.table_uuid)] if staged.table_uuid else []),
        u.UpgradeFormatVersion(staged.format_version),
        u.AddSchema(staged.schema(), staged.last_column_id),
        u.SetCurrentSchema(u.LAST_ADDED),
        u.AddSpec(staged.spec()),
        u.SetDefaultSpec(u.LAST_ADDED),
        u.AddSortOrder(staged.sort_order()),
        u.SetDefaultSortOrder(u.LAST_ADDED),
        u.SetLocation(staged.location),
        u.SetProperties(staged.properties),
    ]
