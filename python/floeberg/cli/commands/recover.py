"""The commands `restore` and `publish`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from floeberg.cli import messages
from floeberg.cli.locate import snapshot_at, writable_table
from floeberg.cli.options import POINT, CatalogName, OutputFormat, TableName, Warehouse, Yes, age


def restore(
    table: TableName,
    point: Annotated[str, Argument(metavar="POINT", help=f"What to restore, which is {POINT}.")],
    branch: Annotated[str, Option(metavar="NAME", help="Change this branch.")] = "main",
    yes: Yes = False,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Bring back earlier rows and columns, as a new commit."""
    from floeberg.cli.output import Output

    out, found = Output(output_format, None), writable_table(table, warehouse, catalog)
    target = snapshot_at(found, point, branch).snapshot_id
    messages.confirm(f"take {table} back to {point}, when it had snapshot {target}", yes)
    # The columns may have changed between that snapshot and a time.
    is_time = branch == "main" and point not in found.refs() and point != str(target)
    time = point if (ago := age(point)) is None else ago
    result = found.restore(time if is_time else target, branch=branch)
    out.done(asdict(result), f"Restored {table} to {point}, with the rows of snapshot {target}.")


def publish(
    table: TableName,
    branch: Annotated[str, Argument(metavar="BRANCH", help="The branch to publish.")],
    to: Annotated[str, Option(metavar="NAME", help="Land it on this branch.")] = "main",
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Land a branch's changes on main, even if main has moved."""
    from floeberg.cli.output import Output

    out = Output(output_format, None)
    result = writable_table(table, warehouse, catalog).publish(branch, to=to)
    done = f"Published {branch} on {to}, which is now at snapshot {result.snapshot_id}."
    out.done(asdict(result), done if result.snapshot_id else f"{to} already has all of {branch}.")
