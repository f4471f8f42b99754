"""The command `scan`."""

from typing import Annotated

from typer import BadParameter, Option

from floeberg.cli.locate import readable_table
from floeberg.cli.messages import progress
from floeberg.cli.options import (
    AsOf,
    CatalogName,
    Columns,
    OutputFile,
    OutputFormat,
    Ref,
    Relocate,
    SnapshotId,
    TableOrPath,
    Warehouse,
    Where,
    all_of,
    terms,
)

_SCREEN_ROWS = 40


def scan(
    table: TableOrPath,
    where: Where = None,
    columns: Columns = None,
    limit: Annotated[
        int | None,
        Option("--limit", "-n", min=0, metavar="N", help="Print at most this many rows."),
    ] = None,
    count: Annotated[bool, Option("--count", help="Only count the rows.")] = False,
    explain: Annotated[
        bool, Option("--explain", help="Show what planning skips, instead of rows.")
    ] = False,
    analyze: Annotated[
        bool, Option("--analyze", help="Like --explain, but run the scan and measure its stages.")
    ] = False,
    snapshot: SnapshotId = None,
    ref: Ref = None,
    as_of: AsOf = None,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    relocate: Relocate = None,
) -> None:
    """Print a table's rows, or those that match a filter."""
    import msgspec

    from floeberg.cli.grid import plain
    from floeberg.cli.output import Output

    if analyze and count:
        raise BadParameter("give either --analyze or --count")
    out, explain = Output(output_format, output), explain or analyze
    is_preview = out.is_screen and limit is None and not (count or explain)
    found = readable_table(table, warehouse, catalog, relocate).scan(
        all_of(where),
        terms(columns) or ["*"],
        snapshot_id=snapshot,
        ref=ref,
        as_of=as_of,
        limit=_SCREEN_ROWS + 1 if is_preview else limit,
    )
    if explain:
        with progress(after=0.5):
            explanation = found.explain(analyze=analyze)
        lines = [plain(line) for line in str(explanation).split("\n")]
        out.report(
            msgspec.to_builtins(explanation), lambda console: console.print(*lines, sep="\n")
        )
    elif count:
        with progress(after=0.5):
            rows = found.count()
        out.done({"count": rows}, str(rows))
    elif is_preview:
        out.preview(found.to_arrow_batch_reader(), _SCREEN_ROWS, "--limit, --format or --output")
    else:
        out.rows(found.to_arrow_batch_reader())
