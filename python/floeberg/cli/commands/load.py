"""`load` and `import`."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from floeberg.cli import messages
from floeberg.cli.locate import check_is_name, open_catalog
from floeberg.cli.options import (
    CatalogName,
    OutputFormat,
    TableName,
    Warehouse,
    Yes,
    pairs,
    terms,
)
from floeberg.errors import InvalidArgumentError

if TYPE_CHECKING:
    from floeberg import Catalog, Table
    from floeberg.cli.output import Output


def _reading(text: str, metavar: str | None, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Reading files")


def _creating(text: str, metavar: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="A new table")


PartitionBy = Annotated[list[str] | None, _creating("Such as day(ts) or bucket(16, id).", "TERM")]
Properties = Annotated[list[str] | None, _creating("A table property.", "KEY=VALUE", "--property")]
Evolve = Annotated[bool, Option("--evolve", help="Add the columns that the table lacks.")]
Branch = Annotated[str, Option(metavar="NAME", help="The branch to write to.")]
IdempotencyKey = Annotated[
    str | None, Option(metavar="KEY", help="Do nothing if a write with this key was made.")
]


def load(
    table: TableName,
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Files, globs or folders; - is standard input.")
    ],
    evolve: Evolve = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the table's rows.")] = False,
    yes: Yes = False,
    branch: Branch = "main",
    idempotency_key: IdempotencyKey = None,
    partition_by: PartitionBy = None,
    sort_by: Annotated[list[str] | None, _creating("Such as 'price desc'.", "TERM")] = None,
    properties: Properties = None,
    file_format: Annotated[str | None, _reading("parquet, csv, json or avro.", "NAME")] = None,
    encoding: Annotated[str | None, _reading("Such as cp949 or cp1252.", "NAME")] = None,
    delimiter: Annotated[str | None, _reading("Between CSV fields; or tab.", "CHAR")] = None,
    quote: Annotated[str | None, _reading("Around CSV fields; '' for none.", "CHAR")] = None,
    escape: Annotated[str | None, _reading("Before a quote inside a field.", "CHAR")] = None,
    skip_rows: Annotated[int | None, _reading("Lines above the header.", "N")] = None,
    skip_footer: Annotated[int | None, _reading("Rows below the data.", "N")] = None,
    column_names: Annotated[str | None, _reading("For CSV without a header.", "A,B,...")] = None,
    types: Annotated[
        list[str] | None, _reading("The type of a new column.", "COL=TYPE", "--type")
    ] = None,
    nulls: Annotated[list[str] | None, _reading("A spelling of null.", "TEXT", "--null")] = None,
    decimal: Annotated[str | None, _reading("The decimal mark: . or ,", "CHAR")] = None,
    date_order: Annotated[str | None, _reading("dmy, mdy or ymd.", "ORDER")] = None,
    truncate_nanoseconds: Annotated[
        bool, _reading("Cut times to microseconds.", None, "--truncate-nanoseconds")
    ] = False,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Append Parquet, CSV, JSON or Avro to a table, making it if need be."""
    from floeberg.cli.output import Output

    given = {
        "file_format": file_format,
        "encoding": encoding,
        "delimiter": "\t" if delimiter in ("tab", "\\t") else delimiter,
        "quote": quote,
        "escape": escape,
        "skip_rows": skip_rows,
        "skip_footer": skip_footer,
        "column_names": terms([column_names]) if column_names else None,
        "column_types": pairs(types, "--type") or None,
        "null_values": nulls or None,
        "decimal": decimal,
        "date_order": date_order,
        "truncate_nanoseconds": truncate_nanoseconds,
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options |= {"branch": branch, "evolve": evolve, "idempotency_key": idempotency_key}
    layout: dict[str, Any] = {
        "partition_by": terms(partition_by),
        "sort_by": terms(sort_by),
        "properties": pairs(properties, "--property"),
    }
    check_is_name(table, warehouse, catalog)
    out, store = Output(output_format, None), open_catalog(warehouse, catalog, create=True)
    before = _existing(store, table)
    if overwrite and before:
        if any(layout.values()):
            raise InvalidArgumentError(f"{table} exists: change its layout with `floeberg alter`")
        messages.confirm(f"replace all rows of {table}", yes)
    with ExitStack() as stack:
        data: object = files
        if files == ["-"]:
            data = sys.stdin.buffer
        elif len(files) == 1 and _is_pipe(files[0]):
            data = stack.enter_context(open(files[0], "rb"))
        stack.enter_context(messages.progress())
        if overwrite and before:
            after = store.load_table(table)
            after.overwrite(data, **options)
        else:
            after = store.write(table, data, **layout, **options)
    _report("Loaded", before, after, branch, out)


def import_(
    table: TableName,
    paths: Annotated[
        list[str], Argument(metavar="FOLDER...", help="Folders, globs or files; local or URLs.")
    ],
    evolve: Evolve = False,
    branch: Branch = "main",
    idempotency_key: IdempotencyKey = None,
    partition_by: PartitionBy = None,
    properties: Properties = None,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Adopt Parquet files, Hive folders too, where they are. Nothing is copied."""
    from floeberg.cli.output import Output

    check_is_name(table, warehouse, catalog)
    out, store = Output(output_format, None), open_catalog(warehouse, catalog, create=True)
    before = _existing(store, table)
    with messages.progress():
        after = store.add_files(
            table,
            paths,
            partition_by=terms(partition_by),
            properties=pairs(properties, "--property"),
            branch=branch,
            evolve=evolve,
            idempotency_key=idempotency_key,
        )
    _report("Imported", before, after, branch, out)


def _is_pipe(path: str) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _existing(catalog: Catalog, table: str) -> Table | None:
    return catalog.load_table(table) if catalog.table_exists(table) else None


def _report(verb: str, before: Table | None, after: Table, branch: str, out: Output) -> None:
    snapshot = after.snapshot_by_name(branch)
    if snapshot and before and before.snapshot_by_id(snapshot.snapshot_id):
        snapshot = None
    summary = snapshot.summary if snapshot else {}
    rows, files = (int(summary.get(key, 0)) for key in ("added-records", "added-data-files"))
    name = ".".join(after.name())
    old_ids = before.schema().paths if before else after.schema().paths
    added = [field.name for field in after.schema().fields if field.field_id not in old_ids]
    facts = {
        "table": name,
        "created": before is None,
        "rows": rows,
        "files": files,
        "added_columns": added,
        "snapshot_id": snapshot.snapshot_id if snapshot else None,
    }
    sentence = (
        f"{verb} {messages.counted(rows, 'row')} in {messages.counted(files, 'file')} into "
        f"{'' if before else 'the new table '}{name}"
        f"{', adding ' + ', '.join(added) if added else ''}."
    )
    out.done(facts, sentence)
