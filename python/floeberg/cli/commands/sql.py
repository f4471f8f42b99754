"""The command `sql`."""

from __future__ import annotations

import re
import sys
from contextlib import ExitStack
from itertools import count
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from floeberg.cli import messages
from floeberg.cli.commands.load import Branch, IdempotencyKey
from floeberg.cli.locate import open_catalog, readable_table
from floeberg.cli.options import (
    CatalogName,
    OutputFile,
    OutputFormat,
    Relocate,
    Warehouse,
    pairs,
)
from floeberg.errors import QueryError

if TYPE_CHECKING:
    import pyarrow as pa

_SCREEN_ROWS = 200


def sql(
    query: Annotated[
        str, Argument(metavar="QUERY", help="SQL in DuckDB's dialect, or - for standard input.")
    ],
    namespace: Annotated[
        str | None,
        Option(metavar="NAME", help="Look for unqualified table names in this namespace."),
    ] = None,
    table: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=PATH", help="Query the table in this folder or metadata file as NAME."
        ),
    ] = None,
    write: Annotated[
        bool, Option("--write", help="Allow statements that change tables, such as MERGE.")
    ] = False,
    branch: Branch = "main",
    idempotency_key: IdempotencyKey = None,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    relocate: Relocate = None,
) -> None:
    """Query the tables of a catalog with SQL, or change them."""
    from floeberg.extras import require

    require("duckdb", "duckdb", "floeberg sql")
    from floeberg.api.queries import table_finder
    from floeberg.cli.output import Output
    from floeberg.engines.duckdb.query import stream

    if not write and (branch != "main" or idempotency_key is not None):
        raise BadParameter("--branch and --idempotency-key need --write")
    out = Output(output_format, output)
    text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape") if query == "-" else query
    paths = pairs(table, "--table").items()
    tables = {name: readable_table(path, warehouse, catalog, relocate) for name, path in paths}
    needs_catalog = write or warehouse or catalog or not tables
    creates = write and bool(re.match(r"\s*CREATE\s", text, re.IGNORECASE))
    store = open_catalog(warehouse, catalog, create=creates) if needs_catalog else None
    try:
        with ExitStack() as query_open:
            with messages.progress(after=0.5):
                if store and write:
                    rows = store.execute(
                        text,
                        namespace=namespace,
                        tables=tables,
                        branch=branch,
                        idempotency_key=idempotency_key,
                    ).to_reader()
                else:
                    finder = table_finder(store, namespace, tables)
                    rows = query_open.enter_context(stream(text, None, finder))
            if not rows.schema.names:
                return
            rows = _distinctly_named(rows)
            if rows.schema.names == ["explain_key", "explain_value"] and out.is_drawn:
                out.text("".join(rows.read_all()["explain_value"].to_pylist()))
            elif out.is_screen:
                out.preview(rows, _SCREEN_ROWS, "--format or --output")
            else:
                out.rows(rows)
    except QueryError as error:
        # DuckDB adds the query and a caret below its message. Our errors have a single line.
        raise QueryError(re.sub(r"\s*\nLINE \d+:.*", "", str(error), flags=re.DOTALL)) from None


def _distinctly_named(rows: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Number repeated column names. A join can repeat one, and JSON would keep only one."""
    import pyarrow as pa

    given, names = rows.schema.names, list[str]()
    for name in given:
        others = (f"{name}_{number}" for number in count(1))
        names.append(next(n for n in others if n not in given + names) if name in names else name)
    schema = pa.schema([field.with_name(n) for field, n in zip(rows.schema, names, strict=True)])
    return pa.RecordBatchReader.from_batches(schema, (b.rename_columns(names) for b in rows))
