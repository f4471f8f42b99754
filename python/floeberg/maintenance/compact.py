"""Rewrites a table's rows into fewer files, with deletes applied, while other writers go on."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from floeberg import _native
from floeberg._native import Files
from floeberg.catalog.portable import PortableFiles
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, Change, NewSnapshot, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.commit.snapshot import new_snapshot_id
from floeberg.errors import InvalidArgumentError
from floeberg.filters import RowFilter, to_steps
from floeberg.maintenance.arguments import positive
from floeberg.maintenance.executors import (
    Executor,
    Group,
    check_executor,
    rewrite_groups,
)
from floeberg.maintenance.reports import CompactionReport
from floeberg.maintenance.table import MaintainedTable, with_property
from floeberg.spec.metadata import MAIN
from floeberg.spec.properties import TARGET_FILE_SIZE
from floeberg.spec.updates import Update

_log = logging.getLogger(__name__)

_ROUNDS = 3
"""How many times a group is rewritten at most, if other writers keep changing it."""
_FILES_PER_GROUP = {"binpack": 8, "sort": 32}


@dataclass(frozen=True)
class CompactionSettings:
    """The arguments of `Maintenance.compact`."""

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

    def target(self, state: TableState) -> int:
        """The size that new files should have, in bytes."""
        if self.target_file_size_bytes is None:
            return TARGET_FILE_SIZE.of(state.metadata)
        return positive("target_file_size_bytes", self.target_file_size_bytes)

    def policy(self, state: TableState) -> bytes:
        """Check the settings, and encode them as the JSON that the core takes."""
        if self.strategy not in [*_FILES_PER_GROUP]:
            raise InvalidArgumentError(f"strategy is 'binpack' or 'sort', not {self.strategy!r}")
        if self.strategy == "sort" and state.metadata.sort_order().is_unsorted:
            raise InvalidArgumentError(
                f"table {state.name!r} has no sort order; give it one with update_sort_order()"
            )
        ratio, target = self.min_delete_ratio, self.target(state)
        if not isinstance(ratio, int | float) or not 0 <= ratio <= 1:
            raise InvalidArgumentError(f"min_delete_ratio is from 0 to 1, not {ratio!r}")
        default = target * _FILES_PER_GROUP[self.strategy]
        group = default if self.max_group_bytes is None else self.max_group_bytes
        policy = {
            "target_bytes": target,
            "max_group_bytes": positive("max_group_bytes", group),
            "min_input_files": positive("min_input_files", self.min_input_files),
            "min_delete_ratio": float(ratio),
            "rewrite_all": bool(self.rewrite_all or self.outdated_only) or self.strategy == "sort",
        }
        return msgspec.json.encode(policy)


def compact(table: MaintainedTable, settings: CompactionSettings) -> CompactionReport:
    """Compact the table. Groups that other writers changed are planned and rewritten again."""
    started = time.perf_counter()
    check_executor(settings.executor)
    WriteSettings.checked(None, settings.branch, None)
    report, written = CompactionReport(table.state.name, table.dry_run), Files()
    for number in range(1, _ROUNDS + 1):
        rewrite = table.commit(partial(_round, settings, written, table.dry_run))
        report, written = rewrite.added_to(report), written + rewrite.added
        if not report.conflicted_files:
            break
        _log.warning(
            "compaction of %s: other writers changed groups with %d files in round %d of %d; %s",
            table.label,
            report.conflicted_files,
            number,
            _ROUNDS,
            "trying them again" if number < _ROUNDS else "leaving them as they are",
        )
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


def _round(
    settings: CompactionSettings, own_files: Files, dry_run: bool, pending: PendingCommit
) -> _Rewrite:
    """Plan and rewrite once. `own_files` were written by earlier rounds, and are left alone."""
    rewrite = _Rewrite(BranchRead(pending, settings.branch), settings, own_files)
    if dry_run:
        rewrite.settle(pending.state)
    else:
        pending.add(rewrite)
        rewrite_groups(rewrite.groups(), settings.executor, rewrite.outputs.__setitem__)
    return rewrite


class _Rewrite(Change):
    """One round of compaction. It commits the groups that no other writer has changed meanwhile."""

    adds_snapshot = True

    def __init__(self, read: BranchRead, settings: CompactionSettings, own_files: Files) -> None:
        self._read, self._settings, self.branch = read, settings, read.branch
        self._state = state = read.state
        # All attempts share one snapshot id, so that a catalog can accept only one of them.
        self._snapshot_id = new_snapshot_id()
        policy, self._head = settings.policy(state), read.head
        steps = to_steps(settings.row_filter)
        bound = state.files.filter(steps, case_sensitive=settings.case_sensitive)
        self._plan = state.plan(self._head)
        selected = self._plan if bound.always_true else state.plan(self._head, bound)
        if settings.outdated_only:
            selected = _native.outdated_files(selected)
        self._sequence_number = self._head.sequence_number if self._head else 0
        self._compaction = _native.Compaction(
            self._plan, self._sequence_number, selected, own_files, policy
        )
        self._groups = self._compaction.groups()
        self.outputs: dict[int, Files] = {}
        self._attempts: list[NewSnapshot] = []
        self._committed_groups: list[int] = []
        self._old_data = self._old_deletes = self.added = Files()

    def groups(self) -> list[Group]:
        target = self._settings.target(self._state)
        table = PortableFiles(with_property(self._state, TARGET_FILE_SIZE.key, target))
        return [Group(table, *plan.split(1)[0][:2]) for plan in self._groups]

    def settle(self, now: TableState) -> None:
        """Decide which groups can still be committed on `now`, and which files they replace."""
        head = branch_head(now, self._settings.branch)
        plan = self._plan if head == self._head else now.plan(head)
        self._committed_groups, self._old_data, self._old_deletes = self._compaction.committable_on(
            plan
        )

    def updates(self, state: TableState) -> Sequence[Update]:
        self._read.check_same_meaning(state)
        self.settle(state)
        self.added = _joined([self.outputs[number] for number in self._committed_groups])
        # The new files keep the old sequence number, so that equality deletes which were committed
        # meanwhile apply to them too.
        attempt = NewSnapshot(
            state,
            WriteSettings(branch=self._settings.branch),
            "replace",
            self.added,
            self._old_data + self._old_deletes,
            data_sequence_number=self._sequence_number,
            schemas=[self._state.metadata.schema()],
        )
        attempt.snapshot_id = self._snapshot_id
        self._attempts.append(attempt)
        return attempt.updates(state)

    def written_files(self) -> Iterable[str]:
        manifests = (path for attempt in self._attempts for path in attempt.written_files())
        return [*manifests, *(path for files in self.outputs.values() for path in files.paths())]

    def used_files(self) -> Iterable[str]:
        return self._attempts[-1].used_files()

    def added_to(self, report: CompactionReport) -> CompactionReport:
        """The report of the earlier rounds, with this round's figures added."""
        new_ids = [attempt.snapshot_id for attempt in self._attempts[-1:] if attempt.adds_snapshot]
        return replace(
            report,
            snapshot_id=new_ids[0] if new_ids else report.snapshot_id,
            groups=report.groups + len(self._committed_groups),
            rewritten_files=report.rewritten_files + len(self._old_data),
            rewritten_bytes=report.rewritten_bytes + self._old_data.size,
            added_files=report.added_files + len(self.added),
            added_bytes=report.added_bytes + self.added.size,
            removed_delete_files=report.removed_delete_files + len(self._old_deletes),
            removed_delete_bytes=report.removed_delete_bytes + self._old_deletes.size,
            conflicted_files=sum(map(len, self._groups)) - len(self._old_data),
        )


def _joined(parts: Sequence[Files]) -> Files:
    """Concatenate lists of files. It works by halves, because each `+` copies both sides."""
    if len(parts) <= 1:
        return parts[0] if parts else Files()
    return _joined(parts[: len(parts) // 2]) + _joined(parts[len(parts) // 2 :])
