"""Takes matched rows out of their files, for delete, update, overwrite, upsert and merge."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from floeberg._native import Files, Filter, Matches, Reader, Writer
from floeberg.catalog.state import TableState
from floeberg.errors import FilterError
from floeberg.filters import RowFilter, to_steps
from floeberg.operations.data_files import FileOwner, new_files
from floeberg.spec.properties import WRITE_MODE

LINEAGE = ("_row_id", "_last_updated_sequence_number")


@dataclass(frozen=True)
class Rewrite:
    """The files that a row-level change adds and removes."""

    data: Files
    deletes: Files
    removed: Files
    is_copy: bool = False
    """Whether the other rows of the removed files were copied, as copy-on-write does."""


def bind_filter(state: TableState, row_filter: RowFilter, case_sensitive: bool) -> Filter:
    """Bind the filter of a change. An empty one is refused, so a slip cannot change every row."""
    if row_filter is None or (isinstance(row_filter, str) and not row_filter.strip()):
        raise FilterError("the filter is empty; to change every row, leave it out or give 'true'")
    schema = state.metadata.schema
    steps = to_steps(row_filter, schema, case_sensitive=case_sensitive, removes_rows=True)
    return state.files.filter(steps, case_sensitive=case_sensitive)


def has_lineage(state: TableState) -> bool:
    return state.metadata.format_version >= 3


def with_null_lineage(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Add the row lineage columns as new rows have them, which is null."""
    for name in LINEAGE:
        batch = batch.append_column(name, pa.nulls(batch.num_rows, pa.int64()))
    return batch


def rewrite(
    owner: FileOwner,
    matches: Matches | None,
    command: str,
    *replacements: Reader | Iterable[pa.RecordBatch],
) -> Rewrite:
    """Remove the matched rows, and write the `replacements`.

    In format version 3, `replacements` must end with the two row lineage columns.
    """
    if not replacements and not _copies_files(owner.state, matches, command):
        return Rewrite(Files(), *_mark_deleted(owner, matches))
    with new_files(owner.state, lineage=has_lineage(owner.state)) as writer:
        for source in replacements:
            if isinstance(source, Reader):
                writer.write_all(source)
            else:
                for batch in source:
                    writer.write(batch)
        return finish_rewrite(owner, matches, command, writer)


def finish_rewrite(
    owner: FileOwner, matches: Matches | None, command: str, writer: Writer
) -> Rewrite:
    """Remove the matched rows, and finish the writer, which has been given their replacements."""
    if matches is not None and _copies_files(owner.state, matches, command):
        matches.write_survivors(writer, lineage=has_lineage(owner.state))
        return Rewrite(owner.own(writer.finish()), Files(), matches.files.data_files(), True)
    deletes, removed = _mark_deleted(owner, matches)
    return Rewrite(owner.own(writer.finish()), deletes, removed)


def _copies_files(state: TableState, matches: Matches | None, command: str) -> bool:
    """Whether there are rows to remove, and the write mode for `command` is copy-on-write."""
    if matches is None or not len(matches.files):
        return False
    mode = WRITE_MODE[command].of(state.metadata)
    return mode != "merge-on-read" or state.metadata.format_version == 1


def _mark_deleted(owner: FileOwner, matches: Matches | None) -> tuple[Files, Files]:
    """Return the delete files to add for merge-on-read, and the files to remove."""
    if matches is None or not len(matches.files):
        return Files(), Files()
    deletes, removed = matches.write_deletes()
    return owner.own(deletes), removed
