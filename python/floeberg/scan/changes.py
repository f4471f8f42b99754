"""The rows that a range of commits inserted and deleted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.errors import NoSuchSnapshotError
from floeberg.extras import require
from floeberg.filters import RowFilter, to_steps
from floeberg.scan.commit_range import appended_files, commits_after
from floeberg.scan.description import checked_columns
from floeberg.scan.following import steps_from_checkpoint, steps_of
from floeberg.scan.time_travel import choose, snapshot_id_of
from floeberg.spec.metadata import Snapshot

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class Changes:
    """The rows that a range of commits inserted and deleted. `Table.changes` makes one.

    Each row has the table's current columns, then `_change_type`, which is `"insert"` or
    `"delete"`, and `_commit_snapshot_id`. Commits come oldest first, and each commit's deletes come
    before its inserts.

    Attributes:
        snapshot_id: The snapshot at which the changes end, or None if the table is empty.
        checkpoint: Pass this to `Table.changes` to get the changes that follow these.
    """

    snapshot_id: int | None
    checkpoint: int

    def __init__(
        self,
        state: TableState,
        from_snapshot_id: int | str | None,
        to_snapshot_id: int | str | None,
        row_filter: RowFilter | None,
        selected_fields: Sequence[str],
        case_sensitive: bool,
        *,
        resumes: bool = False,
    ) -> None:
        self._state, self._ends = state, (from_snapshot_id, to_snapshot_id)
        self._columns, self._case_sensitive = checked_columns(selected_fields), case_sensitive
        steps = to_steps(row_filter, state.metadata.schema, case_sensitive=case_sensitive)
        self._filter = state.files.filter(steps, case_sensitive=case_sensitive)
        start_id = snapshot_id_of(state, from_snapshot_id)
        start = None if start_id is None else state.metadata.require_snapshot(start_id)
        end, _ = choose(state, to_snapshot_id, None, None)
        if resumes:
            self._steps = steps_from_checkpoint(state, start, end)
        else:
            self._steps = steps_of(state, _commits(state, start_id, end))
        last = self._steps[-1][1] if self._steps else start
        self.snapshot_id = last.snapshot_id if last else None
        self.checkpoint = last.sequence_number if last else 0
        empty_plan = state.plan(None, self._filter)
        self._schema = self._readers(empty_plan, empty_plan, 0)[0].schema

    def to_arrow_batch_reader(self) -> pa.RecordBatchReader:
        """Read the changes as a stream. Each commit is read when the stream reaches it."""
        return pa.RecordBatchReader.from_batches(self._schema, self._batches())

    def to_arrow(self) -> pa.Table:
        """Read all the changes into memory."""
        return pa.Table.from_batches(self._batches(), self._schema)

    def to_pandas(self, **kwargs: Any) -> pd.DataFrame:
        """Read all the changes into a pandas frame.

        A `long` column with nulls becomes `float64`, or `Int64` if it has values beyond `2**53`,
        which a float would round.

        Args:
            **kwargs: Passed on to `pyarrow.Table.to_pandas`.

        Returns:
            The changes.

        Raises:
            UnsupportedError: If pandas is not installed.
        """
        require("pandas", "pandas", "to_pandas()")
        from floeberg.scan.to_pandas import to_pandas

        return to_pandas(self.to_arrow(), kwargs)

    def to_polars(self) -> pl.DataFrame:
        """Read all the changes into a Polars frame.

        Returns:
            The changes.

        Raises:
            UnsupportedError: If Polars is not installed.
        """
        polars = require("polars", "polars", "to_polars()")
        frame: pl.DataFrame = polars.from_arrow(self.to_arrow(), rechunk=False)
        return frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the changes to any library that takes an Arrow stream.

        Args:
            requested_schema: A capsule with the Arrow schema to cast the rows to, or None.

        Returns:
            A capsule with an Arrow C stream.

        Raises:
            ValueError: If the requested schema has other columns.
        """
        return self.to_arrow_batch_reader().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        start, end = self._ends
        return f"Changes({self._state.name!r}, from_snapshot_id={start!r}, to_snapshot_id={end!r})"

    def _batches(self) -> Iterator[pa.RecordBatch]:
        state = self._state
        for parent, commit in self._steps:
            follows = parent is not None and parent.snapshot_id == commit.parent_snapshot_id
            # A `replace` changes no row, unless it has no parent: BigQuery exports a whole table
            # as a first snapshot with that operation.
            if follows and commit.operation == "replace":
                continue
            # An append without a parent is read whole. PyIceberg's expiry removes the link to the
            # parent, though the snapshot still holds the parent's rows.
            if follows and (appended := appended_files(state, commit, self._filter)) is not None:
                before, after = state.plan(None, self._filter), appended
            else:
                before, after = state.plan(parent, self._filter), state.plan(commit, self._filter)
            for reader in self._readers(before, after, commit.snapshot_id):
                yield from reader

    def _readers(
        self, before: _native.Plan, after: _native.Plan, snapshot_id: int
    ) -> tuple[_native.Reader, _native.Reader]:
        return _native.changed_rows(before, after, snapshot_id, self._columns, self._case_sensitive)


def _commits(state: TableState, start: int | None, end: Snapshot | None) -> list[Snapshot]:
    commits = commits_after(state, start, end)
    if start is None and commits and commits[0].parent_snapshot_id:
        raise NoSuchSnapshotError(
            f"the first snapshots of table {state.name!r} have expired; pass checkpoint=0 to start "
            f"with all its rows, or scan snapshot {commits[0].snapshot_id} and ask for the changes "
            "from there"
        )
    return commits
