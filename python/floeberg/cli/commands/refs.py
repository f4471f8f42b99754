"""The commands `tag`, `branch` and `rollback`."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from floeberg.cli import messages
from floeberg.cli.locate import commits_of, readable_table, snapshot_at, writable_table
from floeberg.cli.options import (
    POINT,
    CatalogName,
    OutputFormat,
    TableName,
    TableOrPath,
    Warehouse,
    Yes,
)
from floeberg.errors import CommitConflictError, NoSuchSnapshotError

if TYPE_CHECKING:
    from floeberg import Snapshot, Table
    from floeberg.cli.output import Output

RefName = Annotated[
    str | None,
    Argument(metavar="[NAME]", help="The name to create or change. Without it, all are listed."),
]
At = Annotated[str, Option(metavar="POINT", help=f"Create it at this point, which is {POINT}.")]
Delete = Annotated[bool, Option("--delete", "-d", help="Remove NAME instead of creating it.")]


def tag(
    table: TableOrPath,
    name: RefName = None,
    at: At = "main",
    delete: Delete = False,
    yes: Yes = False,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """List, create or remove tags."""
    from floeberg.cli.output import Output

    out = Output(output_format, None)
    if name is None:
        _list(readable_table(table, warehouse, catalog), "tag", delete or at != "main", out)
        return
    found = writable_table(table, warehouse, catalog)
    if delete:
        snapshot_id = _confirm_removal(found, "tag", name, yes)
        found.manage_snapshots().remove_tag(name).commit()
    else:
        snapshot_id = snapshot_at(found, at).snapshot_id
        found.manage_snapshots().create_tag(snapshot_id, name).commit()
    _done("Removed" if delete else "Created", "tag", name, snapshot_id, out)


def branch(
    table: TableOrPath,
    name: RefName = None,
    at: At = "main",
    fast_forward: Annotated[
        str | None, Option(metavar="REF", help="Move the branch up to this branch or tag.")
    ] = None,
    delete: Delete = False,
    yes: Yes = False,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """List, create, fast-forward or remove branches."""
    from floeberg.cli.output import Output

    out = Output(output_format, None)
    if name is None:
        wants_name = delete or fast_forward is not None or at != "main"
        _list(readable_table(table, warehouse, catalog), "branch", wants_name, out)
        return
    if delete and fast_forward:
        raise BadParameter("give either --delete or --fast-forward")
    found = writable_table(table, warehouse, catalog)
    if delete:
        verb, snapshot_id = "Removed", _confirm_removal(found, "branch", name, yes)
        found.manage_snapshots().remove_branch(name).commit()
    elif fast_forward:
        found.manage_snapshots().fast_forward_branch(name, fast_forward).commit()
        verb, snapshot_id = "Moved", found.refs()[name].snapshot_id
    else:
        start = None if at == "main" else snapshot_at(found, at).snapshot_id
        found.manage_snapshots().create_branch(start, name).commit()
        verb, snapshot_id = "Created", found.refs()[name].snapshot_id
    _done(verb, "branch", name, snapshot_id, out)


def rollback(
    table: TableName,
    to: Annotated[
        str | None, Argument(metavar="[POINT]", help=f"The point to go back to, which is {POINT}.")
    ] = None,
    branch: Annotated[str, Option(metavar="NAME", help="Roll back this branch.")] = "main",
    yes: Yes = False,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Roll a table back to an earlier snapshot.

    Without POINT, it undoes the last commit.
    """
    from floeberg.cli.output import Output

    out = Output(output_format, None)
    found = writable_table(table, warehouse, catalog)
    head = snapshot_at(found, branch)
    if to is not None:
        target = snapshot_at(found, to, branch)
    elif previous := next(islice(commits_of(found, branch), 1, None), None):
        target = previous[0]
    else:
        raise NoSuchSnapshotError(f"branch {branch!r} of {table} has no earlier commit")
    effect = _effect_of_rollback(found, branch, target)
    messages.confirm(f"take {branch} of {table} to snapshot {target.snapshot_id}, {effect}", yes)
    if snapshot_at(found.refresh(), branch).snapshot_id != head.snapshot_id:
        raise CommitConflictError(f"{branch} of {table} has moved meanwhile; nothing was changed")
    found.manage_snapshots().replace_branch(target.snapshot_id, branch).commit()
    _done("Moved", "branch", branch, target.snapshot_id, out)


def _effect_of_rollback(table: Table, branch: str, target: Snapshot) -> str:
    if target in table.metadata.ancestors(snapshot_at(table, branch)):
        for later, commit in enumerate(commits_of(table, branch)):
            if target == commit[0]:
                return f"undoing {messages.counted(later, 'commit')}"
            if target in commit:
                whole = f"{messages.counted(later, 'commit')} and " if later else ""
                return f"undoing {whole}a part of a commit"
    return "which is not one of its ancestors"


def _confirm_removal(table: Table, kind: str, name: str, yes: bool) -> int:
    refs = {key: ref for key, ref in table.refs().items() if ref.type == kind}
    dotted = ".".join(table.name())
    if name not in refs:
        hint = messages.did_you_mean(name, refs)
        raise NoSuchSnapshotError(f"table {dotted!r} has no {kind} {name!r}{hint}")
    messages.confirm(f"remove the {kind} {name} of {dotted}", yes)
    return refs[name].snapshot_id


def _list(table: Table, kind: str, wants_name: bool, out: Output) -> None:
    import pyarrow as pa

    if wants_name:
        raise BadParameter(f"name the {kind}")
    heads = {n: table.snapshot_by_name(n) for n, ref in table.refs().items() if ref.type == kind}
    rows = [
        {"name": name, "snapshot_id": head.snapshot_id, "committed_at": head.timestamp_ms}
        for name, head in sorted(heads.items())
        if head
    ]
    types = {"name": "string", "snapshot_id": "int64", "committed_at": pa.timestamp("ms", "UTC")}
    out.rows(pa.Table.from_pylist(rows, pa.schema(types)))


def _done(verb: str, kind: str, name: str, snapshot_id: int, out: Output) -> None:
    where = {"Created": " at", "Moved": " to", "Removed": ", which was at"}[verb]
    sentence = f"{verb} the {kind} {name}{where} snapshot {snapshot_id}."
    out.done({kind: name, "snapshot_id": snapshot_id}, sentence)
