"""A scan of the rows that the appends in a range of snapshots added."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

from floeberg import _native
from floeberg.errors import CorruptFileError, FloebergWarning
from floeberg.lazy import cached_property
from floeberg.scan.commit_range import appended_files, check_has_history, commits_after
from floeberg.scan.description import ScanDescription
from floeberg.scan.time_travel import snapshot_id_of
from floeberg.spec.metadata import Snapshot, had_predecessors


@dataclass(frozen=True, eq=False, repr=False)
class AppendScanDescription(ScanDescription):
    """The range begins at `start`, and ends at the inherited `snapshot_id` or `ref`."""

    start: int | str | None = None
    includes_start: bool = False

    def at_ref(self, name: str) -> AppendScanDescription:
        return replace(self, snapshot_id=None, ref=name)

    def version(self) -> tuple[Snapshot | None, None]:
        """The last snapshot of the range. Rows are always read in the current schema."""
        return super().version()[0], None

    @cached_property
    def plan(self) -> _native.Plan:
        state = self.state
        start = snapshot_id_of(state, self.start)
        commits = commits_after(state, start, self.version()[0])
        if self.includes_start and start is not None:
            commits.insert(0, state.metadata.require_snapshot(start))
        if self.start is None and commits and had_predecessors(commits[0]):
            check_has_history(self.state)
            warnings.warn(
                f"the snapshots of table {state.name!r} before {commits[0].snapshot_id} have "
                "expired, so this scan leaves out the rows that they appended; table.scan() reads "
                "all of the table's rows",
                FloebergWarning,
                stacklevel=4,
            )
        bound = self.bind(self.row_filter)
        if commits and (planner := self._planner(bound)):
            after = commits[0].parent_snapshot_id
            return planner(state, (after, commits[-1].snapshot_id), bound, None)
        plans = []
        for commit in (commit for commit in commits if commit.operation == "append"):
            if (plan := appended_files(state, commit, bound)) is not None:
                plans.append(plan)
            elif commit.summary.get("added-data-files", "0") != "0":
                raise CorruptFileError(
                    f"snapshot {commit.snapshot_id} of table {state.name!r} added files, but no "
                    "manifest bears its id; table.changes() does without"
                )
        return _native.chain_plans(state.plan(None, bound), plans)
