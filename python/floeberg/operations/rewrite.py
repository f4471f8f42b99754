"""Takes matched rows out of their files, for delete, update, overwrite, upsert and merge."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from floeberg._native import Files, Filter, Matches, Plan, Reader, Writer
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, NewSnapshot, PendingCommit, WriteSettings
from floeberg.errors import FilterError
from floeberg.filters import RowFilter, to_steps
from floeberg.operations.writing import new_files
from floeberg.spec.properties import ISOLATION, WRITE_MODE

LINEAGE = ("_row_id", "_last_updated_sequence_number")


@dataclass(frozen=True)
class Rewrite:
    """The files that a row-level change adds and removes."""

    data: Files
    deletes: Files
    removed: Files


def bind_filter(state: TableState, row_filter: RowFilter, case_sensitive: bool) -> Filter:
    """Bind the filter of a change. An empty one is refused, so a slip cannot change every row."""
    if row_filter is None or (isinstance(row_filter, str) and not row_filter.strip()):
        raise FilterError("the filter is empty; to change every row, leave it out or give 'true'")
    return state.files.filter(to_steps(row_filter), case_sensitive=case_sensitive)


def has_lineage(state: TableState) -> bool:
    return state.metadata.format_version >= 3


def rewrite(
    pending: PendingCommit,
    matches: Matches | None,
    command: str,
    *replacements: Reader | Iterable[pa.RecordBatch],
) -> Rewrite:
    """Remove the matched rows, and write the `replacements`.

    In format version 3, `replacements` must end with the two row lineage columns.
    """
    if not replacements and not _copies_files(pending.state, matches, command):
        return Rewrite(Files(), *_mark_deleted(pending, matches))
    with new_files(pending, lineage=has_lineage(pending.state)) as writer:
        for source in replacements:
            if isinstance(source, Reader):
                writer.write_all(source)
            else:
                for batch in source:
                    writer.write(batch)
        return finish_rewrite(pending, matches, command, writer)


def finish_rewrite(
    pending: PendingCommit, matches: Matches | None, command: str, writer: Writer
) -> Rewrite:
    """Remove the matched rows, and finish the writer, which has been given their replacements."""
    if matches is not None and _copies_files(pending.state, matches, command):
        matches.write_survivors(writer, lineage=has_lineage(pending.state))
        deletes, removed = Files(), matches.files.data_files()
    else:
        deletes, removed = _mark_deleted(pending, matches)
    return Rewrite(pending.own(writer.finish()), deletes, removed)


def _copies_files(state: TableState, matches: Matches | None, command: str) -> bool:
    """Whether there are rows to remove, and the write mode for `command` is copy-on-write."""
    if matches is None or not len(matches.files):
        return False
    mode = WRITE_MODE[command].of(state.metadata)
    return mode != "merge-on-read" or state.metadata.format_version == 1


def _mark_deleted(pending: PendingCommit, matches: Matches | None) -> tuple[Files, Files]:
    """Return the delete files to add for merge-on-read, and the files to remove."""
    if matches is None or not len(matches.files):
        return Files(), Files()
    deletes, removed = matches.write_deletes()
    return pending.own(deletes), removed


def filter_check(
    read: BranchRead,
    matches: Matches,
    row_filter: Filter,
    command: str,
    holds_any: Callable[[Plan], bool] = lambda plan: plan.count() > 0,
) -> Callable[[TableState], None]:
    """Make the conflict check for a change to the rows that match a filter.

    `holds_any` is given a plan of the files that other writers added, and tells whether they hold a
    matching row.
    """
    serializable = ISOLATION[command].of(read.state.metadata) == "serializable"

    def check(now: TableState) -> None:
        read.check_files_unchanged(now, matches.files, row_filter)
        if serializable:
            read.check_no_new_rows(now, row_filter, holds_any)

    return check


def stage_rewrite(
    pending: PendingCommit,
    read: BranchRead,
    settings: WriteSettings,
    matches: Matches,
    files: Rewrite,
    check: Callable[[TableState], None],
    *,
    inserted: Files | None = None,
    summary: Mapping[str, str] | None = None,
) -> None:
    """Stage one snapshot of the rewritten files and the `inserted` ones."""
    data = files.data if inserted is None else files.data + inserted
    if not len(data):
        operation = "delete"
    elif len(files.removed) or len(files.deletes) or summary:
        operation = "overwrite"
    else:
        operation = "append"
    provisional = len(files.data) > 0 and _has_provisional_lineage(read, matches)

    def validate(now: TableState) -> None:
        read.check_same_meaning(now)
        if provisional and _lineage_counters(now) != _lineage_counters(read.state):
            read.conflict("it took the row ids or the sequence number of this transaction's rows")
        check(now)

    added = data + files.deletes
    pending.add(
        NewSnapshot(
            read.state,
            settings,
            operation,
            added,
            files.removed,
            validate=validate,
            summary=summary,
        )
    )


def _has_provisional_lineage(read: BranchRead, matches: Matches) -> bool:
    """Whether rows were copied with lineage that an earlier step of the same commit gave them.

    Those numbers change if another commit comes first, and the copies would then be wrong.
    """
    if not (read.own and has_lineage(read.state) and len(matches.files)):
        return False
    start = read.state.metadata.snapshot_by_id(read.start_id)
    if start is not None and start.first_row_id is None:
        return True
    paths = {*matches.files.data_files().paths()}
    added = (read.state.files.changes_of(snapshot.to_json())[0] for snapshot in read.own)
    return any(paths.intersection(files.paths()) for files in added)


def _lineage_counters(state: TableState) -> tuple[int | None, int]:
    """The counters from which the next commit takes its row ids and its sequence number."""
    return state.metadata.next_row_id, state.metadata.last_sequence_number
