"""The command `changes`."""

from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from floeberg.cli.locate import commits_of, readable_table, snapshot_at
from floeberg.cli.options import (
    POINT,
    CatalogName,
    Columns,
    OutputFile,
    OutputFormat,
    Relocate,
    TableOrPath,
    Warehouse,
    Where,
    all_of,
    terms,
)

_SCREEN_ROWS = 40


def changes(
    table: TableOrPath,
    start: Annotated[
        str | None, Argument(metavar="[FROM]", help=f"Start after this point, which is {POINT}.")
    ] = None,
    end: Annotated[str, Argument(metavar="[TO]", help="End with this point.")] = "main",
    everything: Annotated[bool, Option("--all", help="Start from the empty table.")] = False,
    follow: Annotated[
        bool, Option("--follow", help="Go on printing the changes of new commits.")
    ] = False,
    consumer: Annotated[
        str | None,
        Option(metavar="NAME", help="Hold back expiry, and resume where this name last stopped."),
    ] = None,
    where: Where = None,
    columns: Columns = None,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    relocate: Relocate = None,
) -> None:
    """Print the rows that commits inserted and deleted.

    Without FROM, it prints the changes of the last commit, or with --follow those of new commits.
    """
    import pyarrow as pa

    from floeberg.cli.output import Output

    if everything and start is not None:
        raise BadParameter("give either FROM or --all")
    out, found = Output(output_format, output), readable_table(table, warehouse, catalog, relocate)
    selection: dict[str, Any] = {
        "row_filter": all_of(where),
        "selected_fields": terms(columns) or ["*"],
    }
    if follow:
        from floeberg.cli.commands.follow import follow_changes

        after = None if start is None else snapshot_at(found, start).snapshot_id
        follow_changes(found, after, everything, end, consumer, selection, out)
        return
    if consumer is not None:
        raise BadParameter("--consumer needs --follow")
    is_empty = start is None and found.current_snapshot() is None
    last = None if is_empty else snapshot_at(found, end)
    if start is not None:
        after = snapshot_at(found, start).snapshot_id
    else:
        after = (
            next(commits_of(found, end))[-1].parent_snapshot_id if last and not everything else None
        )
    until = last.snapshot_id if last else None
    rows = found.changes(after, until, **selection).to_arrow_batch_reader()
    if not out.is_screen:
        out.rows(rows)
        return
    # Show `_change_type` first, since the last columns may not fit on the screen.
    order = sorted(rows.schema.names, key=lambda name: name != "_change_type")
    schema = pa.schema([rows.schema.field(name) for name in order])
    shown = pa.RecordBatchReader.from_batches(schema, (batch.select(order) for batch in rows))
    out.preview(shown, _SCREEN_ROWS, "--format or --output")
