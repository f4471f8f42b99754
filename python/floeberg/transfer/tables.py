"""Copies one table to another catalog, or brings an earlier copy up to date.

All files are written first, and one commit then shows them. So a copy that fails or is killed
leaves the target as it was, and the next one finds its files again.
"""

import dataclasses
import logging
import uuid
from collections import Counter
from contextlib import suppress

from msgspec.structs import replace

from floeberg._native import INDEX_LOCATION_PROPERTY
from floeberg.catalog.backend import Backend
from floeberg.catalog.metastore import MetastoreBackend, metadata_file
from floeberg.catalog.names import dotted
from floeberg.catalog.new_namespaces import NewNamespaces
from floeberg.catalog.state import Identifier, TableState
from floeberg.catalog.store import has_lost_snapshots, reload
from floeberg.commit.loaded_files import copy_record
from floeberg.errors import (
    CommitConflictError,
    NoSuchFileError,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from floeberg.spec.apply import log_previous
from floeberg.spec.codec import encode_metadata
from floeberg.spec.metadata import MAIN, TableMetadata
from floeberg.spec.properties import FOLDER_PROPERTIES
from floeberg.transfer import marks
from floeberg.transfer.catching_up import catch_up
from floeberg.transfer.files import Paths, transfer, without
from floeberg.transfer.folders import claim_file, stage_copy
from floeberg.transfer.reports import CopyReport

_LOG = logging.getLogger(__name__)
_ATTEMPTS = 10


def copy_table(
    catalog: Backend, identifier: Identifier, to: Backend, name: Identifier, *, history: bool
) -> CopyReport:
    """Copy a table, and start again if it expires snapshots or another copy commits meanwhile."""
    totals: Counter[str] = Counter()
    for _ in range(_ATTEMPTS):
        # The target is loaded first, so that a slow copy cannot put an older version over a newer.
        existing = _existing(to, name)
        source = catalog.load(identifier)
        try:
            return _attempt(source if history else _latest_only(source), to, name, existing, totals)
        except NoSuchFileError:
            if not has_lost_snapshots(source, reload(catalog, source)):
                raise
        except TableAlreadyExistsError:
            if existing or not to.table_exists(name):
                raise
        except CommitConflictError:
            pass
        _LOG.warning("table %r or its copy changed during the copy; continuing", source.name)
    raise CommitConflictError(
        f"table {dotted(identifier)!r} or its copy kept changing during {_ATTEMPTS} attempts; run "
        "the copy again, which reuses the files that were copied"
    )


def _existing(backend: Backend, identifier: Identifier) -> TableState | None:
    with suppress(NoSuchTableError, NoSuchNamespaceError):
        return backend.load(identifier)
    return None


def _latest_only(source: TableState) -> TableState:
    """The table without any snapshot but the current one."""
    table, current = source.metadata, source.metadata.current_snapshot_id
    latest = replace(
        table,
        refs={name: ref for name, ref in table.refs.items() if name == MAIN},
        snapshots=tuple(each for each in table.snapshots if each.snapshot_id == current),
        snapshot_log=tuple(each for each in table.snapshot_log[-1:] if each.snapshot_id == current),
        statistics=tuple(file for file in table.statistics if file["snapshot-id"] == current),
        partition_statistics=tuple(
            file for file in table.partition_statistics if file["snapshot-id"] == current
        ),
    )
    return dataclasses.replace(source, metadata=latest)


def _attempt(
    source: TableState,
    to: Backend,
    name: Identifier,
    existing: TableState | None,
    totals: Counter[str],
) -> CopyReport:
    if existing:
        _check_may_follow(source, existing)
        to.check_writable(existing)
    else:
        NewNamespaces(to).ensure(name[:-1])
    target = existing or stage_copy(to, name, source.metadata)
    before = existing.metadata if existing else None
    old, new = source.metadata.location.rstrip("/"), target.metadata.location.rstrip("/")
    paths = Paths(old, new, new, in_place=False, tag=marks.digest(old, new)[:12])
    moved, written = transfer(source, target.storage, paths, before)
    totals.update(copied=written.copied_files, new=written.rewritten_files, bytes=written.bytes)
    wanted = _as_copy(moved, source.metadata, before)
    copy = dataclasses.replace(target, metadata=wanted)
    for size in copy_record(source, copy):
        totals.update(copied=1, bytes=size)
    changed = before is None or _contents(before) != _contents(wanted)
    if existing is None:
        _create(to, target, wanted)
        target.storage.delete([claim_file(new, source.metadata, name)])
    elif changed:
        _update(to, existing, wanted)
    had = {snapshot.snapshot_id for snapshot in before.snapshots} if before else set()
    gained = sum(snapshot.snapshot_id not in had for snapshot in wanted.snapshots)
    _LOG.info("copied %d snapshots of table %r to %r", gained, source.name, target.name)
    counts = totals["copied"], totals["new"], totals["bytes"]
    return CopyReport(source.name, target.name, new, changed, gained, *counts)


def _check_may_follow(source: TableState, copy: TableState) -> None:
    found, wanted = marks.fingerprint(copy.metadata), marks.source_id(source.metadata)
    marks.check_is_untouched_copy(copy, found, wanted, source.name)
    # The source may have been put back from an older backup, and even written to since.
    table, ours = source.metadata, {s.sequence_number: s for s in source.metadata.snapshots}
    has_diverged = any(
        each.sequence_number
        and ours.get(each.sequence_number, each).snapshot_id != each.snapshot_id
        for each in copy.metadata.snapshots
        if table.snapshot_by_id(each.snapshot_id) is None
    )
    if has_diverged or table.last_sequence_number < copy.metadata.last_sequence_number:
        raise marks.refusal("table", copy.name, f"has commits that {source.name!r} never had")


def _as_copy(
    moved: TableMetadata, source: TableMetadata, before: TableMetadata | None
) -> TableMetadata:
    """Give the copy a UUID of its own, and the marks. It writes only to its own folder."""
    identity = marks.source_id(source)
    own_uuid = str(uuid.UUID(marks.digest(identity, moved.location), version=4))
    properties = without(marks.unmarked(moved.properties), *FOLDER_PROPERTIES)
    if before and (index := before.properties.get(INDEX_LOCATION_PROPERTY)):
        properties[INDEX_LOCATION_PROPERTY] = index
    copy = replace(
        moved, table_uuid=before.table_uuid if before else own_uuid, properties=properties
    )
    added = {marks.SOURCE: identity, marks.FINGERPRINT: marks.fingerprint(copy)}
    return replace(copy, properties=properties | added)


def _contents(table: TableMetadata) -> object:
    """What decides whether a copy is up to date. Its properties include its fingerprint."""
    files = [*table.statistics, *table.partition_statistics]
    return (
        table.properties,
        {snapshot.snapshot_id: snapshot.manifest_list for snapshot in table.snapshots},
        {file["statistics-path"] for file in files},
    )


def _create(to: Backend, staged: TableState, metadata: TableMetadata) -> None:
    location, data = metadata_file(metadata, encode_metadata(metadata), None)
    staged.storage.write(location, data)
    to.register(staged.identifier, location)


def _update(to: Backend, copy: TableState, wanted: TableMetadata) -> None:
    if not isinstance(to, MetastoreBackend):
        catch_up(to, copy, wanted)
        return
    wanted = replace(
        wanted, last_updated_ms=max(wanted.last_updated_ms, copy.metadata.last_updated_ms)
    )
    to.replace_metadata(copy, log_previous(wanted, copy.metadata, copy.metadata_location or ""))
