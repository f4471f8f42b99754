"""A table's snapshots, refs and statistics while a commit's updates are applied to them.

Iceberg Java sends one update for each expired snapshot, so no update may cost time in proportion to
the whole history. Changes are therefore collected here, and the lists are rebuilt once at the end.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from floeberg.errors import CommitConflictError, InvalidArgumentError
from floeberg.spec import counters
from floeberg.spec.metadata import (
    MAIN,
    Snapshot,
    SnapshotLogEntry,
    SnapshotRef,
    TableMetadata,
    no_such_snapshot,
)
from floeberg.spec.rules import snapshots as rules


class Statistics:
    """The records of one kind of statistics file. A snapshot has at most one."""

    def __init__(
        self, files: tuple[dict[str, Any], ...], form: type[rules.PartitionStatisticsFile]
    ) -> None:
        self._files, self._form = files, form
        self._changed: dict[int, dict[str, Any] | None] = {}

    def set(self, file: dict[str, Any]) -> None:
        rules.check_statistics(file, self._form)
        self._changed[file["snapshot-id"]] = file

    def remove(self, snapshot_id: int) -> None:
        self._changed[snapshot_id] = None

    def result(self) -> tuple[dict[str, Any], ...]:
        if not self._changed:
            return self._files
        kept = (file for file in self._files if file.get("snapshot-id") not in self._changed)
        return (*kept, *filter(None, self._changed.values()))


class History:
    """The history of `base` with the changes so far.

    `starts_over` says that the commit replaces the table, so that `main` begins a new history.
    """

    def __init__(self, base: TableMetadata, starts_over: bool) -> None:
        self._base, self._starts_over = base, starts_over
        self.added: dict[int, Snapshot] = {}
        self.statistics = Statistics(base.statistics, rules.StatisticsFile)
        self.partition_statistics = Statistics(
            base.partition_statistics, rules.PartitionStatisticsFile
        )
        self._removed: set[int] = set()
        self._refs = dict(base.refs)
        self._parent_ids = {snapshot.parent_snapshot_id for snapshot in base.snapshots}
        self._last_sequence_number = counters.last_sequence_number(base)
        self._next_row_id = counters.next_row_id(base)

    def add(self, snapshot: Snapshot, format_version: int) -> None:
        has_parent = self._find(snapshot.parent_snapshot_id) is not None
        rules.check_snapshot(snapshot, format_version, has_parent)
        rules.check_plausible(snapshot, self._base)
        snapshot_id, number = snapshot.snapshot_id, snapshot.sequence_number
        if self._find(snapshot_id):
            raise CommitConflictError(f"the table already has a snapshot {snapshot_id}")
        # Iceberg Java does not renumber the first snapshot of a replacement after a concurrent one.
        may_repeat = self._starts_over and snapshot.parent_snapshot_id is None
        if format_version > 1 and number < max(self._last_sequence_number + (not may_repeat), 1):
            raise CommitConflictError(f"sequence number {number} is taken")
        self._parent_ids.add(snapshot.parent_snapshot_id)
        if snapshot_id in self._parent_ids and snapshot_id in self._ancestor_ids(snapshot):
            raise InvalidArgumentError(f"snapshot {snapshot_id} would be its own ancestor")
        if format_version >= 3:
            self._take_row_ids(snapshot)
        self.added[snapshot_id] = snapshot
        self._last_sequence_number = max(self._last_sequence_number, number)

    def remove(self, snapshot_ids: Iterable[int]) -> None:
        for snapshot_id in snapshot_ids:
            self._removed.add(snapshot_id)
            self.added.pop(snapshot_id, None)
            self.statistics.remove(snapshot_id)
            self.partition_statistics.remove(snapshot_id)

    def set_ref(self, name: str, ref: SnapshotRef) -> None:
        rules.check_ref(name, ref, self._refs.get(name))
        snapshot = self._find(ref.snapshot_id)
        if snapshot is None:
            raise no_such_snapshot(self._base, ref.snapshot_id)
        if snapshot.manifest_list is None and snapshot.manifests is None:
            raise InvalidArgumentError(f"snapshot {ref.snapshot_id} has no manifest list")
        self._refs[name] = ref

    def remove_ref(self, name: str) -> None:
        self._refs.pop(name, None)

    def applied_to(self, table: TableMetadata) -> TableMetadata:
        """`table`, which has the commit's other changes, with this history."""
        base, removed = self._base, self._removed
        kept, refs, log = base.snapshots, self._refs, base.snapshot_log
        if removed:
            kept = tuple(old for old in kept if old.snapshot_id not in removed)
            refs = {name: ref for name, ref in refs.items() if self._find(ref.snapshot_id)}
            # Time travel must not land on an older snapshot in place of a removed one.
            gaps = (at for at, entry in enumerate(log, 1) if entry.snapshot_id in removed)
            log = log[max(gaps, default=0) :]
        head_id = refs[MAIN].snapshot_id if MAIN in refs else None
        # Only the last position of `main` is logged, because no reader saw the steps before it.
        if head_id is not None and (head_id != base.current_snapshot_id or head_id in removed):
            new = self.added.get(head_id)
            when = new.timestamp_ms if new else table.last_updated_ms
            when = max([when, *(entry.timestamp_ms for entry in log[-1:])])
            log = (*log, SnapshotLogEntry(head_id, when))
        if self.added or removed:
            # A removed snapshot may have been the only sign that the stored counters were too low.
            table = replace(
                table,
                last_sequence_number=self._last_sequence_number,
                next_row_id=self._next_row_id if table.format_version >= 3 else None,
            )
        return replace(
            table,
            snapshots=(*kept, *self.added.values()),
            refs=refs,
            current_snapshot_id=head_id,
            snapshot_log=log,
            statistics=self.statistics.result(),
            partition_statistics=self.partition_statistics.result(),
        )

    def _find(self, snapshot_id: int | None) -> Snapshot | None:
        if snapshot_id in self.added:
            return self.added[snapshot_id]
        return None if snapshot_id in self._removed else self._base.snapshot_by_id(snapshot_id)

    def _ancestor_ids(self, snapshot: Snapshot) -> Iterator[int]:
        seen: set[int] = set()
        child: Snapshot | None = snapshot
        while child and (parent_id := child.parent_snapshot_id) is not None:
            if parent_id in seen:
                return
            yield parent_id
            seen.add(parent_id)
            child = self._find(parent_id)

    def _take_row_ids(self, snapshot: Snapshot) -> None:
        first = snapshot.first_row_id
        if first is None:
            # This is a conflict, since another commit may have upgraded the table meanwhile.
            raise CommitConflictError(
                f"snapshot {snapshot.snapshot_id} lacks first-row-id, which format version 3 needs"
            )
        if first < self._next_row_id:
            raise CommitConflictError(f"the row ids from {first} on are taken")
        self._next_row_id = first + (snapshot.added_rows or 0)
