"""Finds the commits between two snapshots, and the files that an append among them added."""

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.errors import InvalidArgumentError, NoSuchSnapshotError, UnsupportedError
from floeberg.spec.metadata import Snapshot


def check_has_history(state: TableState) -> None:
    if not state.has_history:
        raise UnsupportedError(
            f"the catalog of table {state.name!r} shows only its current snapshot, and so not "
            "what earlier commits changed"
        )


def commits_after(state: TableState, start: int | None, end: Snapshot | None) -> list[Snapshot]:
    """The snapshots after `start` up to and including `end`, oldest first.

    Without a start, these are all the ancestors of `end` that have not expired.
    """
    newest_first: list[Snapshot] = []
    for snapshot in state.metadata.ancestors(end):
        if snapshot.snapshot_id == start:
            return newest_first[::-1]
        newest_first.append(snapshot)
    expired_parent = newest_first[-1].parent_snapshot_id if newest_first else None
    if start is None or start == expired_parent:
        return newest_first[::-1]
    check_has_history(state)
    first = state.metadata.require_snapshot(start)
    if expired_parent is not None and first.timestamp_ms <= newest_first[-1].timestamp_ms:
        raise NoSuchSnapshotError(
            f"table {state.name!r} cannot show what followed snapshot {start}: the snapshots "
            f"before {newest_first[-1].snapshot_id} have expired"
        )
    raise InvalidArgumentError(
        f"snapshot {start} of table {state.name!r} is no ancestor of "
        f"{f'snapshot {end.snapshot_id}' if end else 'the empty branch main'}: it is later, on "
        "another branch, or was rolled back"
    )


def appended_files(
    state: TableState, commit: Snapshot, row_filter: _native.Filter
) -> _native.Plan | None:
    """Plan the files that an append added. Returns None for any other kind of commit.

    It also returns None if no manifest carries the commit's snapshot id. That happens after a tool
    has rounded the ids in the metadata file by passing them through floating point.
    """
    if commit.operation != "append":
        return None
    plan = state.plan(commit, row_filter, added_only=True)
    return plan if len(plan) or msgspec.json.decode(plan.report())["manifests"] else None
