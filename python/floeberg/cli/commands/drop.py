"""The command `drop`."""

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from floeberg.cli import messages
from floeberg.cli.commands.maintain import check_deleted
from floeberg.cli.locate import catalog_options, check_is_name, load_table, open_catalog
from floeberg.cli.options import CatalogName, OutputFormat, TableName, Warehouse, Yes
from floeberg.errors import CorruptFileError, NoSuchFileError, hide_url_secrets

if TYPE_CHECKING:
    from floeberg import Catalog


def drop(
    table: TableName,
    purge: Annotated[bool, Option("--purge", help="Delete its files too.")] = False,
    yes: Yes = False,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Remove a table from its catalog. Its files stay, unless --purge is given."""
    from floeberg.cli.output import Output

    check_is_name(table, warehouse, catalog)
    out, store = Output(output_format, None), open_catalog(warehouse, catalog)
    try:
        location = load_table(store, table).metadata_location
    except (CorruptFileError, NoSuchFileError):  # A damaged table can be dropped too.
        location = None
    if purge:
        messages.confirm(f"drop the table {table} and delete its files, for good", yes)
        with messages.progress():
            report = store.purge_table(table)
        files = messages.counted(report.deleted_files, "file")
        out.done(asdict(report), f"Dropped {table} and deleted {files}.")
        check_deleted(report)
        return
    messages.confirm(f"drop the table {table}", yes)
    store.drop_table(table)
    undo = location and _register_command(store, table, location, warehouse, catalog)
    text = f"Dropped {table}." + (f" To undo this, run:\n{undo}" if undo else "")
    out.summary({"table": table, "metadata_location": location, "undo": undo}, text)


def _register_command(
    store: "Catalog", table: str, location: str, warehouse: str | None, catalog: str | None
) -> str:
    """The shell command that brings a dropped table back, from any folder."""
    words = ["floeberg", "register", *catalog_options(store, warehouse, catalog)]
    words += ["--"] * table.startswith("-") + [table, location]
    return shlex.join(map(hide_url_secrets, words))
