"""Checks a table's files against its metadata."""

import msgspec

from floeberg import _native
from floeberg.operations.maintenance.reports import Problem, VerifyReport
from floeberg.operations.maintenance.session import Session
from floeberg.operations.maintenance.sweeping import encoded, statistics_files


class _Verified(msgspec.Struct):
    files: int
    bytes: int
    problems: tuple[Problem, ...]


def verify(session: Session, deep: bool) -> VerifyReport:
    while True:
        state, metadata = session.state, session.state.metadata
        heads = {ref.snapshot_id for ref in metadata.refs.values()}
        answer = _native.verify_files(
            state.files,
            encoded(metadata.snapshots),
            encoded(map(metadata.require_snapshot, heads)),
            statistics_files(metadata),
            deep,
        )
        found = msgspec.json.decode(answer, type=_Verified)
        is_missing = any(problem.kind == "missing" for problem in found.problems)
        if not (is_missing and session.has_lost_snapshots(state)):
            count = len(metadata.snapshots)
            return VerifyReport(state.name, deep, count, found.files, found.bytes, found.problems)
