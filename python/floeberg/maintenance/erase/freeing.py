"""Deletes the files that an erasure has made unreachable, and says why any other trace stays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.catalog.version_hint import DRAFT_SUFFIX
from floeberg.errors import StorageError
from floeberg.maintenance.sweeping import (
    check_sole_owner,
    history_json,
    snapshots_json,
    spare_reachable,
)
from floeberg.maintenance.table import MaintainedTable
from floeberg.spec.metadata import Snapshot

_GC_DISABLED = "the table property gc.enabled is false"
_OUTSIDE = "it lies outside the table's folders, as an adopted file does; delete it yourself"
_IN_USE = "another writer has made the table use it again; erase again"
_YOUNG = "this orphan {}, but may belong to a running write; erase again later"
_HIDDEN = "this hidden orphan {}; delete it yourself"
_HOLDS = {True: "has a trace of the rows", False: "could not be read"}


@dataclass
class Freed:
    """What was deleted, with the sizes, and what stays, with the reasons. Both are by location."""

    deleted: dict[str, int] = field(default_factory=dict)
    remaining: dict[str, str] = field(default_factory=dict)
    must_retry: bool = False
    """Whether a file of the table's own could not be deleted."""


class Folders:
    """The files in a table's folders, listed before the erasure adds its own.

    Creating one raises if the folders are another table's too.
    """

    def __init__(self, table: MaintainedTable) -> None:
        self._table = table
        listing, indexes = _native.Sweep(table.state.files), _native.Sweep(table.state.files)
        listing.list(None, None)
        indexes.list_indexes(table.state.files, None)
        self._indexes = {location: size for location, size, _ in indexes.unreachable()}
        self._sizes = {location: size for location, size, _ in listing.unreachable()}
        # Reload after listing, so that every file committed meanwhile counts as reachable.
        table.reload()
        if table.state.may_collect_files:
            check_sole_owner(listing, table.state)
        table.read(lambda state: spare_reachable(listing, state))
        self._orphans = {location: size for location, size, _ in listing.unreachable()}

    def traced_orphans(
        self, traces: _native.Traces, known: Mapping[str, int], before_ms: int
    ) -> tuple[dict[str, int], dict[str, str]]:
        """The orphans with a trace: the old ones with their sizes, and the rest with reasons."""
        files = self._table.state.files
        unknown = [
            (location, size)
            for location, size in self._orphans.items()
            if location not in known
            and not location.endswith(DRAFT_SUFFIX)
            and (location.endswith((".parquet", ".orc")) or not _is_hidden(location))
        ]
        if not (found := traces.among_orphans(files, unknown)):
            return {}, {}
        sweep = _native.Sweep(files)
        sweep.list(None, before_ms)
        old = {location for location, _, _ in sweep.unreachable()}
        return {at: self._orphans[at] for at, _ in found if at in old}, {
            at: (_HIDDEN if _is_hidden(at) else _YOUNG).format(_HOLDS[is_certain])
            for at, is_certain in found
            if at not in old
        }

    def free(
        self,
        traced: Mapping[str, int],
        expired: Sequence[Snapshot],
        metadata_files: Sequence[str],
        kept_orphans: Mapping[str, str],
    ) -> Freed:
        """Delete the traced files, and those that only the `expired` snapshots used.

        The index files, the superseded metadata files and `metadata_files` go too. Like the others,
        they are deleted only if the table's latest version does not reach them.
        """
        table, freed = self._table, Freed()
        sweep, young = _native.Sweep(table.state.files), _native.Sweep(table.state.files)
        wanted = {**traced, **self._indexes, **dict.fromkeys(metadata_files, 0)}
        may_collect = table.state.may_collect_files
        if not may_collect:
            wanted |= {at: size for at, size in self._orphans.items() if ".metadata.json" in at}
        sweep.consider([(at, self._sizes.get(at, size)) for at, size in wanted.items()], False)
        young.consider([(location, 0) for location in kept_orphans], False)
        owned = {location for location, _, _ in sweep.unreachable()}
        sweep.list_metadata()
        table.reload()
        if may_collect := may_collect and table.state.may_collect_files:
            sweep.consider_superseded_metadata(history_json(table.state))
        # A dry run has no new snapshots to spare files, so it names only those with a trace.
        if not table.dry_run:
            table.read(lambda state: _spare(sweep, state, expired))
            table.read(lambda state: spare_reachable(young, state) if kept_orphans else None)
        storage = table.state.storage
        unreachable = {at: size for at, size, _ in sweep.unreachable()}
        # The files that a killed run deleted, and those of deleted entries, may be gone already.
        unreachable = {
            at: size for at, size in unreachable.items() if at in self._sizes or storage.exists(at)
        }
        if not may_collect:
            failures = dict.fromkeys(unreachable, _GC_DISABLED)
        elif table.dry_run:
            failures = dict(storage.undeletable([*unreachable]))
        else:
            failures = {at: why for at, why in sweep.delete() if at in unreachable}
            sweep.remove_empty_partitions()
        freed.deleted = {at: size for at, size in unreachable.items() if at not in failures}
        freed.remaining, freed.must_retry = failures, bool(failures)
        for location, _, _ in young.unreachable():
            if location not in unreachable and _may_exist(storage, location):
                freed.remaining[location] = kept_orphans[location]
        for location in wanted.keys() - unreachable.keys():
            if _may_exist(storage, location):
                freed.remaining[location] = _IN_USE if location in owned else _OUTSIDE
        if not may_collect:
            freed.remaining |= dict.fromkeys(freed.remaining.keys() & metadata_files, _GC_DISABLED)
        return freed


def _spare(sweep: _native.Sweep, state: TableState, expired: Sequence[Snapshot]) -> None:
    sweep.expire(snapshots_json(expired), snapshots_json(state.metadata.snapshots), True)
    spare_reachable(sweep, state)


def _is_hidden(location: str) -> bool:
    """Whether a name under `data` or `metadata` starts with a dot or an underscore."""
    for name in reversed(location.split("/")):
        if name in ("data", "metadata"):
            break
        if name.startswith((".", "_")) and "=" not in name:
            return True
    return False


def _may_exist(storage: _native.Storage, location: str) -> bool:
    try:
        return storage.exists(location)
    except StorageError:
        return True
