"""`Catalog.add_files`: a new table appears with its adopted files in one commit, or not at all."""

from __future__ import annotations

from floeberg import _native
from floeberg.adopt.add_files import (
    add_files,
    define_for_lake,
    folder_terms,
    read_lake,
)
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit, commit
from floeberg.errors import TableAlreadyExistsError, ViewAlreadyExistsError
from floeberg.operations.first_write import FirstWrite
from floeberg.operations.writing import Input
from floeberg.storage import open_storage


class FirstImport(FirstWrite):
    """One call of `Catalog.add_files`. Its input is a list of locations."""

    def _create(self, rows: Input) -> TableState:
        lake = read_lake(open_storage(self._backend.properties), _locations(rows))
        definition = define_for_lake(lake, self._terms(), self._properties)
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


def _locations(rows: Input) -> list[str]:
    assert isinstance(rows.df, list)
    return rows.df
