"""Lands the changes of one branch on another, although both have moved since they parted."""

from collections.abc import Sequence
from dataclasses import replace

from floeberg._native import Files, Plan
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.commit.checkpoints import CheckpointGuard, checkpoints_of
from floeberg.errors import InvalidArgumentError, NoSuchSnapshotError
from floeberg.operations.cherry_pick import check_not_picked
from floeberg.operations.manage_snapshots import move_branch
from floeberg.operations.overwrite import REPLACE_PARTITIONS
from floeberg.operations.restore import copy_rows
from floeberg.operations.rewrite import rewrite
from floeberg.operations.row_snapshot import RowSnapshot, RowsRead
from floeberg.spec.metadata import MAIN, Snapshot, had_predecessors


class Publish:
    """One publication. If it is staged again after a conflict, the branch must not have moved."""

    def __init__(self, source: str, settings: WriteSettings) -> None:
        if not isinstance(source, str) or source == settings.branch:
            raise InvalidArgumentError(f"name another branch to publish on {settings.branch!r}")
        self._source, self._settings = source, settings
        self._audited: Snapshot | None = None
        self.forwarded_to: int | None = None
        """The snapshot that the target is moved to, if it needs no new one."""

    def stage(self, pending: PendingCommit) -> None:
        settings, self.forwarded_to = self._settings, None
        if pending.skips(settings):
            return
        read, own = BranchRead(pending, settings.branch), BranchRead(pending, self._source)
        history = [*read.state.metadata.ancestors(own.head)]
        fork = _fork(read.state, history, read.head, self._source)
        if not (published := history[: history.index(fork)] if fork else history):
            return
        if self._audited not in (None, own.head):
            own.conflict("it has moved since it was loaded")
        self._audited = own.head
        logged = {entry.snapshot_id for entry in read.state.metadata.snapshot_log}
        undone = [each.snapshot_id for each in published if each.snapshot_id in logged]
        if undone and settings.branch == MAIN:
            read.conflict(f"snapshot {undone[-1]} was rolled back or replaced, and would return")
        if fork != read.head or settings.snapshot_properties or settings.idempotency_key:
            change = _net_change(pending, read, fork, published, settings)
            pending.add(change)
            # With both branches at one snapshot, a repeat has nothing to do, whatever expires.
            move_branch(pending, self._source, change.snapshot_id)
        else:
            self.forwarded_to = published[0].snapshot_id
            move_branch(pending, settings.branch, self.forwarded_to)


def _net_change(
    pending: PendingCommit,
    read: BranchRead,
    fork: Snapshot | None,
    published: Sequence[Snapshot],
    settings: WriteSettings,
) -> RowSnapshot:
    """One snapshot that does on the branch of `read` what the `published` ones did after `fork`."""
    state = read.state
    for snapshot in published:
        check_not_picked(state, snapshot, settings.branch)

    at_fork, at_end = state.plan(fork), state.plan(published[0])
    new = at_end.differing_from(at_fork)
    # A file that the branch added is used as it is, unless some of its rows have been deleted.
    reused = new.without_files_of(at_fork)
    reused = reused.without_files_of(reused.differing_from(reused.without_deletes()))
    matches = at_fork.differing_from(at_end).match_rows()
    inserted = reused.data_files() + copy_rows(pending, new.without_files_of(reused))

    before, after, target = (
        checkpoints_of(state.metadata, s) for s in (fork, published[0], read.head)
    )
    advanced = {name: at for name, at in after.items() if before.get(name) != at}
    if both := [name for name in advanced if target.get(name) != before.get(name)]:
        read.conflict(f"both branches have taken in changes from the source {both[0]!r}")
    pending.add(CheckpointGuard(state, read.branch, advanced))
    read.start_at(fork)
    rows = RowsRead(read, matches, None, _NewRowCheck(read, published, new))
    settings = replace(
        settings,
        snapshot_properties={
            **settings.snapshot_properties,
            "source-snapshot-id": str(published[0].snapshot_id),
        },
        checkpoint=advanced,
    )
    change = RowSnapshot(rows, rewrite(pending, matches, "delete"), settings, inserted)
    written_with = {snapshot.schema_id for snapshot in published}
    change.was_written_earlier([s for s in state.metadata.schemas if s.schema_id in written_with])
    return change


def _fork(
    state: TableState, history: Sequence[Snapshot], head: Snapshot | None, source: str
) -> Snapshot | None:
    """The last snapshot that both branches have, or None if both started from the empty table."""
    other = [*state.metadata.ancestors(head)]
    shared = {snapshot.snapshot_id for snapshot in other}
    fork = next((snapshot for snapshot in history if snapshot.snapshot_id in shared), None)
    if fork is None and any(had_predecessors(each[-1]) for each in (history, other) if each):
        raise NoSuchSnapshotError(
            f"cannot tell what branch {source!r} of table {state.name!r} has changed, because "
            "snapshots since its start have expired"
        )
    return fork


class _NewRowCheck:
    """Finds the rows that the target has gained and that the published changes rule out."""

    def __init__(self, read: BranchRead, published: Sequence[Snapshot], new: Plan) -> None:
        self._read, self._new = read, new
        overwrites = (each for each in published if each.summary.get(REPLACE_PARTITIONS) == "true")
        self._overwrites = [read.state.files.changes_of(each.to_json())[0] for each in overwrites]

    def __call__(self, now: TableState) -> None:
        for files in self._overwrites:
            self._check_partitions(now, files)
        if now.metadata.schema().identifier_field_ids and len(self._new) and self._read.since(now):
            self._check_keys(now)

    def _check_partitions(self, now: TableState, files: Files) -> None:
        self._read.check_no_new_rows(
            now,
            now.files.partitions_filter(files),
            lambda plan: plan.match_partitions(files).row_count > 0,
        )

    def _check_keys(self, now: TableState) -> None:
        """Both branches may have inserted the same key."""
        schema = now.metadata.schema()
        ids = schema.identifier_field_ids
        columns = [*dict.fromkeys(schema.paths[key][0].name for key in ids)]
        rows = self._new.read(columns, case_sensitive=True).read_all()
        keys = now.files.upsert_rows(rows, ids, keys_only=True)
        self._read.check_no_new_rows(
            now, keys.filter, lambda plan: len(plan.match_keys(keys).key_files) > 0
        )
