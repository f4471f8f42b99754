"""Deletes the rows that match a filter."""

from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.filters import RowFilter
from floeberg.operations.rewrite import bind_filter, filter_check, rewrite, stage_rewrite


def delete(
    pending: PendingCommit, delete_filter: RowFilter, case_sensitive: bool, settings: WriteSettings
) -> int:
    """Stage the delete, and return the number of rows that it removes."""
    if pending.skips(settings):
        return 0
    read = BranchRead(pending, settings.branch)
    bound = bind_filter(read.state, delete_filter, case_sensitive)
    matches = read.plan(bound).match_rows()
    check = filter_check(read, matches, bound, "delete")
    stage_rewrite(pending, read, settings, matches, rewrite(pending, matches, "delete"), check)
    return matches.row_count
