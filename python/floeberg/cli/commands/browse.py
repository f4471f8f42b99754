"""The commands `ls`, `describe`, `history` and `files`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote

from typer import Argument, Option

from floeberg.cli import messages
from floeberg.cli.locate import catalog_options, open_catalog, readable_table
from floeberg.cli.options import (
    AsOf,
    CatalogName,
    OutputFile,
    OutputFormat,
    Ref,
    Relocate,
    SnapshotId,
    TableOrPath,
    Warehouse,
    Where,
    all_of,
)
from floeberg.errors import NoSuchNamespaceError, StorageError, hide_url_secrets

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.console import Console

    from floeberg import Snapshot, Table
    from floeberg.maintenance.layout_report import LayoutReport


def ls(
    namespace: Annotated[
        str | None, Argument(metavar="[NAMESPACE]", help="List only the tables in this namespace.")
    ] = None,
    views: Annotated[bool, Option("--views", help="List the views instead of the tables.")] = False,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """List the tables or the views of a catalog."""
    import pyarrow as pa

    from floeberg.cli.output import Output
    from floeberg.sql.names import namespaces

    store = open_catalog(warehouse, catalog)
    top = tuple(namespace.split(".")) if namespace else ()
    if namespace and not store.namespace_exists(top):
        hint = messages.did_you_mean(namespace, map(".".join, namespaces(store._backend)))
        raise NoSuchNamespaceError(f"catalog {store.name!r} has no namespace {namespace!r}{hint}")
    column, list_names = ("view", store.list_views) if views else ("table", store.list_tables)
    names: list[str] = []
    for level in [top] * bool(top) + list(namespaces(store._backend, top)):
        with suppress(NoSuchNamespaceError):  # It was dropped after it was listed.
            names += map(".".join, list_names(level))
    Output(output_format, output).rows(pa.table({column: pa.array(sorted(names), pa.string())}))


def describe(
    table: TableOrPath,
    layout: Annotated[
        bool,
        Option("--layout", help="Show file sizes, skew and overlap, and advise what would help."),
    ] = False,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    relocate: Relocate = None,
) -> None:
    """Show a table's columns, partitioning, size and properties."""
    import pyarrow as pa

    from floeberg.cli.output import Output

    found = readable_table(table, warehouse, catalog, relocate)
    if layout:
        report = _layout(found, warehouse, catalog)
        shares = {"column": [*report.overlap], "overlap": [*report.overlap.values()]}
        rows = pa.table(shares, pa.schema({"column": pa.string(), "overlap": pa.float64()}))
        Output(output_format, output).summary(asdict(report), str(report), lambda: rows)
        return
    facts = _facts(found)
    Output(output_format, output).report(
        facts,
        lambda console: _draw_facts(console, facts),
        lambda: pa.Table.from_pylist(facts["columns"]),
    )


def _layout(table: Table, warehouse: str | None, catalog: str | None) -> LayoutReport:
    """The report, with commands that name the catalog. None can change a table given by path."""
    report, store = table.maintenance.layout(), table.catalog

    def in_catalog(command: str) -> str:
        options = map(hide_url_secrets, catalog_options(store, warehouse, catalog))
        return shlex.join([*shlex.split(command), *options])

    advice = (
        replace(each, commands=tuple(map(in_catalog, each.commands)) if store else ())
        for each in report.advice
    )
    return replace(report, advice=tuple(advice))


def _facts(table: Table) -> dict[str, Any]:
    from floeberg.spec.clustering import cluster_terms
    from floeberg.spec.transforms import describe as term

    schema, snapshot = table.schema(), table.current_snapshot()
    return {
        "table": ".".join(table.name()),
        "location": table.location(),
        "metadata_location": table.metadata_location,
        "format_version": table.format_version,
        "snapshot_id": snapshot.snapshot_id if snapshot else None,
        "records": _total(snapshot, "total-records"),
        "data_files": _total(snapshot, "total-data-files"),
        "delete_files": _total(snapshot, "total-delete-files"),
        "size": _total(snapshot, "total-files-size"),
        "snapshots": len(table.snapshots()),
        "folder_size": _folder_size(table),
        "partition_by": [term(f, schema) for f in table.spec().fields if f.transform != "void"],
        "sort_by": [f"{term(f, schema)} {f.direction}" for f in table.sort_order().fields],
        "cluster_by": cluster_terms(table.metadata),
        "identifier_fields": sorted(schema.identifier_field_names()),
        "columns": [
            {
                "id": f.field_id,
                "name": f.name,
                "type": str(f.field_type),
                "required": f.required,
                "doc": f.doc,
            }
            for f in schema.fields
        ],
        "properties": dict(sorted(table.properties.items())),
    }


def _folder_size(table: Table) -> int | None:
    """The size of a table's folder on the local disk. Listing an object store can take minutes."""
    import pyarrow.compute as pc

    if "://" in table.location().removeprefix("file://"):
        return None
    with suppress(StorageError):
        return int(pc.sum(table._state.storage.list(table.location())["size"]).as_py() or 0)
    return None


def _total(snapshot: Snapshot | None, key: str) -> int | None:
    """A count from a snapshot's summary, or None if the writer left it out or garbled it."""
    text = snapshot.summary.get(key, "") if snapshot else "0"
    return int(text) if text.isdecimal() else None


