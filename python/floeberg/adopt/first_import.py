"""`Catalog.add_files`: a new table appears with its adopted files in one commit, or not at all."""

from __future__ import annotations

import pyarrow as pa

from floeberg import _native
from floeberg.adopt.add_files import add_files, folder_terms, lake_schema, read_lake
from floeberg.adopt.name_mapping import with_file_ids
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit, commit
from floeberg.errors import InvalidArgumentError, TableAlreadyExistsError, ViewAlreadyExistsError
from floeberg.operations.first_write import FirstWrite
from floeberg.operations.new_columns import to_schema
from floeberg.operations.writing import Input
from floeberg.spec.create import define_table, requested_format_version
from floeberg.spec.transforms import terms_of
from floeberg.storage import open_storage


class FirstImport(FirstWrite):
    """One call of `Catalog.add_files`. Its input is a list of locations."""

    def _create(self, rows: Input) -> TableState:
        lake = read_lake(open_storage(self._backend.properties), _locations(rows))
        if not lake.layouts():
            raise InvalidArgumentError("there are no files, and so no columns to make a table of")
        terms, replaced_folders = folder_terms(lake, self._terms())
        columns = pa.schema(
            field for field in lake_schema(lake) if field.name not in replaced_folders
        )
        schema = to_schema(columns, requested_format_version(self._properties))
        # A REST server may renumber the columns. Files with field ids are then refused.
        definition = define_table(
            with_file_ids(schema, (layout for _, layout, _ in lake.layouts())),
            partition_by=terms,
            properties=self._properties,
            keep_ids=True,
        )
        try:
            state = self._stage(definition)
        except ViewAlreadyExistsError:
            raise
        except TableAlreadyExistsError:
            state = self._backend.load(self._identifier)
        return self._adopt(state, lake, rows.evolve)

    def _append(self, state: TableState, rows: Input) -> TableState:
        return self._adopt(state, read_lake(state.storage, _locations(rows)), rows.evolve)

    def _adopt(self, state: TableState, lake: _native.Lake, evolve: bool) -> TableState:
        if self._partition_by is not None:
            self._partition_by = folder_terms(lake, self._terms())[0]

        def stage(pending: PendingCommit) -> None:
            if pending.base.metadata_location is None:
                add_files(pending, lake, self._settings)
                self._make_namespace()
            else:
                self._check_agrees(pending.base)
                add_files(pending, lake, self._settings, evolve=evolve)

        return commit(PendingCommit(self._backend, state), stage, redo=True)[1]

    def _terms(self) -> list[str] | None:
        return None if self._partition_by is None else terms_of(self._partition_by, "partition_by")


def _locations(rows: Input) -> list[str]:
    assert isinstance(rows.df, list)
    return rows.df
