"""Replace the rows that pass a filter, or that share a partition with the new rows."""

from collections.abc import Mapping

from floeberg._native import Files, Filter
from floeberg.commit import BranchRead, Draft, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.errors import InvalidArgumentError
from floeberg.filters import RowFilter
from floeberg.operations.append import append_files
from floeberg.operations.rewrite import bind_filter, filter_check, rewrite, stage_rewrite
from floeberg.operations.writing import Input

REPLACE_PARTITIONS = "replace-partitions"


def overwrite(
    draft: Draft,
    rows: Input,
    overwrite_filter: RowFilter,
    case_sensitive: bool,
    settings: WriteSettings,
) -> None:
    if draft.has_key(settings.idempotency_key):
        return
    branch_head(draft.state, settings.branch)
    reader = rows.open(draft)
    bound = bind_filter(draft.state, overwrite_filter, case_sensitive)
    inserted = rows.write(draft, reader, within=None if bound.always_true else bound)
    _replace(draft, bound, inserted, settings, None)


def dynamic_partition_overwrite(draft: Draft, rows: Input, settings: WriteSettings) -> None:
    if draft.has_key(settings.idempotency_key):
        return
    branch_head(draft.state, settings.branch)
    if draft.state.metadata.spec().is_unpartitioned():
        raise InvalidArgumentError(
            f"table {draft.state.name!r} is not partitioned; to replace all its rows, use overwrite"
        )
    inserted = rows.write(draft, rows.open(draft))
    if not len(inserted):
        append_files(draft, inserted, settings)
        return
    bound = draft.state.files.partitions_filter(inserted)
    _replace(draft, bound, inserted, settings, {REPLACE_PARTITIONS: "true"})


def _replace(
    draft: Draft,
    bound: Filter,
    inserted: Files,
    settings: WriteSettings,
    summary: Mapping[str, str] | None,
) -> None:
    read = BranchRead(draft, settings.branch)
    matches = read.plan(bound).match_rows()
    check = filter_check(read, matches, bound, "overwrite")
    files = rewrite(draft, matches, "delete")
    stage_rewrite(draft, read, settings, matches, files, check, inserted=inserted, summary=summary)
