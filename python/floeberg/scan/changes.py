"""What a range of snapshots changed: every inserted and deleted row, or only the appended ones."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.errors import (
    CorruptFileError,
    FloebergWarning,
    InvalidArgumentError,
    NoSuchSnapshotError,
)
from floeberg.extras import require
from floeberg.filters import RowFilter, filter_text
from floeberg.lazy import cached_property
from floeberg.scan.scan import Scan, _column_names
from floeberg.scan.time_travel import choose
from floeberg.spec.metadata import Snapshot

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class Changes:
    """Made by `Table.changes`. Commits come oldest first, each with its deletes before its inserts.

    Rows have the table's current columns, then `_change_type` and `_commit_snapshot_id`.
    """

    def __init__(
        self,
        state: TableState,
        from_snapshot_id: int | None,
        to_snapshot_id: int | None,
        row_filter: RowFilter | None,
        selected_fields: Sequence[str],
        case_sensitive: bool,
    ) -> None:
        self._state, self._ends = state, (from_snapshot_id, to_snapshot_id)
        self._columns, self._case_sensitive = _column_names(selected_fields), case_sensitive
        self._filter = state.files.filter(filter_text(row_filter), case_sensitive=case_sensitive)
        if from_snapshot_id is not None:
            state.metadata.require_snapshot(from_snapshot_id)
        end, _ = choose(state, to_snapshot_id, None, None)
        self._commits = _commits_after(state, from_snapshot_id, end)
        if from_snapshot_id is None and self._commits and self._commits[0].parent_snapshot_id:
            raise NoSuchSnapshotError(
                f"the first snapshots of table {state.name!r} have expired; scan snapshot "
                f"{self._commits[0].snapshot_id}, and ask for the changes from there"
            )
        nothing = state.plan(None, self._filter)
        self._schema = self._readers(nothing, nothing, 0)[0].schema

    def to_arrow_batch_reader(self) -> pa.RecordBatchReader:
        """The changes as a stream. Each commit is worked out when the stream reaches it."""
        return pa.RecordBatchReader.from_batches(self._schema, self._batches())

    def to_arrow(self) -> pa.Table:
        """All the changes."""
        return pa.Table.from_batches(self._batches(), self._schema)

    def to_pandas(self, **kwargs: Any) -> pd.DataFrame:
        """All the changes. The arguments are those of `pyarrow.Table.to_pandas`.

        A `long` column with nulls becomes `float64`, or `Int64` if it has values beyond 2**53.
        """
        require("pandas", "pandas", "to_pandas()")
        from floeberg.scan.to_pandas import to_pandas

        return to_pandas(self.to_arrow(), kwargs)

    def to_polars(self) -> pl.DataFrame:
        """All the changes."""
        polars = require("polars", "polars", "to_polars()")
        frame: pl.DataFrame = polars.from_arrow(self.to_arrow(), rechunk=False)
        return frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow_batch_reader().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        start, end = self._ends
        return f"Changes({self._state.name!r}, from_snapshot_id={start}, to_snapshot_id={end})"

    def _batches(self) -> Iterator[pa.RecordBatch]:
        state = self._state
        for commit in self._commits:
            parent = state.metadata.snapshot_by_id(commit.parent_snapshot_id)
            # BigQuery exports a whole table as a first snapshot that it calls a replacement.
            if parent and commit.operation == "replace":
                continue
            # PyIceberg's expiry unlinks a snapshot from its parent, whose rows it still holds.
            if parent and (appended := _appended(state, commit, self._filter)) is not None:
                before, after = state.plan(None, self._filter), appended
            else:
                before, after = state.plan(parent, self._filter), state.plan(commit, self._filter)
            for reader in self._readers(before, after, commit.snapshot_id):
                yield from reader

    def _readers(
        self, before: _native.Plan, after: _native.Plan, snapshot_id: int
    ) -> tuple[_native.Reader, _native.Reader]:
        return _native.changed_rows(before, after, snapshot_id, self._columns, self._case_sensitive)


class IncrementalAppendScan(Scan):
    """Made by `Table.incremental_append_scan`: what appends added, deleted since or not."""

    _start: int | None = None
    _includes_start = False
    _end: tuple[int | None, str | None] = (None, None)

    def from_snapshot_id_exclusive(self, from_snapshot_id: int | None) -> IncrementalAppendScan:
        """The same scan from after a snapshot. That may have expired, if its child has not."""
        return self._ranged(_start=from_snapshot_id, _includes_start=False)

    def from_snapshot_id_inclusive(self, from_snapshot_id: int) -> IncrementalAppendScan:
        """The same scan from a snapshot on."""
        return self._ranged(_start=from_snapshot_id, _includes_start=True)

    def to_snapshot_id_inclusive(self, to_snapshot_id: int | None) -> IncrementalAppendScan:
        """The same scan up to a snapshot."""
        return self._ranged(_end=(to_snapshot_id, None))

    def use_ref(self, name: str) -> IncrementalAppendScan:
        """The same scan up to a tag, or to the head of a branch."""
        return self._ranged(_end=(None, name))

    def snapshot(self) -> Snapshot | None:
        """The last snapshot of its range."""
        return choose(self._state, *self._end, None)[0]

    def _ranged(self, **changes: object) -> IncrementalAppendScan:
        scan = self._with(**changes)
        assert isinstance(scan, IncrementalAppendScan)
        return scan

    @cached_property
    def _plan(self) -> _native.Plan:
        state = self._state
        commits = _commits_after(state, self._start, self.snapshot())
        if self._includes_start and self._start is not None:
            commits.insert(0, state.metadata.require_snapshot(self._start))
        if self._start is None and commits and _had_predecessors(commits[0]):
            warnings.warn(
                f"the snapshots of table {state.name!r} before {commits[0].snapshot_id} have "
                "expired, so this scan leaves out the rows that they appended; table.scan() reads "
                "all of the table's rows",
                FloebergWarning,
                stacklevel=4,
            )
        bound = state.files.filter(self._filter, case_sensitive=self._case_sensitive)
        plans = []
        for commit in (commit for commit in commits if commit.operation == "append"):
            if (plan := _appended(state, commit, bound)) is not None:
                plans.append(plan)
            elif commit.summary.get("added-data-files", "0") != "0":
                raise CorruptFileError(
                    f"snapshot {commit.snapshot_id} of table {state.name!r} added files, but no "
                    "manifest bears its id; table.changes() does without"
                )
        return _native.chain_plans(state.plan(None, bound), plans)


def _had_predecessors(oldest: Snapshot) -> bool:
    """PyIceberg's expiry unlinks a snapshot from its parent. Then only its totals show the loss."""
    added, total = (oldest.summary.get(f"{n}-data-files", "0") for n in ("added", "total"))
    inherits = added.isdecimal() and total.isdecimal() and int(total) > int(added)
    return oldest.parent_snapshot_id is not None or inherits


