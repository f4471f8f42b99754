"""A table's metadata as Arrow tables."""

import warnings
from typing import Literal

import msgspec
import pyarrow as pa

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.errors import FloebergWarning
from floeberg.filters import RowFilter, filter_text
from floeberg.spec import Snapshot


class Inspect:
    """What `table.inspect` returns. Methods and columns are named as in PyIceberg.

    Those that take a `snapshot_id` describe the current snapshot without one.
    """

    def __init__(self, state: TableState) -> None:
        self._state = state

    def snapshots(self) -> pa.Table:
        """Every snapshot that has not expired, with its operation and summary."""
        return _native.inspect_history("snapshots", self._history())

    def history(self) -> pa.Table:
        """When each snapshot became the current one, and whether a rollback has undone it."""
        return _native.inspect_history("history", self._history())

    def refs(self) -> pa.Table:
        """The branches and tags, with their retention."""
        return _native.inspect_history("refs", self._history())

    def manifests(self, snapshot_id: int | None = None) -> pa.Table:
        """The manifests, with their file counts and the range of each partition field."""
        return self._contents("manifests", snapshot_id)

    def entries(self, snapshot_id: int | None = None) -> pa.Table:
        """The manifests' entries. `status` is 0 for existing, 1 for added and 2 for deleted."""
        return self._contents("entries", snapshot_id)

    def files(self, snapshot_id: int | None = None) -> pa.Table:
        """The live data and delete files. `readable_metrics` has their statistics by column."""
        return self._contents("files", snapshot_id)

    def data_files(self, snapshot_id: int | None = None) -> pa.Table:
        """The rows of `files` whose `content` is 0."""
        return self._contents("data_files", snapshot_id)

    def delete_files(self, snapshot_id: int | None = None) -> pa.Table:
        """The rows of `files` whose `content` is 1 (by position) or 2 (by equality)."""
        return self._contents("delete_files", snapshot_id)

    def partitions(
        self,
        snapshot_id: int | None = None,
        row_filter: RowFilter | None = None,
        case_sensitive: bool = False,
    ) -> pa.Table:
        """File, record and byte counts of each partition that can hold a row of `row_filter`.

        `record_count` includes the rows that delete files remove.
        """
        bound = self._state.files.filter(filter_text(row_filter), case_sensitive=case_sensitive)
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
