"""Matches the columns of foreign Parquet files to a table's, and records it in a name mapping.

Every engine will read these files as they are, so only what all of them can read is allowed.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import msgspec
import pyarrow as pa
from msgspec.structs import replace
from pyarrow import types

from floeberg.convert.storable import folded, is_list, is_row_number, joined, storable_type
from floeberg.errors import CorruptFileError, SchemaError
from floeberg.spec.counters import FIRST_RESERVED_FIELD_ID
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.properties import NAME_MAPPING
from floeberg.spec.schema import Field, IcebergType, Schema, to_type
from floeberg.spec.schema.types import can_promote, children, kind_of, same_primitive, with_children

_REWRITE = "load the files instead, which rewrites them"
_SAME_STORAGE = (
    {"timestamp", "timestamptz"},
    {"timestamp_ns", "timestamptz_ns"},
    {"string", "binary"},
    {"uuid", "fixed[16]"},
)


class _Entry(msgspec.Struct, rename="kebab", omit_defaults=True):
    names: list[str]
    field_id: int | None = None
    fields: "list[_Entry] | None" = None


class NameMapping:
    """A name never passes to another id: files adopted earlier would change their meaning."""

    def __init__(self, metadata: TableMetadata) -> None:
        self._metadata = metadata
        self._columns = metadata.schema().fields
        try:
            stored = metadata.properties.get(NAME_MAPPING, "[]")
            self._entries = msgspec.json.decode(stored, type=list[_Entry])
        except (msgspec.DecodeError, RecursionError) as error:
            raise CorruptFileError(
                f"the property {NAME_MAPPING} of the table at {metadata.location} is damaged"
            ) from error
        _cover(self._entries, self._columns)

    def to_json(self) -> str:
        return msgspec.json.encode(self._entries).decode()

    def column(self, name: str) -> Field | None:
        """The top-level column that has this name, or had it."""
        return _find(name, self._columns, self._entries)

    def renamed(self, given: pa.Schema) -> list[pa.Field]:
        """A file's columns under the names that the table has for them now."""
        return self._renamed(given, self._columns, self._entries)

    def admit(self, given: pa.Schema, from_folders: Iterable[Field]) -> set[int]:
        """Learn a file's names, or refuse it. Returns the ids of the top-level columns it has."""
        has_ids = any(_id_of(field) is not None for field in given)
        supplied = {field.field_id for field in from_folders}
        own = [field for field in given if self.column(field.name) or not is_row_number(field)]
        return self._admit(own, self._columns, self._entries, "", has_ids, supplied)

    def _renamed(
        self, given: Iterable[pa.Field], fields: Sequence[Field], entries: list[_Entry]
    ) -> list[pa.Field]:
        result = []
        for own in given:
            field = self._by_id(own, fields) or _find(own.name, fields, entries)
            if field is None:
                result += [] if _holder(own.name, entries) else [own]
                continue
            kind, inner = own.type, _nested(own.type)
            if inner and _shape(kind) == kind_of(field.field_type):
                inner = self._renamed(inner, children(field.field_type), _below(field, entries))
                kind = _rebuilt(kind, inner)
            result.append(pa.field(field.name, kind, own.nullable))
        return result

    def _admit(
        self,
        given: list[pa.Field],
        fields: Sequence[Field],
        entries: list[_Entry],
        parent: str,
        has_ids: bool,
        supplied: set[int],
    ) -> set[int]:
        found: dict[int, str] = {}
        for own in given:
            path = joined(parent, own.name)
            field = self._by_id(own, fields) or _find(own.name, fields, entries)
            if not self._by_id(own, fields):
                holder = _holder(own.name, entries)
                namesake = next((f for f in fields if f.name == own.name), None)
                if holder and namesake and holder.field_id != namesake.field_id:
                    raise SchemaError(
                        f"in adopted files, {path!r} means an older column of that name; {_REWRITE}"
                    )
                if field is None and not holder:
                    raise SchemaError(
                        f"the table has no column {path!r}; pass evolve=True to add it"
                    )
                if has_ids and _id_of(own) != (
                    holder.field_id if holder else field and field.field_id
                ):
                    raise SchemaError(
                        f"its column {path!r} has the field id {_id_of(own)}, which is not that of "
                        f"the table's; {_REWRITE}"
                    )
            if field is None:
                continue  # dropped from the table
            if found.setdefault(field.field_id, own.name) != own.name:
                raise SchemaError(
                    f"its columns {found[field.field_id]!r} and {own.name!r} are both {path!r}"
                )
            if not has_ids and not _holder(own.name, entries):
                _entry(field, entries).names.append(own.name)
            self._check_type(own.type, field.field_type, path)
            if inner := children(field.field_type):
                below = _below(field, entries)
                self._admit(_nested(own.type), inner, below, path, has_ids, set())
        for field in fields:
            is_there = field.field_id in found or field.field_id in supplied
            if field.required and not is_there and field.initial_default is None:
                raise SchemaError(
                    f"it has no column {joined(parent, field.name)!r}, which is required"
                )
        return set(found)

    def _by_id(self, own: pa.Field, fields: Sequence[Field]) -> Field | None:
        """For a file that this table wrote itself, perhaps before a column was renamed."""
        field = next((field for field in fields if field.field_id == _id_of(own)), None)
        paths = (s.paths.get(field.field_id) for s in self._metadata.schemas) if field else ()
        return field if any(path and path[-1].name == own.name for path in paths) else None

    def _check_type(self, own: pa.DataType, wanted: IcebergType, path: str) -> None:
        if types.is_null(own) and isinstance(wanted, str):
            return
        if types.is_unsigned_integer(own) or own == pa.float16() or types.is_duration(own):
            raise SchemaError(f"its column {path!r} is {own}, which Iceberg lacks; {_REWRITE}")
        stored = str(to_type(storable_type(own, path)))
        kind, version = kind_of(wanted), self._metadata.format_version
        if (
            _shape(own) == kind
            or same_primitive(stored, wanted)
            or (isinstance(wanted, str) and can_promote(stored, wanted, version))
            or any({stored, wanted} <= alike for alike in _SAME_STORAGE)
            or (kind.endswith("_ns") and stored in _SAME_STORAGE[0])
            or (kind == "variant" and _shape(own) == "struct" and "metadata" in own.names)
        ):
            return
        if stored.endswith("_ns") and kind.startswith("timestamp"):
            raise SchemaError(
                f"its column {path!r} is in nanoseconds, which needs a table with the property "
                f"format-version=3 and the type {stored}; or {_REWRITE}"
            )
        raise SchemaError(f"its column {path!r} is {stored}, not {wanted}; {_REWRITE}")


