"""Repeats one snapshot's change on another branch, with the same data files."""

import uuid

from floeberg._native import Files
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, MetadataChange, NewSnapshot, PendingCommit, WriteSettings
from floeberg.commit.checkpoints import LOADED_FILES, advanced_by, checkpoints_before
from floeberg.commit.conflicts import branch_head
from floeberg.commit.loaded_files import record_number
from floeberg.errors import InvalidArgumentError
from floeberg.operations.overwrite import REPLACE_PARTITIONS
from floeberg.spec.metadata import Snapshot
from floeberg.spec.updates import RemoveSnapshotRef, SetSnapshotRef

_SOURCE = "source-snapshot-id"
_ORIGIN = "floeberg.origin-snapshot-id"
"""A summary key: the snapshot that first added the files, if the source was itself picked."""


def cherry_pick(pending: PendingCommit, picked: Snapshot, branch: str) -> None:
    """Repeat an append or a dynamic partition overwrite on a head that is not its parent."""
    read = BranchRead(pending, branch)
    replaces = picked.summary.get(REPLACE_PARTITIONS) == "true"
    if picked.operation != "append" and not replaces:
        raise InvalidArgumentError(
            f"cannot cherry-pick snapshot {picked.snapshot_id}, a {picked.operation}: only an "
            f"append, a dynamic partition overwrite or a child of the head of {branch!r} can be"
        )
    added, removed = read.state.files.changes_of(picked.to_json())
    summary = {_SOURCE: str(picked.snapshot_id)}
    if _SOURCE in picked.summary:
        summary[_ORIGIN] = picked.summary.get(_ORIGIN, picked.summary[_SOURCE])
    if "wap.id" in picked.summary:
        summary["published-wap-id"] = picked.summary["wap.id"]
    if replaces:
        summary[REPLACE_PARTITIONS] = "true"
        # The overwrite was based on its own parent, so every later commit counts as concurrent.
        read.own, read.start_id = [], picked.parent_snapshot_id

    def validate(now: TableState) -> None:
        # If the picked snapshot has expired, its files may have been deleted.
        now.metadata.require_snapshot(picked.snapshot_id)
        check_not_picked(now, picked, branch)
        _check_files_are_new(now, picked, added, branch)
        _check_same_loads(now, picked, branch)
        if replaces:
            partitions = now.files.partitions_filter(added)
            parent = picked.parent_snapshot_id
            start = None if parent is None else now.metadata.require_snapshot(parent)
            then = now.plan(start, partitions).match_partitions(added).files
            read.check_same_meaning(now)
            read.check_no_new_rows(
                now, partitions, lambda plan: plan.match_partitions(added).row_count > 0
            )
            read.check_files_unchanged(now, then, partitions)

    validate(read.state)
    settings = WriteSettings(branch=branch, checkpoint=advanced_by(picked))
    # The protocol has no requirement that a snapshot still exists. A catalog does refuse to tag a
    # missing snapshot though, so the commit sets a tag and removes it again.
    tag = f"floeberg-pick-{uuid.uuid4()}"
    pin = [SetSnapshotRef(tag, picked.snapshot_id, "tag"), RemoveSnapshotRef(tag)]
    schemas = read.state.metadata.schemas
    pending.add(
        NewSnapshot(
            read.state,
            settings,
            picked.operation,
            added,
            removed,
            validate=validate,
            summary=summary,
            schemas=[schema for schema in schemas if picked.schema_id in (None, schema.schema_id)],
        )
    )
    pending.add(MetadataChange(lambda _: pin))


def check_not_picked(state: TableState, picked: Snapshot, branch: str) -> None:
    """Raise if the branch already contains this snapshot's changes, which would duplicate rows."""
    for ancestor in state.metadata.ancestors(branch_head(state, branch)):
        if _origins(ancestor) & _origins(picked):
            raise InvalidArgumentError(
                f"branch {branch!r} already holds the change of snapshot {picked.snapshot_id}, "
                f"as snapshot {ancestor.snapshot_id}"
            )


def _check_files_are_new(state: TableState, picked: Snapshot, added: Files, branch: str) -> None:
    """Look for the files in the branch, if its history has expired and cannot show a pick."""
    history = [*state.metadata.ancestors(branch_head(state, branch))]
    if history and history[-1].parent_snapshot_id is not None:
        live = state.plan(history[0], state.files.partitions_filter(added)).data_files()
        if not {*added.paths()}.isdisjoint(live.paths()):
            raise InvalidArgumentError(
                f"branch {branch!r} already holds the files of snapshot {picked.snapshot_id}"
            )


def _check_same_loads(state: TableState, picked: Snapshot, branch: str) -> None:
    """A load's record replaces the branch's, so it must have been written on top of that."""
    if LOADED_FILES in advanced_by(picked):
        wanted = checkpoints_before(picked).get(LOADED_FILES, 0)
        now = state.metadata.require_snapshot(picked.snapshot_id)
        is_same = advanced_by(now) == advanced_by(picked)
        if not is_same or record_number(state.metadata, branch_head(state, branch)) != wanted:
            raise InvalidArgumentError(
                f"cannot cherry-pick snapshot {picked.snapshot_id}, a load of new files: branch "
                f"{branch!r} has loaded other files than that load had seen; load them there again"
            )


def _origins(snapshot: Snapshot) -> set[str]:
    """The ids that identify a snapshot's change. A snapshot and its picks share one of them."""
    summary = snapshot.summary
    wap_ids = {f"wap {summary[key]}" for key in ("wap.id", "published-wap-id") if key in summary}
    own = str(snapshot.snapshot_id)
    return {own, summary.get(_SOURCE, own), summary.get(_ORIGIN, own), *wap_ids}
