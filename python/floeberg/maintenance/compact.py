"""Rewrites a table's rows into fewer files, with deletes applied, while other writers go on."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from floeberg import _native
from floeberg._native import Files
from floeberg.catalog.portable import PortableFiles
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, MetadataChange, PendingCommit, WriteSettings
from floeberg.errors import InvalidArgumentError
from floeberg.filters import RowFilter, to_steps
from floeberg.maintenance.arguments import positive
from floeberg.maintenance.clustering import core_clustering, new_clustering
from floeberg.maintenance.executors import (
    Executor,
    Group,
    check_executor,
    rewrite_groups,
)
from floeberg.maintenance.replacement import CompactionPlan, Replacement
from floeberg.maintenance.reports import CompactionReport
from floeberg.maintenance.table import MaintainedTable, with_property
from floeberg.operations.data_files import joined
from floeberg.spec.clustering import cluster_fields
from floeberg.spec.metadata import MAIN
from floeberg.spec.properties import CLUSTERING, TARGET_FILE_SIZE
from floeberg.spec.updates import SetProperties

_log = logging.getLogger(__name__)

_ROUNDS = 3
"""How many times a group is rewritten at most, if other writers keep changing it."""
_LAST_ROUND_PARTS = 8
"""The last round divides a group into this many, so that a changed file spoils only a part."""
_FILES_PER_GROUP = {"binpack": 8, "sort": 32, "cluster": 32}
_CLUSTER_GROUP_BYTES = 16 << 30
"""The more files are clustered together the more a filter skips, so small ones share a group."""
_COMMIT_SECONDS = 10
"""Finished groups are committed once this long has passed since the last commit."""
_COMMITS_BY_SIZE = 10
"""They are also committed once they are half a full group, but not more often than this in all."""


@dataclass(frozen=True)
class CompactionSettings:
    """The arguments of `Maintenance.compact`, and three that only a stream's upkeep sets."""

    row_filter: RowFilter | None = None
    strategy: str = "binpack"
    target_file_size_bytes: int | None = None
    min_input_files: int = 2
    min_delete_ratio: float = 0.0
    rewrite_all: bool = False
    max_group_bytes: int | None = None
    branch: str = MAIN
    case_sensitive: bool = False
    executor: Executor = None
    outdated_only: bool = False
    cluster_by: str | Sequence[str] | None = None
    tiered: bool = False
    """Whether to leave a file alone until the smaller ones beside it have reached its size."""
    expects_deletes: bool = False
    """Whether a writer uses merge-on-read, even if the table's properties do not say so."""
    should_stop: Callable[[], bool] = lambda: False
    """Asked after each group. If it returns True, the other groups are left as they are."""

    def target(self, state: TableState) -> int:
        """The size that new files should have, in bytes."""
        if self.target_file_size_bytes is not None:
            return positive("target_file_size_bytes", self.target_file_size_bytes)
        clustering = CLUSTERING.of(state.metadata) if self.strategy == "cluster" else None
        remembered = clustering.target_file_size_bytes if clustering else None
        return remembered or TARGET_FILE_SIZE.of(state.metadata)

    def group_bytes(self, state: TableState) -> int:
        """The greatest size of a group."""
        size = self.max_group_bytes
        if size is None:
            least = _CLUSTER_GROUP_BYTES if self.strategy == "cluster" else 1
            size = max(least, self.target(state) * _FILES_PER_GROUP[self.strategy])
        return positive("max_group_bytes", size)

    def clustering_to_store(self, state: TableState) -> str | None:
        """The new value of the table's clustering property, if these settings change it."""
        if self.strategy == "cluster":
            return new_clustering(state, self.cluster_by, self.target_file_size_bytes)
        if self.cluster_by is not None:
            raise InvalidArgumentError(
                f"cluster_by needs the strategy 'cluster', not {self.strategy!r}"
            )
        return None

    def policy(self, state: TableState) -> bytes:
        """Check the settings, and encode them as the JSON that the core takes."""
        if self.strategy not in [*_FILES_PER_GROUP]:
            raise InvalidArgumentError(
                f"strategy is 'binpack', 'sort' or 'cluster', not {self.strategy!r}"
            )
        if self.strategy == "sort" and state.metadata.sort_order().is_unsorted:
            raise InvalidArgumentError(
                f"table {state.name!r} has no sort order; give it one with update_sort_order()"
            )
        ratio, target = self.min_delete_ratio, self.target(state)
        if not isinstance(ratio, int | float) or not 0 <= ratio <= 1:
            raise InvalidArgumentError(f"min_delete_ratio is from 0 to 1, not {ratio!r}")
        clustering = core_clustering(state)
        policy = {
            "target_bytes": target,
            "max_group_bytes": self.group_bytes(state),
            "min_input_files": positive("min_input_files", self.min_input_files),
            "min_delete_ratio": float(ratio),
            "rewrite_all": bool(self.rewrite_all or self.outdated_only) or self.strategy == "sort",
            "tiered": self.tiered,
            "clustering": clustering,
            "clusters": self.strategy == "cluster" and clustering is not None,
        }
        return msgspec.json.encode(policy)


def usual_strategy(state: TableState) -> str:
    """The strategy that keeps the table's clustering, if it has one."""
    return "cluster" if cluster_fields(state.metadata) else "binpack"