def _appended(state: TableState, commit: Snapshot, bound: _native.Filter) -> _native.Plan | None:
    """The files of an append, if its manifests own up to it: tools that pass metadata through
    floating point change its snapshot ids."""
    if commit.operation != "append":
        return None
    plan = state.plan(commit, bound, added="data")
    return plan if len(plan) or msgspec.json.decode(plan.report())["manifests"] else None


def _commits_after(state: TableState, start: int | None, end: Snapshot | None) -> list[Snapshot]:
    """The snapshots after `start` up to `end`, oldest first. Without a start, all that are kept."""
    line: list[Snapshot] = []
    for snapshot in state.metadata.ancestors(end):
        if snapshot.snapshot_id == start:
            return line[::-1]
        line.append(snapshot)
    below = line[-1].parent_snapshot_id if line else None
    if start is None or start == below:
        return line[::-1]
    first = state.metadata.require_snapshot(start)
    if below is not None and first.timestamp_ms <= line[-1].timestamp_ms:
        raise NoSuchSnapshotError(
            f"table {state.name!r} cannot show what followed snapshot {start}: the snapshots "
            f"before {line[-1].snapshot_id} have expired"
        )
    raise InvalidArgumentError(
        f"snapshot {start} of table {state.name!r} is no ancestor of "
        f"{f'snapshot {end.snapshot_id}' if end else 'the empty branch main'}: it is later, on "
        "another branch, or was rolled back"
    )
