"""The snapshot that replaces some of a compaction's groups with their new files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from floeberg import _native
from floeberg._native import Files
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, NewSnapshot, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.maintenance.reports import CompactionReport
from floeberg.spec.properties import WRITE_MODE
from floeberg.spec.updates import Update


@dataclass(frozen=True)
class CompactionPlan:
    """The groups that one round of compaction chose.

    Attributes:
        read: The branch as it was then.
        files: All its files.
        sequence_number: The sequence number of its head.
        core: The core's form of the groups, which remembers the deletes carried over so far.
        groups: The files of each group.
        expects_deletes: Whether writers are known to use merge-on-read.
    """

    read: BranchRead
    files: _native.Plan
    sequence_number: int
    core: _native.Compaction
    groups: Sequence[_native.Plan]
    expects_deletes: bool


class Replacement(NewSnapshot):
    """Commits rewritten groups, with the deletes that other writers have made in them meanwhile.

    `outputs` has the new files of each group, by its index.
    """

    def __init__(self, plan: CompactionPlan, outputs: Mapping[int, Files]) -> None:
        # The new files keep the old sequence number, so that equality deletes which were committed
        # meanwhile apply to them too.
        super().__init__(
            plan.read.state,
            WriteSettings(branch=plan.read.branch),
            "replace",
            Files(),
            data_sequence_number=plan.sequence_number,
        )
        self.adds_snapshot = True
        self._plan, self._outputs = plan, outputs
        self._valid_groups: list[int] = []
        self._carried_paths: list[str] = []
        self.new_data = self._carried = self._old_data = self._old_deletes = Files()

    def settle(self, now: TableState) -> None:
        """Decide which groups can be committed on `now`, and which files they add and remove."""
        plan, head = self._plan, branch_head(now, self.branch)
        files = plan.files if head == plan.read.head else now.plan(head)
        # A table that is only ever copied on write may have readers that cannot apply deletes.
        modes = {WRITE_MODE[command].of(now.metadata) for command in ("delete", "update", "merge")}
        may_add_deletes = now.metadata.format_version > 1 and (
            plan.expects_deletes or "merge-on-read" in modes or len(files.delete_files()) > 0
        )
        self._valid_groups, self.new_data, self._carried, self._old_data, self._old_deletes = (
            plan.core.committable_on(files, [*self._outputs.items()], may_add_deletes)
        )
        self._carried_paths += self._carried.paths()

    def updates(self, state: TableState) -> Sequence[Update]:
        if self._outputs:
            self._plan.read.check_same_meaning(state)
        self.settle(state)
        added, removed = self.new_data + self._carried, self._old_data + self._old_deletes
        self.replace_files(self._plan.read.state, "replace", added, removed)
        return super().updates(state)

    def written_files(self) -> Iterable[str]:
        data = (path for files in self._outputs.values() for path in files.paths())
        return [*super().written_files(), *self._carried_paths, *data]

    def added_to(self, report: CompactionReport) -> CompactionReport:
        """The report of the earlier commits, with this one's figures added."""
        left = (self._plan.groups[n] for n in self._outputs.keys() - self._valid_groups)
        is_committed = self.adds_snapshot and not report.dry_run
        return replace(
            report,
            snapshot_id=self.snapshot_id if is_committed else report.snapshot_id,
            groups=report.groups + len(self._valid_groups),
            rewritten_files=report.rewritten_files + len(self._old_data),
            rewritten_bytes=report.rewritten_bytes + self._old_data.size,
            added_files=report.added_files + len(self.new_data),
            added_bytes=report.added_bytes + self.new_data.size,
            removed_delete_files=report.removed_delete_files + len(self._old_deletes),
            removed_delete_bytes=report.removed_delete_bytes + self._old_deletes.size,
            conflicted_files=report.conflicted_files + sum(map(len, left)),
        )
