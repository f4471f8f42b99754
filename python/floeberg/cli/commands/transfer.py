"""The commands `relocate` and `copy`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from floeberg.cli import messages
from floeberg.cli.locate import check_is_name, load_table, open_catalog
from floeberg.cli.options import CatalogName, OutputFormat, Warehouse
from floeberg.errors import FloebergError, InvalidArgumentError

if TYPE_CHECKING:
    from floeberg import Catalog
    from floeberg.catalog.state import Identifier, Kind


def relocate(
    output_format: OutputFormat = None, warehouse: Warehouse = None, catalog: CatalogName = None
) -> None:
    """Make a warehouse that was moved or copied writable in its new place."""
    from floeberg.cli.output import Output

    out, store = Output(output_format, None), open_catalog(warehouse, catalog)
    with messages.progress():
        report = store.relocate()
    changed = {"table": report.tables, "view": report.views, "namespace": report.namespaces}
    counts = ", ".join(
        messages.counted(len(names), noun) for noun, names in changed.items() if names
    )
    out.done(asdict(report), f"Relocated {counts}." if counts else "Nothing needs to be relocated.")


def copy(
    source: Annotated[
        str | None,
        Argument(metavar="NAME", help="A table or a namespace. The default is everything."),
    ] = None,
    to: Annotated[
        str | None, Option(metavar="DIR", help="Copy to the embedded catalog in this folder.")
    ] = None,
    to_catalog: Annotated[
        str | None, Option(metavar="NAME", help="Copy to this catalog from the configuration.")
    ] = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="Give the table or namespace this name there."),
    ] = None,
    no_history: Annotated[
        bool, Option("--no-history", help="Copy only the current snapshot of each table.")
    ] = False,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Copy or back up a table, a namespace or everything. A repeat copies only what is new."""
    from floeberg.cli.output import Output

    if not (to or to_catalog):
        raise InvalidArgumentError("say where the copy goes, with --to or --to-catalog")
    if to and "://" in to and not to_catalog:
        raise InvalidArgumentError(
            "--to takes a local folder; to copy to an object store, configure a catalog whose "
            "warehouse is there, and name it with --to-catalog"
        )
    if source:
        check_is_name(source, warehouse, catalog)
    out, store = Output(output_format, None), open_catalog(warehouse, catalog)
    target = open_catalog(to, to_catalog, create=True)
    facts: dict[str, list[Any]] = {"tables": [], "views": [], "failed": []}
    lines, things = [], _things(store, source, target, name)
    for kind, old, new in things:
        try:
            with messages.progress():
                fact, line = _copy_one(store, kind, old, target, new, not no_history)
        except FloebergError as error:
            if len(things) == 1:
                raise
            messages.error(f"{'.'.join(old)}: {error}")
            facts["failed"].append(".".join(old))
            continue
        facts[f"{kind}s"].append(fact)
        lines.append(line)
    out.done(facts, "\n".join(lines) or "Nothing was copied.")
    if facts["failed"]:
        raise Exit(1)


def _things(
    store: "Catalog", source: str | None, target: "Catalog", name: str | None
) -> "list[tuple[Kind, Identifier, Identifier]]":
    """The tables and views to copy, each with its new name. A table goes before a namespace."""
    from floeberg.catalog.names import namespace_of, table_of
    from floeberg.transfer.namespaces import prepare_copies

    parts = namespace_of(source or "")
    is_table = len(parts) > 1 and store.table_exists(parts)
    if source and (is_table or not store.namespace_exists(parts)):
        if len(parts) == 1:
            store.load_namespace_properties(parts)
        if not is_table and store.view_exists(parts):
            return [("view", parts, table_of(name or parts))]
        return [("table", load_table(store, source).name(), table_of(name or parts))]
    return [*prepare_copies(store._backend, parts, target._backend, namespace_of(name or parts))]


def _copy_one(
    store: "Catalog",
    kind: "Kind",
    old: "Identifier",
    target: "Catalog",
    new: "Identifier",
    history: bool,
) -> tuple[dict[str, Any], str]:
    from floeberg.scan.explain import size_text
    from floeberg.transfer.namespaces import copy_view

    name = ".".join(old)
    if kind == "view":
        changed = copy_view(store._backend, old, target._backend, new)
        fact = {"view": name, "target": ".".join(new), "changed": changed}
        return fact, f"Copied the view {name}." if changed else f"The copy of {name} is up to date."
    report = store.copy_table(old, target, name=new, history=history)
    if not report.changed:
        return asdict(report), f"The copy of {name} is up to date."
    snapshots = messages.counted(report.new_snapshots, "snapshot")
    files = messages.counted(report.copied_files + report.rewritten_files, "file")
    return asdict(
        report
    ), f"Copied {name}: {snapshots}, {files}, {size_text(report.written_bytes)}."
