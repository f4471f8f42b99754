"""Replaces the rows that match a filter, or that share a partition with the new rows."""

from collections.abc import Callable, Mapping

from floeberg._native import Files, Filter, Matches, Plan
from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.errors import InvalidArgumentError
from floeberg.filters import RowFilter
from floeberg.operations.append import append_files
from floeberg.operations.rewrite import bind_filter, rewrite
from floeberg.operations.row_snapshot import RowSnapshot, RowsRead
from floeberg.operations.writing import Input

REPLACE_PARTITIONS = "replace-partitions"


def overwrite(
    pending: PendingCommit,
    rows: Input,
    overwrite_filter: RowFilter,
    case_sensitive: bool,
    settings: WriteSettings,
) -> int:
    """Stage the overwrite, and return the number of rows that it removes."""
    if pending.skips(settings):
        return 0
    branch_head(pending.state, settings.branch)
    reader = rows.open(pending)
    bound = bind_filter(pending.state, overwrite_filter, case_sensitive)
    inserted = rows.write(pending, reader, within=None if bound.always_true else bound)
    return _replace(pending, bound, lambda plan: plan.match_rows(), inserted, settings, None)


def dynamic_partition_overwrite(
    pending: PendingCommit, rows: Input, settings: WriteSettings
) -> int:
    """Stage the overwrite, and return the number of rows that it removes."""
    if pending.skips(settings):
        return 0
    branch_head(pending.state, settings.branch)
    if pending.state.metadata.spec().is_unpartitioned():
        raise InvalidArgumentError(
            f"table {pending.state.name!r} is not partitioned; use overwrite to replace its rows"
        )
    inserted = rows.write(pending, rows.open(pending))
    if not len(inserted):
        append_files(pending, inserted, settings)
        return 0
    bound = pending.state.files.partitions_filter(inserted)
    summary = {REPLACE_PARTITIONS: "true"}
    return _replace(
        pending, bound, lambda plan: plan.match_partitions(inserted), inserted, settings, summary
    )


def _replace(
    pending: PendingCommit,
    bound: Filter,
    match: Callable[[Plan], Matches],
    inserted: Files,
    settings: WriteSettings,
    summary: Mapping[str, str] | None,
) -> int:
    """Stage the swap of old rows for `inserted`. `match` finds them in a plan made with `bound`."""
    read = BranchRead(pending, settings.branch)
    matches = match(read.plan(bound))
    rows = RowsRead.by_filter(
        read, matches, bound, "overwrite", lambda plan: match(plan).row_count > 0
    )
    files = rewrite(pending, matches, "delete")
    pending.add(RowSnapshot(rows, files, settings, inserted, summary))
    return matches.row_count
