"""The forms of ALTER TABLE that create, replace and drop branches and tags."""

from collections.abc import Callable

from floeberg.commit import PendingCommit
from floeberg.errors import InvalidArgumentError, NoSuchSnapshotError
from floeberg.operations.manage_snapshots import ManageSnapshots, start_empty_branch
from floeberg.sql.statements.cursor import Cursor

_VERBS = ("CREATE OR REPLACE", "CREATE", "REPLACE", "DROP")
REF_ACTIONS = [f"{verb} {kind}" for verb in _VERBS for kind in ("BRANCH", "TAG")]
_MILLISECONDS = {"DAYS": 86_400_000, "HOURS": 3_600_000, "MINUTES": 60_000}
_LIMITS = ("max_ref_age_ms", "max_snapshot_age_ms", "min_snapshots_to_keep")


def parse_ref_action(cursor: Cursor) -> Callable[[PendingCommit], None]:
    verb, is_branch = cursor.expect(*_VERBS), cursor.expect("BRANCH", "TAG") == "BRANCH"
    if verb == "DROP":
        return _drop(bool(cursor.take("IF EXISTS")), cursor.name(), is_branch)
    if_missing = verb == "CREATE" and cursor.take("IF NOT EXISTS")
    name = cursor.name()
    version = cursor.integer() if cursor.take("AS OF VERSION") else None
    limits = _limits(cursor, is_branch)

    def step(pending: PendingCommit) -> None:
        state = pending.state
        exists = name in state.metadata.refs
        if exists and if_missing:
            return
        if exists and verb == "CREATE":
            raise InvalidArgumentError(f"table {state.name!r} already has a branch or tag {name!r}")
        replaces = exists or verb == "REPLACE"
        snapshot_id = state.metadata.current_snapshot_id if version is None else version
        with ManageSnapshots(pending.stage) as refs:
            if snapshot_id is None:
                if replaces or not is_branch:
                    raise NoSuchSnapshotError(f"table {state.name!r} has no snapshot for {name!r}")
                start_empty_branch(pending, name)
            elif is_branch:
                (refs.replace_branch if replaces else refs.create_branch)(snapshot_id, name)
            else:
                (refs.replace_tag if replaces else refs.create_tag)(snapshot_id, name)
            if limits:
                kept = {key: getattr(state.metadata.refs.get(name), key, None) for key in _LIMITS}
                refs.set_retention(name, **kept | limits)

    return step


def _drop(if_exists: bool, name: str, is_branch: bool) -> Callable[[PendingCommit], None]:
    def step(pending: PendingCommit) -> None:
        if name in pending.state.metadata.refs or not if_exists:
            with ManageSnapshots(pending.stage) as refs:
                (refs.remove_branch if is_branch else refs.remove_tag)(name)

    return step


def _limits(cursor: Cursor, is_branch: bool) -> dict[str, int]:
    limits = {"max_ref_age_ms": _age(cursor)} if cursor.take("RETAIN") else {}
    if is_branch and cursor.take("WITH SNAPSHOT RETENTION"):
        if cursor.peek(1).key == "SNAPSHOTS":
            limits["min_snapshots_to_keep"] = cursor.integer()
            cursor.expect("SNAPSHOTS")
        if not cursor.is_done or "min_snapshots_to_keep" not in limits:
            limits["max_snapshot_age_ms"] = _age(cursor)
    return limits


def _age(cursor: Cursor) -> int:
    return cursor.integer() * _MILLISECONDS[cursor.expect(*_MILLISECONDS)]
