"""What a column is to become, and how names find it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from pyarrow import types

from floeberg import _native
from floeberg.convert.storable import folded, joined
from floeberg.errors import SchemaError
from floeberg.lazy import cached_property
from floeberg.spec.schema import Field, Schema, to_type
from floeberg.spec.schema.types import children


@dataclass(frozen=True)
class Target:
    field: pa.Field
    path: str
    children: tuple["Target", ...]
    """A struct's fields, a list's element, or a map's key and value."""
    default: pa.Array | None = None
    """One element."""

    @cached_property
    def requires_inside(self) -> bool:
        """Whether a nested field is required: Arrow's types say so, but do not enforce it."""
        keys = 1 if types.is_map(self.field.type) else 0
        return any(not child.field.nullable for child in self.children[keys:]) or any(
            child.requires_inside for child in self.children
        )

    def filler(self, length: int) -> pa.Array:
        """The values of a column that the data leaves out."""
        if self.default is None:
            return pa.nulls(length, self.field.type)
        return self.default.take(pa.repeat(pa.scalar(0, pa.int8()), length))


def default_bytes(targets: Iterable[Target]) -> int:
    """The size of one of each default, at any depth."""
    return sum(
        (0 if target.default is None else target.default.nbytes) + default_bytes(target.children)
        for target in targets
    )


def targets_of(schema: Schema) -> list[Target]:
    pairs = zip(schema.as_arrow(), schema.fields, strict=True)
    return [_target(arrow, field, "") for arrow, field in pairs]


def target_of(field: Field) -> Target:
    return targets_of(Schema((field,)))[0]


def new_target(field: pa.Field, parent: str = "") -> Target:
    """For a column that no table describes."""
    return _target(field, None, parent)


def _target(arrow: pa.Field, field: Field | None, parent: str) -> Target:
    path = joined(parent, arrow.name)
    inner = _arrow_children(arrow.type)
    described = children(field.field_type) if field else ()
    nested = tuple(
        _target(child, described[index] if described else None, path)
        for index, child in enumerate(inner)
    )
    has_default = field is not None and field.write_default is not None
    default = _native.default_value(field.to_json()) if field and has_default else None
    return Target(arrow, path, nested, default)


def _arrow_children(kind: pa.DataType) -> list[pa.Field]:
    if types.is_map(kind):
        return [kind.key_field.with_name("key"), kind.item_field.with_name("value")]
    if types.is_list(kind):
        return [kind.value_field.with_name("element")]
    return list(kind) if types.is_struct(kind) else []


def overlay(fields: Iterable[pa.Field], known: Sequence[Target], parent: str = "") -> list[Target]:
    """Targets for exactly these storable fields: the table's where it has them, else their own."""
    fields = list(fields)
    matched = pair_up([target.field.name for target in known], [field.name for field in fields])
    targets = [
        new_target(field, parent) if index is None else _extended(known[index], field.type)
        for field, index in zip(fields, matched, strict=True)
    ]
    return [
        replace(target, field=target.field.with_name(field.name))
        for target, field in zip(targets, fields, strict=True)
    ]


def _extended(target: Target, given: pa.DataType) -> Target:
    """The target, with any struct fields that only the data has, so that they can be added."""
    kind = target.field.type
    if types.is_struct(kind) and types.is_struct(given):
        merged = {child.path: child for child in target.children}
        merged |= {child.path: child for child in overlay(given, target.children, target.path)}
        nested = tuple(merged.values())
        kind = pa.struct([child.field for child in nested])
    elif types.is_list(kind) and types.is_list(given):
        nested = (_extended(target.children[0], given.value_type),)
        kind = pa.list_(nested[0].field)
    elif types.is_map(kind) and types.is_map(given):
        nested = (target.children[0], _extended(target.children[1], given.item_type))
        kind = pa.map_(nested[0].field, nested[1].field)
    else:
        return target
    return Target(target.field.with_type(kind), target.path, nested, target.default)


def pair_up(names: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """For each wanted name, its index in `names`: by exact match, else by the one match in
    another letter case that nothing else claims."""
    exact = {name: index for index, name in reversed(list(enumerate(names)))}
    result = [exact.pop(name, None) for name in wanted]
    if None in result and exact:
        offers, requests = defaultdict(list), defaultdict(list)
        for name, index in exact.items():
            offers[folded(name)].append(index)
        for place, name in enumerate(wanted):
            if result[place] is None:
                requests[folded(name)].append(place)
        for key, places in requests.items():
            if len(places) == len(offers[key]) == 1:
                result[places[0]] = offers[key][0]
    return result


def type_name(kind: pa.DataType) -> str:
    try:
        return str(to_type(kind))
    except SchemaError:
        return str(kind)
