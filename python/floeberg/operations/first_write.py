"""Creates tables. A new table appears together with its first rows, or not at all."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from floeberg import load
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import dotted
from floeberg.catalog.state import Identifier, TableState
from floeberg.commit import PendingCommit, WriteSettings, commit
from floeberg.errors import (
    FilterError,
    InvalidArgumentError,
    NoSuchFileError,
    SchemaError,
    TableAlreadyExistsError,
    UnsupportedError,
    ViewAlreadyExistsError,
)
from floeberg.filters import TRUE, RowFilter
from floeberg.load.input_file import InputFile
from floeberg.operations.append import Append
from floeberg.operations.create_or_change import CreateOrChange
from floeberg.operations.delete import delete
from floeberg.operations.existing_layout import check_agrees
from floeberg.operations.new_columns import to_schema
from floeberg.operations.new_only import NewFiles, Write, step_for
from floeberg.operations.overwrite import overwrite
from floeberg.operations.replace_table import replace_table
from floeberg.operations.upsert import Upsert
from floeberg.operations.writing import Input
from floeberg.spec import transforms
from floeberg.spec.create import TableDefinition, define_table, requested_format_version
from floeberg.spec.metadata import MAIN
from floeberg.spec.properties import FORMAT_VERSION
from floeberg.storage import open_storage

_LOG = logging.getLogger(__name__)
_MODES = ("append", "overwrite", "upsert", "replace")


def create_empty(
    backend: Backend, identifier: Identifier, definition: TableDefinition
) -> TableState:
    """Create a table without rows, in an existing namespace."""
    state = backend.stage_empty(identifier, definition)
    if state.metadata_location is not None:
        return state
    return commit(PendingCommit(backend, state), lambda _: None)[1]


class FirstWrite(CreateOrChange):
    """One call of `Catalog.write`: writes to a table, and creates it if it is missing."""

    def __init__(
        self,
        backend: Backend,
        identifier: Identifier,
        rows: Input,
        settings: WriteSettings,
        partition_by: str | Sequence[str] | None,
        sort_by: str | Sequence[str] | None,
        properties: Mapping[str, object] | None,
        mode: str = "append",
        identifier_fields: str | Sequence[str] | None = None,
        overwrite_filter: RowFilter | None = None,
    ) -> None:
        if mode not in _MODES:
            raise InvalidArgumentError(f"mode is one of {', '.join(_MODES)}, not {mode!r}")
        if mode == "replace" and settings.branch != MAIN:
            raise InvalidArgumentError("a table is replaced on the branch main only")
        if overwrite_filter is not None and mode != "overwrite":
            raise InvalidArgumentError('overwrite_filter needs mode="overwrite"')
        self._mode, self._within = mode, overwrite_filter
        self._replaced = TRUE if overwrite_filter is None else overwrite_filter
        self._keys = transforms.terms_of(identifier_fields, "identifier_fields")
        super().__init__(backend, identifier, settings, partition_by, properties)
        self._rows, self._sort_by = rows, sort_by
        if isinstance(rows.df, NewFiles) and mode not in ("append", "upsert"):
            raise InvalidArgumentError(f"new_only cannot {mode} a table")
        self._first_files: list[InputFile] = []
        """The files of which `new_only` creates the table."""

    def _change(self, state: TableState) -> TableState:
        return self._append(state, self._rows)

    def _create(self) -> TableState:
        rows, guess = self._rows, load.TypeGuess()
        allowed = guess if self._backend.stages_locally else None
        try:
            return self._create_from(self._open(rows, allowed), rows)
        except (SchemaError, FilterError, InvalidArgumentError, UnsupportedError):
            # Any of these may be due to a wrong guess, such as text for a column of `partition_by`.
            if guess.start_again is None:
                raise
        _LOG.debug(
            "starting again, to find the types of %r from all rows", dotted(self._identifier)
        )
        return self._create_from(guess.start_again(), rows)

    def _open(self, rows: Input, guess: load.TypeGuess | None) -> pa.RecordBatchReader:
        """Open the rows without regard to the columns of any table."""
        storage = open_storage(self._backend.properties)
        if not isinstance(df := rows.df, NewFiles):
            return load.open_input(df, None, guess, storage=storage, **rows.options)
        if not (files := df.find(storage)):
            raise NoSuchFileError(
                f"there is no file yet to create table {dotted(self._identifier)!r} from"
            )
        self._first_files = files
        return load.open_input(files, None, guess, storage=storage, **rows.options)

    def _define(self, columns: pa.Schema, properties: Mapping[str, object]) -> TableDefinition:
        return define_table(
            to_schema(columns, requested_format_version(properties)),
            partition_by=self._partition_by,
            sort_by=self._sort_by,
            identifier_fields=self._keys,
            properties=properties,
        )

    def _create_from(self, reader: pa.RecordBatchReader, rows: Input) -> TableState:
        if self._mode == "upsert" and not self._keys:
            raise InvalidArgumentError(
                'to create a table with mode="upsert", give identifier_fields'
            )
        definition = self._define(reader.schema, self._properties)
        try:
            staged = self._stage(definition)
        except ViewAlreadyExistsError:
            raise
        except TableAlreadyExistsError:
            return self._append_after_race(reader, rows)
        if isinstance(rows.df, NewFiles):
            return self._create_from_new_files(staged, reader, rows, rows.df)
        append = Append(rows, self._settings, self._within)
        upsert = self._upsert(_opened(reader, rows), self._settings)

        def stage(pending: PendingCommit) -> None:
            is_new = pending.base is staged
            if not is_new and not pending.skips(self._settings):
                # Another writer created the table while the rows were being written.
                self._make_room(pending, reader.schema)
            if self._mode == "upsert":
                upsert.stage(pending)
            else:
                append.stage(pending, reader if is_new else None)
            if is_new:
                self._make_namespace()

        return commit(PendingCommit(self._backend, staged), stage, redo=True)[1]

    def _create_from_new_files(
        self, staged: TableState, reader: pa.RecordBatchReader, rows: Input, files: NewFiles
    ) -> TableState:
        def write_opened(_: object, settings: WriteSettings) -> Callable[[PendingCommit], object]:
            if self._mode == "upsert":
                return self._upsert(_opened(reader, rows), settings).stage
            return lambda pending: Append(rows, settings).stage(pending, reader)

        def stage(pending: PendingCommit) -> None:
            if pending.base is staged:
                files.stage(pending, self._settings, write_opened, self._first_files)
                self._make_namespace()
            else:  # Another writer created the table, and may have loaded some of the files.
                self._check_agrees(pending.base)
                files.stage(pending, self._settings, self._adding(rows))

        return commit(PendingCommit(self._backend, staged), stage, redo=True)[1]

    def _adding(self, rows: Input) -> Write[object]:
        """How to append or upsert an input that is read like `rows`."""
        if self._mode == "upsert":
            return lambda df, settings: self._upsert(replace(rows, df=df), settings).stage
        return lambda df, settings: Append(replace(rows, df=df), settings).stage

    def _append_after_race(self, reader: pa.RecordBatchReader, rows: Input) -> TableState:
        """Another writer created the table first, so these rows are written to that."""
        again = rows if isinstance(rows.df, NewFiles) else _opened(reader, rows)
        return self._append(self._backend.load(self._identifier), again)

    def _append(self, state: TableState, rows: Input) -> TableState:
        """Write to a table that exists."""
        settings, append = self._settings, Append(rows, self._settings)

        def replace_rows(pending: PendingCommit) -> None:
            if not pending.skips(settings):
                reader = self._open(rows, None)
                self._make_room(pending, reader.schema)
                append.stage(pending, reader)

        add = step_for(rows.df, settings, self._adding(rows))
        steps: dict[str, tuple[Callable[[PendingCommit], object], bool]] = {
            "append": (add, rows.evolve or isinstance(rows.df, NewFiles)),
            "overwrite": (
                lambda pending: overwrite(pending, rows, self._replaced, False, settings),
                False,
            ),
            "upsert": (add, True),
            "replace": (replace_rows, False),
        }
        if self._mode != "replace":
            self._check_agrees(state)
        step, redo = steps[self._mode]
        return commit(PendingCommit(self._backend, state), step, redo=redo)[1]

    def _upsert(self, rows: Input, settings: WriteSettings) -> Upsert:
        return Upsert(rows, self._keys, True, True, False, settings)

    def _make_room(self, pending: PendingCommit, columns: pa.Schema) -> None:
        """Stage what the mode does to an existing table, before the new rows are added to it."""
        if self._mode == "replace":
            version = {FORMAT_VERSION: pending.state.metadata.format_version}
            replace_table(pending, self._define(columns, version | self._stated))
            return
        self._check_agrees(pending.base)
        if self._mode == "overwrite":
            delete(pending, self._replaced, False, WriteSettings(branch=self._settings.branch))

    def _check_agrees(self, state: TableState) -> None:
        check_agrees(
            state,
            self._partition_by,
            self._sort_by,
            self._stated,
            self._keys,
            is_upsert=self._mode == "upsert",
        )


def _opened(reader: pa.RecordBatchReader, rows: Input) -> Input:
    """The input again, once it has been opened as `reader`."""
    if rows.is_on_ray:  # Opening a dataset does not use it up.
        return rows
    truncate = bool(rows.options.get("truncate_nanoseconds"))
    return Input(reader, {"truncate_nanoseconds": truncate}, rows.evolve)
