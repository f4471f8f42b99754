"""Checks a table's files against its metadata."""

import logging
import time
from functools import partial

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit.loaded_files import used_files
from floeberg.errors import CorruptFileError, NoSuchFileError, hide_url_secrets
from floeberg.maintenance.index import without_index
from floeberg.maintenance.reports import Problem, VerifyReport
from floeberg.maintenance.sweeping import snapshots_json, statistics_files
from floeberg.maintenance.table import MaintainedTable

_log = logging.getLogger(__name__)


class _Verified(msgspec.Struct):
    files: int
    bytes: int
    problems: tuple[Problem, ...]
    outdated: tuple[str, ...]


class _MissingFilesError(NoSuchFileError):
    """Raised when files are missing, so that the commit loop checks whether they have just expired.

    If so, the check runs again. Otherwise the error comes through, carrying the report.
    """

    report: VerifyReport


def verify(table: MaintainedTable, deep: bool) -> VerifyReport:
    """Check the files of every snapshot, and report their problems."""
    started = time.perf_counter()
    try:
        report = table.read(partial(_verify, deep))
    except _MissingFilesError as error:
        report = error.report
    _log.info(
        "verified table %r in %.3f s: checked %d files (%d bytes), found %d problems",
        hide_url_secrets(report.table),
        time.perf_counter() - started,
        report.checked_files,
        report.checked_bytes,
        len(report.problems),
    )
    return report


def _verify(deep: bool, state: TableState) -> VerifyReport:
    metadata = state.metadata
    heads = {ref.snapshot_id for ref in metadata.refs.values()}
    answer = _native.verify_files(
        without_index(state).files,
        snapshots_json(metadata.snapshots),
        snapshots_json(map(metadata.require_snapshot, heads)),
        statistics_files(metadata),
        deep,
    )
    found, count = msgspec.json.decode(answer, type=_Verified), len(metadata.snapshots)
    try:
        sizes = used_files(state).values()
        found.files, found.bytes = found.files + len(sizes), found.bytes + sum(sizes)
    except NoSuchFileError as error:
        found.problems += (Problem("missing", error.file or "", str(error)),)
    except CorruptFileError as error:
        found.problems += (Problem("damaged", error.file or "", str(error)),)
    report = VerifyReport(
        state.name, deep, count, found.files, found.bytes, found.problems, found.outdated
    )
    if any(problem.kind == "missing" for problem in found.problems):
        missing = _MissingFilesError(f"table {state.name!r} lacks files")
        missing.report = report
        raise missing
    return report
