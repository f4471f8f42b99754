"""Measures what a table's folders hold, and how much each step of maintenance would free."""

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit.loaded_files import files_to_keep
from floeberg.maintenance.reports import UsageReport
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.sweeping import metadata_files, statistics_files, why_deletes_are_off
from floeberg.maintenance.table import MaintainedTable
from floeberg.spec.metadata import MAIN, TableMetadata, now_ms

_ORPHAN_AGE_MS = 3 * 86_400_000
"""The default age for orphan removal."""


class _Amount(msgspec.Struct):
    files: int
    bytes: int


class _Counted(msgspec.Struct):
    data: list[_Amount]
    metadata: list[_Amount]
    old_orphans: _Amount
    young_orphans: _Amount
    superseded: _Amount
    strays: _Amount
    outside: _Amount


def usage(table: MaintainedTable) -> UsageReport:
    """List the folders, and give each file to whatever keeps it there."""
    inventory = _native.Inventory(table.state.files)
    # Reload after listing, so that a file which was committed meanwhile is not taken for an orphan.
    table.reload()

    def count(state: TableState) -> _Counted:
        metadata = state.metadata
        named = [*metadata_files(state), *(at for at, _ in statistics_files(metadata))]
        named += filter(None, [metadata.properties.get(_native.INDEX_LOCATION_PROPERTY)])
        named += files_to_keep(state)
        named.append(f"{metadata.location.rstrip('/')}/metadata/version-hint.text")
        tiers = [[*map(metadata.snapshot_by_id, ids)] for ids in _tiers(metadata)]
        before_ms = now_ms() - _ORPHAN_AGE_MS
        counted = inventory.usage(state.files, msgspec.json.encode(tiers), named, before_ms)
        return msgspec.json.decode(counted, type=_Counted)

    found, state = table.read(count), table.state
    _, held, retained, expirable = (
        data.bytes + metadata.bytes
        for data, metadata in zip(found.data, found.metadata, strict=True)
    )
    orphans = [found.old_orphans, found.young_orphans, found.superseded, found.strays]
    obstacle = why_deletes_are_off(state)
    if not state.may_collect_files:
        obstacle = "gc.enabled is false" if state.has_history else "the catalog hides its history"
    return UsageReport(
        state.name,
        live_bytes=found.data[0].bytes,
        historical_bytes=sum(amount.bytes for amount in found.data[1:]),
        metadata_bytes=sum(amount.bytes for amount in found.metadata),
        orphan_bytes=sum(amount.bytes for amount in orphans),
        files=sum(amount.files for amount in (*found.data, *found.metadata, *orphans)),
        external_bytes=found.outside.bytes,
        expirable_bytes=expirable,
        retained_bytes=retained,
        ref_bytes=held,
        old_orphan_bytes=found.old_orphans.bytes,
        young_orphan_bytes=found.young_orphans.bytes,
        superseded_metadata_bytes=found.superseded.bytes,
        obstacle=obstacle,
    )


def _tiers(table: TableMetadata) -> list[set[int]]:
    """The ids of the snapshots, from those that are hardest to get rid of to the easiest.

    The tiers are the head of `main`, what the other refs keep, what the table's retention keeps,
    and the rest.
    """
    everything, now = {snapshot.snapshot_id for snapshot in table.snapshots}, now_ms()
    live = {table.refs[MAIN].snapshot_id} if MAIN in table.refs else set()
    expirable = {*Retention(now).expired_snapshots(table)}
    unheld = {*Retention(now, before_ms=now + 1, retain_last=1).expired_snapshots(table)}
    return [live, everything - live - unheld - expirable, unheld - expirable, expirable]
