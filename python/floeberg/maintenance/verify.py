"""Checks a table's files against its metadata."""

from functools import partial

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.errors import NoSuchFileError
from floeberg.maintenance.reports import Problem, VerifyReport
from floeberg.maintenance.session import Session
from floeberg.maintenance.sweeping import encoded, statistics_files


class _Verified(msgspec.Struct):
    files: int
    bytes: int
    problems: tuple[Problem, ...]
    outdated: tuple[str, ...]


class _MissingFilesError(NoSuchFileError):
    """Has the check repeated if the files went with an expiry, and holds its report otherwise."""

    report: VerifyReport


def verify(session: Session, deep: bool) -> VerifyReport:
    try:
        return session.reading(partial(_verify, deep))
    except _MissingFilesError as error:
        return error.report


def _verify(deep: bool, state: TableState) -> VerifyReport:
    metadata = state.metadata
    heads = {ref.snapshot_id for ref in metadata.refs.values()}
    answer = _native.verify_files(
        state.files,
        encoded(metadata.snapshots),
        encoded(map(metadata.require_snapshot, heads)),
        statistics_files(metadata),
        deep,
    )
    found, count = msgspec.json.decode(answer, type=_Verified), len(metadata.snapshots)
    report = VerifyReport(
        state.name, deep, count, found.files, found.bytes, found.problems, found.outdated
    )
    if any(problem.kind == "missing" for problem in found.problems):
        error = _MissingFilesError(f"table {state.name!r} lacks files")
        error.report = report
        raise error
    return report