def compact(table: MaintainedTable, settings: CompactionSettings) -> CompactionReport:
    """Compact the table. Groups that could not be committed are planned and rewritten again."""
    started = time.perf_counter()
    check_executor(settings.executor)
    WriteSettings.checked(None, settings.branch, None)
    if settings.strategy == "binpack" and settings.cluster_by is not None:
        settings = replace(settings, strategy="cluster")
    elif settings.strategy == "binpack" and settings.rewrite_all:
        settings = replace(settings, strategy=usual_strategy(table.state))
    job = _Job(table, settings)
    for number in range(1, _ROUNDS + 1):
        job.is_last_round = number == _ROUNDS
        table.commit(job.run_round)
        if not job.report.conflicted_files or settings.should_stop():
            break
        _log.warning(
            "compaction of %s: other writers changed groups with %d files in round %d of %d; %s",
            table.label,
            job.report.conflicted_files,
            number,
            _ROUNDS,
            "trying them again" if number < _ROUNDS else "leaving them as they are",
        )
    report = job.report
    _log.info(
        "compacted %s in %.3f s: rewrote %d files (%d bytes) into %d files (%d bytes), "
        "removed %d delete files",
        table.label,
        time.perf_counter() - started,
        report.rewritten_files,
        report.rewritten_bytes,
        report.added_files,
        report.added_bytes,
        report.removed_delete_files,
    )
    return report


class _RoundEnded(Exception):
    """The remaining groups of a round are not to be rewritten."""


class _Job:
    """One compaction. It commits finished groups as it goes, so a failure loses little work."""

    def __init__(self, table: MaintainedTable, settings: CompactionSettings) -> None:
        self._table, self._settings = table, settings
        self.report = CompactionReport(table.state.name, table.dry_run)
        self.is_last_round = False
        self._committed: list[Files] = []
        self._last_commit = time.monotonic()
        self._clustering = settings.clustering_to_store(table.state)
        self._is_clustering_stored = self._clustering is None

    def _as_planned(self, state: TableState) -> TableState:
        """The table with the clustering that was asked for, which the first commit stores."""
        return with_property(state, CLUSTERING.key, self._clustering) if self._clustering else state

    def run_round(self, pending: PendingCommit) -> None:
        """Plan, rewrite and commit once. `pending` only owns the files that no commit has taken."""
        settings, finished = self._settings, dict[int, Files]()
        plan = self._plan(BranchRead(pending, settings.branch))
        self.report = replace(self.report, conflicted_files=0)
        if self._table.dry_run:
            everything = Replacement(plan, dict.fromkeys(range(len(plan.groups)), Files()))
            everything.settle(pending.state)
            self.report = everything.added_to(self.report)
            return
        pending.ledger.track(pending.base.storage, lambda: joined([*finished.values()]).paths())
        state = self._as_planned(plan.read.state)
        sized = with_property(state, TARGET_FILE_SIZE.key, settings.target(state))
        table = PortableFiles(sized, may_ask_catalog=settings.executor == "ray")
        clustering = core_clustering(state) if settings.strategy == "cluster" else None
        order = msgspec.json.encode(clustering) if clustering else None
        groups = [Group(table, *group.split(1)[0][:2], order) for group in plan.groups]
        enough = max(
            settings.group_bytes(state) / 2, sum(g.size for g in groups) / _COMMITS_BY_SIZE
        )
        left = len(groups)

        def proceed() -> None:
            nonlocal left
            left -= 1
            is_late = time.monotonic() - self._last_commit >= _COMMIT_SECONDS
            if left and (is_late or sum(groups[number].size for number in finished) >= enough):
                self._commit(plan, finished)
            if settings.should_stop():
                raise _RoundEnded

        with suppress(_RoundEnded):
            rewrite_groups(groups, settings.executor, finished.__setitem__, proceed)
        with suppress(_RoundEnded):
            self._commit(plan, finished)

    def _plan(self, read: BranchRead) -> CompactionPlan:
        """Files that earlier rounds wrote are left alone."""
        state, settings = self._as_planned(read.state), self._settings
        policy, exact = settings.policy(state), settings.case_sensitive
        steps = to_steps(settings.row_filter, state.metadata.schema, case_sensitive=exact)
        bound = state.files.filter(steps, case_sensitive=settings.case_sensitive)
        files = read.plan()
        selected = files if bound.always_true else read.plan(bound)
        if settings.outdated_only:
            selected = _native.outdated_files(selected)
        number = read.head.sequence_number if read.head else 0
        choose = partial(_native.Compaction, files, number, selected, joined(self._committed))
        core = choose(policy)
        if self.is_last_round and (groups := [group.data_files() for group in core.groups()]):
            largest = max(groups, key=lambda group: group.size)
            worth_merging = largest.size * (settings.min_input_files + 1) // len(largest)
            size = min(
                max(largest.size // _LAST_ROUND_PARTS, worth_merging, 1),
                settings.group_bytes(state),
            )
            core = choose(replace(settings, max_group_bytes=size).policy(state))
        return CompactionPlan(read, files, number, core, core.groups(), settings.expects_deletes)

    def _commit(self, plan: CompactionPlan, finished: dict[int, Files]) -> None:
        """Commit the finished groups, and take them out of `finished`."""
        files = sum(len(plan.groups[number]) for number in finished)
        changes: list[Replacement] = []

        def stage(pending: PendingCommit) -> Replacement | None:
            if changes:  # The commit conflicted, and its files are about to be deleted.
                return None
            changes.append(Replacement(plan, dict(finished)))
            finished.clear()
            pending.add(changes[0])
            if self._clustering and not self._is_clustering_stored:
                update = SetProperties({CLUSTERING.key: self._clustering})
                pending.add(MetadataChange(lambda _: [update]))
            return changes[0]

        change = self._table.commit(stage)
        self._last_commit = time.monotonic()
        if change is None:
            self.report = replace(
                self.report, conflicted_files=self.report.conflicted_files + files
            )
            raise _RoundEnded
        self._is_clustering_stored = True
        self.report = change.added_to(self.report)
        self._committed.append(change.new_data)
