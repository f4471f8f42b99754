"""`Catalog.add_files`: a new table appears with its adopted files in one commit, or not at all."""

from __future__ import annotations

import pyarrow as pa

from floeberg import _native
from floeberg.catalog.first_write import Write
from floeberg.commit import PendingCommit
from floeberg.commit.redo import commit_with_redo
from floeberg.errors import InvalidArgumentError, TableAlreadyExistsError
from floeberg.metadata.create import define_table, requested_format_version
from floeberg.metadata.state import TableState
from floeberg.metadata.transforms import terms_of
from floeberg.operations.add_files import add_files, folder_terms, lake_schema, read_lake
from floeberg.operations.new_columns import to_schema
from floeberg.operations.writing import Input
from floeberg.storage import open_storage


class Import(Write):
    """One call of `Catalog.add_files`. Its input is a list of locations."""

    def _create(self, rows: Input) -> TableState:
        lake = read_lake(open_storage(self._catalog.properties), _locations(rows))
        if not lake.layouts():
            raise InvalidArgumentError("there are no files, and so no columns to make a table of")
        terms, spare = folder_terms(lake, self._terms())
        columns = pa.schema(field for field in lake_schema(lake) if field.name not in spare)
        definition = define_table(
            to_schema(columns, requested_format_version(self._properties)),
            partition_by=terms,
            properties=self._properties,
        )
        try:
            pending = PendingCommit(self._catalog, self._stage(definition))
            with pending.atomically():
                add_files(pending, lake, self._settings)
                self._make_namespace()
            return pending.commit()
        except TableAlreadyExistsError:
            return self._adopt(self._catalog._load(self._identifier), lake, rows.evolve)

    def _append(self, state: TableState, rows: Input) -> TableState:
        return self._adopt(state, read_lake(state.storage, _locations(rows)), rows.evolve)

    def _adopt(self, state: TableState, lake: _native.Lake, evolve: bool) -> TableState:
        if self._partition_by is not None:
            self._partition_by = folder_terms(lake, self._terms())[0]
        self._check_agrees(state)

        def stage(pending: PendingCommit) -> None:
            add_files(pending, lake, self._settings, evolve=evolve)

        return commit_with_redo(self._catalog, state, stage)[1]

    def _terms(self) -> list[str] | None:
        return None if self._partition_by is None else terms_of(self._partition_by, "partition_by")


def _locations(rows: Input) -> list[str]:
    assert isinstance(rows.df, list)
    return rows.df
