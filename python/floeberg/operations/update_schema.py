"""Schema evolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from msgspec.structs import replace

from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange, PendingCommit
from floeberg.convert.storable import folded
from floeberg.errors import CommitConflictError, SchemaError
from floeberg.operations.builder import Builder, Submit
from floeberg.operations.column_properties import follow_schema
from floeberg.operations.date_promotion import check_dates_fit
from floeberg.operations.new_columns import SchemaLike, to_field, to_schema
from floeberg.operations.schema_edit import Path, SchemaEdit
from floeberg.spec import counters
from floeberg.spec import updates as u
from floeberg.spec.apply import make_current
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.properties import check_text
from floeberg.spec.rules.layouts import check_spec
from floeberg.spec.rules.schemas import check_schema
from floeberg.spec.schema import ColumnName, ListType, MapType, Schema, TypeLike
from floeberg.spec.schema.defaults import default_to_json
from floeberg.spec.schema.model import column_name, same_columns
from floeberg.spec.schema.types import children, dotted

if TYPE_CHECKING:
    from typing_extensions import Self


class UpdateSchema(Builder):
    """Changes to a table's columns. No data file is rewritten.

    A column is named by a dotted path or a tuple of its parts, as it is called by now or as it was
    when the update began. A change that old files could not follow raises `SchemaError`.
    """

    def __init__(
        self,
        submit: Submit,
        metadata: TableMetadata,
        allow_incompatible_changes: bool,
        case_sensitive: bool,
    ) -> None:
        super().__init__(submit)
        self._metadata = metadata
        self._edit = SchemaEdit(metadata, allow_incompatible_changes)
        self._case_sensitive = case_sensitive

    def add_column(
        self,
        path: ColumnName,
        field_type: TypeLike,
        doc: str | None = None,
        required: bool = False,
        default_value: Any = None,
    ) -> Self:
        """Add a column, or with a tuple such as `("address", "zip")` a field of a struct.

        In format version 3, older rows and writes that leave it out get `default_value`.
        """
        *above, name = [path] if isinstance(path, str) else column_name(path) or [""]
        if isinstance(path, str) and "." in path:
            raise SchemaError(
                f"{path!r} could be a name or a path: write {(path,)} or {tuple(path.split('.'))}"
            )
        parent = self._find(above) if above else ()
        if parent and isinstance(parent[-1].field_type, ListType | MapType):
            parent = (*parent, children(parent[-1].field_type)[-1])
        field = to_field(name, field_type, self._metadata.format_version)
        default = default_to_json(default_value, field.field_type, name)
        field = replace(
            field,
            required=bool(required) or field.required,
            doc=_text(doc, "a doc") if doc else None,
            initial_default=default,
            write_default=default,
        )
        _text(name, "a column's name")
        self._edit.add(parent, field)
        return self

    def delete_column(self, path: ColumnName) -> Self:
        """Drop a column. One added later under the same name starts empty."""
        self._edit.drop(self._find(path))
        return self

    def rename_column(self, path_from: ColumnName, new_name: str) -> Self:
        """Rename a column. `new_name` is its own name, without those of the structs around it."""
        self._edit.rename(self._find(path_from), _text(new_name, "a column's name"))
        return self

    def update_column(
        self,
        path: ColumnName,
        field_type: TypeLike | None = None,
        required: bool | None = None,
        doc: str | None = None,
    ) -> Self:
        """Promote a column's type, make it optional, or set its doc. The empty doc removes it."""
        field_id, edit = self._find(path)[-1].field_id, self._edit
        with edit.all_or_nothing():
            if field_type is not None:
                new = to_field("new", field_type, self._metadata.format_version)
                edit.promote(edit.path_of(field_id), new.field_type)
            if required is not None:
                edit.set_required(edit.path_of(field_id), bool(required))
            if doc is not None:
                edit.set(edit.path_of(field_id), doc=_text(doc, "a doc") or None)
        return self

    def make_column_optional(self, path: ColumnName) -> Self:
        """Let a column hold nulls."""
        return self.update_column(path, required=False)

    def set_default_value(self, path: ColumnName, default_value: Any) -> Self:
        """Set what later writes store if they leave the column out. Stored rows do not change."""
        found = self._find(path)
        if len(found) > 1 and isinstance(found[-2].field_type, ListType | MapType):
            raise SchemaError(f"{dotted(found)!r} is part of a list or a map, and has no default")
        default = default_to_json(default_value, found[-1].field_type, dotted(found))
        self._edit.set(found, write_default=default)
        return self

    def set_identifier_fields(self, *fields: ColumnName) -> Self:
        """Say which required columns identify a row. They are the default keys of `upsert`."""
        ids = tuple(dict.fromkeys(self._find(field)[-1].field_id for field in fields))
        self._edit.set_identifier_fields(ids)
        return self

    def move_first(self, path: ColumnName) -> Self:
        """Make a column the first of its table or struct."""
        self._edit.move(self._find(path), None, after=False)
        return self

    def move_before(self, path: ColumnName, before_path: ColumnName) -> Self:
        """Put a column just before another of the same table or struct."""
        self._edit.move(self._find(path), self._find(before_path), after=False)
        return self

    def move_after(self, path: ColumnName, after_name: ColumnName) -> Self:
        """Put a column just after another of the same table or struct."""
        self._edit.move(self._find(path), self._find(after_name), after=True)
        return self

    def union_by_name(self, new_schema: SchemaLike) -> Self:
        """Make room for another schema: add its other columns, promote types, relax nullability."""
        fields = to_schema(new_schema, self._metadata.format_version).fields
        with self._edit.all_or_nothing():
            self._edit.union((), fields, for_data=False, exact=self._case_sensitive)
        return self

    def _find(self, name: ColumnName) -> Path:
        return self._edit.find(column_name(name), self._case_sensitive)

    def _stage(self, pending: PendingCommit) -> None:
        new = self._edit.result()
        if not self._case_sensitive:
            _check_cases(self._metadata.schema(), new)
        _stage_schema(pending, self._metadata, new)


