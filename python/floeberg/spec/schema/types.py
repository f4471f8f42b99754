"""Iceberg's types. A primitive type is its name in the table spec, such as `"decimal(9, 2)"`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace


class Model(
    msgspec.Struct, frozen=True, rename="kebab", omit_defaults=True, forbid_unknown_fields=True
):
    """An immutable part of table metadata, whose JSON form is the table spec's."""


class Encodable(Model, frozen=True):
    """A part of table metadata whose JSON form is the same in every format version."""

    def to_json(self) -> bytes:
        """This object as UTF-8 JSON, in the form that the table spec defines."""
        return msgspec.json.encode(self)


class Field(Encodable, frozen=True):
    """A column of a table, or a field of a struct.

    Attributes:
        field_id: The id by which data files refer to the field. It stays the same after a
            rename.
        name: The field's own name, without those of the structs around it.
        field_type: The type. A primitive type is a string such as `"long"` or `"decimal(9,
            2)"`. A struct, list or map is an object, whose `str` is its type string.
        required: Whether the field must not be null.
        doc: A comment on the field, or None.
        initial_default: The value in rows that were written before the field was added, or
            None. It is in the table spec's JSON form, so a date is a string.
        write_default: The value that is stored when a write leaves the field out, in the same
            form.
    """

    field_id: int = msgspec.field(name="id")
    name: str
    field_type: IcebergType = msgspec.field(name="type")
    required: bool
    doc: str | None = None
    initial_default: Any = None
    write_default: Any = None

    @property
    def optional(self) -> bool:
        """Whether the field may be null."""
        return not self.required

    def __str__(self) -> str:
        return f"{quote(self.name)}: {self.field_type}{' not null' * self.required}"


class StructType(Model, frozen=True, tag="struct", tag_field="type"):
    """A nested type that has named fields, in a fixed order."""

    fields: tuple[Field, ...]

    def __str__(self) -> str:
        return f"struct<{', '.join(map(str, self.fields))}>"


class ListType(Model, frozen=True, tag="list", tag_field="type"):
    """A nested type that has any number of elements of one type."""

    element_id: int
    element_type: IcebergType = msgspec.field(name="element")
    element_required: bool

    def __str__(self) -> str:
        return f"list<{self.element_type}{' not null' * self.element_required}>"


class MapType(Model, frozen=True, tag="map", tag_field="type"):
    """A nested type that maps keys, which are never null, to values."""

    key_id: int
    key_type: IcebergType = msgspec.field(name="key")
    value_id: int
    value_type: IcebergType = msgspec.field(name="value")
    value_required: bool

    def __str__(self) -> str:
        return f"map<{self.key_type}, {self.value_type}{' not null' * self.value_required}>"


IcebergType: TypeAlias = str | StructType | ListType | MapType

V3_KINDS = frozenset(
    {"timestamp_ns", "timestamptz_ns", "unknown", "variant", "geometry", "geography"}
)
_PRIMITIVE = re.compile(
    r"""boolean|int|long|float|double|date|time|timestamp(tz)?(_ns)?|string|uuid|binary|unknown
    |variant|fixed\[\ *[1-9]\d{0,8}\ *\]
    |decimal\(\ *([1-9]|[12]\d|3[0-8])\ *,\ *([12]?\d|3[0-8])\ *\)
    |geometry(\ *\([^()]+\))?
    |geography(\ *\([^(),]+(,\ *'?(spherical|vincenty|thomas|andoyer|karney)'?\ *)?\))?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)


def is_primitive(text: str) -> bool:
    """Whether table metadata may name this type. Aliases such as `bigint` are for users only."""
    return _PRIMITIVE.fullmatch(text) is not None


def quote(name: str) -> str:
    """A field's name as it is written in a type string, in double quotes if it needs them."""
    return name if re.fullmatch(r"\w+", name) else '"' + name.replace('"', '""') + '"'


def kind_of(field_type: IcebergType) -> str:
    """A type's name without its parameters: `decimal`, `fixed`, `list`, `long`..."""
    if isinstance(field_type, str):
        return re.split(r"[\s(\[]", field_type.strip().lower(), maxsplit=1)[0]
    return str(field_type.__struct_config__.tag)


def numbers_of(primitive: str) -> tuple[int, ...]:
    """The precision and scale of a decimal, or the length of a fixed."""
    return tuple(map(int, re.findall(r"\d+", primitive)))


def same_primitive(left: IcebergType, right: IcebergType) -> bool:
    """Whether both are the same primitive type, however their writers spell it."""
    if not (isinstance(left, str) and isinstance(right, str)):
        return False
    return left == right or _plain_spelling(left) == _plain_spelling(right)


def _plain_spelling(primitive: str) -> str:
    """Writers differ in case, spaces and quotes, and in stating a spatial type's defaults."""
    text = re.sub("[ '\"]", "", primitive.lower())
    return text.replace(",spherical)", ")").removesuffix("(ogc:crs84)")


def can_promote(old: IcebergType, new: IcebergType, format_version: int) -> bool:
    """Whether values stored as `old` may be read as `new`."""
    match kind_of(old), kind_of(new):
        case ("int", "long") | ("float", "double"):
            return True
        case "decimal", "decimal":
            before, after = numbers_of(str(old)), numbers_of(str(new))
            return after[1:] == before[1:] and after[:1] >= before[:1]
        case ("unknown", _) | ("date", "timestamp" | "timestamp_ns"):
            return format_version >= 3
    return False


def children(field_type: IcebergType) -> tuple[Field, ...]:
    """The fields of a struct, a list's `element`, or a map's `key` and `value`."""
    match field_type:
        case StructType(fields):
            return fields
        case ListType(element_id, element, required):
            return (Field(element_id, "element", element, required),)
        case MapType(key_id, key, value_id, value, required):
            return Field(key_id, "key", key, True), Field(value_id, "value", value, required)
    return ()


def with_children(field_type: IcebergType, fields: Sequence[Field]) -> IcebergType:
    """The same nested type with other children. This is the inverse of `children`."""
    match field_type:
        case StructType():
            return StructType(tuple(fields))
        case ListType():
            (element,) = fields
            return ListType(element.field_id, element.field_type, element.required)
        case MapType():
            key, value = fields
            return MapType(
                key.field_id, key.field_type, value.field_id, value.field_type, value.required
            )
    return field_type


def walk(fields: Sequence[Field], above: tuple[Field, ...] = ()) -> Iterator[tuple[Field, ...]]:
    """Yield the path to each field at any depth, with parents before their children."""
    for field in fields:
        path = (*above, field)
        yield path
        yield from walk(children(field.field_type), path)


def renumber(fields: Sequence[Field], ids: Iterator[int]) -> tuple[Field, ...]:
    """Give each field a new id: a struct's own fields first, then their children."""
    numbered = [replace(field, field_id=next(ids)) for field in fields]
    return tuple(
        replace(field, field_type=with_children(old, renumber(children(old), ids)))
        for field in numbered
        for old in [field.field_type]
    )


def is_in_collection(path: Sequence[Field]) -> bool:
    """Whether the field at the end of a path is inside a list or a map."""
    return not all(isinstance(field.field_type, StructType) for field in path[:-1])


def dotted(path: Sequence[Field]) -> str:
    """A path as one name, such as `address.city`."""
    return ".".join(field.name for field in path)
