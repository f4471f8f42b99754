"""A table's schema, and how columns are found in it by name or id."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
    """The columns of a table.

    Each field has an id, by which data files refer to it. A schema is immutable; use
    `Table.update_schema` to change a table's columns.

    Attributes:
        fields: The top-level fields, in order.
        schema_id: The id of this schema among those that the table has had.
        identifier_field_ids: The ids of the columns that together identify a row.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> rows = [{"id": 1, "home": {"city": "Oslo"}}]
        >>> schema = catalog.write("shop.customers", rows).schema()
        >>> print(schema)
        id: long
        home: struct<city: string>
        >>> schema.find_field("home.city").field_id
        3
    """

    fields: tuple[Field, ...]
    schema_id: int = 0
    identifier_field_ids: tuple[int, ...] = ()

    @classmethod
    def from_json(cls, text: bytes | str) -> Schema:
        """Read a schema from the JSON form that the table spec defines.

        Args:
            text: The JSON, such as the result of `to_json`.

        Returns:
            The schema, with the field ids that the JSON gives.

        Raises:
            SchemaError: If the text is not the JSON of a schema.
        """
        try:
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, RecursionError) as error:
            raise SchemaError(f"not an Iceberg schema: {error}") from None

    def as_arrow(self) -> pa.Schema:
        """The Arrow schema of the rows that a scan of all columns returns."""
        return self._arrow

    @property
    def columns(self) -> tuple[Field, ...]:
        """The top-level fields. This is PyIceberg's name for `fields`."""
        return self.fields

    @property
    def column_names(self) -> list[str]:
        """The names of the top-level fields."""
        return [field.name for field in self.fields]

    @property
    def highest_field_id(self) -> int:
        """The highest field id at any depth, or 0 if there is no field."""
        return max(self.paths, default=0)

    @cached_property
    def paths(self) -> dict[int, tuple[Field, ...]]:
        """For each field id, the path of fields from the top-level column down to that field."""
        return {path[-1].field_id: path for path in walk(self.fields)}

    def identifier_field_names(self) -> set[str]:
        """The dotted names of the columns that together identify a row."""
        return {dotted(self.paths[field_id]) for field_id in self.identifier_field_ids}

    def find_column_name(self, column_id: int) -> str | None:
        """Look up the name of a field at any depth.

        Args:
            column_id: The field's id.

        Returns:
            The dotted name, such as `"address.city"`, or None if no field has this id.
        """
        return dotted(self.paths[column_id]) if column_id in self.paths else None

    def find_field(self, name_or_id: ColumnName | int, case_sensitive: bool = False) -> Field:
        """Find a field at any depth.

        Args:
            name_or_id: A field id, a dotted name such as `"address.city"`, or the parts of that
                name as a tuple.
            case_sensitive: Whether the name must match exactly. By default, a name without an exact
                match may match in another letter case.

        Returns:
            The field.

        Raises:
            SchemaError: If no field matches, or if the name could mean several.
        """
        return self.find_path(name_or_id, case_sensitive)[-1]

    def find_path(
        self, name_or_id: ColumnName | int, case_sensitive: bool = False
    ) -> tuple[Field, ...]:
        """Find a field at any depth, together with the fields that enclose it.

        Args:
            name_or_id: A field id, a dotted name such as `"address.city"`, or the parts of that
                name as a tuple.
            case_sensitive: Whether the name must match exactly. By default, a name without an exact
                match may match in another letter case.

        Returns:
            The fields from the top-level column down to the one that was asked for.

        Raises:
            SchemaError: If no field matches, or if the name could mean several.
        """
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
            # A column named "a.b" wins over the field b of the struct a. ("a", "b") finds that one.
            nearest = [path for path in found if len(path) == min(map(len, found))]
            if len(nearest) == 1:
                return nearest[0]
            if nearest:
                raise SchemaError(f"{shown!r} could mean {' or '.join(map(dotted, nearest))}")
        from difflib import get_close_matches

        close = get_close_matches(shown, [dotted(path) for path in self.paths.values()], n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the columns are {self.column_names}"
        raise SchemaError(f"no column {shown!r}; {hint}", column=shown)

    def __str__(self) -> str:
        return "\n".join(
            f"{field}  -- {field.doc}" if field.doc else str(field) for field in self.fields
        )

    @cached_property
    def _by_folded_name(self) -> dict[str, dict[int, tuple[Field, ...]]]:
        """For each case-folded dotted name, the paths that it can mean, keyed by field id."""
        index: dict[str, dict[int, tuple[Field, ...]]] = {}
        for field_id, path in self.paths.items():
            for names in _spellings(path):
                index.setdefault(".".join(names).casefold(), {})[field_id] = path
        return index

    @cached_property
    def _arrow(self) -> pa.Schema:
        return _native.arrow_schema(self.to_json())


def same_columns(one: Schema, other: Schema) -> bool:
    """Whether two schemas differ in nothing but their schema id."""
    same_keys = {*one.identifier_field_ids} == {*other.identifier_field_ids}
    return same_keys and len(one.fields) == len(other.fields) and one.fields == other.fields


def column_name(given: object) -> ColumnName:
    """Check a user's column name. A number is refused, or `find_path` would take it for an id."""
    if isinstance(given, Sequence) and all(isinstance(part, str) for part in given):
        return given
    raise SchemaError(f"a column is named by a string or a tuple of strings, not {given!r:.80}")


def _spellings(path: tuple[Field, ...]) -> Iterator[list[str]]:
    """Yield a path's full name, and the short one without `element` or `value` before a struct."""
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
    """The error for a NUL in a name. Arrow's C interface would cut the name off there."""
    return SchemaError(f"the column name {name!r} holds a NUL character, which no name may")
