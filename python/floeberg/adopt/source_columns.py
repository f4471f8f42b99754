"""Gives field ids to the columns of a Delta or Hudi table, and checks its files against them.

Data files know a column by its *stored name*. That is the column's name, or its physical name under
Delta's column mapping. The table's name mapping has only stored names, and a stored name keeps its
id for good, so every earlier snapshot stays readable.

Under column mapping, the files also have Delta's ids, which readers prefer to names. So the table
takes those ids as its own. Delta gives none to the parts of lists and maps. These are numbered from
a million, to leave room for Delta's later columns. Other columns are numbered as Delta would number
them, since column mapping may be turned on later.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import pyarrow as pa
from msgspec.structs import replace

from floeberg.adopt.name_mapping import (
    MappedField,
    NameMapping,
    Scope,
    id_of,
    ids_by_path,
    nested_fields,
)
from floeberg.convert.names import fold_name
from floeberg.errors import SchemaError, UnsupportedError
from floeberg.spec.counters import FIRST_RESERVED_FIELD_ID
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.schema import Field, Schema, StructType
from floeberg.spec.schema.types import children, walk, with_children

NO_ID = -1
"""The id of a source's field for which the source has none."""
ADOPT_ANEW = "drop the table and adopt its source again"
_FIRST_PART_ID = 1_000_001


def numbered(
    fields: Sequence[Field], entries: list[MappedField], layouts: Sequence[pa.Schema]
) -> tuple[Field, ...]:
    """Give an id to each field, which has its stored name. New ones are added to `entries`.

    A field without an id of the source's takes the one that the files' `layouts` store, if any.
    """
    in_files = {path: id_ for layout in layouts for path, id_ in ids_by_path(layout, ())}
    used = {*ids_in(entries)}
    taken = used | {*in_files.values()} | {path[-1].field_id for path in walk(fields)}
    column_ids, part_ids = ((n for n in count(at) if n not in taken) for at in (1, _FIRST_PART_ID))

    def new_id(field: Field, path: tuple[str, ...], is_part: bool) -> int:
        if field.field_id != NO_ID:
            return field.field_id
        stored = in_files.get(path, NO_ID)
        is_free = 0 <= stored < FIRST_RESERVED_FIELD_ID and stored not in used
        return stored if is_free else next(part_ids if is_part else column_ids)

    def number(
        fields: Sequence[Field], entries: list[MappedField], above: tuple[str, ...], are_parts: bool
    ) -> tuple[Field, ...]:
        exact = {name: entry for entry in entries for name in entry.names}
        names = {field.name for field in fields}
        spare = {fold_name(n): e for n, e in exact.items() if names.isdisjoint(e.names)}
        result = []
        for field in fields:
            path = (*above, field.name)
            entry = exact.get(field.name) or spare.pop(fold_name(field.name), None)
            field_id = new_id(field, path, are_parts) if entry is None else entry.field_id
            is_reused = entry is None and field_id in used
            if field_id is None or is_reused or field.field_id not in (NO_ID, field_id):
                raise UnsupportedError(
                    f"the source now gives the field id {field.field_id} to the column that its "
                    f"files call {'.'.join(path)!r}, and the table's ids cannot change; "
                    f"{ADOPT_ANEW}"
                )
            if entry is None:
                entries.append(entry := MappedField([field.name], field_id))
                used.add(field_id)
            kind = field.field_type
            if inner := children(kind):
                entry.fields = entry.fields or []
                inner = number(inner, entry.fields, path, not isinstance(kind, StructType))
                kind = with_children(kind, inner)
            result.append(replace(field, field_id=field_id, field_type=kind))
        return tuple(result)

    result = number(fields, entries, (), False)
    for layout in layouts:
        _map_other_columns(layout, entries, (n for n in part_ids if n not in used))
    return result


def _map_other_columns(
    stored: Iterable[pa.Field], entries: list[MappedField], ids: Iterator[int]
) -> None:
    """Give an entry to each column that only the files have, such as Hudi's own.

    DuckDB 1.5 reads null for every column that follows one without an entry.
    """
    folded = {fold_name(name): entry for entry in entries for name in entry.names}
    exact = {name: entry for entry in entries for name in entry.names}
    for field in stored:
        entry = exact.get(field.name) or folded.get(fold_name(field.name))
        if entry is None and id_of(field) is None:
            entries.append(entry := MappedField([field.name], next(ids)))
        if entry and (inner := nested_fields(field.type)):
            entry.fields = entry.fields or []
            _map_other_columns(inner, entry.fields, ids)


def ids_in(entries: Iterable[MappedField]) -> Iterator[int]:
    """The field ids in a name mapping, at any depth."""
    for entry in entries:
        yield from () if entry.field_id is None else [entry.field_id]
        yield from ids_in(entry.fields or ())


class SourceMapping(NameMapping):
    """The name mapping of a source's files. It passes over the columns that the source lacks."""

    remedy = "have the source rewrite that file"

    def __init__(
        self, metadata: TableMetadata, stored: Schema, entries: list[MappedField], by_id: bool
    ) -> None:
        """`stored` has the stored names. With `by_id`, a file's ids count and its names do not."""
        super().__init__(metadata, stored, entries)
        self._matches_by_id = by_id

    def _column_for(self, field: pa.Field, scope: Scope, path: str, has_ids: bool) -> Field | None:
        stored_id, named = id_of(field), scope.find(field.name)
        if stored_id is None:
            if named:
                scope.learn(field.name, named)
            return named
        column = scope.by_id.get(stored_id)
        if column is not named and not self._matches_by_id:
            raise SchemaError(
                f"its column {path!r} has the field id {stored_id}, so Iceberg's readers would "
                f"take it for another; {self.remedy}"
            )
        return column
