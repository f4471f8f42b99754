"""The command `import`."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from floeberg.cli import messages
from floeberg.cli.commands.load import (
    Branch,
    Evolve,
    IdempotencyKey,
    PartitionBy,
    Properties,
    existing_table,
)
from floeberg.cli.commands.load_reports import report_write
from floeberg.cli.locate import check_is_name, open_catalog
from floeberg.cli.options import CatalogName, OutputFormat, TableName, Warehouse, pairs, terms

if TYPE_CHECKING:
    from floeberg import Table
    from floeberg.cli.output import Output


def import_(
    table: TableName,
    paths: Annotated[
        list[str],
        Argument(metavar="FOLDER...", help="Folders, globs or files, as local paths or URLs."),
    ],
    evolve: Evolve = False,
    rewrite_logs: Annotated[
        bool, Option("--rewrite-logs", help="Copy the rows of Hudi slices that have log files.")
    ] = False,
    source_format: Annotated[
        str | None, Option(metavar="FORMAT", help="Take the folder as delta, hudi or hive.")
    ] = None,
    branch: Branch = "main",
    idempotency_key: IdempotencyKey = None,
    partition_by: PartitionBy = None,
    properties: Properties = None,
    location: Annotated[
        str | None, Option(metavar="FOLDER", help="Keep a new table's own files here.")
    ] = None,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Make a table of a Delta table, a Hudi table, or Parquet or ORC files, without copying.

    Run it again with the same folder to catch up, new columns included. Other files are added to
    an existing table.
    """
    from floeberg.adopt.add_files import locations_of
    from floeberg.adopt.adoption import SharedFolderError, is_adopted_from
    from floeberg.cli.output import Output
    from floeberg.load.table_folders import logs_in
    from floeberg.storage import open_storage

    check_is_name(table, warehouse, catalog)
    out, store = Output(output_format, None), open_catalog(warehouse, catalog, create=True)
    before = existing_table(store, table)
    options: dict[str, Any] = {
        "partition_by": terms(partition_by),
        "properties": pairs(properties, "--property"),
        "branch": branch,
        "idempotency_key": idempotency_key,
    }
    adopting: dict[str, Any] = {
        "rewrite_logs": rewrite_logs,
        "source_format": source_format,
        "location": location,
    }
    place, *others = locations_of(paths)
    if any(adopting.values()) and others:
        raise BadParameter("--rewrite-logs, --source-format and --location are for one folder")
    storage = open_storage(store._backend.properties)
    is_source = not others and (
        any(adopting.values())
        or (before and is_adopted_from(before._state, place))
        or logs_in(storage, place)
    )
    after = None
    with messages.progress():
        if is_source:
            after = store.adopt(table, place, **options, **adopting)
        elif not (before or others) and storage.list(place).num_rows:
            # Files that already lie in the new table's own folder are added as its own.
            with suppress(SharedFolderError):
                after = store.adopt(table, place, **options)
        after = after or store.add_files(table, paths, evolve=evolve, **options)
    if before and is_source:
        _report_catch_up(before, after, branch, out)
    else:
        rows = None if before else after.scan().count()
        report_write("Imported", before, after, branch, out, rows)


def _report_catch_up(before: Table, after: Table, branch: str, out: Output) -> None:
    old, new = before.snapshot_by_name(branch), after.snapshot_by_name(branch)
    if new is None or (old and old.snapshot_id == new.snapshot_id):
        new = None
    summary = new.summary if new else {}
    keys = "added-records", "added-data-files", "deleted-data-files"
    rows, files, removed = (int(summary.get(key, 0)) for key in keys)
    name, known = ".".join(after.name()), before.schema().paths
    added = [field.name for field in after.schema().fields if field.field_id not in known]
    total = after.scan(snapshot_id=branch).count()
    facts = {
        "table": name,
        "created": False,
        "rows": rows,
        "files": files,
        "added_columns": added,
        "snapshot_id": new.snapshot_id if new else None,
        "removed_files": removed,
        "total_rows": total,
    }
    sentence = (
        f"{name} has caught up: {messages.counted(files, 'file')} added, {removed:,} removed"
        f"{', with the new columns ' + ', '.join(added) if added else ''}. "
        f"It has {messages.counted(total, 'row')}."
    )
    out.done(facts, sentence if new else f"{name} is up to date with its source.")
