"""The commands `load` and `import`."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, BadParameter, Option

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
        Argument(metavar="FILE...", help="Files, globs or folders, or - for standard input."),
    ],
    evolve: Evolve = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the table's rows.")] = False,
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
    sort_by: Annotated[
        list[str] | None, _creating("Sort each file by this, such as 'price desc'.", "TERM")
    ] = None,
    properties: Properties = None,
    file_format: Annotated[
        str | None, _reading("Read the files as parquet, csv, json or avro.", "FORMAT")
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
    """Append Parquet, CSV, JSON or Avro files to a new or existing table.

    With --changes, each row puts or deletes the row with its key. Debezium's JSON is recognized.
    """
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
        "time_unit": time_unit,
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if not changes and (key or op or order_by or checkpoint or commit_every is not None):
        raise BadParameter(
            "--key, --op, --order-by, --checkpoint and --commit-every need --changes"
        )
    if retain_last is not None and commit_every is None:
        raise BadParameter("--retain-last needs --commit-every")
    if changes and overwrite:
        raise BadParameter("give either --changes or --overwrite")
    if commit_every is not None and (checkpoint or idempotency_key):
        raise BadParameter("--checkpoint and --idempotency-key are for one commit, not a stream")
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
        if changes:
            from floeberg.cli.commands.load_changes import ChangeLoad
            from floeberg.operations.change_batch import ChangeForm

            form = ChangeForm.checked(
                terms(key), op, order_by, evolve, cast("ReadOptions", options)
            )
            job = ChangeLoad(store, table, form, branch, layout)
            if commit_every is None:
                job.apply(data, pairs(checkpoint, "--checkpoint"), idempotency_key, out)
            else:
                job.follow(data, commit_every, retain_last, out)
            return
        options |= {"branch": branch, "evolve": evolve, "idempotency_key": idempotency_key}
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
        list[str],
        Argument(metavar="FOLDER...", help="Folders, globs or files, as local paths or URLs."),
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
    """Add Parquet files or Hive folders to a table without copying them."""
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