def with_file_ids(schema: Schema, layouts: Iterable[pa.Schema]) -> Schema:
    """A new table's schema, with the field ids that the files to adopt give its columns.

    Other columns get ids above those. If the files disagree, `schema` is returned as it is, and
    `NameMapping.admit` then names the file and the column.
    """
    pairs = {pair for layout in layouts for pair in _ids_by_path(layout, ())}
    ids = dict(pairs)
    is_one_to_one = len(pairs) == len(ids) == len({*ids.values()})
    if not (ids and is_one_to_one and all(0 <= n < FIRST_RESERVED_FIELD_ID for n in ids.values())):
        return schema
    unused = count(max(ids.values()) + 1)

    def numbered(field: Field, above: tuple[str, ...]) -> Field:
        path = (*above, field.name)
        field_id = ids[path] if path in ids else next(unused)
        inner = [numbered(child, path) for child in children(field.field_type)]
        return replace(field, field_id=field_id, field_type=with_children(field.field_type, inner))

    return Schema(tuple(numbered(field, ()) for field in schema.fields))


def _ids_by_path(
    fields: Iterable[pa.Field], above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], int]]:
    for field in fields:
        path = (*above, field.name)
        if (field_id := _id_of(field)) is not None:
            yield path, field_id
        yield from _ids_by_path(_nested(field.type), path)


def _cover(entries: list[_Entry], fields: Sequence[Field]) -> None:
    for field in fields:
        entry = _entry(field, entries)
        if not _holder(field.name, entries):
            entry.names.append(field.name)
        if inner := children(field.field_type):
            _cover(_below(field, entries), inner)


def _entry(field: Field, entries: list[_Entry]) -> _Entry:
    entry = next((entry for entry in entries if entry.field_id == field.field_id), None)
    if entry is None:
        entries.append(entry := _Entry([], field.field_id))
    return entry


def _below(field: Field, entries: list[_Entry]) -> list[_Entry]:
    entry = _entry(field, entries)
    if entry.fields is None:
        entry.fields = []
    return entry.fields


def _holder(name: str, entries: list[_Entry]) -> _Entry | None:
    return next((entry for entry in entries if name in entry.names), None)


def _find(name: str, fields: Sequence[Field], entries: list[_Entry]) -> Field | None:
    holder = _holder(name, entries)
    alike = [holder] if holder else [e for e in entries if folded(name) in map(folded, e.names)]
    ids = [entry.field_id for entry in alike] if len(alike) == 1 else []
    return next((field for field in fields if field.field_id in ids), None)


def _id_of(field: pa.Field) -> int | None:
    text = (field.metadata or {}).get(b"PARQUET:field_id")
    return None if text is None else int(text)


def _shape(kind: pa.DataType) -> str | None:
    if types.is_struct(kind):
        return "struct"
    return "map" if types.is_map(kind) else "list" if is_list(kind) else None


def _nested(kind: pa.DataType) -> list[pa.Field]:
    if types.is_map(kind):
        return [kind.key_field.with_name("key"), kind.item_field.with_name("value")]
    if is_list(kind):
        return [kind.value_field.with_name("element")]
    return list(kind) if types.is_struct(kind) else []


def _rebuilt(kind: pa.DataType, inner: list[pa.Field]) -> pa.DataType:
    if types.is_struct(kind):
        return pa.struct(inner)
    return pa.map_(*inner) if types.is_map(kind) else pa.list_(*inner)
