"""The command `erase`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

from floeberg.cli import messages
from floeberg.cli.commands.maintain import parse_cutoff
from floeberg.cli.locate import writable_table
from floeberg.cli.options import (
    CatalogName,
    OutputFile,
    OutputFormat,
    TableName,
    Warehouse,
    Yes,
    all_of,
)
from floeberg.errors import StorageError

if TYPE_CHECKING:
    from floeberg.filters import Expression


def erase(
    table: TableName,
    where: Annotated[
        list[str], Option(metavar="FILTER", help="Erase the rows that pass this filter.")
    ],
    orphans_older_than: Annotated[
        str,
        Option(metavar="WHEN", help="Delete an orphan that holds such rows if it is this old."),
    ] = "3d",
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be done.")] = False,
    yes: Yes = False,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Erase rows for good: from every branch and tag, and from storage.

    It fails if a file with a trace of the rows remains.
    """
    from floeberg.cli.output import Output

    out, row_filter = Output(output_format, output), cast("Expression", all_of(where))
    cutoff = parse_cutoff(orphans_older_than, "--orphans-older-than")
    found = writable_table(table, warehouse, catalog)
    if not (dry_run or yes):
        with messages.progress():
            plan = found.erase(row_filter, orphans_older_than=cutoff, dry_run=True)
        rows = messages.counted(max(plan.rows.values(), default=0), "row")
        snapshots = messages.counted(len(plan.expired_snapshots), "snapshot")
        messages.confirm(f"erase {rows} and expire {snapshots} of {table}, for good", yes)
    with messages.progress():
        report = found.erase(row_filter, orphans_older_than=cutoff, dry_run=dry_run)
    out.summary({"ok": report.ok, **asdict(report)}, str(report))
    if not (report.ok or dry_run):
        files = messages.counted(len(report.failures), "file")
        raise StorageError(f"the rows have left {table}, but {files} could not be removed")
