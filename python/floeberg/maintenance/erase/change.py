"""The commit that takes the rows out of every branch and tag, and expires their history."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from floeberg import _native, progress
from floeberg.catalog.state import TableState
from floeberg.commit import Change
from floeberg.errors import FilterError, SchemaError
from floeberg.filters import RowFilter, to_steps
from floeberg.maintenance.erase.successor import Copy, Successor
from floeberg.maintenance.erase.worklist import Worklist
from floeberg.maintenance.index import has_index
from floeberg.maintenance.sweeping import snapshots_json, statistics_files
from floeberg.operations.rewrite import bind_filter
from floeberg.spec import updates as u
from floeberg.spec.apply import apply_updates
from floeberg.spec.metadata import MAIN, TableMetadata, now_ms


class Erasure(Change):
    """Works out the whole erasure again for each attempt to commit.

    So it also erases the rows that other writers add meanwhile, and never conflicts with them. An
    attempt searches only the files that are new, and reuses the copies that are still right.
    """

    adds_snapshot = True

    def __init__(self, state: TableState, row_filter: RowFilter, dry_run: bool) -> None:
        self._dry_run = dry_run
        self._filter = bind_filter(state, row_filter, case_sensitive=False)
        self.traces = _native.Traces(state.files, self._filter, _other_bindings(state, row_filter))
        self._copies: dict[str, Copy] = {}
        """The latest copy for each ref."""
        self._all_copies: list[Copy] = []
        self._all_successors: list[Successor] = []
        self._successors: list[Successor] = []
        self.rows: dict[str, int] = {}
        """For each ref that gets a new snapshot, how many live rows it loses."""
        self.rewritten_files = 0
        self.worklist = Worklist()
        self.worklist_files: list[str] = []

    def updates(self, state: TableState) -> Sequence[u.Update]:
        snapshots = state.metadata.snapshots
        found = self.traces.search(state.files, snapshots_json(snapshots))
        manifests = {
            s.snapshot_id: paths for s, paths in zip(snapshots, found, strict=True) if paths
        }
        expired = [snapshot for snapshot in snapshots if snapshot.snapshot_id in manifests]
        updates = self._new_heads(state, manifests)
        traced = dict.fromkeys((path for paths in found for path in paths), 0)
        traced |= {snapshot.manifest_list: 0 for snapshot in expired if snapshot.manifest_list}
        traced |= self.traces.files()
        if expired:
            # Statistics may be carried from snapshot to snapshot, so none of them can be trusted.
            traced |= {location: size or 0 for location, size in statistics_files(state.metadata)}
            updates += [*_without_statistics(state.metadata), u.RemoveSnapshots((*manifests,))]
        if has_index(state):
            # An index can still cover manifests that left the table long ago.
            updates.append(u.RemoveProperties((_native.INDEX_LOCATION_PROPERTY,)))
        self.worklist = Worklist([replace(snapshot, summary={}) for snapshot in expired], traced)
        return updates

    def check_before_sending(self, state: TableState) -> None:
        if self.worklist.snapshots:
            self.worklist_files.append(self.worklist.write(state))

    def written_files(self) -> Iterable[str]:
        data = [path for copy in self._all_copies for path in copy.files.paths()]
        return [*data, *(path for each in self._all_successors for path in each.written_files())]

    def used_files(self) -> Iterable[str]:
        return [path for successor in self._successors for path in successor.used_files()]

    def _new_heads(self, state: TableState, manifests: dict[int, list[str]]) -> list[u.Update]:
        """The updates that move each ref whose snapshot has a trace to a successor."""
        self.rows, self.rewritten_files, self._successors = {}, 0, []
        updates: list[u.Update] = []
        heads, now = _heads(state.metadata, manifests), state
        for done, ((snapshot_id, schema_id), names) in enumerate(heads.items()):
            progress.report("Rewriting branches and tags", done, len(heads))
            head = state.metadata.require_snapshot(snapshot_id)
            replaced, deletes = self.traces.replaced_in(state.plan(head, None, schema_id))
            copy = self._copies.get(names[0])
            if copy is None or not copy.fits(state, schema_id, replaced):
                row_filter = self.traces.filter_in(schema_id) or self._filter
                copy = Copy(state, head, schema_id, row_filter, replaced)
                self._all_copies.append(copy)
                if not self._dry_run:
                    copy.write()
                self._copies[names[0]] = copy
            self.rows |= dict.fromkeys(names, copy.erased_rows)
            self.rewritten_files += len(replaced)
            if not self._dry_run:
                removed = replaced.data_files() + deletes
                successor = Successor(now, copy, removed, manifests[snapshot_id])
                self._successors.append(successor)
                self._all_successors.append(successor)
                added = u.AddSnapshot(successor.following(now, head, schema_id))
                now = now.with_metadata(apply_updates(now.metadata, [added], now_ms()))
                updates.append(added)
                for name in names:
                    moved = replace(state.metadata.refs[name], snapshot_id=successor.snapshot_id)
                    updates.append(u.SetSnapshotRef.of(name, moved))
            progress.report("Rewriting branches and tags", done + 1, len(heads))
        return updates


def _heads(table: TableMetadata, traced: dict[int, list[str]]) -> dict[tuple[int, int], list[str]]:
    """The names of the affected refs, by their snapshot and by the schema that they are read with.

    `main` comes last, so that it gets the highest sequence number.
    """
    heads: dict[tuple[int, int], list[str]] = {}
    for name, ref in table.refs.items():
        if ref.snapshot_id in traced:
            own = table.require_snapshot(ref.snapshot_id).schema_id
            schema_id = table.current_schema_id
            if ref.type == "tag" and own is not None and table.schema_by_id(own):
                schema_id = own
            heads.setdefault((ref.snapshot_id, schema_id), []).append(name)
    return dict(sorted(heads.items(), key=lambda head: MAIN in head[1]))


def _other_bindings(state: TableState, row_filter: RowFilter) -> list[tuple[int, _native.Filter]]:
    """The filter in each earlier schema that it fits, by the schema's id."""
    bindings = []
    for schema in state.metadata.schemas:
        if schema.schema_id != state.metadata.current_schema_id:
            with suppress(FilterError, SchemaError):
                earlier = replace(state.metadata, current_schema_id=schema.schema_id)
                steps = to_steps(
                    row_filter, earlier.schema, case_sensitive=False, removes_rows=True
                )
                bindings.append((schema.schema_id, state.files.filter(steps, schema.schema_id)))
    return bindings


def _without_statistics(table: TableMetadata) -> list[u.Update]:
    return [
        *(u.RemoveStatistics(file["snapshot-id"]) for file in table.statistics),
        *(u.RemovePartitionStatistics(file["snapshot-id"]) for file in table.partition_statistics),
    ]
