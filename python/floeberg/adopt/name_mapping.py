"""Matches the columns of other programs' Parquet files to a table's, by a name mapping.

Files without field ids are read through the table's name mapping, which lists the names that each
column has had. Every engine will read the files as they are, so a file is accepted only if all
engines can read it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import msgspec
import pyarrow as pa
from msgspec.structs import replace
from pyarrow import types

from floeberg.convert.arrow_types import is_list, is_row_number, supported_type
from floeberg.convert.names import child_path, fold_name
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


class MappedField(msgspec.Struct, rename="kebab", omit_defaults=True):
    """One entry of a name mapping."""

    names: list[str]
    field_id: int | None = None
    fields: "list[MappedField] | None" = None


class Scope:
    """The columns of one struct, or the table's top-level columns, with their mapping entries.

    It adds an entry for each column that has none, and indexes the entries and the columns.
    """

    def __init__(self, columns: Sequence[Field], entries: list[MappedField]) -> None:
        self.columns = columns
        self.by_id: dict[int | None, Field] = {column.field_id: column for column in columns}
        self.by_name = {column.name: column for column in reversed(columns)}
        self.entry_named: dict[str, MappedField] = {}
        self._entry_of = {entry.field_id: entry for entry in reversed(entries)}
        self._entries_by_folded_name: dict[str, list[MappedField]] = {}
        self._inner: dict[int, Scope] = {}
        for entry in entries:
            for name in entry.names:
                self._index(name, entry)
        for column in columns:
            if column.field_id not in self._entry_of:
                entries.append(entry := MappedField([], column.field_id))
                self._entry_of[column.field_id] = entry
            self.learn(column.name, column)
            if children(column.field_type):
                self.inside(column)

    def learn(self, name: str, column: Field) -> None:
        """Add a name to a column's entry, unless some entry has it already."""
        if name not in self.entry_named:
            entry = self._entry_of[column.field_id]
            entry.names.append(name)
            self._index(name, entry)

    def find(self, name: str) -> Field | None:
        """The column that has or had this name, or else the only one to match in another case."""
        exact = self.entry_named.get(name)
        matches = [exact] if exact else self._entries_by_folded_name.get(fold_name(name), [])
        return self.by_id.get(matches[0].field_id) if len(matches) == 1 else None

    def inside(self, column: Field) -> "Scope":
        """The scope of a struct's fields, a list's element, or a map's key and value."""
        if column.field_id not in self._inner:
            entry = self._entry_of[column.field_id]
            entry.fields = entry.fields or []
            self._inner[column.field_id] = Scope(children(column.field_type), entry.fields)
        return self._inner[column.field_id]

    def _index(self, name: str, entry: MappedField) -> None:
        self.entry_named.setdefault(name, entry)
        matches = self._entries_by_folded_name.setdefault(fold_name(name), [])
        if not any(match is entry for match in matches):
            matches.append(entry)


def mapped_fields(metadata: TableMetadata) -> list[MappedField]:
    """The entries of a table's name mapping."""
    try:
        stored = metadata.properties.get(NAME_MAPPING, "[]")
        return msgspec.json.decode(stored, type=list[MappedField])
    except (msgspec.DecodeError, RecursionError) as error:
        raise CorruptFileError(
            f"the property {NAME_MAPPING} of the table at {metadata.location} is damaged"
        ) from error


