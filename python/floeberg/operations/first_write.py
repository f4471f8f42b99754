"""Creates tables. A new table appears together with its first rows, or not at all."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from floeberg import load
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import dotted
from floeberg.catalog.state import Identifier, TableState
from floeberg.commit import PendingCommit, WriteSettings, commit
from floeberg.errors import (
    CommitStateUnknownError,
    FloebergError,
    InvalidArgumentError,
    NamespaceAlreadyExistsError,
    NoSuchNamespaceError,
    NoSuchTableError,
    SchemaError,
    TableAlreadyExistsError,
    UnsupportedError,
    ViewAlreadyExistsError,
)
from floeberg.operations.append import Append
from floeberg.operations.new_columns import to_schema
from floeberg.operations.writing import Input
from floeberg.spec import transforms
from floeberg.spec.create import TableDefinition, define_table, requested_format_version
from floeberg.spec.properties import FORMAT_VERSION, checked_properties

_LOG = logging.getLogger(__name__)


def create_empty(
    backend: Backend, identifier: Identifier, definition: TableDefinition
) -> TableState:
    """Create a table without rows, in an existing namespace."""
    state = backend.stage_empty(identifier, definition)
    if state.metadata_location is not None:
        return state
    return commit(PendingCommit(backend, state), lambda _: None)[1]


class FirstWrite:
    """One call of `Catalog.write`: appends to a table, and creates it if it is missing."""

    def __init__(
        self,
        backend: Backend,
        identifier: Identifier,
        settings: WriteSettings,
        partition_by: str | Sequence[str] | None,
        sort_by: str | Sequence[str] | None,
        properties: Mapping[str, object] | None,
    ) -> None:
        self._backend = backend
        self._identifier = identifier
        self._settings = settings
        self._partition_by = partition_by
        self._sort_by = sort_by
        self._properties = checked_properties(properties)
        self._new_namespaces: list[Identifier] = []

    def run(self, rows: Input) -> TableState:
        try:
            existing = self._backend.load(self._identifier)
        except (NoSuchTableError, NoSuchNamespaceError):
            pass
        else:
            return self._append(existing, rows)
        try:
            return self._create(rows)
        except CommitStateUnknownError:
            raise
        except BaseException:
            self._drop_new_namespaces()
            raise

    def _create(self, rows: Input) -> TableState:
        guess = load.TypeGuess()
        allowed = guess if self._backend.stages_locally else None
        try:
            return self._create_from(load.open_input(rows.df, None, allowed, **rows.options), rows)
        except (SchemaError, InvalidArgumentError, UnsupportedError):
            # Any of these may be due to a wrong guess, such as text for a column of `partition_by`.
            if guess.start_again is None:
                raise
        _LOG.debug(
            "starting again, to find the types of %r from all rows", dotted(self._identifier)
        )
        return self._create_from(guess.start_again(), rows)

    def _create_from(self, reader: pa.RecordBatchReader, rows: Input) -> TableState:
        definition = define_table(
            to_schema(reader.schema, requested_format_version(self._properties)),
            partition_by=self._partition_by,
            sort_by=self._sort_by,
            properties=self._properties,
        )
        try:
            staged = self._stage(definition)
        except ViewAlreadyExistsError:
            raise
        except TableAlreadyExistsError:
            return self._append_after_race(reader, rows)
        append = Append(rows, self._settings)

        def stage(pending: PendingCommit) -> None:
            if pending.base is staged:
                append.stage(pending, reader)
                self._make_namespace()
            else:
                # Another writer created the table while the rows were being written.
                self._check_agrees(pending.base)
                append.stage(pending)

        return commit(PendingCommit(self._backend, staged), stage, redo=True)[1]

    def _stage(self, definition: TableDefinition) -> TableState:
        try:
            return self._backend.stage(self._identifier, definition)
        except NoSuchNamespaceError:
            self._make_namespace()
            return self._backend.stage(self._identifier, definition)

    def _make_namespace(self) -> None:
        """Create each missing level of the table's namespace."""
        namespace = self._identifier[:-1]
        for level in (namespace[: depth + 1] for depth in range(len(namespace))):
            if not self._backend.namespace_exists(level):
                with suppress(NamespaceAlreadyExistsError):
                    self._backend.create_namespace(level, {})
                    self._new_namespaces.append(level)

    def _drop_new_namespaces(self) -> None:
        for namespace in reversed(self._new_namespaces):
            try:
                self._backend.drop_namespace(namespace)
            except FloebergError as error:
                message = "could not drop namespace %r, which a failed write had created (%s)"
                _LOG.warning(message, dotted(namespace), type(error).__name__)

    def _append_after_race(self, reader: pa.RecordBatchReader, rows: Input) -> TableState:
        """Another writer created the table first, so these rows are appended to theirs."""
        truncate = bool(rows.options.get("truncate_nanoseconds"))
        again = Input(reader, {"truncate_nanoseconds": truncate}, rows.evolve)
        return self._append(self._backend.load(self._identifier), again)

    def _append(self, state: TableState, rows: Input) -> TableState:
        self._check_agrees(state)
        pending = PendingCommit(self._backend, state)
        return commit(pending, Append(rows, self._settings).stage, redo=rows.evolve)[1]

    def _check_agrees(self, state: TableState) -> None:
        """Raise if the caller gave a layout or properties that the existing table lacks."""
        metadata, schema = state.metadata, state.metadata.schema()

        def refuse(found: str, given: object, how: str) -> None:
            raise InvalidArgumentError(
                f"table {state.name!r} {found}, not {given!r}; leave the argument out, or change "
                f"the table with {how}"
            )

        if self._partition_by is not None:
            terms = transforms.terms_of(self._partition_by, "partition_by")
            fields = [field for field in metadata.spec().fields if field.transform != "void"]
            wanted = [transforms.parse_term(term, schema) for term in terms]
            if wanted != [(field.source_id, field.transform) for field in fields]:
                shown = [transforms.describe(field, schema) for field in fields]
                refuse(f"is partitioned by {shown}", terms, "update_spec")
        if self._sort_by is not None:
            terms = transforms.terms_of(self._sort_by, "sort_by")
            order = metadata.sort_order().fields
            if tuple(transforms.parse_sort_field(term, schema) for term in terms) != order:
                shown = [
                    f"{transforms.describe(f, schema)} {f.direction} {f.null_order}" for f in order
                ]
                refuse(f"is sorted by {shown}", terms, "update_sort_order")
        stored = metadata.properties | {FORMAT_VERSION: str(metadata.format_version)}
        for key, value in self._properties.items():
            if stored.get(key) != value:
                refuse(f"has the property {key} = {stored.get(key)!r}", value, "set_properties")
