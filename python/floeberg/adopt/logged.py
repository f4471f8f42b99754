"""A source whose log lists its columns and its files: a Delta table or a Hudi table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed

import pyarrow as pa
from msgspec.structs import replace

from floeberg import _native
from floeberg.adopt.add_files import stage_mapping
from floeberg.adopt.name_mapping import MappedField, Scope, mapped_fields
from floeberg.adopt.source import DeletionVector, Source, SourceFiles
from floeberg.adopt.source_columns import (
    ADOPT_ANEW,
    SourceMapping,
    ids_in,
    numbered,
)
from floeberg.commit import MetadataChange, PendingCommit
from floeberg.commit.conflicts import branch_head
from floeberg.errors import SchemaError, UnsupportedError
from floeberg.operations.replace_table import with_old_partition_ids
from floeberg.progress import report
from floeberg.spec import counters
from floeberg.spec import updates as u
from floeberg.spec.apply import make_current
from floeberg.spec.create import TableDefinition, define_table
from floeberg.spec.layout import FIRST_PARTITION_FIELD_ID, PartitionField, PartitionSpec
from floeberg.spec.metadata import MAIN, TableMetadata
from floeberg.spec.properties import FORMAT_VERSION
from floeberg.spec.rules import evolution
from floeberg.spec.schema import Field, Schema
from floeberg.spec.schema.types import V3_KINDS, children, kind_of, walk, with_children


@dataclass
class LoggedSource(Source):
    """What the log says of the source's latest version."""

    storage: _native.Storage
    folder: str
    version: str
    fields: Sequence[Field]
    """The columns, under their stored names. Their ids are the source's, or `NO_ID`."""
    partition_by: Sequence[str]
    """The stored names of the partition columns."""
    files: Mapping[str, Sequence[str | None]]
    """The location of each data file, with its values for the columns in `given`, as text."""
    given: Sequence[str] = ()
    """The partition columns that the data files need not store."""
    names: Mapping[int, str] = field(default_factory=dict)
    """The columns' own names by their ids, where those are not the stored names."""
    last_id: int = 0
    """The highest id that a data file may have. Its column may have been dropped."""
    matches_by_id: bool = False
    vectors: dict[str, DeletionVector] = field(default_factory=dict)
    has_vectors: bool = False
    """Whether the source's writers may delete rows with deletion vectors."""
    _lakes: dict[frozenset[str], _native.Lake] = field(default_factory=dict, init=False)

    def define(
        self, partition_by: Sequence[str] | None, properties: Mapping[str, str]
    ) -> TableDefinition:
        stored = numbered(self.fields, [], _layouts(self._lake(self.files)))
        schema = Schema(self._named(stored))
        kinds = {kind_of(path[-1].field_type) for path in walk(stored)}
        version = {FORMAT_VERSION: "3"} if self.has_vectors or kinds & V3_KINDS else {}
        definition = define_table(
            schema, partition_by=partition_by, properties={**version, **properties}, keep_ids=True
        )
        if partition_by is not None:
            return definition
        fields = enumerate(self._partition_fields(stored), FIRST_PARTITION_FIELD_ID)
        spec = PartitionSpec(0, tuple(replace(each, field_id=number) for number, each in fields))
        return changed(definition, spec=spec)

    def stage(self, pending: PendingCommit, branch: str, earlier: str | None) -> SourceFiles:
        before = pending.state
        plan = before.plan(branch_head(before, branch))
        kept = self.files.keys() & plan.data_files().paths()
        entries = mapped_fields(before.metadata)
        if not self.dictates_layout:
            Scope(before.metadata.schema().fields, entries)  # Keep the ids that the catalog chose.
        stored = numbered(self.fields, entries, _layouts(self._lake(self.files.keys() - kept)))
        updates = self._layout_updates(before.metadata, stored, branch, max(ids_in(entries)))
        pending.add(MetadataChange(lambda _: updates))
        if any(isinstance(each, u.RemoveSnapshotRef | u.SetDefaultSpec) for each in updates):
            kept = set()
        lake = self._lake(self.files.keys() - kept)
        return SourceFiles(kept, self._describe(pending, lake, stored, entries), self.vectors)

    def _describe(
        self,
        pending: PendingCommit,
        lake: _native.Lake,
        stored: Sequence[Field],
        entries: list[MappedField],
    ) -> _native.Files:
        """Check the files against the table, and stage the name mapping that they need."""
        metadata = pending.state.metadata
        mapping = SourceMapping(metadata, Schema(tuple(stored)), entries, self.matches_by_id)
        given = [column for column in stored if column.name in self.given]
        for location, layout, _ in lake.layouts():
            try:
                mapping.admit(layout, given)
            except SchemaError as error:
                raise UnsupportedError(f"{location}: {error}") from None
        stage_mapping(pending, mapping, lake)
        return lake.adopt(pending.state.files, {f.name: f.field_id for f in given}, report)

    def _lake(self, locations: Iterable[str]) -> _native.Lake:
        """Read the footers of these files, unless an earlier attempt to commit has."""
        key = frozenset(locations)
        if key not in self._lakes:
            files = [(location, self.files[location]) for location in sorted(key)]
            self._lakes = {key: _native.Lake.of_files(self.storage, self.given, files, report)}
        return self._lakes[key]

    def _named(self, stored: Sequence[Field]) -> tuple[Field, ...]:
        """The fields under their own names."""
        return tuple(
            replace(
                each,
                name=self.names.get(each.field_id, each.name),
                field_type=with_children(each.field_type, self._named(children(each.field_type))),
            )
            for each in stored
        )

    def _partition_fields(self, stored: Sequence[Field]) -> list[PartitionField]:
        columns = dict(zip((each.name for each in stored), self._named(stored), strict=True))
        return [
            PartitionField(
                source_id=each.field_id, field_id=0, name=each.name, transform="identity"
            )
            for each in (columns[name] for name in self.partition_by)
        ]

    def _layout_updates(
        self, metadata: TableMetadata, stored: Sequence[Field], branch: str, mapped_id: int
    ) -> list[u.Update]:
        """The updates that give the table the source's schema and partitioning.

        Delta can overwrite a table with any other schema. If Iceberg does not allow that change,
        the table is replaced: its snapshots stay, but `main` starts again without files.
        """
        fields, updates = self._named(stored), list[u.Update]()
        schema = Schema(_loosened(fields, metadata.schema()) if metadata.snapshots else fields)
        try:
            evolution.check_new_schema(metadata, schema, metadata.format_version)
        except SchemaError:
            if branch != MAIN:
                raise
            _check_partition_types(metadata, schema)
            updates.append(u.RemoveSnapshotRef(MAIN))
        last_id = max(counters.last_column_id(metadata), schema.highest_field_id)
        if max(self.last_id, mapped_id) > last_id:
            # No later column may get the id of a dropped one, whose values the files still have.
            # Some catalogs take the last id only from a schema, so add an unused schema with it.
            last_id = max(self.last_id, mapped_id)
            dropped = Field(last_id, f"_dropped_{last_id}", "string", required=False)
            updates.append(u.AddSchema(Schema((*schema.fields, dropped)), last_id))
        if schema.fields != metadata.schema().fields:
            updates += make_current(metadata, u.AddSchema(schema, last_id))
        wanted = self._partition_fields(stored)
        is_same = _meanings(wanted) == _meanings(metadata.spec().fields)
        if self.dictates_layout and not is_same:
            spec = PartitionSpec(0, tuple(with_old_partition_ids(wanted, metadata)))
            spec = replace(spec, spec_id=max(metadata.specs()) + 1)
            updates += make_current(metadata, u.AddSpec(spec))
        return updates


