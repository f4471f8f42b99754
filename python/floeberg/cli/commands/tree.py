"""The command `tree`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from floeberg.cli.locate import readable_table
from floeberg.cli.messages import counted, progress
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

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.console import Console
    from rich.text import Text
    from rich.tree import Tree

_Facts = dict[str, Any]
_SHOWN = 6
_NAME_WIDTH = 26


def tree(
    table: TableOrPath,
    where: Where = None,
    everything: Annotated[bool, Option("--all", help="List every manifest and file.")] = False,
    snapshot: SnapshotId = None,
    ref: Ref = None,
    as_of: AsOf = None,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    relocate: Relocate = None,
) -> None:
    """Draw a table's metadata, manifests and files, and what a filter skips."""
    import msgspec

    from floeberg.cli.output import Output
    from floeberg.filters import to_steps
    from floeberg.scan.time_travel import choose

    out = Output(output_format, output)
    state = readable_table(table, warehouse, catalog, relocate)._state
    chosen, schema_id = choose(state, snapshot, ref, as_of)
    bound = state.files.filter(to_steps(all_of(where)), schema_id)
    most = _SHOWN if out.is_drawn and not everything else 2**62
    with progress(after=0.5):
        outline = state.files.outline(chosen.to_json(), bound, most) if chosen else b"[]"
    facts = {
        "table": state.name,
        "metadata_location": state.metadata_location,
        "snapshot_id": chosen.snapshot_id if chosen else None,
        "operation": chosen.operation if chosen else None,
        "manifest_list": chosen.manifest_list if chosen else None,
        "manifests": msgspec.json.decode(outline),
    }
    out.report(
        facts, lambda console: _draw(console, facts, bool(where), most), lambda: _rows(facts)
    )


def _rows(facts: _Facts) -> pa.Table:
    """A row for each file, and one for each manifest that the filter skips."""
    import pyarrow as pa

    rows = [
        {"manifest": manifest["path"], **file}
        for manifest in facts["manifests"]
        for file in manifest["files"] or [{"fate": "skipped_by_manifest"}]
    ]
    types = dict.fromkeys(("manifest", "path", "partition", "fate"), "string")
    return pa.Table.from_pylist(rows, pa.schema(types | {"records": "int64", "size": "int64"}))


def _draw(console: Console, facts: _Facts, is_filtered: bool, most: int) -> None:
    from rich.tree import Tree

    from floeberg.cli.grid import plain

    def line(kind: str, name: str, detail: str = "", *, skipped: bool = False) -> Text:
        mark = ("✗ " if skipped else "✓ ") * (is_filtered and kind != "")
        text = plain(mark, "red" if skipped else "green") + plain(f"{kind} ".lstrip(), "bold")
        text += plain(name) + plain(detail and f"  {detail}", "dim")
        text.stylize("dim" * skipped)
        return text

    root = Tree(plain(facts["table"], "bold"), guide_style="dim")
    node = root.add(line("", f"metadata {_short(facts['metadata_location'], 60)}"))
    manifests = sorted(facts["manifests"], key=lambda m: (not _to_read(m), m["skipped"]))
    if facts["snapshot_id"] is None:
        node.add(line("", "no snapshot yet"))
    else:
        detail = f"{facts['operation']}, {counted(len(manifests), 'manifest')}"
        node = node.add(line("", f"snapshot {facts['snapshot_id']}", detail))
    for manifest in manifests[:most]:
        _add_manifest(node, manifest, line)
    if rest := manifests[most:]:
        skipped = sum(manifest["skipped"] for manifest in rest)
        detail = f"{skipped:,} not opened" if skipped else ""
        node.add(line("", f"… {counted(len(rest), 'more manifest')}", detail))
    console.print(root)
    if is_filtered:
        data = [manifest for manifest in manifests if not manifest["holds_deletes"]]
        files = sum(manifest["live_files"] or 0 for manifest in data)
        opened = sum(not manifest["skipped"] for manifest in data)
        console.print(
            f"Opens {opened:,} of {counted(len(data), 'data manifest')}, and reads "
            f"{sum(map(_to_read, data)):,} of {counted(files, 'data file')}."
        )


def _add_manifest(parent: Tree, manifest: _Facts, line: Callable[..., Text]) -> None:
    from floeberg.scan.explain import size_text

    live, deletes = manifest["live_files"], manifest["holds_deletes"]
    detail = "" if live is None else counted(live, "delete file" if deletes else "file")
    if manifest["skipped"]:
        detail = f"{detail}, not opened".lstrip(", ")
    node = parent.add(
        line("manifest", _short(manifest["path"]), detail, skipped=manifest["skipped"])
    )
    hidden = {fate: manifest[fate] for fate in ("skipped_by_partition", "skipped_by_statistics")}
    hidden["read"] = _to_read(manifest)
    for file in manifest["files"]:
        hidden[file["fate"]] -= 1
        skipped = file["fate"] != "read"
        held = f"{counted(file['records'], 'row')}, {size_text(file['size'])}"
        detail = file["fate"].replace("_", " ") if skipped else held
        name = f"{file['partition']}/…" if file["partition"] else _short(file["path"])
        node.add(line("deletes" if deletes else "file", name, detail, skipped=skipped))
    for fate, count in sorted(hidden.items()):
        if count:
            detail = "" if fate == "read" else fate.replace("_", " ")
            node.add(line("", f"… {counted(count, 'more file')}", detail))


def _to_read(manifest: _Facts) -> int:
    skipped = manifest["skipped_by_partition"] + manifest["skipped_by_statistics"]
    return 0 if manifest["skipped"] else int(manifest["live_files"] - skipped)


def _short(location: str, width: int = _NAME_WIDTH) -> str:
    """A file's name, shortened in the middle, where most names have a uuid."""
    name = location.rpartition("/")[2]
    return name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width // 2 :]}"
