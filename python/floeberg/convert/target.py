"""Describes the columns that data is converted to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from pyarrow import types

from floeberg import _native
from floeberg.convert.names import child_path, match_names
from floeberg.lazy import cached_property
from floeberg.spec.schema import Field, Schema
from floeberg.spec.schema.types import children


@dataclass(frozen=True)
class Target:
    """A column or nested field to convert to.

    Attributes:
        field: Its name, Arrow type and nullability.
        path: Its dotted path, for messages.
        children: A struct's fields, a list's element, or a map's key and value.
        default: Its write default, as an array of one element.
    """

    field: pa.Field
    path: str
    children: tuple["Target", ...]
    default: pa.Array | None = None

    @cached_property
    def has_required_child(self) -> bool:
        """Whether a field at any depth is required. Arrow's types say so, but do not enforce it."""
        keys = 1 if types.is_map(self.field.type) else 0
        return any(not child.field.nullable for child in self.children[keys:]) or any(
            child.has_required_child for child in self.children
        )

    def defaults(self, length: int) -> pa.Array:
        """Return the values to store if the data lacks this column."""
        if self.default is None:
            return pa.nulls(length, self.field.type)
        return self.default.take(pa.repeat(pa.scalar(0, pa.int8()), length))


def default_bytes(targets: Iterable[Target]) -> int:
    """Return the size of one copy of every default, at any depth."""
    return sum(
        (0 if target.default is None else target.default.nbytes) + default_bytes(target.children)
        for target in targets
    )


def targets_of(schema: Schema) -> list[Target]:
    """Return a target for each column of a table."""
    pairs = zip(schema.as_arrow(), schema.fields, strict=True)
    return [new_target(arrow, "", field) for arrow, field in pairs]


def new_target(arrow: pa.Field, parent: str = "", field: Field | None = None) -> Target:
    """Build a target from an Arrow field. The table's `field`, if given, supplies the defaults."""
    path, kind = child_path(parent, arrow.name), arrow.type
    inner = list(kind) if types.is_struct(kind) else []
    if types.is_map(kind):
        inner = [kind.key_field.with_name("key"), kind.item_field.with_name("value")]
    elif types.is_list(kind):
        inner = [kind.value_field.with_name("element")]
    described = children(field.field_type) if field else ()
    nested = tuple(
        new_target(child, path, described[index] if described else None)
        for index, child in enumerate(inner)
    )
    has_default = field is not None and field.write_default is not None
    default = _native.default_value(field.to_json()) if field and has_default else None
    return Target(arrow, path, nested, default)


def find_targets(targets: Sequence[Target], names: Sequence[str]) -> list[Target | None]:
    """Return the target that each name matches, or None where it has no match."""
    indices = match_names([target.field.name for target in targets], names)
    return [None if index is None else targets[index] for index in indices]


def targets_for(
    fields: Sequence[pa.Field], known: Sequence[Target], parent: str = ""
) -> list[Target]:
    """Return a target for each of the data's fields, under the data's name for it.

    A field that matches one of the `known` targets takes its type. The others keep their own.
    """
    matched = find_targets(known, [field.name for field in fields])
    return [
        _extended(target, field) if target else new_target(field, parent)
        for field, target in zip(fields, matched, strict=True)
    ]


def _extended(target: Target, field: pa.Field) -> Target:
    """Name the target after `field`, and add the struct fields that only `field` has.

    A write with `evolve=True` then finds them in the stream's schema.
    """
    kind, nested, given = target.field.type, target.children, field.type
    if types.is_struct(kind) and types.is_struct(given):
        merged = (*nested, *targets_for(list(given), nested, target.path))
        nested = tuple({child.path: child for child in merged}.values())
        kind = pa.struct([child.field for child in nested])
    elif types.is_list(kind) and types.is_list(given):
        nested = (_extended(nested[0], nested[0].field.with_type(given.value_type)),)
        kind = pa.list_(nested[0].field)
    elif types.is_map(kind) and types.is_map(given):
        nested = (nested[0], _extended(nested[1], nested[1].field.with_type(given.item_type)))
        kind = pa.map_(nested[0].field, nested[1].field)
    return replace(
        target, field=target.field.with_type(kind).with_name(field.name), children=nested
    )
