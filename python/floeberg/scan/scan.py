"""A query of one table: a filter, some columns and a snapshot."""

from __future__ import annotations

import copy
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa

from floeberg import _native
from floeberg.errors import InvalidArgumentError
from floeberg.extras import require
from floeberg.filters import Expression, RowFilter, filter_text
from floeberg.lazy import cached_property
from floeberg.metadata.model import Snapshot
from floeberg.metadata.state import TableState
from floeberg.scan.explain import Explanation
from floeberg.scan.plan import ScanPlan
from floeberg.scan.time_travel import Instant, choose

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_MAX_LIMIT = 2**63 - 1


class Scan:
    """Made by `Table.scan`. It reads nothing until asked, and can be read again and again."""

    def __init__(
        self,
        state: TableState,
        row_filter: RowFilter | None = None,
        selected_fields: Sequence[str] = ("*",),
        case_sensitive: bool = False,
        snapshot_id: int | None = None,
        limit: int | None = None,
        *,
        ref: str | None = None,
        as_of: Instant | None = None,
    ) -> None:
        self._state = state
        self._filter = filter_text(row_filter)
        self._columns = _column_names(selected_fields)
        self._case_sensitive = case_sensitive
        self._version = (snapshot_id, ref, as_of)
        self._limit = _checked_limit(limit)

    def use_ref(self, name: str) -> Scan:
        """The same scan of a branch or tag."""
        snapshot_id, _, as_of = self._version
        return self._with(_version=(snapshot_id, name, as_of))

    def filter(self, expr: RowFilter) -> Scan:
        """The scan of the rows that also pass this filter."""
        return self._with(_filter=str(Expression(self._filter) & expr))

    def select(self, *field_names: str) -> Scan:
        """The same scan of these columns."""
        return self._with(_columns=_column_names(field_names))

    def snapshot(self) -> Snapshot | None:
        """The snapshot that it reads; None if nothing has been written yet."""
        return choose(self._state, *self._version)[0]

    def plan_files(self) -> ScanPlan:
        """Find the files that can hold matching rows, from metadata alone."""
        return ScanPlan(self._plan, self._state.metadata)

    def explain(self) -> Explanation:
        """Say what each stage of planning skipped, and which terms could not prune."""
        counts, snapshot = (
            msgspec.json.decode(self._plan.report(), type=Explanation),
            self.snapshot(),
        )
        snapshot_id = None if snapshot is None else snapshot.snapshot_id
        return msgspec.structs.replace(counts, table=self._state.name, snapshot_id=snapshot_id)

    def count(self) -> int:
        """How many rows it gives. Files that match whole are counted without being opened."""
        return self._plan.count(self._limit)

    def to_arrow(self) -> pa.Table:
        """All the rows."""
        reader = self._read()
        return pa.Table.from_batches(reader, reader.schema)

    def to_arrow_batch_reader(self) -> pa.RecordBatchReader:
        """The rows as a stream, read a bounded way ahead of the consumer."""
        reader = self._read()
        return pa.RecordBatchReader.from_batches(reader.schema, reader)

    def to_pandas(self, **kwargs: Any) -> pd.DataFrame:
        """All the rows. The arguments are those of `pyarrow.Table.to_pandas`."""
        require("pandas", "pandas", "to_pandas()")
        return self.to_arrow().to_pandas(**kwargs)

    def to_polars(self) -> pl.DataFrame:
        """All the rows."""
        polars = require("polars", "polars", "to_polars()")
        frame: pl.DataFrame = polars.from_arrow(self.to_arrow(), rechunk=False)
        return frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow_batch_reader().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        shown = self._filter if len(self._filter) <= 200 else self._filter[:200] + "..."
        return f"Scan({self._state.name!r}, row_filter={shown!r}, selected_fields={self._columns})"

    @cached_property
    def _plan(self) -> _native.Plan:
        snapshot, schema_id = choose(self._state, *self._version)
        bound = self._state.files.filter(
            self._filter, schema_id, case_sensitive=self._case_sensitive
        )
        return self._state.plan(snapshot, bound, schema_id)

    def _read(self) -> _native.Reader:
        return self._plan.read(
            self._columns, limit=self._limit, case_sensitive=self._case_sensitive
        )

    def _with(self, **changes: object) -> Scan:
        changed = copy.copy(self)
        vars(changed).pop("_plan", None)
        vars(changed).update(changes)
        return changed


def _column_names(names: Sequence[str] | None) -> list[str]:
    listed = ["*"] if names is None else [names] if isinstance(names, str) else [*names]
    if not all(isinstance(name, str) for name in listed):
        raise InvalidArgumentError(f"selected_fields takes column names, not {listed!r}")
    return listed


def _checked_limit(limit: int | None) -> int | None:
    if limit is None:
        return None
    if not hasattr(limit, "__index__") or limit < 0:
        raise InvalidArgumentError(f"limit is a number of rows from 0 up, not {limit!r}")
    return min(operator.index(limit), _MAX_LIMIT)
