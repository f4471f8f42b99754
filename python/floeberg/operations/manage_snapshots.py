"""Branches, tags, rollback, fast-forward and cherry-pick."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from floeberg._native import Files
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, MetadataChange, NewSnapshot, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.commit.grouping import commits
from floeberg.errors import InvalidArgumentError, NoSuchSnapshotError
from floeberg.operations.builder import Builder, Submit
from floeberg.operations.cherry_pick import check_not_picked, cherry_pick
from floeberg.spec import updates as u
from floeberg.spec.metadata import MAIN, Snapshot, SnapshotRef
from floeberg.spec.properties import check_text
from floeberg.spec.rules.snapshots import check_ref

if TYPE_CHECKING:
    from typing_extensions import Self

_Kind = Literal["branch", "tag"]


class ManageSnapshots(Builder):
    """Collects changes to a table's branches and tags.

    `Table.manage_snapshots` makes one. Use it in a `with` block, or call `commit` at the end.
    The steps are applied in order, in one commit, and that is when most errors are raised.

    A step that would discard a commit that another writer has made since the table was loaded
    raises `CommitConflictError`. Ages are in milliseconds, and take effect when snapshots are
    expired.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1]})
        >>> first = table.current_snapshot().snapshot_id
        >>> table.manage_snapshots().create_tag(first, "v1").create_branch(first, "audit").commit()
        >>> _ = table.append({"id": [2]}, branch="audit")
        >>> table.manage_snapshots().fast_forward_branch("main", "audit").commit()
        >>> table.scan().count()
        2
        >>> table.manage_snapshots().rollback_to_snapshot(first).commit()
        >>> table.scan().count()
        1
    """

    def __init__(self, submit: Submit) -> None:
        super().__init__(submit)
        self._steps: list[Callable[[PendingCommit], None]] = []

    def create_tag(
        self, snapshot_id: int, tag_name: str, max_ref_age_ms: int | None = None
    ) -> Self:
        """Give a snapshot a name. The snapshot is kept for as long as the tag exists.

        Args:
            snapshot_id: The snapshot.
            tag_name: The new tag's name.
            max_ref_age_ms: Expiry removes the tag once the snapshot that it points to is this old.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if the snapshot does not exist.
            InvalidArgumentError: On commit, if the name is empty or taken, or a limit is not a
                positive integer.
        """
        ref = SnapshotRef(snapshot_id, "tag", max_ref_age_ms=max_ref_age_ms)
        return self._add_step(lambda pending: _create(pending, tag_name, ref))

    def create_branch(
        self,
        snapshot_id: int | None,
        branch_name: str,
        max_ref_age_ms: int | None = None,
        max_snapshot_age_ms: int | None = None,
        min_snapshots_to_keep: int | None = None,
    ) -> Self:
        """Start a branch at a snapshot. Writes reach it through their `branch` argument.

        Where a limit is None, the table's `history.expire` properties apply.

        Args:
            snapshot_id: The snapshot to start at. With None, the branch starts where `main` is,
                also in a table that has no snapshot yet.
            branch_name: The new branch's name.
            max_ref_age_ms: Expiry removes the branch once the snapshot that it points to is this
                old.
            max_snapshot_age_ms: The age at which the branch's snapshots expire.
            min_snapshots_to_keep: How many of the branch's latest snapshots are kept, whatever
                their age.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if the snapshot does not exist.
            InvalidArgumentError: On commit, if the name is empty or taken, or a limit is not a
                positive integer.
        """
        limits = min_snapshots_to_keep, max_snapshot_age_ms, max_ref_age_ms

        def create(pending: PendingCommit) -> None:
            start = (
                pending.state.metadata.current_snapshot_id if snapshot_id is None else snapshot_id
            )
            if start is None:
                start_empty_branch(pending, branch_name, SnapshotRef(0, "branch", *limits))
            else:
                _create(pending, branch_name, SnapshotRef(start, "branch", *limits))

        return self._add_step(create)

    def remove_tag(self, tag_name: str) -> Self:
        """Remove a tag. Its snapshot stays until it expires.

        Args:
            tag_name: The tag.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if there is no such tag.
        """
        return self._add_step(lambda pending: _remove(pending, tag_name, "tag"))

    def remove_branch(self, branch_name: str) -> Self:
        """Remove a branch. Its snapshots stay until they expire.

        Args:
            branch_name: The branch.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if there is no such branch.
            InvalidArgumentError: On commit, if the branch is `main`.
        """
        return self._add_step(lambda pending: _remove(pending, branch_name, "branch"))

    def rename_branch(self, branch_name: str, new_name: str) -> Self:
        """Rename a branch.

        Args:
            branch_name: The branch.
            new_name: Its new name.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if there is no such branch.
            InvalidArgumentError: On commit, if the branch is `main`, or the new name is taken.
        """

        def rename(pending: PendingCommit) -> None:
            _create(pending, new_name, _ref(pending.state, branch_name, "branch"))
            _remove(pending, branch_name, "branch")

        return self._add_step(rename)

    def replace_tag(self, snapshot_id: int, tag_name: str) -> Self:
        """Point an existing tag at another snapshot.

        Args:
            snapshot_id: The snapshot.
            tag_name: The tag.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if the snapshot or the tag does not exist.
        """
        return self._edit_ref(tag_name, "tag", {"snapshot_id": snapshot_id})

    def replace_branch(self, snapshot_id: int, branch_name: str) -> Self:
        """Point an existing branch at any snapshot.

        Args:
            snapshot_id: The snapshot.
            branch_name: The branch.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if the snapshot or the branch does not exist.
            InvalidArgumentError: On commit, if the name is that of a tag.
        """
        return self._add_step(lambda pending: move_branch(pending, branch_name, snapshot_id))

    def set_retention(
        self,
        ref_name: str,
        *,
        max_ref_age_ms: int | None = None,
        max_snapshot_age_ms: int | None = None,
        min_snapshots_to_keep: int | None = None,
    ) -> Self:
        """Replace all the expiry limits of a branch or tag.

        Where a limit is None, the table's `history.expire` properties apply.

        Args:
            ref_name: The branch or tag.
            max_ref_age_ms: Expiry removes the branch or tag once the snapshot that it points to is
                this old.
            max_snapshot_age_ms: The age at which the branch's snapshots expire.
            min_snapshots_to_keep: How many of the branch's latest snapshots are kept, whatever
                their age.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if there is no such branch or tag.
            InvalidArgumentError: On commit, if a limit is not a positive integer, or a tag is given
                a branch's limit.
        """
        limits = {
            "max_ref_age_ms": max_ref_age_ms,
            "max_snapshot_age_ms": max_snapshot_age_ms,
            "min_snapshots_to_keep": min_snapshots_to_keep,
        }
        return self._edit_ref(ref_name, None, limits)

    def set_current_snapshot(
        self, snapshot_id: int | None = None, ref_name: str | None = None
    ) -> Self:
        """Point `main` at any snapshot.

        Args:
            snapshot_id: The snapshot.
            ref_name: A branch or tag that points to the snapshot, in place of `snapshot_id`.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            InvalidArgumentError: Unless exactly one of the two arguments is given.
            NoSuchSnapshotError: On commit, if the snapshot, branch or tag does not exist.
        """
        if snapshot_id is not None and ref_name is None:
            return self.replace_branch(snapshot_id, MAIN)
        if ref_name is None or snapshot_id is not None:
            raise InvalidArgumentError("give either snapshot_id or ref_name")
        return self._add_step(
            lambda pending: move_branch(pending, MAIN, _ref(pending.state, ref_name).snapshot_id)
        )

    def rollback_to_snapshot(self, snapshot_id: int, *, branch: str = MAIN) -> Self:
        """Take a branch back to one of its earlier snapshots.

        Args:
            snapshot_id: The snapshot.
            branch: The branch to roll back.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if the snapshot or the branch does not exist.
            InvalidArgumentError: On commit, if the snapshot is not in the branch's history.
        """

        def roll_back(pending: PendingCommit) -> None:
            target = pending.state.metadata.require_snapshot(snapshot_id)
            if target not in _history(pending.state, branch):
                raise InvalidArgumentError(
                    f"snapshot {snapshot_id} is not an ancestor of {branch!r}; to go there all the "
                    "same, use set_current_snapshot or replace_branch"
                )
            move_branch(pending, branch, snapshot_id)

        return self._add_step(roll_back)

    def rollback_to_timestamp(self, timestamp_ms: int | datetime, *, branch: str = MAIN) -> Self:
        """Take a branch back to its last commit before a point in time.

        Args:
            timestamp_ms: The time, as a `datetime` or in milliseconds since 1970. A `datetime`
                without a time zone is taken as UTC.
            branch: The branch to roll back.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            InvalidArgumentError: If the time is neither a `datetime` nor an integer.
            NoSuchSnapshotError: On commit, if the branch does not exist, or has no commit that old.
        """
        if isinstance(timestamp_ms, datetime):
            zoned = timestamp_ms.replace(tzinfo=timestamp_ms.tzinfo or timezone.utc)
            limit = zoned.timestamp() * 1000
        elif isinstance(timestamp_ms, int):
            limit = timestamp_ms
        else:
            raise InvalidArgumentError(f"give a datetime or milliseconds, not {timestamp_ms!r}")

        def roll_back(pending: PendingCommit) -> None:
            state, history = pending.state, _history(pending.state, branch)
            groups = commits(state, history[0], of_main=False) if history else ()
            older = next((last for last, *_ in groups if last.timestamp_ms < limit), None)
            if older is None:
                raise NoSuchSnapshotError(f"branch {branch!r} has nothing before {timestamp_ms}")
            move_branch(pending, branch, older.snapshot_id)

        return self._add_step(roll_back)

    def fast_forward_branch(self, branch_name: str, to_ref: str) -> Self:
        """Move a branch forward to a snapshot that descends from its head.

        Args:
            branch_name: The branch to move.
            to_ref: The branch or tag that points to the snapshot.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if either of the two does not exist.
            InvalidArgumentError: On commit, if the branch has commits that `to_ref` lacks.
        """

        def forward(pending: PendingCommit) -> None:
            state = pending.state
            target = state.metadata.require_snapshot(_ref(state, to_ref).snapshot_id)
            head = branch_head(state, branch_name)
            if head is not None and head not in state.metadata.ancestors(target):
                raise InvalidArgumentError(
                    f"cannot fast-forward {branch_name!r}: it has commits that {to_ref!r} lacks"
                )
            move_branch(pending, branch_name, target.snapshot_id)

        return self._add_step(forward)

    def cherrypick(self, snapshot_id: int, *, branch: str = MAIN) -> Self:
        """Repeat a snapshot's change on a branch, without copying its data files.

        Args:
            snapshot_id: The snapshot. It must be an append, a dynamic partition overwrite, or a
                child of the branch's head.
            branch: The branch that receives the change.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            NoSuchSnapshotError: On commit, if the snapshot or the branch does not exist.
            InvalidArgumentError: On commit, if the snapshot is of another kind, or the branch
                already contains its change.
            CommitConflictError: On commit, if the snapshot overwrites partitions that have since
                changed.
        """

        def pick(pending: PendingCommit) -> None:
            picked = pending.state.metadata.require_snapshot(snapshot_id)
            check_not_picked(pending.state, picked, branch)
            head = branch_head(pending.state, branch)
            if picked.parent_snapshot_id == (head.snapshot_id if head else None):
                move_branch(pending, branch, snapshot_id)
            else:
                cherry_pick(pending, picked, branch)

        return self._add_step(pick)

    def _edit_ref(self, name: str, kind: _Kind | None, changes: dict[str, int | None]) -> Self:
        def updates(state: TableState) -> Sequence[u.Update]:
            return [_ref_update(state, name, replace(_ref(state, name, kind), **changes))]

        return self._add_step(lambda pending: pending.add(MetadataChange(updates)))

    def _add_step(self, step: Callable[[PendingCommit], None]) -> Self:
        self._steps.append(step)
        return self

    def _stage(self, pending: PendingCommit) -> None:
        for step in self._steps:
            step(pending)


def start_empty_branch(
    pending: PendingCommit, name: str, limits: SnapshotRef | None = None
) -> None:
    """Create a branch of a table that has no snapshot. As in Iceberg Java, it gets an empty one."""
    if not (isinstance(name, str) and name):
        raise InvalidArgumentError(f"a branch needs a name, not {name!r:.40}")
    check_text(name, f"the name {name!r}")
    pending.add(_EmptyBranch(pending.state, name, limits or SnapshotRef(0, "branch")))


class _EmptyBranch(NewSnapshot):
    def __init__(self, state: TableState, name: str, limits: SnapshotRef) -> None:
        super().__init__(state, WriteSettings(), "append", Files())
        self.adds_snapshot, self._name = True, name
        self._ref = replace(limits, snapshot_id=self.snapshot_id)

    def updates(self, state: TableState) -> Sequence[u.Update]:
        if self._name in state.metadata.refs:
            raise InvalidArgumentError(f"table {state.name!r} already has a branch {self._name!r}")
        addition, _ = super().updates(state)
        return [addition, u.SetSnapshotRef.of(self._name, self._ref)]


def _history(state: TableState, branch: str) -> list[Snapshot]:
    return [*state.metadata.ancestors(branch_head(state, branch))]


def _ref(state: TableState, name: str, kind: _Kind | None = None) -> SnapshotRef:
    refs = {key: ref for key, ref in state.metadata.refs.items() if kind in (None, ref.type)}
    if name not in refs:
        raise NoSuchSnapshotError(
            f"table {state.name!r} has no {kind or 'branch or tag'} {name!r}; "
            f"it has {sorted(refs) or 'none'}"
        )
    return refs[name]


def _ref_update(state: TableState, name: str, ref: SnapshotRef) -> u.Update:
    """The update that sets a branch or tag, after checking what the user gave for it."""
    if not isinstance(name, str) or not name or type(ref.snapshot_id) is not int:
        raise InvalidArgumentError(
            f"expected a snapshot's id and a name, not {ref.snapshot_id!r:.40} and {name!r:.40}"
        )
    check_text(name, f"the name {name!r}")
    state.metadata.require_snapshot(ref.snapshot_id)
    check_ref(name, ref, state.metadata.refs.get(name))
    return u.SetSnapshotRef.of(name, ref)


def _create(pending: PendingCommit, name: str, ref: SnapshotRef) -> None:
    def updates(state: TableState) -> Sequence[u.Update]:
        update, existing = _ref_update(state, name, ref), state.metadata.refs.get(name)
        if existing not in (None, ref):
            raise InvalidArgumentError(f"table {state.name!r} already has a branch or tag {name!r}")
        return [] if existing else [update]

    pending.add(MetadataChange(updates))


def _remove(pending: PendingCommit, name: str, kind: _Kind) -> None:
    if name == MAIN and kind == "branch":
        raise InvalidArgumentError("the branch main cannot be removed or renamed")
    _ref(pending.state, name, kind)
    read = BranchRead(pending, name) if kind == "branch" else None

    def updates(state: TableState) -> Sequence[u.Update]:
        if name not in state.metadata.refs:
            return []
        _ref(state, name, kind)
        if read:
            read.check_not_moved(state)
        return [u.RemoveSnapshotRef(name)]

    pending.add(MetadataChange(updates))


def move_branch(pending: PendingCommit, branch: str, snapshot_id: int) -> None:
    read = BranchRead(pending, branch)

    def updates(state: TableState) -> Sequence[u.Update]:
        ref = state.metadata.refs.get(branch, SnapshotRef(-1, "branch"))
        update = _ref_update(state, branch, replace(ref, snapshot_id=snapshot_id))
        if ref.snapshot_id == snapshot_id:
            return []
        read.check_not_moved(state)
        return [update]

    pending.add(MetadataChange(updates))
