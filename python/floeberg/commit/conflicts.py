"""Checks that other writers have not changed what an operation read from a branch."""

from collections.abc import Callable
from itertools import takewhile
from typing import NoReturn

from msgspec.structs import replace

from floeberg._native import Filter, Plan
from floeberg.catalog.state import TableState
from floeberg.commit.pending import PendingCommit
from floeberg.errors import CommitConflictError, InvalidArgumentError, NoSuchSnapshotError
from floeberg.spec.metadata import MAIN, Snapshot
from floeberg.spec.schema.types import same_primitive


def branch_head(state: TableState, branch: str) -> Snapshot | None:
    """The snapshot that a write to `branch` follows. Only `main` can exist without snapshots."""
    refs = state.metadata.refs
    if branch not in refs and branch != MAIN:
        branches = sorted({MAIN, *(name for name, ref in refs.items() if ref.type == "branch")})
        raise NoSuchSnapshotError(
            f"table {state.name!r} has no branch {branch!r}; its branches are {branches}"
        )
    if branch in refs and refs[branch].type != "branch":
        raise InvalidArgumentError(f"{branch!r} is a tag of table {state.name!r}, not a branch")
    return state.metadata.snapshot_by_name(branch)


class BranchRead:
    """A branch as an operation saw it when it began, including its transaction's earlier changes.

    Each `check_` method takes `now`, the latest version of the table with those earlier changes
    applied again. It raises `CommitConflictError` if the check fails.
    """

    def __init__(self, pending: PendingCommit, branch: str) -> None:
        self.state = pending.begin_reading()
        self.branch = branch
        self.head = branch_head(self.state, branch)
        committed = pending.base.metadata.snapshot_by_id
        ancestors = self.state.metadata.ancestors(self.head)
        self.own = [*takewhile(lambda s: not committed(s.snapshot_id), ancestors)]
        """The pending commit's own snapshots at the tip of the branch."""
        self.start_id = self.head.snapshot_id if self.head else None
        """The branch's last committed snapshot, which is where other writers' changes start."""
        if self.own:
            self.start_id = self.own[-1].parent_snapshot_id

    def start_at(self, snapshot: Snapshot | None) -> None:
        """Take the change to be based on this ancestor, so every later commit is concurrent."""
        self.own, self.head = [], snapshot
        self.start_id = snapshot.snapshot_id if snapshot else None

    def plan(self, row_filter: Filter | None = None) -> Plan:
        return self.state.plan(self.head, row_filter)

    def since(self, now: TableState) -> list[Snapshot]:
        """The snapshots that other writers have since added to the branch, newest first.

        If the catalog hides the history, the current snapshot stands for all of them. It is then
        called an overwrite, which may have changed anything.
        """
        own = {snapshot.snapshot_id for snapshot in self.own}
        found: list[Snapshot] = []
        parent_id = None
        for snapshot in now.metadata.ancestors(branch_head(now, self.branch)):
            if snapshot.snapshot_id == self.start_id:
                return found
            if snapshot.snapshot_id not in own:
                found.append(snapshot)
            parent_id = snapshot.parent_snapshot_id
        if found and not now.has_history:
            return [replace(found[0], summary={"operation": "overwrite"})]
        if parent_id != self.start_id:
            self.conflict(f"snapshot {self.start_id} was rolled back, or later ones have expired")
        return found

    def check_same_meaning(self, now: TableState) -> None:
        """Check that the format version is the same, and so are the columns that rows can have."""
        if now.metadata.format_version != self.state.metadata.format_version:
            self.conflict("the format version was upgraded")
        before, after = self.state.metadata.schema(), now.metadata.schema()
        for field_id in after.paths.keys() - before.paths.keys():
            # Rows that are rewritten without such a column would lose its values.
            if field_id <= self.state.metadata.last_column_id:
                self.conflict(f"the column {after.paths[field_id][-1].name!r} was restored")
        for field_id, path in before.paths.items():
            old = path[-1].field_type
            if field_id not in after.paths:
                self.conflict(f"the column {path[-1].name!r} was dropped")
            new = after.paths[field_id][-1].field_type
            if isinstance(old, str) and not same_primitive(old, new):
                self.conflict(f"the type of the column {path[-1].name!r} was changed")

    def check_files_unchanged(
        self, now: TableState, files: Plan, row_filter: Filter | None
    ) -> None:
        """Check that `files`, planned with `row_filter`, are still live and have no new deletes."""
        if reason := self.change_to_files(now, files, row_filter):
            self.conflict(reason)

    def change_to_files(
        self, now: TableState, files: Plan, row_filter: Filter | None
    ) -> str | None:
        """The reason why `check_files_unchanged` would fail, if there is one."""
        # An append changes no existing file, so a second plan is needed only after other commits.
        if len(files) and any(snapshot.operation != "append" for snapshot in self.since(now)):
            return files.changed_in(now.plan(branch_head(now, self.branch), row_filter))
        return None

    def was_compacted(self, now: TableState) -> bool:
        """Whether one of the other writers' snapshots only rearranged files."""
        return any(snapshot.operation == "replace" for snapshot in self.since(now))

    def check_no_new_rows(
        self,
        now: TableState,
        row_filter: Filter | None,
        holds_any: Callable[[Plan], bool] = lambda plan: plan.count() > 0,
    ) -> None:
        """Check that no new row passes the filter. `holds_any` examines the candidate files."""
        for snapshot in self.since(now):
            if snapshot.operation != "replace":
                added = now.plan(snapshot, row_filter, added_only=now.has_history)
                if not now.has_history:
                    start = self.state.metadata.snapshot_by_id(self.start_id)
                    added = added.without_files_of(now.plan(start, row_filter))
                if len(added) and holds_any(added):
                    self.conflict(f"snapshot {snapshot.snapshot_id} added rows that it concerns")

    def check_not_moved(self, now: TableState) -> None:
        """Check that no other writer has committed to the branch."""
        if others := self.since(now):
            self.conflict(f"snapshot {others[0].snapshot_id} was committed")

    def conflict(self, reason: str) -> NoReturn:
        raise CommitConflictError(
            f"a change to branch {self.branch!r} of table {self.state.name!r} conflicts with "
            f"another writer's: {reason}"
        )
