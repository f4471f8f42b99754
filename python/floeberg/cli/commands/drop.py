"""`drop`."""

from floeberg.cli import messages
from floeberg.cli.locate import check_is_name, load_table, open_catalog
from floeberg.cli.options import CatalogName, OutputFormat, TableName, Warehouse, Yes
from floeberg.errors import CorruptFileError, NoSuchFileError


def drop(
    table: TableName,
    yes: Yes = False,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Remove a table from its catalog. Its files stay."""
    from floeberg.cli.output import Output

    check_is_name(table, warehouse, catalog)
    store = open_catalog(warehouse, catalog)
    try:
        location = load_table(store, table).metadata_location
    except (CorruptFileError, NoSuchFileError):  # a broken table is one that people drop
        location = None
    messages.confirm(f"drop the table {table}", yes)
    store.drop_table(table)
    sentence = f"Dropped {table}." + (f" Its last metadata is {location}" if location else "")
    Output(output_format, None).done({"table": table, "metadata_location": location}, sentence)