def evolve_to_fit(pending: PendingCommit, incoming: pa.Schema) -> None:
    """Stage the columns and the wider types that rows of this Arrow schema need."""
    metadata = pending.state.metadata
    known = {folded(name) for name in metadata.schema().column_names}
    typed = [f for f in incoming if not (pa.types.is_null(f.type) and folded(f.name) in known)]
    edit = SchemaEdit(metadata)
    fields = to_schema(pa.schema(typed), metadata.format_version).fields
    edit.union((), fields, for_data=True, exact=False)
    _stage_schema(pending, metadata, edit.result())


def _stage_schema(pending: PendingCommit, read: TableMetadata, new: Schema) -> None:
    old = read.schema()
    if same_columns(new, old):
        return
    for key in new.identifier_field_ids:
        if key not in new.paths:
            raise SchemaError(
                f"cannot drop {old.find_column_name(key) or key!r}, an identifier field; "
                "call set_identifier_fields without it first"
            )
    check_schema(new, read.format_version, read)

    def updates(state: TableState) -> Sequence[u.Update]:
        now = state.metadata
        if same_columns(now.schema(), new):
            return []
        if not same_columns(now.schema(), old) or now.last_column_id != read.last_column_id:
            raise CommitConflictError(f"the schema of table {state.name!r} was changed meanwhile")
        check_spec(now.spec(), new, now)
        check_dates_fit(state, new)
        last_id = max(counters.last_column_id(now), new.highest_field_id)
        schema_id = max(schema.schema_id for schema in now.schemas) + 1
        addition = u.AddSchema(replace(new, schema_id=schema_id), last_id)
        return [*make_current(now, addition), *follow_schema(now, new)]

    pending.add(MetadataChange(updates))


def _check_cases(old: Schema, new: Schema) -> None:
    """Engines that ignore case, such as Spark, cannot tell `id` from `ID`."""
    seen: dict[tuple[str, ...], Path] = {}
    for path in new.paths.values():
        first = seen.setdefault(tuple(field.name.lower() for field in path), path)
        pair = first[-1], path[-1]
        is_old = all(
            f.field_id in old.paths and old.find_field(f.field_id).name == f.name for f in pair
        )
        if pair[0].name != pair[1].name and not is_old:
            raise SchemaError(
                f"{dotted(first)!r} and {dotted(path)!r} would differ only in case; to allow that, "
                "use update_schema(case_sensitive=True)"
            )


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise SchemaError(f"{what} is a string, not {value!r}")
    check_text(value, what)
    return value
