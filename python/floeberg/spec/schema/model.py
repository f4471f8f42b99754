"""A table's schema: finding columns in it, and the rules that it must obey."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, TypeAlias

import msgspec

from floeberg import _native
from floeberg.errors import SchemaError, UnsupportedError
from floeberg.lazy import cached_property
from floeberg.spec.schema.types import (
    Encodable,
    Field,
    StructType,
    dotted,
    walk,
)

if TYPE_CHECKING:
    import pyarrow as pa

ColumnName: TypeAlias = str | Sequence[str]
"""A name, a dotted path such as `"address.city"`, or that path's parts."""

MAX_DEPTH = 32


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
    return same_keys and len(one.fields) == len(other.fields) and one.fields == other.fields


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


def too_deep(path: str | None = None) -> UnsupportedError:
    """The error for a value or a type past the nesting limit, in the column of `path`."""
    column = "a column" if path is None else f"column {path.partition('.')[0]!r}"
    return UnsupportedError(f"{column} nests more than {MAX_DEPTH} deep")


def nul_in_name(name: str) -> SchemaError:
    """Arrow's C interface, by which libraries hand over columns, ends a name at a NUL."""
    return SchemaError(f"the column name {name!r} holds a NUL character, which no name may")
