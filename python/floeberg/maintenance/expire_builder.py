"""PyIceberg's way to choose the snapshots to expire, one call at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from floeberg.errors import InvalidArgumentError
from floeberg.maintenance.arguments import Cutoff, cutoff_ms
from floeberg.maintenance.expire import expire_snapshots
from floeberg.maintenance.reports import ExpiryReport
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.table import MaintainedTable
from floeberg.progress_bar import showing_progress
from floeberg.spec.metadata import now_ms
from floeberg.warn import warn

if TYPE_CHECKING:
    from typing_extensions import Self


class ExpireSnapshots:
    """Collects snapshots to expire. `Maintenance.expire_snapshots` without arguments gives one.

    Nothing happens until `ExpireSnapshots.commit`, or until its `with` block ends. Only the chosen
    snapshots expire, whatever the table's retention settings say. Unlike PyIceberg, floeberg then
    deletes the files that no remaining snapshot uses.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> first = catalog.write("shop.sales", {"id": [1]}).current_snapshot()
        >>> table = catalog.write("shop.sales", {"id": [2]})
        >>> report = table.maintenance.expire_snapshots().by_id(first.snapshot_id).commit()
        >>> len(table.snapshots())
        1
    """

    def __init__(self, table: MaintainedTable) -> None:
        self._table = table
        self._ids: set[int] = set()
        self._is_used = False

    def by_id(self, snapshot_id: int) -> Self:
        """Choose one snapshot.

        Args:
            snapshot_id: The snapshot's id.

        Returns:
            This builder.

        Raises:
            NoSuchSnapshotError: If the table has no such snapshot.
            InvalidArgumentError: If a branch or tag points to it.
        """
        self._is_used, metadata = True, self._table.state.metadata
        metadata.require_snapshot(snapshot_id)
        if names := [name for name, ref in metadata.refs.items() if ref.snapshot_id == snapshot_id]:
            raise InvalidArgumentError(
                f"snapshot {snapshot_id} cannot expire, because {names[0]!r} points to it"
            )
        self._ids.add(snapshot_id)
        return self

    def by_ids(self, snapshot_ids: Iterable[int]) -> Self:
        """Choose several snapshots, each as `ExpireSnapshots.by_id` does.

        Args:
            snapshot_ids: Their ids.

        Returns:
            This builder.

        Raises:
            NoSuchSnapshotError: If the table lacks one of them.
            InvalidArgumentError: If a branch or tag points to one of them.
        """
        self._is_used = True
        for snapshot_id in snapshot_ids:
            self.by_id(snapshot_id)
        return self

    def older_than(self, dt: Cutoff) -> Self:
        """Choose the snapshots from before a time, except those that a branch or tag points to.

        Args:
            dt: The time, which is in UTC unless it has a zone, or an age as a `timedelta`.

        Returns:
            This builder.

        Raises:
            InvalidArgumentError: If the time is invalid, or has no zone and lies in the future.
        """
        self._is_used, before = True, cutoff_ms(dt)
        snapshots = self._table.state.metadata.snapshots
        self._ids.update(each.snapshot_id for each in snapshots if each.timestamp_ms < before)
        return self

    def commit(self) -> ExpiryReport:
        """Expire the chosen snapshots, and delete the files that only they used.

        Returns:
            The snapshots that expired, and the files that were deleted or could not be.

        Raises:
            InvalidArgumentError: If the table property `gc.enabled` is false.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
        """
        self._is_used = True
        retention = Retention(now_ms(), snapshot_ids=frozenset(self._ids))
        with showing_progress("Expiring snapshots"):
            return expire_snapshots(self._table, retention)

    def __enter__(self) -> Self:
        """Start a `with` block, which commits at its end unless it raises an exception."""
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.commit()

    def __del__(self) -> None:
        if not self._is_used:
            warn(f"nothing has expired; {HOW_TO_EXPIRE}")


HOW_TO_EXPIRE = (
    "say what to expire: expire_snapshots(older_than=timedelta(days=7)) or "
    "expire_snapshots(retain_last=10). maintenance.run() applies the table's own retention"
)
