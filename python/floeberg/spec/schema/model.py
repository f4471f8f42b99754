"""A table's schema: finding columns in it, and the rules that it must obey."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, TypeAlias

import msgspec

from floeberg import _native
from floeberg.errors import SchemaError, UnsupportedError
from floeberg.lazy import cached_property
from floeberg.spec.schema.types import (
    V3_KINDS,
    Encodable,
    Field,
    StructType,
    children,
    dotted,
    kind_of,
    walk,
)

if TYPE_CHECKING:
    import pyarrow as pa

ColumnName: TypeAlias = str | Sequence[str]
"""A name, a dotted path such as `"address.city"`, or that path's parts."""

MAX_DEPTH = 32
_RESERVED_NAMES = {"_row_id", "_last_updated_sequence_number"}


class Schema(
    Encodable, frozen=True, tag="struct", tag_field="type", dict=True, omit_defaults=False
):
    """The columns of a table. Each has an id, by which data files know it."""

    fields: tuple[Field, ...]
    schema_id: int = 0
    identifier_field_ids: tuple[int, ...] = ()

    @classmethod
    def from_json(cls, text: bytes | str) -> Schema:
        """Read a schema in the table spec's JSON form."""
        try:
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, RecursionError) as error:
            raise SchemaError(f"not an Iceberg schema: {error}") from None

    def as_arrow(self) -> pa.Schema:
        """The Arrow schema of what a scan returns."""
        return self._arrow

    @property
    def columns(self) -> tuple[Field, ...]:
        """The top-level fields."""
        return self.fields

    @property
    def column_names(self) -> list[str]:
        """The names of the top-level fields."""
        return [field.name for field in self.fields]

    @property
    def highest_field_id(self) -> int:
        """The highest id at any depth."""
        return max(self.paths, default=0)

    @cached_property
    def paths(self) -> dict[int, tuple[Field, ...]]:
        """For each field id, the fields from the top down to that one."""
        return {path[-1].field_id: path for path in walk(self.fields)}

    def identifier_field_names(self) -> set[str]:
        """The columns that together identify a row."""
        return {dotted(self.paths[field_id]) for field_id in self.identifier_field_ids}

    def find_column_name(self, column_id: int) -> str | None:
        """The dotted name of a field, if this schema has it."""
        return dotted(self.paths[column_id]) if column_id in self.paths else None

    def find_field(self, name_or_id: ColumnName | int, case_sensitive: bool = False) -> Field:
        """A field at any depth. A name matches exactly, else by its one match in another case."""
        return self.find_path(name_or_id, case_sensitive)[-1]

    def find_path(
        self, name_or_id: ColumnName | int, case_sensitive: bool = False
    ) -> tuple[Field, ...]:
        """Like `find_field`, with the fields that enclose it first."""
        if isinstance(name_or_id, int):
            if name_or_id not in self.paths:
                raise SchemaError(f"no column has the id {name_or_id}")
            return self.paths[name_or_id]
        shown = name_or_id if isinstance(name_or_id, str) else ".".join(name_or_id)
        for fold in (str,) if case_sensitive else (str, str.casefold):
            wanted = fold(shown) if isinstance(name_or_id, str) else tuple(map(fold, name_or_id))
            found = [
                path
                for path in self._by_folded_name.get(shown.casefold(), {}).values()
                for names in _spellings(path)
                if wanted in (fold(".".join(names)), tuple(map(fold, names)))
            ]
            # A column called "a.b" wins over the field b of a, which ("a", "b") still names.
            nearest = [path for path in found if len(path) == min(map(len, found))]
            if len(nearest) == 1:
                return nearest[0]
            if nearest:
                raise SchemaError(f"{shown!r} could mean {' or '.join(map(dotted, nearest))}")
        close = get_close_matches(shown, [dotted(path) for path in self.paths.values()], n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the columns are {self.column_names}"
        raise SchemaError(f"no column {shown!r}; {hint}")

    def __str__(self) -> str:
        return "\n".join(
            f"{field}  -- {field.doc}" if field.doc else str(field) for field in self.fields
        )

    @cached_property
    def _by_folded_name(self) -> dict[str, dict[int, tuple[Field, ...]]]:
        """For each dotted name without regard to case, the paths that it can mean, by field id."""
        index: dict[str, dict[int, tuple[Field, ...]]] = {}
        for field_id, path in self.paths.items():
            for names in _spellings(path):
                index.setdefault(".".join(names).casefold(), {})[field_id] = path
        return index

    @cached_property
    def _arrow(self) -> pa.Schema:
        return _native.arrow_schema(self.to_json())


def same_columns(one: Schema, other: Schema) -> bool:
    """Whether the two differ in nothing but their schema id."""
    same_keys = {*one.identifier_field_ids} == {*other.identifier_field_ids}
    return same_keys and one.fields == other.fields


def column_name(given: object) -> ColumnName:
    """A name as a user gave it. A number is refused: `find_path` would take it for a field id."""
    if isinstance(given, Sequence) and all(isinstance(part, str) for part in given):
        return given
    raise SchemaError(f"a column is named by a string or a tuple of strings, not {given!r:.80}")


def _spellings(path: tuple[Field, ...]) -> Iterator[list[str]]:
    """The full path; and the short one, which leaves out `element` and `value` before a struct."""
    yield [field.name for field in path]
    short = [
        field.name
        for depth, field in enumerate(path)
        if depth in (0, len(path) - 1)
        or isinstance(path[depth - 1].field_type, StructType)
        or not isinstance(field.field_type, StructType)
        or field.name == "key"
    ]
    if len(short) < len(path):
        yield short


def check_schema(schema: Schema, format_version: int, old: Schema | None = None) -> None:
    """Refuse a schema that a table of this format version must not be given, after `old`."""
    _check_siblings(schema.fields, "a table")
    for path in schema.paths.values():
        field, name, kind = path[-1], dotted(path), kind_of(path[-1].field_type)
        if len(path) > MAX_DEPTH:
            raise too_deep(path[0].name)
        if kind == "struct":
            _check_siblings(children(field.field_type), f"the struct {name!r}")
        # Some writers give defaults to version 2 tables, which must stay changeable.
        before = old.paths[field.field_id][-1] if old and field.field_id in old.paths else None
        if "\0" in field.name and not (before and before.name == field.name):
            raise nul_in_name(name)
        new_default = _has_default(field) and not (before and _has_default(before))
        if format_version < 3 and (kind in V3_KINDS or new_default):
            what = f"the type {kind}" if kind in V3_KINDS else "a default value"
            raise SchemaError(
                f"column {name!r}: {what} needs format version 3, and the table has "
                f"{format_version}; see upgrade_table_version and the property format-version"
            )
        if kind == "unknown" and field.required:
            raise SchemaError(f"column {name!r} of type unknown cannot be required")
    if format_version >= 3 and (taken := _RESERVED_NAMES.intersection(schema.column_names)):
        raise SchemaError(f"format version 3 keeps the name {min(taken)!r} for row lineage")
    for field_id in schema.identifier_field_ids:
        _check_identifier(schema.find_path(field_id))


def too_deep(path: str | None = None) -> UnsupportedError:
    """The error for a value or a type past the nesting limit, in the column of `path`."""
    column = "a column" if path is None else f"column {path.partition('.')[0]!r}"
    return UnsupportedError(f"{column} nests more than {MAX_DEPTH} deep")


def nul_in_name(name: str) -> SchemaError:
    """Arrow's C interface, by which libraries hand over columns, ends a name at a NUL."""
    return SchemaError(f"the column name {name!r} holds a NUL character, which no name may")


def _has_default(field: Field) -> bool:
    return field.initial_default is not None or field.write_default is not None


def _check_siblings(fields: Sequence[Field], owner: str) -> None:
    if not fields:
        raise SchemaError(f"{owner} needs at least one column")
    for name, count in Counter(field.name for field in fields).items():
        if not name:
            raise SchemaError(f"{owner} cannot have a column with an empty name")
        if count > 1:
            raise SchemaError(f"{owner} cannot have two columns named {name!r}")


def _check_identifier(path: tuple[Field, ...]) -> None:
    kind = kind_of(path[-1].field_type)
    if kind in ("float", "double", "struct", "list", "map", "variant", "unknown"):
        reason = f"it is of type {kind}"
    elif any(not isinstance(field.field_type, StructType) for field in path[:-1]):
        reason = "it is inside a list or a map"
    elif optional := [field.name for field in path if not field.required]:
        reason = f"{optional[0]!r} is optional"
    else:
        return
    raise SchemaError(f"column {dotted(path)!r} cannot be an identifier field: {reason}")