class NameMapping:
    """A table's name mapping, which grows as files are admitted.

    A name never moves to another field id, because that would change the meaning of the files that
    were added earlier.
    """

    remedy = _REWRITE
    """What an error advises for a file whose types do not fit."""

    def __init__(
        self,
        metadata: TableMetadata,
        schema: Schema | None = None,
        entries: list[MappedField] | None = None,
    ) -> None:
        """The schema and the entries default to the table's."""
        self._metadata = metadata
        self._entries = mapped_fields(metadata) if entries is None else entries
        self._top = Scope((schema or metadata.schema()).fields, self._entries)

    def to_json(self) -> str:
        """The mapping as its table property stores it."""
        return msgspec.json.encode(self._entries).decode()

    def column(self, name: str) -> Field | None:
        """The top-level column that has this name, or once had it."""
        return self._top.find(name)

    def renamed(self, given: pa.Schema) -> list[pa.Field]:
        """A file's columns under the table's current names, without those that it has dropped."""
        return self._renamed(given, self._top)

    def admit(self, given: pa.Schema, from_folders: Iterable[Field]) -> set[int]:
        """Add a file's column names to the mapping, or raise `SchemaError` if it does not fit.

        `from_folders` are the columns that the file's Hive folders supply. Returns the ids of the
        top-level columns that the file itself has.
        """
        has_ids = any(id_of(field) is not None for field in given)
        supplied = {field.field_id for field in from_folders}
        fields = [field for field in given if self.column(field.name) or not is_row_number(field)]
        return self._admit(fields, self._top, "", has_ids, supplied)

    def _renamed(self, given: Iterable[pa.Field], scope: Scope) -> list[pa.Field]:
        result = []
        for field in given:
            column = self._by_id(field, scope) or scope.find(field.name)
            if column is None:
                result += [] if field.name in scope.entry_named else [field]
                continue
            kind, inner = field.type, nested_fields(field.type)
            if inner and _shape(kind) == kind_of(column.field_type):
                kind = _rebuilt(kind, self._renamed(inner, scope.inside(column)))
            result.append(pa.field(column.name, kind, field.nullable))
        return result

    def _admit(
        self, given: list[pa.Field], scope: Scope, parent: str, has_ids: bool, supplied: set[int]
    ) -> set[int]:
        found: dict[int, str] = {}
        for field in given:
            path = child_path(parent, field.name)
            column = self._column_for(field, scope, path, has_ids)
            if column is None:
                continue  # the table has dropped this column
            if found.setdefault(column.field_id, field.name) != field.name:
                raise SchemaError(
                    f"its columns {found[column.field_id]!r} and {field.name!r} are both {path!r}"
                )
            if not has_ids:
                scope.learn(field.name, column)
            self._check_type(field.type, column.field_type, path)
            if children(column.field_type):
                inside = scope.inside(column)
                self._admit(nested_fields(field.type), inside, path, has_ids, set())
                if is_list(field.type) and not has_ids:
                    # DuckDB 1.5 finds the element of a two-level list only by its stored name.
                    inside.learn(field.type.value_field.name, inside.columns[0])
        for column in scope.columns:
            is_there = column.field_id in found or column.field_id in supplied
            if column.required and not is_there and column.initial_default is None:
                raise SchemaError(
                    f"it has no column {child_path(parent, column.name)!r}, which is required"
                )
        return set(found)

    def _column_for(self, field: pa.Field, scope: Scope, path: str, has_ids: bool) -> Field | None:
        """The column that a file's field stands for, or None if it is to be passed over."""
        return self._by_id(field, scope) or _by_name(field, scope, path, has_ids)

    def _by_id(self, field: pa.Field, scope: Scope) -> Field | None:
        """The column with the field's id, if it has ever had the field's name too.

        This matches a file that the table wrote itself, perhaps before a column was renamed.
        """
        column = scope.by_id.get(id_of(field))
        paths = (s.paths.get(column.field_id) for s in self._metadata.schemas) if column else ()
        return column if any(path and path[-1].name == field.name for path in paths) else None

    def _check_type(self, given: pa.DataType, wanted: IcebergType, path: str) -> None:
        """Raise unless every engine can read a column of the `given` type as the `wanted` one."""
        if types.is_null(given) and isinstance(wanted, str):
            return
        if types.is_unsigned_integer(given) or given == pa.float16() or types.is_duration(given):
            raise SchemaError(f"its column {path!r} is {given}, which Iceberg lacks; {self.remedy}")
        stored = str(to_type(supported_type(given, path)))
        kind, version = kind_of(wanted), self._metadata.format_version
        if (
            _shape(given) == kind
            or same_primitive(stored, wanted)
            or (isinstance(wanted, str) and can_promote(stored, wanted, version))
            or any({stored, wanted} <= alike for alike in _SAME_STORAGE)
            or (kind.endswith("_ns") and stored in _SAME_STORAGE[0])
            or (kind == "variant" and _shape(given) == "struct" and "metadata" in given.names)
        ):
            return
        if stored.endswith("_ns") and kind.startswith("timestamp"):
            raise SchemaError(
                f"its column {path!r} is in nanoseconds, which needs a table with the property "
                f"format-version=3 and the type {stored}; or {self.remedy}"
            )
        raise SchemaError(f"its column {path!r} is {stored}, not {wanted}; {self.remedy}")


def _by_name(field: pa.Field, scope: Scope, path: str, has_ids: bool) -> Field | None:
    """The column that a file's field stands for by its name. None if the table has dropped it."""
    column, entry = scope.find(field.name), scope.entry_named.get(field.name)
    namesake = scope.by_name.get(field.name)
    if entry and namesake and entry.field_id != namesake.field_id:
        raise SchemaError(
            f"in adopted files, {path!r} means an older column of that name; {_REWRITE}"
        )
    if (known := entry or column) is None:
        raise SchemaError(f"the table has no column {path!r}; pass evolve=True to add it")
    if has_ids and id_of(field) != known.field_id:
        raise SchemaError(
            f"its column {path!r} has the field id {id_of(field)}, which is not that of "
            f"the table's; {_REWRITE}"
        )
    return column


def with_file_ids(schema: Schema, layouts: Iterable[pa.Schema]) -> Schema:
    """A new table's schema, with the field ids that the files to adopt give its columns.

    Other columns get ids above those. If the files disagree, `schema` is returned as it is, and
    `NameMapping.admit` then names the file and the column.
    """
    pairs = {pair for layout in layouts for pair in ids_by_path(layout, ())}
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


def ids_by_path(
    fields: Iterable[pa.Field], above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], int]]:
    """The field ids that a file stores, at any depth, each with the names that lead to it."""
    for field in fields:
        path = (*above, field.name)
        if (field_id := id_of(field)) is not None:
            yield path, field_id
        yield from ids_by_path(nested_fields(field.type), path)


def id_of(field: pa.Field) -> int | None:
    """The field id that a file stores for a column."""
    text = (field.metadata or {}).get(b"PARQUET:field_id")
    return None if text is None else int(text)


def _shape(kind: pa.DataType) -> str | None:
    if types.is_struct(kind):
        return "struct"
    return "map" if types.is_map(kind) else "list" if is_list(kind) else None


def nested_fields(kind: pa.DataType) -> list[pa.Field]:
    """The fields inside an Arrow type, under the names that a name mapping gives them."""
    if types.is_map(kind):
        return [kind.key_field.with_name("key"), kind.item_field.with_name("value")]
    if is_list(kind):
        return [kind.value_field.with_name("element")]
    return list(kind) if types.is_struct(kind) else []


def _rebuilt(kind: pa.DataType, inner: list[pa.Field]) -> pa.DataType:
    if types.is_struct(kind):
        return pa.struct(inner)
    return pa.map_(*inner) if types.is_map(kind) else pa.list_(*inner)
