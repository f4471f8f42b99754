"""The command `du`."""

from __future__ import annotations

from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from floeberg.cli import messages
from floeberg.cli.batch import Batch, table_or_batch
from floeberg.cli.locate import is_path, readable_table
from floeberg.cli.options import CatalogName, OutputFile, OutputFormat, Relocate, Warehouse
from floeberg.errors import FloebergError

if TYPE_CHECKING:
    import pyarrow as pa

    from floeberg import Catalog, Table
    from floeberg.cli.output import Output
    from floeberg.maintenance import UsageReport

_COMMANDS = {
    "maintenance.run()": "floeberg maintain TABLE",
    "expire_snapshots(retain_last=1)": "floeberg maintain TABLE expire --retain-last 1",
    "remove_orphans()": "floeberg maintain TABLE orphans",
}
_PARTS = ("live", "historical", "metadata", "orphan", "total")


def du(
    name: Annotated[
        str | None,
        Argument(
            metavar="[TABLE]",
            help="A table's name or folder, or a namespace. The default is every table.",
        ),
    ] = None,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    relocate: Relocate = None,
) -> None:
    """Show how much storage tables take, and what would free it."""
    from floeberg.cli.output import Output

    out, table = Output(output_format, output), None
    if name is not None and (relocate or is_path(name, warehouse, catalog)):
        table = readable_table(name, warehouse, catalog, relocate)
    found = table or table_or_batch(name, name is None, warehouse, catalog)
    if isinstance(found, Batch):
        _of_several(found, name, out)
        return
    with messages.progress(after=0.5):
        report = found.maintenance.usage()
    out.summary(_facts(report), as_commands(report), lambda: _rows([report]))


def as_commands(report: UsageReport, table: str | None = None) -> str:
    """The report's text, with commands in place of the methods that would free storage."""
    text = str(report)
    for method, command in _COMMANDS.items():
        text = text.replace(
            method, command.replace("TABLE", messages.visible(table or report.table))
        )
    return text


def _of_several(batch: Batch, namespace: str | None, out: Output) -> None:
    from floeberg.maintenance import UsageReport
    from floeberg.scan.explain import size_text

    reports: list[UsageReport] = []
    tables: list[Table] = []

    def measure(table: Table) -> None:
        tables.append(table)
        reports.append(table.maintenance.usage())

    with messages.progress(after=0.5):
        batch.each(measure)
    reports.sort(key=lambda report: -report.total_bytes)
    counts = [
        field.name for field in fields(UsageReport) if field.name.endswith(("bytes", "files"))
    ]
    sums: dict[str, Any] = {key: sum(getattr(each, key) for each in reports) for key in counts}
    total = UsageReport(namespace or "all tables", **sums)
    facts = _facts(total) | {"tables": [*map(_facts, reports)]}
    text = as_commands(total, namespace or "--all")
    if namespace is None and (unlisted := _unlisted_bytes(batch.store, tables)):
        facts["unlisted_bytes"] = unlisted
        text += (
            f"\nThe warehouse's folder holds {size_text(unlisted)} more that is in no table's "
            "folder, such as the catalog's database and the files of dropped tables"
        )
    lines = [("table", *_PARTS)] + [
        (messages.visible(each.table), *(size_text(getattr(each, f"{p}_bytes")) for p in _PARTS))
        for each in reports
    ]
    width = max(len(table) for table, *_ in lines)
    grid = [table.ljust(width) + "".join(f"{s:>12}" for s in sizes) for table, *sizes in lines]
    out.summary(facts, "\n".join([*grid, "", text]), lambda: _rows(reports))
    if missing := len(batch.names) - len(reports):
        raise FloebergError(f"{messages.counted(missing, 'table')} could not be measured")


def _unlisted_bytes(catalog: Catalog, tables: list[Table]) -> int:
    """The size of the files in a local warehouse that are in none of the tables' folders."""
    import pyarrow.compute as pc

    from floeberg.storage import open_storage

    def size_of(folder: str) -> int:
        return int(pc.sum(open_storage({}).list(folder)["size"]).as_py() or 0)

    def resolved(location: str) -> Path:
        return Path(location.removeprefix("file://")).expanduser().resolve()

    warehouse = catalog.properties.get("warehouse", "")
    if (
        "://" in warehouse.removeprefix("file://")
        or not (resolved(warehouse) / "catalog.db").exists()
    ):
        return 0
    root, folders = resolved(warehouse), {resolved(table.location()) for table in tables}
    inside = [at for at in folders if at.is_relative_to(root) and folders.isdisjoint(at.parents)]
    return max(0, size_of(str(root)) - sum(size_of(str(folder)) for folder in inside))


def _facts(report: UsageReport) -> dict[str, Any]:
    return {"table": report.table, "total_bytes": report.total_bytes, **asdict(report)}


def _rows(reports: list[UsageReport]) -> pa.Table:
    import pyarrow as pa

    from floeberg.maintenance import UsageReport

    names = ["table", "total_bytes", *(field.name for field in fields(UsageReport)[1:])]
    types = {name: pa.string() if name in ("table", "obstacle") else pa.int64() for name in names}
    return pa.Table.from_pylist([*map(_facts, reports)], pa.schema(types))
