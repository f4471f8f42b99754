"""Delete the rows that pass a filter."""

from floeberg.commit import BranchRead, Draft, WriteSettings
from floeberg.filters import RowFilter
from floeberg.operations.rewrite import bind_filter, filter_check, rewrite, stage_rewrite


def delete(
    draft: Draft, delete_filter: RowFilter, case_sensitive: bool, settings: WriteSettings
) -> int:
    """Returns how many rows go."""
    if draft.has_key(settings.idempotency_key):
        return 0
    read = BranchRead(draft, settings.branch)
    bound = bind_filter(read.state, delete_filter, case_sensitive)
    matches = read.plan(bound).match_rows()
    check = filter_check(read, matches, bound, "delete")
    stage_rewrite(draft, read, settings, matches, rewrite(draft, matches, "delete"), check)
    return matches.row_count
