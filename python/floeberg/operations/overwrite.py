"""Replaces the rows that match a filter, or that share a partition with the new rows."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import methodcaller

from floeberg._native import Files, Filter, Matches, Plan
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.errors import InvalidArgumentError
from floeberg.filters import Expression, RowFilter, from_steps
from floeberg.operations.append import append_files
from floeberg.operations.rewrite import bind_filter, rewrite
from floeberg.operations.row_snapshot import FoundRows, RowSnapshot, RowsRead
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
    # Removing every row takes only metadata.
    is_spread = rows.is_on_ray and not bound.always_true
    bind = partial(_bound_again, from_steps(bound.steps())) if is_spread else None
    return _replace(pending, bound, bind, methodcaller("match_rows"), inserted, settings, None)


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
    bind, summary = partial(_partitions_of, inserted), {REPLACE_PARTITIONS: "true"}
    bound, match = bind(pending.state), methodcaller("match_partitions", inserted)
    return _replace(
        pending, bound, bind if rows.is_on_ray else None, match, inserted, settings, summary
    )


def _replace(
    pending: PendingCommit,
    bound: Filter,
    bind_on_ray: Callable[[TableState], Filter] | None,
    match: Callable[[Plan], Matches],
    inserted: Files,
    settings: WriteSettings,
    summary: Mapping[str, str] | None,
) -> int:
    """Stage the swap of old rows for `inserted`. `match` finds them in a plan made with `bound`.

    If Ray's workers are to do that, `bind_on_ray` gives them the same filter.
    """
    read = BranchRead(pending, settings.branch)
    matches: FoundRows
    if bind_on_ray:
        from floeberg.operations.on_ray.groups import remove_rows

        matches = changes = remove_rows(pending, read.plan(bound), bind_on_ray, match)
        files = changes.rewrite()
    else:
        matches = found = match(read.plan(bound))
        files = rewrite(pending, found, "delete")
    rows = RowsRead.by_filter(
        read, matches, bound, "overwrite", lambda plan: match(plan).row_count > 0
    )
    pending.add(RowSnapshot(rows, files, settings, inserted, summary))
    return matches.row_count


def _bound_again(row_filter: Expression, state: TableState) -> Filter:
    return bind_filter(state, row_filter, case_sensitive=True)


def _partitions_of(files: Files, state: TableState) -> Filter:
    return state.files.partitions_filter(files)
