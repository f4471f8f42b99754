"""A table's metadata as Arrow tables."""

import warnings
from typing import Literal

import msgspec
import pyarrow as pa

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.errors import FloebergWarning
from floeberg.filters import RowFilter, to_steps
from floeberg.spec import Snapshot


class Inspect:
    """A table's metadata as Arrow tables. `Table.inspect` gives one.

    Methods and columns have the same names as in PyIceberg. Times are in UTC.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
        >>> table.inspect.snapshots()["operation"].to_pylist()
        ['append']
        >>> (file,) = table.inspect.files().to_pylist()
        >>> file["record_count"], file["readable_metrics"]["price"]["upper_bound"]
        (2, 9.5)
    """

    def __init__(self, state: TableState) -> None:
        self._state = state

    def snapshots(self) -> pa.Table:
        """List every snapshot that has not expired, with its operation and summary."""
        return _native.inspect_history("snapshots", self._history())

    def history(self) -> pa.Table:
        """List when each snapshot became the current one, and whether a rollback has undone it."""
        return _native.inspect_history("history", self._history())

    def refs(self) -> pa.Table:
        """List the branches and tags, with their retention settings."""
        return _native.inspect_history("refs", self._history())

    def manifests(self, snapshot_id: int | None = None) -> pa.Table:
        """List a snapshot's manifests.

        Args:
            snapshot_id: The snapshot to describe. The default is the current one.

        Returns:
            A row for each manifest, with its file counts and the range of each partition field.

        Raises:
            NoSuchSnapshotError: If the snapshot does not exist or has expired.
        """
        return self._contents("manifests", snapshot_id)

    def entries(self, snapshot_id: int | None = None) -> pa.Table:
        """List the entries of a snapshot's manifests.

        Args:
            snapshot_id: The snapshot to describe. The default is the current one.

        Returns:
            A row for each entry. Its `status` is 0 for existing, 1 for added and 2 for deleted.

        Raises:
            NoSuchSnapshotError: If the snapshot does not exist or has expired.
        """
        return self._contents("entries", snapshot_id)

    def files(self, snapshot_id: int | None = None) -> pa.Table:
        """List a snapshot's live data files and delete files.

        Args:
            snapshot_id: The snapshot to describe. The default is the current one.

        Returns:
            A row for each file. Its `readable_metrics` hold the counts and bounds of each column,
            by name.

        Raises:
            NoSuchSnapshotError: If the snapshot does not exist or has expired.
        """
        return self._contents("files", snapshot_id)

    def data_files(self, snapshot_id: int | None = None) -> pa.Table:
        """List a snapshot's live data files.

        Args:
            snapshot_id: The snapshot to describe. The default is the current one.

        Returns:
            The rows of `Inspect.files` whose `content` is 0.

        Raises:
            NoSuchSnapshotError: If the snapshot does not exist or has expired.
        """
        return self._contents("data_files", snapshot_id)

    def delete_files(self, snapshot_id: int | None = None) -> pa.Table:
        """List a snapshot's live delete files.

        Args:
            snapshot_id: The snapshot to describe. The default is the current one.

        Returns:
            The rows of `Inspect.files` whose `content` is 1 (deletes by position) or 2 (deletes by
            equality).

        Raises:
            NoSuchSnapshotError: If the snapshot does not exist or has expired.
        """
        return self._contents("delete_files", snapshot_id)

    def partitions(
        self,
        snapshot_id: int | None = None,
        row_filter: RowFilter | None = None,
        case_sensitive: bool = False,
    ) -> pa.Table:
        """List a snapshot's partitions.

        Args:
            snapshot_id: The snapshot to describe. The default is the current one.
            row_filter: List only the partitions that can hold a row that passes this filter.
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.

        Returns:
            A row for each partition, with its counts of files, records and bytes. `record_count`
            includes the rows that delete files remove.

        Raises:
            NoSuchSnapshotError: If the snapshot does not exist or has expired.
            FilterError: If the filter is malformed, or does not fit the table's columns.
        """
        bound = self._state.files.filter(to_steps(row_filter), case_sensitive=case_sensitive)
        return self._contents("partitions", snapshot_id, bound, self._history())

    def _history(self) -> bytes:
        metadata = self._state.metadata
        return msgspec.json.encode(
            {
                "current-snapshot-id": metadata.current_snapshot_id,
                "snapshots": metadata.snapshots,
                "snapshot-log": metadata.snapshot_log,
                "refs": metadata.refs,
            }
        )

    def _snapshot(self, snapshot_id: int | None) -> Snapshot | None:
        metadata = self._state.metadata
        if snapshot_id is None:
            return metadata.current_snapshot()
        return metadata.require_snapshot(snapshot_id)

    def _contents(
        self,
        name: Literal["manifests", "entries", "files", "data_files", "delete_files", "partitions"],
        snapshot_id: int | None,
        row_filter: _native.Filter | None = None,
        history: bytes | None = None,
    ) -> pa.Table:
        snapshot = self._snapshot(snapshot_id)
        encoded = None if snapshot is None else snapshot.to_json()
        table, warning = _native.inspect_snapshot(
            name, self._state.files, encoded, row_filter, history
        )
        if warning:
            warnings.warn(warning, FloebergWarning, stacklevel=3)
        return table
