"""The command `load`."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, BadParameter, Option

from floeberg.cli import messages
from floeberg.cli.commands.load_reports import report_new_files, report_no_files, report_write
from floeberg.cli.locate import check_is_name, open_catalog
from floeberg.cli.options import (
    CatalogName,
    OutputFormat,
    TableName,
    Warehouse,
    Yes,
    all_of,
    pairs,
    terms,
)
from floeberg.errors import InvalidArgumentError

if TYPE_CHECKING:
    from floeberg import Catalog, Table
    from floeberg.load import ReadOptions


def _reading(text: str, metavar: str | None, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Reading files")


def _changing(text: str, metavar: str | None, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Applying changes")


def _creating(text: str, metavar: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Creating a table")


PartitionBy = Annotated[
    list[str] | None, _creating("Partition by this, such as day(ts) or bucket(16, id).", "TERM")
]
SortBy = Annotated[
    list[str] | None, _creating("Sort each file by this, such as 'price desc'.", "TERM")
]
Properties = Annotated[
    list[str] | None, _creating("Set a table property.", "KEY=VALUE", "--property")
]
Evolve = Annotated[bool, Option("--evolve", help="Add the columns that the table lacks.")]
Branch = Annotated[str, Option(metavar="NAME", help="Write to this branch.")]
IdempotencyKey = Annotated[
    str | None,
    Option(metavar="KEY", help="Do nothing if a write with this key is already committed."),
]


def load(
    table: TableName,
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="Files, globs or folders, as paths or URLs, or - for standard input.",
        ),
    ],
    evolve: Evolve = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the table's rows.")] = False,
    where: Annotated[
        list[str] | None,
        Option(metavar="FILTER", help="With --overwrite, replace only the rows that match this."),
    ] = None,
    upsert: Annotated[
        bool, Option("--upsert", help="Update the rows with the same --key, and insert the others.")
    ] = False,
    new_only: Annotated[
        bool, Option("--new-only", help="Skip the files that were loaded with this flag before.")
    ] = False,
    if_changed: Annotated[
        str | None,
        Option(
            metavar="ACTION",
            help="What --new-only does if a loaded file has changed: error, skip or load.",
        ),
    ] = None,
    yes: Yes = False,
    branch: Branch = "main",
    idempotency_key: IdempotencyKey = None,
    changes: Annotated[
        bool, _changing("Insert, update and delete rows by key.", None, "--changes")
    ] = False,
    key: Annotated[list[str] | None, _changing("The columns of the key.", "A,B,...")] = None,
    op: Annotated[
        str | None, _changing("The column with the kind of change, if it is not op.", "COL")
    ] = None,
    order_by: Annotated[str | None, _changing("The column that orders the changes.", "COL")] = None,
    checkpoint: Annotated[
        list[str] | None, _changing("Commit this checkpoint, or skip if it is reached.", "NAME=N")
    ] = None,
    commit_every: Annotated[
        float | None, _changing("Commit JSON Lines from a pipe as they arrive.", "SECONDS")
    ] = None,
    retain_last: Annotated[
        int | None, _changing("With --commit-every, keep only this many snapshots.", "N")
    ] = None,
    time_unit: Annotated[
        str | None, _changing("The unit of Debezium's times: ms, us or ns.", "UNIT")
    ] = None,
    partition_by: PartitionBy = None,
    sort_by: SortBy = None,
    properties: Properties = None,
    file_format: Annotated[
        str | None, _reading("Read the files as parquet, orc, csv, json or avro.", "FORMAT")
    ] = None,
    encoding: Annotated[
        str | None, _reading("The text encoding, such as cp949 or cp1252.", "NAME")
    ] = None,
    delimiter: Annotated[
        str | None, _reading("The character between CSV fields, or the word tab.", "CHAR")
    ] = None,
    quote: Annotated[
        str | None, _reading("The character around CSV fields, or '' for none.", "CHAR")
    ] = None,
    escape: Annotated[
        str | None, _reading("The character that escapes a quote inside a field.", "CHAR")
    ] = None,
    skip_rows: Annotated[
        int | None, _reading("Skip this many lines above the header.", "N")
    ] = None,
    skip_footer: Annotated[int | None, _reading("Skip this many rows below the data.", "N")] = None,
    column_names: Annotated[
        str | None, _reading("Name the columns of a CSV file that has no header.", "A,B,...")
    ] = None,
    types: Annotated[
        list[str] | None, _reading("Give a new column this type.", "COL=TYPE", "--type")
    ] = None,
    nulls: Annotated[
        list[str] | None, _reading("Read this text as null.", "TEXT", "--null")
    ] = None,
    decimal: Annotated[
        str | None, _reading("The decimal mark, which is a point or a comma.", "CHAR")
    ] = None,
    date_order: Annotated[
        str | None, _reading("The order of the parts of a date: dmy, mdy or ymd.", "ORDER")
    ] = None,
    truncate_nanoseconds: Annotated[
        bool, _reading("Truncate times to microseconds.", None, "--truncate-nanoseconds")
    ] = False,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Append Parquet, ORC, CSV, JSON or Avro files to a new or existing table.

    With --changes, each row puts or deletes the row with its key. Debezium's JSON is recognized.
    """
    from floeberg.cli.output import Output
    from floeberg.filters import as_expression
    from floeberg.operations.new_only import NewFiles
    from floeberg.storage import open_storage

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
        "time_unit": time_unit,
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if not changes and (op or order_by or checkpoint or commit_every is not None):
        raise BadParameter("--op, --order-by, --checkpoint and --commit-every need --changes")
    if key and not (changes or upsert):
        raise BadParameter("the columns of --key need --changes or --upsert")
    if where and not overwrite:
        raise BadParameter("--where needs --overwrite")
    if upsert and (changes or overwrite):
        raise BadParameter(f"give either --upsert or {'--changes' if changes else '--overwrite'}")
    if retain_last is not None and commit_every is None:
        raise BadParameter("--retain-last needs --commit-every")
    if changes and overwrite:
        raise BadParameter("give either --changes or --overwrite")
    if commit_every is not None and (checkpoint or idempotency_key):
        raise BadParameter("--checkpoint and --idempotency-key are for one commit, not a stream")
    if if_changed and not new_only:
        raise BadParameter("--if-changed needs --new-only")
    if if_changed not in (None, "error", "skip", "load"):
        raise BadParameter(f"--if-changed is error, skip or load, not {if_changed!r}")
    if new_only and (overwrite or checkpoint):
        raise BadParameter(
            f"give either --new-only or --{'overwrite' if overwrite else 'checkpoint'}"
        )
    if new_only and (commit_every is not None or "-" in files or any(map(_is_pipe, files))):
        raise BadParameter("--new-only takes files, not a pipe")
    layout: dict[str, Any] = {
        "partition_by": terms(partition_by),
        "sort_by": terms(sort_by),
        "properties": pairs(properties, "--property"),
    }
    check_is_name(table, warehouse, catalog)
    out, store = Output(output_format, None), open_catalog(warehouse, catalog, create=True)
    before = existing_table(store, table)
    if before and (overwrite or upsert):
        from floeberg.operations.existing_layout import check_layout

        check_layout(store._backend, before._state, **layout)
    if upsert and not (key or (before and before.schema().identifier_field_ids)):
        raise InvalidArgumentError(f"{table} has no key yet: name its columns with --key")
    if overwrite and before and not where:
        messages.confirm(f"replace all rows of {table}", yes)
    with ExitStack() as stack:
        data: object = files
        if files == ["-"]:
            data = sys.stdin.buffer
        elif len(files) == 1 and _is_pipe(files[0]):
            data = stack.enter_context(open(files[0], "rb"))
        new = NewFiles(files, if_changed or "error") if new_only else None
        if new and not (before or new.find(open_storage(store.properties))):
            report_no_files(table, out)
            return
        data = new or data
        if changes:
            from floeberg.cli.commands.load_changes import ChangeLoad
            from floeberg.operations.change_batch import ChangeForm

            form = ChangeForm.checked(
                terms(key), op, order_by, evolve, cast("ReadOptions", options)
            )
            job = ChangeLoad(store, table, form, branch, layout)
            if new:
                job.apply_new(new, idempotency_key, out)
            elif commit_every is None:
                job.apply(data, pairs(checkpoint, "--checkpoint"), idempotency_key, out)
            else:
                job.follow(data, commit_every, retain_last, out)
            return
        options |= {"branch": branch, "evolve": evolve, "idempotency_key": idempotency_key}
        stack.enter_context(messages.progress())
        counts: dict[str, int] = {}
        if before and overwrite:
            after = store.load_table(table)
            written = after.overwrite(data, as_expression(all_of(where)), **options)
            counts = {"rows": written.rows_added, "replaced_rows": written.rows_deleted}
        elif before and upsert:
            after = store.load_table(table)
            merged = after.upsert(data, terms(key), **options)
            rows = merged.rows_inserted + merged.rows_updated
            counts = {"rows": rows, "replaced_rows": merged.rows_updated}
        elif upsert:
            options |= {"mode": "upsert", "identifier_fields": terms(key)}
            after = store.write(table, data, **layout, **options)
        else:
            if where:
                options |= {"mode": "overwrite", "overwrite_filter": as_expression(all_of(where))}
            after = store.write(table, data, **layout, **options)
    if new:
        report_new_files(new, before, after, out, **counts)
    else:
        report_write("Loaded", before, after, branch, out, **counts)


def _is_pipe(path: str) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def existing_table(catalog: Catalog, table: str) -> Table | None:
    return catalog.load_table(table) if catalog.table_exists(table) else None
