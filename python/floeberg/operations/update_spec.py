"""Partition evolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange, PendingCommit
from floeberg.errors import CommitConflictError, SchemaError
from floeberg.operations.builder import Builder, Submit
from floeberg.spec import counters
from floeberg.spec import updates as u
from floeberg.spec.apply import make_current
from floeberg.spec.layout import PartitionField, PartitionSpec
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.properties import check_text
from floeberg.spec.rules.layouts import check_spec
from floeberg.spec.schema.model import column_name
from floeberg.spec.schema.types import dotted
from floeberg.spec.transforms import (
    bind,
    default_name,
    describe,
    parse_term,
    parse_transform,
)

if TYPE_CHECKING:
    from typing_extensions import Self


class UpdateSpec(Builder):
    """Collects changes to how a table's new files are partitioned.

    `Table.update_spec` makes one. Use it in a `with` block, or call `commit` at the end.
    Existing files keep their partitioning, and scans still use it to skip them.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1], "region": ["north"]})
        >>> with table.update_spec() as spec:
        ...     _ = spec.add_identity("region").add_field("bucket(16, id)")
        >>> [field.name for field in table.spec().fields]
        ['region', 'id_bucket_16']
    """

    def __init__(self, submit: Submit, metadata: TableMetadata, case_sensitive: bool) -> None:
        super().__init__(submit)
        self._metadata = metadata
        self._schema = metadata.schema()
        self._case_sensitive = case_sensitive
        self._fields = [*metadata.spec().fields]
        self._last_id = counters.last_partition_id(metadata)

    def add_field(
        self,
        source_column_name: str,
        transform: object = None,
        partition_field_name: str | None = None,
    ) -> Self:
        """Partition by a transform of a column.

        Args:
            source_column_name: The column. Without `transform`, this is a whole term as in
                `partition_by`, such as `"hour(ts)"`.
            transform: The transform, such as `"hour"` or `"bucket[16]"`, or one of PyIceberg's.
            partition_field_name: The partition field's name. By default it is derived from the
                column and the transform, as in `ts_hour`.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such column, the transform does not fit it, or the table is
                already partitioned in this way.
            InvalidArgumentError: If there is no such transform.
        """
        column_name(source_column_name)
        if transform is None:
            source_id, transform = parse_term(source_column_name, self._schema)
        else:
            column = self._schema.find_field(source_column_name, self._case_sensitive)
            source_id, transform = bind(self._schema, column.field_id, parse_transform(transform))

        def same_term(fields: Sequence[PartitionField]) -> list[PartitionField]:
            return [f for f in fields if (f.source_id, f.transform) == (source_id, transform)]

        if present := same_term(self._fields):
            shown = describe(present[0], self._schema)
            raise SchemaError(f"the table is already partitioned by {shown}")
        # A field that the table once had gets its old id back. Version 1 identifies fields by their
        # position, so there this works only for a field that this same update removed.
        is_v1 = self._metadata.format_version == 1
        specs = [self._metadata.spec()] if is_v1 else self._metadata.partition_specs
        taken = {field.field_id for field in self._fields if not is_v1}
        earlier = [f for spec in specs for f in same_term(spec.fields) if f.field_id not in taken]
        if not earlier:
            self._last_id += 1
        field_id = earlier[-1].field_id if earlier else self._last_id
        name = partition_field_name or self._unused_name(source_id, transform, field_id)
        self._put(
            PartitionField(source_id=source_id, field_id=field_id, name=name, transform=transform)
        )
        return self

    def add_identity(self, source_column_name: str) -> Self:
        """Partition by a column's own values.

        Args:
            source_column_name: The column.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such column, it cannot be a partition column, or it already
                is one.
        """
        return self.add_field(source_column_name, "identity")

    def remove_field(self, name: str) -> Self:
        """Stop partitioning by a field.

        In format version 1 the field stays in the spec, with the transform `void`.

        Args:
            name: The partition field's name, such as `"ts_day"`, or its term, such as `"day(ts)"`.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such partition field.
        """
        at = self._find(name)
        if self._metadata.format_version == 1:
            self._fields[at] = replace(self._fields[at], transform="void")
        else:
            del self._fields[at]
        return self

    def rename_field(self, name: str, new_name: str) -> Self:
        """Rename a partition field.

        Args:
            name: The partition field's name, such as `"ts_day"`, or its term, such as `"day(ts)"`.
            new_name: Its new name.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such partition field, or `new_name` is not a string.
        """
        self._put(replace(self._fields[self._find(name)], name=new_name))
        return self

    def _put(self, new: PartitionField) -> None:
        """Add a field, or replace the one with its id. A void field gives up its name to it."""
        if not isinstance(new.name, str):
            raise SchemaError(f"a partition field's name is a string, not {new.name!r}")
        check_text(new.name, "a partition field's name")
        if all(field.field_id != new.field_id for field in self._fields):
            self._fields.append(new)
        for at, field in enumerate(self._fields):
            if field.field_id == new.field_id:
                self._fields[at] = new
            elif field.transform == "void" and field.name == new.name:
                self._fields[at] = replace(field, name=f"{field.name}_{field.field_id}")

    def _unused_name(self, source_id: int, transform: str, field_id: int) -> str:
        """A default name that no other field has had: engines show all specs side by side."""
        name = default_name(self._schema, source_id, transform)
        known = [field for spec in self._metadata.partition_specs for field in spec.fields]
        if self._metadata.format_version == 1:
            known = []
        known += [field for field in self._fields if field.transform != "void"]
        taken = {field.name for field in known if field.field_id != field_id}
        if transform != "identity":
            taken |= {dotted(path) for path in self._schema.paths.values()}
        return f"{name}_{field_id}" if name in taken else name

    def _find(self, name: str) -> int:
        live = {at: f for at, f in enumerate(self._fields) if f.transform != "void"}
        for fold in (str,) if self._case_sensitive else (str, str.casefold):
            for spell in (lambda f: f.name, lambda f: describe(f, self._schema).replace(" ", "")):
                for at, field in live.items():
                    if fold(spell(field)) in (fold(name), fold(name).replace(" ", "")):
                        return at
        names = [field.name for field in live.values()]
        raise SchemaError(f"no partition field {name!r}; the table has {names or 'none'}")

    def _stage(self, pending: PendingCommit) -> None:
        read, fields = self._metadata, tuple(self._fields)

        def updates(state: TableState) -> Sequence[u.Update]:
            now = state.metadata
            if now.spec().fields == fields:
                return []
            if (now.spec(), now.last_partition_id) != (read.spec(), read.last_partition_id):
                raise CommitConflictError(
                    f"the partitioning of table {state.name!r} was changed meanwhile"
                )
            spec = PartitionSpec(max(now.specs()) + 1, fields)
            check_spec(spec, now.schema(), now)
            return make_current(now, u.AddSpec(spec))

        if fields != read.spec().fields:
            pending.add(MetadataChange(updates))
