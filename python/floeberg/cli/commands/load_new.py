"""What `load --new-only` reports. Another run may commit meanwhile, so it counts only its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

from floeberg.cli.messages import counted

if TYPE_CHECKING:
    from floeberg import Table
    from floeberg.cli.output import Output
    from floeberg.operations.new_only import NewFiles


def nothing_new(table: str) -> str:
    return f"No new files for {table}."


def file_counts(files: NewFiles, table: Table) -> dict[str, int]:
    _, loaded = files.committed(table.metadata)
    return {"input_files": loaded, "skipped_files": files.found - loaded}


def report_no_files(table: str, out: Output) -> None:
    """The table is missing, and so is any file to create it from."""
    facts = {"table": table, "created": False, "rows": 0, "files": 0, "added_columns": []}
    out.done(
        facts | {"snapshot_id": None, "input_files": 0, "skipped_files": 0}, nothing_new(table)
    )


def report_new_files(
    files: NewFiles,
    before: Table | None,
    after: Table,
    out: Output,
    rows: int | None = None,
    replaced_rows: int | None = None,
) -> None:
    """An upsert gives `rows`, since its snapshot also counts those that it copied."""
    (snapshot, loaded), name = files.committed(after.metadata), ".".join(after.name())
    summary = snapshot.summary if snapshot else {}
    rows = int(summary.get("added-records", 0)) if rows is None else rows
    is_created = before is None and snapshot is not None and snapshot.parent_snapshot_id is None
    old_ids = (before if before and snapshot else after).schema().paths
    added = [field.name for field in after.schema().fields if field.field_id not in old_ids]
    facts = {
        "table": name,
        "created": is_created,
        "rows": rows,
        "files": int(summary.get("added-data-files", 0)),
        "added_columns": added,
        "snapshot_id": snapshot.snapshot_id if snapshot else None,
        **({} if replaced_rows is None else {"replaced_rows": replaced_rows}),
        **file_counts(files, after),
    }
    sentence = (
        f"Loaded {counted(rows, 'row')} from {counted(loaded, 'new file')} into "
        f"{'the new table ' if is_created else ''}{name}"
        f"{', replacing ' + counted(replaced_rows, 'row') if replaced_rows else ''}"
        f"{', adding ' + ', '.join(added) if added else ''}."
    )
    out.done(facts, sentence if loaded else nothing_new(name))
