"""The table that one piece of maintenance works on, kept as current as its catalog."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import msgspec

from floeberg.commit import PendingCommit, TableStore
from floeberg.commit.pending import reload
from floeberg.errors import NoSuchFileError
from floeberg.metadata.state import TableState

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
            store._check_writable(known)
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

    def pending(self) -> PendingCommit:
        return PendingCommit(self.store, self.state)

    def reading(self, work: Callable[[TableState], _Result]) -> _Result:
        """Do `work` on the table, and again if another process expired what it was reading."""
        while True:
            before = self.state
            try:
                return work(before)
            except NoSuchFileError:
                if not self.has_lost_snapshots(before):
                    raise

    def has_lost_snapshots(self, before: TableState) -> bool:
        """Reloads. Only if a snapshot has gone can a file have been deleted rightly."""
        self.reload()
        find = self.state.metadata.snapshot_by_id
        return not all(find(snapshot.snapshot_id) for snapshot in before.metadata.snapshots)


def with_property(state: TableState, key: str, value: int) -> TableState:
    """The table as it would be with a property set, for writing files. It is never committed."""
    properties = state.metadata.properties | {key: str(value)}
    return state.with_metadata(msgspec.structs.replace(state.metadata, properties=properties))
