"""Puts a table's files in a new place, and works out the metadata that describes them there."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.spec import counters
from floeberg.spec.metadata import Snapshot, TableMetadata, now_ms


class Paths(msgspec.Struct, frozen=True):
    """The mapping from the locations that a table records to the new ones."""

    old: str = msgspec.field(name="from")
    """The folder whose files get new locations."""
    new: str = msgspec.field(name="to")
    """The folder that takes its place."""
    table: str
    """The table's new location."""
    in_place: bool
    """Whether the files are in `new` already. If not, all are copied, also those outside `old`."""
    tag: str
    """Goes into the name of each rewritten file. It must differ for each mapping."""


class Written(msgspec.Struct, frozen=True):
    """What the core wrote."""

    copied_files: int
    rewritten_files: int
    bytes: int


class _Moved(msgspec.Struct, frozen=True):
    manifest_list: str | None
    manifests: tuple[str, ...] | None
    growth: dict[str, int]


class _Outcome(msgspec.Struct, frozen=True):
    snapshots: list[_Moved | None]
    statistics: list[str]
    written: Written


def transfer(
    source: TableState,
    storage: _native.Storage,
    paths: Paths,
    committed: TableMetadata | None = None,
) -> tuple[TableMetadata, Written]:
    """Write what the new place lacks, and return the table's metadata for that place.

    `committed` is what an earlier transfer left there. The result has no metadata log and no
    planning index, because those files hold the old locations. Its other properties are unchanged.
    """
    table = source.metadata
    statistics = [*table.statistics, *table.partition_statistics]
    request = {
        "paths": paths,
        "snapshots": table.snapshots,
        "statistics": [(s["statistics-path"], s.get("file-size-in-bytes", 0)) for s in statistics],
        "committed": committed.snapshots if committed else (),
        "heads": [ref.snapshot_id for ref in committed.refs.values()] if committed else (),
    }
    reply = _native.transfer_files(source.files, storage, msgspec.json.encode(request))
    outcome = msgspec.json.decode(reply, type=_Outcome)
    snapshots = (
        _snapshot(old, moved) if moved else (committed or table).require_snapshot(old.snapshot_id)
        for old, moved in zip(table.snapshots, outcome.snapshots, strict=True)
    )
    files: list[dict[str, Any]] = [
        old | {"statistics-path": path}
        for old, path in zip(statistics, outcome.statistics, strict=True)
    ]
    moved_table = replace(
        table,
        location=paths.table,
        last_updated_ms=max(now_ms(), counters.last_updated_ms(table) + 1),
        properties=without(table.properties, _native.INDEX_LOCATION_PROPERTY),
        snapshots=tuple(snapshots),
        metadata_log=(),
        statistics=tuple(files[: len(table.statistics)]),
        partition_statistics=tuple(files[len(table.statistics) :]),
    )
    return moved_table, outcome.written


def without(properties: Mapping[str, str], *keys: str) -> dict[str, str]:
    return {key: value for key, value in properties.items() if key not in keys}


def _snapshot(old: Snapshot, moved: _Moved) -> Snapshot:
    sizes = {
        key: str(max(0, int(old.summary[key]) + growth))
        for key, growth in moved.growth.items()
        if old.summary.get(key, "").isdecimal()
    }
    return replace(
        old,
        manifest_list=moved.manifest_list,
        manifests=moved.manifests,
        summary=old.summary | sizes,
    )
