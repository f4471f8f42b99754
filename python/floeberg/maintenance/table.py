"""The table that a maintenance step works on, kept up to date with its catalog."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import msgspec

from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit, TableStore, commit, reload
from floeberg.commit.retry import Turn
from floeberg.errors import hide_url_secrets

_Result = TypeVar("_Result")


class MaintainedTable:
    """Starts from the table's latest metadata, which it always reads afresh.

    `on_version` is called with that version and each later one, so that the user's `Table` keeps
    up. Commits hold `turn`.
    """

    def __init__(
        self,
        store: TableStore,
        known: TableState,
        on_version: Callable[[TableState], None],
        dry_run: bool,
        turn: Turn | None = None,
    ) -> None:
        self._turn = turn
        if not dry_run:
            store.check_writable(known)
        self.store, self.dry_run, self._on_version = store, dry_run, on_version
        self._move_to(reload(store, replace(known, metadata_location=None)))

    @property
    def label(self) -> str:
        """The table as log records name it. A table without a catalog is named by its URL."""
        return f"table {hide_url_secrets(self.state.name)!r}{' (dry run)' if self.dry_run else ''}"

    def _move_to(self, state: TableState) -> None:
        self.state = state
        self._on_version(state)

    def reload(self) -> bool:
        """Load the latest version, and return whether the table has changed."""
        before = self.state.metadata_location
        self._move_to(reload(self.store, self.state))
        return self.state.metadata_location != before

    def commit(self, step: Callable[[PendingCommit], _Result]) -> _Result:
        """Commit the changes that `step` stages. After a conflict, `step` runs again."""
        base = self.state
        pending = PendingCommit(self.store, base, check=False)
        result, state = commit(pending, step, redo=True, turn=self._turn)
        # The step may have made commits of its own, which moved this object further.
        if self.state is base:
            self._move_to(state)
        return result

    def read(self, work: Callable[[TableState], _Result]) -> _Result:
        """Run `work` on the table. It runs again if the files that it reads expire meanwhile."""
        return self.commit(lambda pending: work(pending.begin_reading()))


def with_property(state: TableState, key: str, value: int | str) -> TableState:
    """A copy of the state with one property set, to write files with. It is never committed."""
    properties = state.metadata.properties | {key: str(value)}
    return state.with_metadata(msgspec.structs.replace(state.metadata, properties=properties))
