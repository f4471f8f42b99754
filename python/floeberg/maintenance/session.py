"""The table that one piece of maintenance works on, kept as current as its catalog."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import msgspec

from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit, TableStore, commit, reload

_Result = TypeVar("_Result")


class Session:
    """Begins by reading the table's metadata anew. `show` is told of every later version."""

    def __init__(
        self,
        store: TableStore,
        known: TableState,
        show: Callable[[TableState], None],
        dry_run: bool,
    ) -> None:
        if not dry_run:
            store.check_writable(known)
        self.store, self.dry_run, self._show = store, dry_run, show
        self.move_to(reload(store, replace(known, metadata_location=None)))

    def move_to(self, state: TableState) -> None:
        self.state = state
        self._show(state)

    def reload(self) -> bool:
        """Whether the table has changed."""
        before = self.state.metadata_location
        self.move_to(reload(self.store, self.state))
        return self.state.metadata_location != before

    def commit(self, step: Callable[[PendingCommit], _Result]) -> _Result:
        """Commit what `step` stages. It runs again after a conflict."""
        pending = PendingCommit(self.store, self.state, check=False)
        result, state = commit(pending, step, redo=True)
        self.move_to(state)
        return result

    def reading(self, work: Callable[[TableState], _Result]) -> _Result:
        """Do `work` on the table, and again if another process expired what it was reading."""
        return self.commit(lambda pending: work(pending.begin_reading()))


def with_property(state: TableState, key: str, value: int) -> TableState:
    """The table as it would be with a property set, for writing files. It is never committed."""
    properties = state.metadata.properties | {key: str(value)}
    return state.with_metadata(msgspec.structs.replace(state.metadata, properties=properties))
