"""Adapts another table's partition spec or sort order, or PyIceberg's, to a new table.

A new table numbers its columns afresh, so each source column is looked up again by its name.
"""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from floeberg.errors import InvalidArgumentError, SchemaError, UnsupportedError
from floeberg.spec.layout import PartitionField, PartitionSpec, SortField, SortOrder, sources_of
from floeberg.spec.schema.model import Schema
from floeberg.spec.transforms import bind, parse_transform

_Layout = TypeVar("_Layout", PartitionSpec, SortOrder)
_Field = TypeVar("_Field", PartitionField, SortField)


def partition_fields(spec: object, old: Schema, new: Schema) -> list[PartitionField]:
    """The fields of `spec`, with their source ids translated from the schema `old` to `new`."""
    message = "partition_spec takes a PartitionSpec; or write partition_by=['day(ts)']"
    fields = _converted(spec, PartitionSpec, message).fields
    return [_rebound(field, old, new) for field in fields if field.transform != "void"]


def sort_fields(order: object, old: Schema, new: Schema) -> list[SortField]:
    """The fields of `order`, with their source ids translated from the schema `old` to `new`."""
    message = "sort_order takes a SortOrder; or write sort_by=['name desc']"
    return [_rebound(field, old, new) for field in _converted(order, SortOrder, message).fields]


def _converted(given: Any, kind: type[_Layout], message: str) -> _Layout:
    if isinstance(given, kind):
        return given
    try:
        return msgspec.json.decode(given.model_dump_json(), type=kind)
    except (AttributeError, msgspec.DecodeError):
        raise InvalidArgumentError(message) from None


def _rebound(field: _Field, old: Schema, new: Schema) -> _Field:
    if len(sources := sources_of(field)) != 1:
        raise UnsupportedError(f"cannot write with {field.transform}, a transform of many columns")
    if sources[0] not in old.paths:
        raise SchemaError(f"cannot partition or sort by the id {sources[0]}: no column has it")
    column = [step.name for step in old.paths[sources[0]]]
    source_id, transform = bind(new, column, parse_transform(field.transform))
    return replace(field, source_id=source_id, source_ids=None, transform=transform)
