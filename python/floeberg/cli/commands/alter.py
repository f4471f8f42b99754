"""The command `alter`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from floeberg.cli import messages
from floeberg.cli.locate import writable_table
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
    from floeberg import Schema

Many = list[str] | None


def _option(panel: str, text: str, metavar: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


def alter(
    table: TableName,
    add_column: Annotated[
        Many,
        _option("Columns", "Add a column. The name a.b adds a field to the struct a.", "NAME=TYPE"),
    ] = None,
    drop_column: Annotated[Many, _option("Columns", "Drop a column.", "NAME")] = None,
    rename_column: Annotated[Many, _option("Columns", "Rename a column.", "OLD=NEW")] = None,
    set_type: Annotated[
        Many, _option("Columns", "Widen a column, such as from int to long.", "NAME=TYPE")
    ] = None,
    make_optional: Annotated[Many, _option("Columns", "Allow nulls in a column.", "NAME")] = None,
    add_partition: Annotated[
        Many, _option("Partitioning", "Also partition new files by this, such as hour(ts).", "TERM")
    ] = None,
    drop_partition: Annotated[
        Many, _option("Partitioning", "Stop partitioning new files by this.", "TERM")
    ] = None,
    set_: Annotated[
        Many,
        _option(
            "Properties", "Set a property. format-version upgrades the table.", "KEY=VALUE", "--set"
        ),
    ] = None,
    unset: Annotated[
        Many, _option("Properties", "Remove a property, so that its default applies.", "KEY")
    ] = None,
    yes: Yes = False,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Change columns, partitioning and properties in one commit.

    No data file is rewritten.
    """
    from floeberg.cli.output import Output

    added, renamed = pairs(add_column, "--add-column"), pairs(rename_column, "--rename-column")
    retyped, properties = pairs(set_type, "--set-type"), pairs(set_, "--set")
    of_columns = added or drop_column or renamed or retyped or make_optional
    if not (of_columns or add_partition or drop_partition or properties or unset):
        raise BadParameter("say what to change; `floeberg alter --help` lists the ways")
    out, found = Output(output_format, None), writable_table(table, warehouse, catalog)
    before = found.metadata_location
    for key in unset or ():
        if key not in found.properties:
            hint = messages.did_you_mean(key, found.properties)
            raise InvalidArgumentError(f"table {table!r} has no property {key!r}{hint}")
    # This order lets one command drop a column and its partition field, or add both.
    with found.transaction() as change:
        change.set_properties(properties).remove_properties(*unset or ())
        with change.update_spec() as spec:
            for term in terms(drop_partition) or ():
                spec.remove_field(term)
        with change.update_schema() as columns:
            for name in drop_column or ():
                columns.delete_column(name)
            for name, new_name in renamed.items():
                columns.rename_column(name, new_name)
            for name, kind in added.items():
                columns.add_column(_new_path(found.schema(), name), kind)
            for name, kind in retyped.items():
                columns.update_column(name, kind)
            for name in make_optional or ():
                columns.make_column_optional(name)
        with change.update_spec() as spec:
            for term in terms(add_partition) or ():
                spec.add_field(term)
        if drop_column:
            messages.confirm(f"drop {', '.join(drop_column)} from {table}", yes)
    changed = found.metadata_location != before
    facts = {"table": table, "changed": changed, "metadata_location": found.metadata_location}
    sentence = f"Altered {table}." if changed else f"{table} was already so."
    out.done(facts, sentence)


def _new_path(schema: Schema, name: str) -> tuple[str, ...]:
    """The path of a new column. `a.b` is a field of struct `a`, unless it is in double quotes."""
    if len(name) > 2 and name[0] == name[-1] == '"':
        return (name[1:-1],)
    parent, dot, own = name.rpartition(".")
    return (*(field.name for field in schema.find_path(parent)), own) if dot else (name,)
