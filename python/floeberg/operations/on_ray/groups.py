"""Has tasks change groups of the table's files, and joins what they found and wrote."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from floeberg._native import Filter, Matches, Plan
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit
from floeberg.engines import ray
from floeberg.operations.data_files import joined
from floeberg.operations.on_ray.job import Job, job_of
from floeberg.operations.rewrite import Rewrite, rewrite


def groups_of(job: Job, plan: Plan) -> list[bytes]:
    """Divide the plan's files among tasks."""
    return plan.groups(ray.task_count(plan.size, job.task_bytes))


class GroupChange:
    """What one task has found in its files, and what it has written."""

    def __init__(self, matches: Matches, files: Rewrite, **counts: int) -> None:
        self.matches, self.files, self.counts = matches.pack(), files, counts


@dataclass(eq=False)
class Changes:
    """The changes to all groups of a plan. It stands in for their `Matches`.

    The rows' positions stay in Ray's object store, unless a compaction makes them needed.
    """

    _job: Job
    _plan: Plan
    counts: Counter[str] = field(default_factory=Counter)
    _rewrites: list[Rewrite] = field(default_factory=list)
    _positions: list[ray.Stored] = field(default_factory=list)
    _outline: list[tuple[str, int, None, None, None]] = field(default_factory=list)

    def add(self, change: GroupChange) -> None:
        self.counts.update(change.counts)
        self._rewrites.append(change.files)
        self._positions.append(ray.put(change.matches))
        self._outline += [(path, count, None, None, None) for path, count, *_ in change.matches]

    def rewrite(self) -> Rewrite:
        parts = self._rewrites
        return Rewrite(
            joined([part.data for part in parts]),
            joined([part.deletes for part in parts]),
            joined([part.removed for part in parts]),
            any(part.is_copy for part in parts),
        )

    @property
    def row_count(self) -> int:
        return sum(count for _, count, *_ in self._outline)

    @property
    def files(self) -> Plan:
        return self._plan.unpack_matches(self._outline).files

    @property
    def key_files(self) -> Plan:
        return self._plan.unpack_matches(self._outline).key_files

    def found_again(self, then: Plan, now: Plan, whole_files: bool) -> Matches | None:
        self._job.check_connected()
        packed = [file for stored in self._positions for file in ray.get(stored)]
        return self._plan.unpack_matches(packed).found_again(then, now, whole_files)


def remove_rows(
    pending: PendingCommit,
    plan: Plan,
    bind: Callable[[TableState], Filter],
    match: Callable[[Plan], Matches],
) -> Changes:
    """Remove the rows that `match` finds in a plan that was made with the filter from `bind`."""
    with job_of(pending) as job:
        changes, work = Changes(job, plan), partial(_remove_from, job, bind, match)
        ray.each(work, groups_of(job, plan), lambda _, change: changes.add(change))
    return changes


def _remove_from(
    job: Job, bind: Callable[[TableState], Filter], match: Callable[[Plan], Matches], group: bytes
) -> GroupChange:
    state = job.state
    matches = match(state.files.restore(group, bind(state)))
    return GroupChange(matches, rewrite(job, matches, "delete"))
