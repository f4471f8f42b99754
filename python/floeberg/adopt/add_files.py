"""Adds existing Parquet and ORC files to a table, and leaves them where they are."""

from __future__ import annotations

import glob
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import TypeAlias

import pyarrow as pa

from floeberg import _native
from floeberg.adopt.name_mapping import NameMapping, with_file_ids
from floeberg.adopt.other_readers import needs_row_reader, warn_of_unreadable
from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange, NewSnapshot, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.convert.arrow_types import is_row_number, supported_type, widen_fields
from floeberg.convert.folders import folder_types
from floeberg.convert.names import fold_name
from floeberg.errors import (
    CommitConflictError,
    FloebergWarning,
    InvalidArgumentError,
    NoSuchFileError,
    SchemaError,
)
from floeberg.load.input_file import named_format
from floeberg.load.paths import glob_matches, glob_root
from floeberg.load.table_folders import refuse_parts_of_tables
from floeberg.operations.new_columns import to_schema
from floeberg.operations.update_schema import evolve_to_fit
from floeberg.operations.update_spec import UpdateSpec
from floeberg.progress import report
from floeberg.spec import updates as u
from floeberg.spec.create import TableDefinition, define_table, requested_format_version
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.properties import NAME_MAPPING, check_text
from floeberg.spec.schema.model import same_columns
from floeberg.spec.transforms import TIME_TRANSFORMS
from floeberg.storage import open_storage

FilePaths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_VECTORIZED = "read.parquet.vectorization.enabled"


def locations_of(file_paths: FilePaths) -> list[str]:
    """Expand a user's paths to absolute locations, so that a file given twice is recognised."""
    is_single = isinstance(file_paths, str | os.PathLike) or not isinstance(file_paths, Iterable)
    locations = []
    for path in [file_paths] if is_single else file_paths:  # type: ignore[union-attr]
        if not isinstance(path, str | os.PathLike):
            raise InvalidArgumentError(f"add_files takes paths, not a {type(path).__name__}")
        text = os.fspath(path)
        check_text(text, f"the path {text!r}")
        if re.match(r"[A-Za-z][\w+.-]+:/", text):
            locations.append(text.rstrip("/"))
            continue
        text = os.path.expanduser(text)
        if not text:
            raise NoSuchFileError("the path is empty")
        if named_format(text) not in ("parquet", "orc", None) and os.path.isfile(text):
            raise InvalidArgumentError(
                f"{text} is not Parquet or ORC, so it cannot be adopted; load it"
            )
        is_glob = glob.has_magic(text) and not os.path.exists(text)
        if is_glob:
            refuse_parts_of_tables(open_storage({}), [os.path.abspath(glob_root(text))])
        locations += map(os.path.abspath, glob_matches(text) if is_glob else [text])
    return locations


def read_lake(storage: _native.Storage, locations: Sequence[str]) -> _native.Lake:
    """Find the Parquet and ORC files at the locations, and read their footers."""
    refuse_parts_of_tables(storage, locations)
    lake = _native.Lake(storage, locations, report)
    if skipped := lake.skipped():
        more = f" and {len(skipped) - 1} more" if len(skipped) > 1 else ""
        _warn(f"left out what is not named like Parquet or ORC: {skipped[0]}{more}")
    return lake


def lake_schema(lake: _native.Lake) -> pa.Schema:
    """The union of the files' columns, and then the columns that only their Hive folders have."""
    fields = _union(schema for _, schema, _ in lake.layouts())
    return pa.schema(fields + _folder_fields(lake, {fold_name(field.name) for field in fields}))


