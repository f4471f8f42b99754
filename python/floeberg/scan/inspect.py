"""A table's metadata as Arrow tables."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import msgspec
import pyarrow as pa

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.filters import RowFilter, to_steps
from floeberg.spec import Snapshot
from floeberg.spec.metadata import snapshot_as_of
from floeberg.warn import warn

_Name: TypeAlias = Literal[
    "manifests", "entries", "files", "data_files", "delete_files", "partitions"
]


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
        steps = to_steps(row_filter, self._state.metadata.schema, case_sensitive=case_sensitive)
        bound = self._state.files.filter(steps, case_sensitive=case_sensitive)
        return self._contents("partitions", snapshot_id, bound, self._history())

    def all_manifests(self) -> pa.Table:
        """List the manifests of every snapshot, each once for each `reference_snapshot_id`."""
        snapshots = self._state.metadata.snapshots
        parts = [self._describe("manifests", [each]) for each in snapshots]
        ids = [s.snapshot_id for s, part in zip(snapshots, parts, strict=True) for _ in part[0]]
        table = pa.concat_tables(parts or [self._describe("manifests", [])])
        table = table.append_column("reference_snapshot_id", pa.array(ids, pa.int64()))
        # Only an encrypted manifest has a key, and floeberg opens no encrypted table.
        return table.append_column("key_metadata", pa.nulls(len(ids), pa.binary()))

    def all_entries(self) -> pa.Table:
        """List the entries of the manifests of all snapshots."""
        return self._describe("entries", self._state.metadata.snapshots)

    def all_files(self) -> pa.Table:
        """List the files that are live in any snapshot, once for each manifest that has them."""
        return self._describe("files", self._state.metadata.snapshots)

    def all_data_files(self) -> pa.Table:
        """List the data files among `Inspect.all_files`."""
        return self._describe("data_files", self._state.metadata.snapshots)

    def all_delete_files(self) -> pa.Table:
        """List the delete files among `Inspect.all_files`."""
        return self._describe("delete_files", self._state.metadata.snapshots)

    def metadata_log_entries(self) -> pa.Table:
        """List the table's metadata files, each with the snapshot that was current in it."""
        metadata = self._state.metadata
        log = [(entry.timestamp_ms, entry.metadata_file) for entry in metadata.metadata_log]
        log.append((metadata.last_updated_ms, self._state.metadata_location or ""))
        times, files = zip(*log, strict=True)
        latest = [snapshot_as_of(metadata, each) for each in times]
        return pa.table(
            {
                "timestamp": pa.array([1000 * each for each in times], pa.timestamp("us", "UTC")),
                "file": files,
                "latest_snapshot_id": pa.array([s and s.snapshot_id for s in latest], pa.int64()),
                "latest_schema_id": pa.array([s and s.schema_id for s in latest], pa.int32()),
                "latest_sequence_number": pa.array(
                    [s and s.sequence_number for s in latest], pa.int64()
                ),
            }
        )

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
        name: _Name,
        snapshot_id: int | None,
        row_filter: _native.Filter | None = None,
        history: bytes | None = None,
    ) -> pa.Table:
        snapshot = self._snapshot(snapshot_id)
        schema_id = snapshot.schema_id if snapshot else None
        return self._describe(name, [snapshot] if snapshot else [], schema_id, row_filter, history)

    def _describe(
        self,
        name: _Name,
        snapshots: Sequence[Snapshot],
        schema_id: int | None = None,
        row_filter: _native.Filter | None = None,
        history: bytes | None = None,
    ) -> pa.Table:
        table, warning = _native.inspect_snapshots(
            name, self._state.files, msgspec.json.encode(snapshots), schema_id, row_filter, history
        )
        if warning:
            warn(warning)
        return table
