"""`Catalog.add_files`: a new table appears with its adopted files in one commit, or not at all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from floeberg import _native
from floeberg.adopt.add_files import (
    add_files,
    define_for_lake,
    folder_terms,
    read_lake,
)
from floeberg.catalog.backend import Backend
from floeberg.catalog.state import Identifier, TableState
from floeberg.commit import PendingCommit, WriteSettings, commit
from floeberg.errors import TableAlreadyExistsError, ViewAlreadyExistsError
from floeberg.operations.create_or_change import CreateOrChange
from floeberg.storage import open_storage


class FirstImport(CreateOrChange):
    """One call of `Catalog.add_files`."""

    def __init__(
        self,
        backend: Backend,
        identifier: Identifier,
        locations: Sequence[str],
        settings: WriteSettings,
        partition_by: str | Sequence[str] | None,
        properties: Mapping[str, object] | None,
        evolve: bool,
    ) -> None:
        super().__init__(backend, identifier, settings, partition_by, properties)
        self._locations, self._evolve = locations, evolve

    def _create(self) -> TableState:
        lake = read_lake(open_storage(self._backend.properties), self._locations)
        definition = define_for_lake(lake, self._terms(), self._properties)
        try:
            state = self._stage(definition)
        except ViewAlreadyExistsError:
            raise
        except TableAlreadyExistsError:
            state = self._backend.load(self._identifier)
        return self._adopt(state, lake)

    def _change(self, state: TableState) -> TableState:
        return self._adopt(state, read_lake(state.storage, self._locations))

    def _adopt(self, state: TableState, lake: _native.Lake) -> TableState:
        if self._partition_by is not None:
            self._partition_by = folder_terms(lake, self._terms())[0]

        def stage(pending: PendingCommit) -> None:
            if pending.base.metadata_location is None:
                add_files(pending, lake, self._settings)
                self._make_namespace()
            else:
                self._check_agrees(pending.base)
                add_files(pending, lake, self._settings, evolve=self._evolve)

        return commit(PendingCommit(self._backend, state), stage, redo=True)[1]
