"""Commits the files of a `FileWriter`, and makes sure that they are committed only once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256

import msgspec

from floeberg import _native
from floeberg.catalog.request import Outcome
from floeberg.catalog.state import TableState
from floeberg.commit import NewSnapshot, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.commit.evidence import was_applied
from floeberg.commit.summary_keys import WRITTEN_BETWEEN
from floeberg.errors import InvalidArgumentError
from floeberg.operations.file_writer import WrittenFiles, gather
from floeberg.spec.metadata import Snapshot, had_predecessors
from floeberg.spec.schema import Schema
from floeberg.spec.updates import Update


def append_written(
    pending: PendingCommit, parts: Sequence[WrittenFiles], settings: WriteSettings
) -> None:
    """Stage an append of the files, which are not deleted if the commit fails.

    Without an idempotency key, one is derived from the file paths.
    """
    files = gather(pending.state, parts)
    if len(files) and settings.idempotency_key is None:
        names = "\n".join(sorted(files.paths())).encode()
        settings = replace(settings, idempotency_key=f"files-{sha256(names).hexdigest()[:32]}")
    if not pending.skips(settings):
        branch_head(pending.state, settings.branch)
        pending.add(_WrittenAppend(pending.state, settings, parts, files))
        for part in parts:
            part._custody.ledgers.append(pending.ledger)


class _WrittenAppend(NewSnapshot):
    """An append that does nothing if the branch has all its files, and fails if it has some."""

    def __init__(
        self,
        read: TableState,
        settings: WriteSettings,
        parts: Sequence[WrittenFiles],
        files: _native.Files,
    ) -> None:
        times = [part._written_ns for part in parts] or [0]
        self._span = (min(times), max(times))
        self._table_time_ms = min((part._table_time_ms for part in parts), default=0)
        self._paths = {*files.paths()}
        self._earlier_ledgers = {ledger for part in parts for ledger in part._custody.ledgers}
        super().__init__(
            read,
            settings,
            "append",
            files,
            summary={WRITTEN_BETWEEN: f"{min(times)} {max(times)}"} if self._paths else None,
            schemas=[*map(Schema.from_json, {part._schema for part in parts})],
        )

    def updates(self, state: TableState) -> Sequence[Update]:
        history = [*state.metadata.ancestors(branch_head(state, self.branch))]
        held = self._held_by(state, history) or self._adopted_by(state, history)
        self.is_repeat = bool(held)
        if held and held == self._paths:
            return []
        if held:
            raise InvalidArgumentError(f"{min(held)} is already committed to table {state.name!r}")
        if self._is_in_cut_off_snapshot(state, history) or self._was_sent_and_expired(state):
            raise InvalidArgumentError(
                f"these files were committed before, or may have been, in a snapshot of table "
                f"{state.name!r} that has expired"
            )
        return super().updates(state)

    def check_before_sending(self, state: TableState) -> None:
        if not self.is_repeat and (missing := _first_missing(state, self._paths)):
            raise InvalidArgumentError(
                f"{missing} no longer exists: it was discarded, or it was committed before and has "
                "since been replaced"
            )

    def _held_by(self, state: TableState, snapshots: Sequence[Snapshot]) -> set[str]:
        """The files that one of the snapshots added, or inherited from an expired parent."""
        plans = [state.plan(s, added_only=True) for s in snapshots if self._overlaps(s)]
        for snapshot in snapshots:
            if snapshot.timestamp_ms >= self._table_time_ms and _has_lost_parent(state, snapshot):
                plans.append(state.plan(snapshot, state.files.partitions_filter(self._added)))
        return self._files_in(plans)

    def _adopted_by(self, state: TableState, history: Sequence[Snapshot]) -> set[str]:
        """The files that reached the branch by other means, such as `add_files`."""
        later = (s for s in history if s.timestamp_ms > self._table_time_ms)
        if all(WRITTEN_BETWEEN in snapshot.summary for snapshot in later):
            return set()
        return self._files_in([state.plan(history[0], state.files.partitions_filter(self._added))])

    def _is_in_cut_off_snapshot(self, state: TableState, history: Sequence[Snapshot]) -> bool:
        """Whether the files are in a snapshot that an expiry may have cut off from the branch."""
        if not (history and _has_lost_parent(state, history[-1])):
            return False
        known = {snapshot.snapshot_id for snapshot in history}
        others = [s for s in state.metadata.snapshots if s.snapshot_id not in known]
        return bool(self._held_by(state, others))

    def _files_in(self, plans: Iterable[_native.Plan]) -> set[str]:
        return self._paths & {path for plan in plans for path in plan.data_files().paths()}

    def _overlaps(self, snapshot: Snapshot) -> bool:
        first, _, last = snapshot.summary.get(WRITTEN_BETWEEN, "").partition(" ")
        is_span = first.isdecimal() and last.isdecimal()
        return is_span and int(first) <= self._span[1] and self._span[0] <= int(last)

    def _was_sent_and_expired(self, state: TableState) -> bool:
        """Whether an earlier request may have committed the files in a snapshot that expired.

        The files may still exist then, because an expiry deletes them only after its commit.
        """
        for request in (
            r for ledger in self._earlier_ledgers for r in ledger.requests_with(self._paths)
        ):
            is_kept = any(state.metadata.snapshot_by_id(s.snapshot_id) for s in request.snapshots)
            has_failed = request.outcome is not Outcome.COMMITTED and (
                was_applied(request, state) is False
            )
            if not (is_kept or has_failed):
                return True
        return False


def _has_lost_parent(state: TableState, snapshot: Snapshot) -> bool:
    parent = state.metadata.snapshot_by_id(snapshot.parent_snapshot_id)
    return parent is None and had_predecessors(snapshot)


def _first_missing(state: TableState, paths: Iterable[str]) -> str | None:
    answer = _native.verify_files(state.files, b"[]", b"[]", [(at, None) for at in paths], False)
    problems = msgspec.json.decode(answer)["problems"]
    return next((problem["location"] for problem in problems if problem["kind"] == "missing"), None)
