"""What the commands `load` and `import` report of the rows that they wrote."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from floeberg.cli.messages import counted

if TYPE_CHECKING:
    from floeberg import Table
    from floeberg.cli.output import Output
    from floeberg.operations.new_only import NewFiles
    from floeberg.spec.metadata import Snapshot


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
    """Report `load --new-only`. Another run may commit meanwhile, so it counts only its own."""
    snapshot, loaded = files.committed(after.metadata)
    is_created = before is None and snapshot is not None and snapshot.parent_snapshot_id is None
    facts = _facts(before if snapshot else None, after, snapshot, is_created, rows, replaced_rows)
    sentence = f"Loaded {counted(facts['rows'], 'row')} from {counted(loaded, 'new file')}"
    out.done(
        facts | file_counts(files, after),
        f"{sentence} {_into(facts)}." if loaded else nothing_new(facts["table"]),
    )


def report_write(
    verb: str,
    before: Table | None,
    after: Table,
    branch: str,
    out: Output,
    rows: int | None = None,
    replaced_rows: int | None = None,
) -> None:
    """Report the branch's latest snapshot, unless the table had it before."""
    snapshot = after.snapshot_by_name(branch)
    if snapshot and before and before.snapshot_by_id(snapshot.snapshot_id):
        snapshot = None
    facts = _facts(before, after, snapshot, before is None, rows, replaced_rows)
    amount = f"{counted(facts['rows'], 'row')} in {counted(facts['files'], 'file')}"
    out.done(facts, f"{verb} {amount} {_into(facts)}.")


def _facts(
    before: Table | None,
    after: Table,
    snapshot: Snapshot | None,
    is_created: bool,
    rows: int | None,
    replaced_rows: int | None,
) -> dict[str, Any]:
    """A write that replaces rows gives `rows`, since its snapshot also counts those it copied."""
    summary = snapshot.summary if snapshot else {}
    old_ids = (before or after).schema().paths
    return {
        "table": ".".join(after.name()),
        "created": is_created,
        "rows": int(summary.get("added-records", 0)) if rows is None else rows,
        "files": int(summary.get("added-data-files", 0)),
        "added_columns": [f.name for f in after.schema().fields if f.field_id not in old_ids],
        "snapshot_id": snapshot.snapshot_id if snapshot else None,
        **({} if replaced_rows is None else {"replaced_rows": replaced_rows}),
    }


def _into(facts: dict[str, Any]) -> str:
    """The end of a report's sentence: the table, and what else the write did to it."""
    clauses = [f"into {'the new table ' if facts['created'] else ''}{facts['table']}"]
    if replaced := facts.get("replaced_rows"):
        clauses.append(f"replacing {counted(replaced, 'row')}")
    if added := facts["added_columns"]:
        clauses.append(f"adding {', '.join(added)}")
    return ", ".join(clauses)