def folder_terms(lake: _native.Lake, given: Sequence[str] | None) -> tuple[list[str], set[str]]:
    """Choose a new table's partition terms, from the user's and from the Hive folders.

    A column that only the folders have can be read only from an identity partition, so such columns
    are added to the user's terms. Also returns the folder columns that the table can do without:
    `year`, `month`, `day` and `hour`, if the user partitions by a time transform.
    """
    names = [field.name for field in _folder_fields(lake, set())]
    if given is None:
        return names, set()
    in_files = [{fold_name(name) for name in schema.names} for _, schema, _ in lake.layouts()]
    lacking = [
        name for name in names if not all(fold_name(name) in columns for columns in in_files)
    ]
    by_time = any(re.match(rf"\s*({'|'.join(TIME_TRANSFORMS)})s?\s*\(", t.lower()) for t in given)
    used = {fold_name(word) for term in given for word in re.findall(r"\w+(?!\w|\s*\()", term)}
    redundant = {
        name
        for name in lacking
        if by_time and fold_name(name) in TIME_TRANSFORMS and fold_name(name) not in used
        if not any(fold_name(name) in columns for columns in in_files)
    }
    taken = redundant | {name for name in names if fold_name(name) in map(fold_name, given)}
    return [*given, *(name for name in lacking if name not in taken)], redundant


def define_for_lake(
    lake: _native.Lake, partition_by: Sequence[str] | None, properties: Mapping[str, str]
) -> TableDefinition:
    """Describe a new table with the columns and the partition folders of a lake."""
    if not lake.layouts():
        raise InvalidArgumentError("there are no files, and so no columns to make a table of")
    terms, replaced_folders = folder_terms(lake, partition_by)
    columns = pa.schema(field for field in lake_schema(lake) if field.name not in replaced_folders)
    schema = to_schema(columns, requested_format_version(properties))
    # A REST server may renumber the columns. Files with field ids are then refused.
    return define_table(
        with_file_ids(schema, (layout for _, layout, _ in lake.layouts())),
        partition_by=terms,
        properties=properties,
        keep_ids=True,
    )


def add_files(
    pending: PendingCommit,
    lake: _native.Lake,
    settings: WriteSettings,
    evolve: bool = False,
    check_duplicate_files: bool = True,
) -> None:
    """Stage an append of the lake's files, with the name mapping that readers need for them."""
    if pending.skips(settings):
        return

    def refuse_duplicates(state: TableState) -> None:
        head = branch_head(state, settings.branch)
        if check_duplicate_files and (path := lake.first_in(state.plan(head).data_files())):
            raise InvalidArgumentError(f"{path} is already in table {state.name!r}")

    refuse_duplicates(pending.begin_reading())
    # The pending commit does not own these files, so it never deletes them, even if it fails.
    files = describe_lake(pending, lake, evolve)
    pending.add(NewSnapshot(pending.state, settings, "append", files, validate=refuse_duplicates))


def describe_lake(pending: PendingCommit, lake: _native.Lake, evolve: bool) -> _native.Files:
    """Stage the columns and the name mapping that the lake's files need, and describe the files."""
    _refuse_numbered_columns(lake, pending.state.metadata)
    if evolve:
        _evolve(pending, lake)
    mapping = NameMapping(pending.state.metadata)
    folder_ids = _admit(lake, mapping, pending.state.metadata)
    if lake.layouts():
        stage_mapping(pending, mapping, lake)
    return lake.adopt(pending.state.files, folder_ids, report)


def stage_mapping(pending: PendingCommit, mapping: NameMapping, lake: _native.Lake) -> None:
    """Stage the properties that readers need for the lake's files, which `mapping` has admitted."""
    metadata, text = pending.state.metadata, mapping.to_json()
    is_vectorizable = not needs_row_reader(lake)

    def set_mapping(state: TableState) -> Sequence[u.Update]:
        now = state.metadata.properties.get(NAME_MAPPING)
        is_same = now in (metadata.properties.get(NAME_MAPPING), text)
        if not (is_same and same_columns(state.metadata.schema(), metadata.schema())):
            raise CommitConflictError(f"the columns of table {state.name!r} were changed meanwhile")
        changes = {} if now == text else {NAME_MAPPING: text}
        if not is_vectorizable and _VECTORIZED not in state.metadata.properties:
            changes[_VECTORIZED] = "false"
        return [u.SetProperties(changes)] if changes else []

    pending.add(MetadataChange(set_mapping))
    warn_of_unreadable(lake, mapping, metadata.schema())