def _draw_facts(console: Console, facts: dict[str, Any]) -> None:
    from rich.table import Table as Grid

    from floeberg.cli.grid import plain
    from floeberg.scan.explain import size_text

    def section(title: str, rows: Sequence[tuple[str, ...]], first_style: str) -> None:
        grid = Grid.grid(padding=(0, 2))
        for index in range(max(map(len, rows), default=0)):
            grid.add_column(overflow="fold", style="" if index else first_style)
        for row in rows:
            grid.add_row(*map(plain, row))
        if rows:
            console.print(plain(title, "bold"), grid, "", sep="")

    held = [
        messages.counted(facts[key], noun)
        for key, noun in [
            ("records", "record"),
            ("data_files", "data file"),
            ("delete_files", "delete file"),
        ]
        if facts[key] or (key == "records" and facts[key] == 0)
    ] + ([size_text(facts["size"])] if facts["size"] else [])
    stored = "history and orphans too"
    if facts["folder_size"] is not None:
        stored = f"{size_text(facts['folder_size'])} with history and orphans"
    overview = {
        "Holds": ", ".join(held),
        "Stores": f"{stored}; see `floeberg du`",
        "Partitioned by": ", ".join(facts["partition_by"]),
        "Sorted by": ", ".join(facts["sort_by"]),
        "Clustered by": ", ".join(facts["cluster_by"]),
        "Identified by": ", ".join(facts["identifier_fields"]),
        "Snapshot": str(facts["snapshot_id"] or "none yet"),
        "Format version": str(facts["format_version"]),
        "Location": facts["location"],
    }
    section(facts["table"], [(key, value) for key, value in overview.items() if value], "dim")
    columns = [
        (c["name"], c["type"] + " not null" * c["required"], *filter(None, [c["doc"]]))
        for c in facts["columns"]
    ]
    section("Columns", columns, "cyan")
    short = [(k, v if len(v) <= 120 else f"{v[:60]}…") for k, v in facts["properties"].items()]
    section("Properties", short, "dim")


def history(
    table: TableOrPath,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    relocate: Relocate = None,
) -> None:
    """List a table's snapshots, newest first."""
    import pyarrow as pa

    from floeberg.cli.output import Output

    found = readable_table(table, warehouse, catalog, relocate)
    current = {s.snapshot_id for s in found.metadata.ancestors(found.current_snapshot())}
    newest_first = sorted(found.snapshots(), key=lambda s: (s.timestamp_ms, s.sequence_number))[
        ::-1
    ]
    rows = [
        {
            "snapshot_id": snapshot.snapshot_id,
            "committed_at": snapshot.timestamp_ms,
            "operation": snapshot.operation,
            "added_records": _total(snapshot, "added-records") or 0,
            "deleted_records": _total(snapshot, "deleted-records") or 0,
            "total_records": _total(snapshot, "total-records"),
            "refs": [
                n for n, ref in found.refs().items() if ref.snapshot_id == snapshot.snapshot_id
            ],
            "is_current_ancestor": snapshot.snapshot_id in current,
            "parent_id": snapshot.parent_snapshot_id,
        }
        for snapshot in newest_first
    ]
    out = Output(output_format, output)
    if out.is_screen:
        types = {"snapshot": "int64", "committed (UTC)": pa.timestamp("s"), "operation": "string"}
        types |= {"records": "int64", "refs": "string"}
        rows = [dict(zip(types, _for_screen(row), strict=True)) for row in rows]
    else:
        types = {"snapshot_id": "int64", "committed_at": pa.timestamp("ms", "UTC")}
        types |= {"operation": "string", "added_records": "int64", "deleted_records": "int64"}
        types |= {"total_records": "int64", "refs": pa.list_(pa.string())}
        types |= {"is_current_ancestor": "bool", "parent_id": "int64"}
    out.rows(pa.Table.from_pylist(rows, pa.schema(types)))


def _for_screen(row: dict[str, Any]) -> tuple[Any, ...]:
    refs = ", ".join(row["refs"]) or ("" if row["is_current_ancestor"] else "(not on main)")
    seconds = row["committed_at"] // 1000
    return row["snapshot_id"], seconds, row["operation"], row["total_records"], refs


def files(
    table: TableOrPath,
    where: Where = None,
    snapshot: SnapshotId = None,
    ref: Ref = None,
    as_of: AsOf = None,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    relocate: Relocate = None,
) -> None:
    """List the data files of a table, or those that a filter must read."""
    from floeberg.cli.output import Output

    found = readable_table(table, warehouse, catalog, relocate)
    with messages.progress(after=0.5):
        scan = found.scan(all_of(where), snapshot_id=snapshot, ref=ref, as_of=as_of)
        plan = scan.plan_files().to_arrow()
    out = Output(output_format, output)
    out.rows(_files_for_screen(plan, found.location()) if out.is_screen else plan)


def _files_for_screen(plan: pa.Table, location: str) -> pa.Table:
    """The plan's files, in the few columns that suit a terminal.

    The path comes last, since it may be shortened. It is relative to the table's folder, and is
    percent-decoded so that partition values can be read.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    columns = {"rows": plan["record_count"], "bytes": plan["file_size_in_bytes"]}
    deletes = pc.list_value_length(plan["delete_files"])
    if pc.sum(deletes).as_py():
        columns["deletes"] = deletes
    paths = pc.replace_substring(plan["file_path"], f"{location}/", "", max_replacements=1)
    names = pa.array([unquote(path) for path in paths.to_pylist()], pa.string())
    return pa.table(columns | {"file": names})
