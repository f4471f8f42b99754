"""The command `delete`."""

from typing import Annotated

from typer import Option

from floeberg.cli import messages
from floeberg.cli.commands.load import Branch, IdempotencyKey
from floeberg.cli.locate import writable_table
from floeberg.cli.options import CatalogName, OutputFormat, TableName, Warehouse, Yes, all_of


def delete(
    table: TableName,
    where: Annotated[
        list[str] | None,
        Option(metavar="FILTER", help="Delete only the rows that match this SQL condition."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the rows.")] = False,
    yes: Yes = False,
    branch: Branch = "main",
    idempotency_key: IdempotencyKey = None,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Delete the rows that match a filter.

    Without --where, it deletes all rows, after asking. Earlier snapshots still hold the rows.
    """
    from floeberg.cli.output import Output
    from floeberg.filters import as_expression

    out, found = Output(output_format, None), writable_table(table, warehouse, catalog)
    row_filter = as_expression(all_of(where))
    if not (where or dry_run):
        messages.confirm(f"delete all rows of {table}", yes)
    with messages.progress(after=0.5):
        if dry_run:
            rows = found.scan(row_filter, ref=branch).count()
        else:
            rows = int(found.delete(row_filter, branch=branch, idempotency_key=idempotency_key))
    verb = "Would delete" if dry_run else "Deleted"
    facts = {"table": table, "rows": rows, "dry_run": dry_run}
    out.done(facts, f"{verb} {messages.counted(rows, 'row')} from {table}.")