def _refuse_numbered_columns(lake: _native.Lake, metadata: TableMetadata) -> None:
    """Hive 1 calls the columns of ORC files `_col0`, `_col1` and so on. Beside files or a table
    with real names, those would become further columns, and leave the real ones null."""
    layouts = [(location, schema.names) for location, schema, _ in lake.layouts() if schema.names]
    for location, names in layouts:
        if names[0] != "_col0":
            continue
        mapping = NameMapping(metadata)
        first = mapping.column("_col0")
        if (
            first is None
            or any(mapping.column(others[0]) != first for _, others in layouts)
            or (first.name != "_col0" and not all(map(mapping.column, names)))
        ):
            raise SchemaError(
                f"{location}: Hive named its columns _col0, _col1 and so on; make a new table of "
                "only such files, rename its columns, and then add any other files"
            )


def _union(schemas: Iterable[Iterable[pa.Field]]) -> list[pa.Field]:
    storable = (
        [pa.field(f.name, supported_type(f.type, f.name)) for f in schema if not is_row_number(f)]
        for schema in schemas
    )
    return reduce(widen_fields, storable, [])


def _folder_fields(lake: _native.Lake, taken: set[str]) -> list[pa.Field]:
    pairs = ((name, value) for name, values in lake.folders() for value in values)
    return [field for field in folder_types(pairs) if fold_name(field.name) not in taken]


def _is_derived(folder: str, metadata: TableMetadata) -> bool:
    """Whether a Hive folder only repeats what the table's own partitioning already says."""
    fields = metadata.spec().fields
    by_time = any(field.transform in TIME_TRANSFORMS for field in fields)
    names = {fold_name(field.name) for field in fields}
    return fold_name(folder) in names or (
        by_time and fold_name(folder) in (*TIME_TRANSFORMS, "dt", "date")
    )


def _evolve(pending: PendingCommit, lake: _native.Lake) -> None:
    """Add the files' new columns to the table, and partition it by their new Hive folders."""
    metadata = pending.state.metadata
    mapping = NameMapping(metadata)
    fields = _union(mapping.renamed(schema) for _, schema, _ in lake.layouts())
    folders = [
        field
        for field in _folder_fields(lake, {fold_name(field.name) for field in fields})
        if not mapping.column(field.name) and not _is_derived(field.name, metadata)
    ]
    evolve_to_fit(pending, pa.schema(fields + folders))
    with UpdateSpec(lambda stage: stage(pending), pending.state.metadata, False) as spec:
        for field in folders:
            spec.add_identity(field.name)


def _admit(lake: _native.Lake, mapping: NameMapping, metadata: TableMetadata) -> dict[str, int]:
    """Check the files' schemas against the table's. Returns each Hive folder's column id."""
    identity = {f.source_id for f in metadata.spec().fields if f.transform == "identity"}
    folder_ids = {}
    for location, schema, folders in lake.layouts():
        columns = {name: field for name in folders if (field := mapping.column(name))}
        try:
            in_file = mapping.admit(schema, columns.values())
        except SchemaError as error:
            raise SchemaError(f"{location}: {error}") from None
        for name, field in columns.items():
            folder_ids[name] = field.field_id
            if field.field_id not in in_file | identity:
                raise SchemaError(
                    f"{location}: only its folder has the column {field.name!r}, so the table "
                    "must be partitioned by that column; change that with update_spec"
                )
    for name, _ in lake.folders():
        if name not in folder_ids and not _is_derived(name, metadata):
            _warn(f"the folders {name}=... match no column; pass evolve=True to keep their values")
    return folder_ids


def _warn(message: str) -> None:
    warnings.warn(message, FloebergWarning, stacklevel=3)