def _layouts(lake: _native.Lake) -> list[pa.Schema]:
    return [schema for _, schema, _ in lake.layouts()]


def _meanings(fields: Sequence[PartitionField]) -> list[tuple[int | None, str]]:
    return [(each.source_id, each.transform) for each in fields]


def _loosened(fields: Sequence[Field], old: Schema) -> tuple[Field, ...]:
    """Iceberg's columns cannot become required, nor be added as required ones."""
    result = []
    for each in fields:
        if path := old.paths.get(each.field_id):
            kind = with_children(each.field_type, _loosened(children(each.field_type), old))
            each = replace(each, field_type=kind, required=each.required and path[-1].required)
        else:
            each = replace(each, required=False)
        result.append(each)
    return tuple(result)


def _check_partition_types(metadata: TableMetadata, schema: Schema) -> None:
    """The partition values in older manifests are read with their column's current type."""
    sources = {each.source_id for spec in metadata.partition_specs for each in spec.fields}
    for old in metadata.schemas if metadata.snapshots else ():
        for field_id in old.paths.keys() & schema.paths.keys() & sources:
            new = schema.paths[field_id][-1]
            if any(evolution.promotion_faults(old.paths[field_id], new.field_type, 2)):
                raise UnsupportedError(
                    f"the partition column {new.name!r} has become {new.field_type} in the source, "
                    f"which Iceberg cannot follow; {ADOPT_ANEW}"
                )
