"""Schema evolution, both on request and to fit the rows of a write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from msgspec.structs import replace

from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange, PendingCommit
from floeberg.convert.names import fold_name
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
    """Collects changes to a table's columns. No data file is rewritten.

    `Table.update_schema` makes one. Use it in a `with` block, or call `commit` at the end. A
    method accepts a column's present name, or the name that it had when the update began. Rules
    that concern the schema as a whole, such as unique names, are checked by `commit`.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> catalog.create_namespace("shop")
        >>> table = catalog.create_table("shop.sales", {"id": "int", "old": "string"})
        >>> with table.update_schema() as schema:
        ...     _ = schema.update_column("id", "long").delete_column("old")
        ...     _ = schema.add_column("home", "struct<city: string>")
        ...     _ = schema.add_column(("home", "zip"), "int")
        >>> print(table.schema())
        id: long
        home: struct<city: string, zip: int>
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
        """Add a column at the end of the table, or a field at the end of a struct.

        Args:
            path: The new column's name. For a field of a struct, or a name with a dot in it, give a
                tuple such as `("address", "zip")`.
            field_type: A type string such as `"decimal(9, 2)"` or `"list<string>"`, or an Arrow
                type.
            doc: A comment on the column.
            required: Whether the column must not be null. Older rows then need `default_value`,
                unless incompatible changes are allowed.
            default_value: The value of older rows, and of later writes that leave the column out.
                This needs format version 3.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If the name is taken or ambiguous, the parent is not a struct, the type or
                the default is invalid, or a required column has no default.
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
            doc=_checked_text(doc, "a doc") if doc else None,
            initial_default=default,
            write_default=default,
        )
        _checked_text(name, "a column's name")
        self._edit.add(parent, field)
        return self

    def delete_column(self, path: ColumnName) -> Self:
        """Drop a column. One that is added later under the same name starts empty.

        `commit` refuses to drop an identifier field, or a column that the table is partitioned or
        sorted by.

        Args:
            path: The column, as a dotted name such as `"address.city"` or a tuple of its parts.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such column, or it is a list's element, a map's value or
                part of a map's key.
        """
        self._edit.drop(self._find(path))
        return self

    def rename_column(self, path_from: ColumnName, new_name: str) -> Self:
        """Rename a column.

        Args:
            path_from: The column, as a dotted name such as `"address.city"` or a tuple of its
                parts.
            new_name: Its new name, without the names of the structs around it.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such column, or it is a list's element, a map's value or
                part of a map's key.
        """
        self._edit.rename(self._find(path_from), _checked_text(new_name, "a column's name"))
        return self

    def update_column(
        self,
        path: ColumnName,
        field_type: TypeLike | None = None,
        required: bool | None = None,
        doc: str | None = None,
    ) -> Self:
        """Change a column's type, nullability or comment. What is None stays as it is.

        Args:
            path: The column, as a dotted name such as `"address.city"` or a tuple of its parts.
            field_type: A wider type: `long` for `int`, `double` for `float`, or a decimal with more
                digits and the same scale. Format version 3 also allows `timestamp` or
                `timestamp_ns` for `date`, and any type for `unknown`.
            required: Whether the column must not be null. Making it required needs
                `allow_incompatible_changes`.
            doc: The new comment. An empty string removes the comment.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such column, if existing files or partitions would not fit
                the change, or if it would change a map's key.
        """
        field_id, edit = self._find(path)[-1].field_id, self._edit
        with edit.all_or_nothing():
            if field_type is not None:
                new = to_field("new", field_type, self._metadata.format_version)
                edit.promote(edit.path_of(field_id), new.field_type)
            if required is not None:
                edit.set_required(edit.path_of(field_id), bool(required))
            if doc is not None:
                edit.set(edit.path_of(field_id), doc=_checked_text(doc, "a doc") or None)
        return self

    def make_column_optional(self, path: ColumnName) -> Self:
        """Allow nulls in a column.

        Args:
            path: The column, as a dotted name such as `"address.city"` or a tuple of its parts.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such column, or it is part of a map's key.
        """
        return self.update_column(path, required=False)

    def set_default_value(self, path: ColumnName, default_value: Any) -> Self:
        """Set the value that later writes store if they leave a column out.

        Stored rows do not change. This needs format version 3.

        Args:
            path: The column, as a dotted name such as `"address.city"` or a tuple of its parts.
            default_value: The new default, or None to remove it.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such column, if it is the element of a list or the key or
                value of a map, or if the value does not fit its type.
        """
        found = self._find(path)
        if len(found) > 1 and isinstance(found[-2].field_type, ListType | MapType):
            raise SchemaError(f"{dotted(found)!r} is part of a list or a map, and has no default")
        default = default_to_json(default_value, found[-1].field_type, dotted(found))
        self._edit.set(found, write_default=default)
        return self

    def set_identifier_fields(self, *fields: ColumnName) -> Self:
        """Set the columns that together identify a row. They are the default keys of `upsert`.

        `commit` refuses a column that is optional, is of a floating-point or nested type, or is
        inside a list or a map.

        Args:
            *fields: The columns. Give none to remove the identifier fields.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If one of the columns does not exist.
        """
        ids = tuple(dict.fromkeys(self._find(field)[-1].field_id for field in fields))
        self._edit.set_identifier_fields(ids)
        return self

    def move_first(self, path: ColumnName) -> Self:
        """Make a column the first of its table or struct.

        Args:
            path: The column, as a dotted name such as `"address.city"` or a tuple of its parts.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such column, or it is a list's element, a map's value or
                part of a map's key.
        """
        self._edit.move(self._find(path), None, after=False)
        return self

    def move_before(self, path: ColumnName, before_path: ColumnName) -> Self:
        """Put a column just before another one.

        Args:
            path: The column, as a dotted name such as `"address.city"` or a tuple of its parts.
            before_path: The column that is to follow it.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If either column does not exist, if they are not two fields of the same
                table or struct, or if they are part of a map's key.
        """
        self._edit.move(self._find(path), self._find(before_path), after=False)
        return self

    def move_after(self, path: ColumnName, after_name: ColumnName) -> Self:
        """Put a column just after another one.

        Args:
            path: The column, as a dotted name such as `"address.city"` or a tuple of its parts.
            after_name: The column that it is to follow.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If either column does not exist, if they are not two fields of the same
                table or struct, or if they are part of a map's key.
        """
        self._edit.move(self._find(path), self._find(after_name), after=True)
        return self

    def union_by_name(self, new_schema: SchemaLike) -> Self:
        """Widen the schema so that it can also hold rows of another schema.

        Columns are matched by name, at any depth. Missing ones are added as optional. A matched
        column is promoted if the other type is wider, becomes optional if the other is, and takes
        the other's comment. Identifier fields stay required.

        Args:
            new_schema: A `Schema`, an Arrow schema, or a mapping such as `{"id": "long"}`.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If `new_schema` is not a schema, or neither type of a matched column can be
                promoted to the other.
        """
        fields = to_schema(new_schema, self._metadata.format_version).fields
        with self._edit.all_or_nothing():
            self._edit.union((), fields, for_data=False, exact=self._case_sensitive)
        return self

    def _find(self, name: ColumnName) -> Path:
        return self._edit.find(column_name(name), self._case_sensitive)

    def _stage(self, pending: PendingCommit) -> None:
        new = self._edit.result()
        if not self._case_sensitive:
            check_cases(self._metadata.schema(), new)
        stage_schema(pending, self._metadata, new)


def evolve_to_fit(pending: PendingCommit, incoming: pa.Schema) -> None:
    """Stage the columns and the wider types that rows of this Arrow schema need."""
    metadata = pending.state.metadata
    known = {fold_name(name) for name in metadata.schema().column_names}
    typed = [f for f in incoming if not (pa.types.is_null(f.type) and fold_name(f.name) in known)]
    edit = SchemaEdit(metadata)
    fields = to_schema(pa.schema(typed), metadata.format_version).fields
    edit.union((), fields, for_data=True, exact=False)
    stage_schema(pending, metadata, edit.result())


def stage_schema(pending: PendingCommit, read: TableMetadata, new: Schema) -> None:
    """Stage the change to the schema `new`, which was worked out from the metadata `read`."""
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


def check_cases(old: Schema, new: Schema) -> None:
    """Refuse new names that differ only in case. Engines such as Spark cannot tell them apart."""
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


def _checked_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise SchemaError(f"{what} is a string, not {value!r}")
    check_text(value, what)
    return value
