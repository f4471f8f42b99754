"""A query of one table: a filter, some columns and a snapshot."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa

from floeberg import _native
from floeberg.catalog.portable import PortableFiles
from floeberg.catalog.state import TableState
from floeberg.errors import InvalidArgumentError
from floeberg.extras import require
from floeberg.filters import Expression, RowFilter, filter_text
from floeberg.lazy import cached_property
from floeberg.scan.explain import Explanation
from floeberg.scan.plan import ScanPlan
from floeberg.scan.source import ScanSource
from floeberg.scan.split import Query, ScanSplit
from floeberg.scan.time_travel import Instant, choose
from floeberg.spec.metadata import Snapshot

if TYPE_CHECKING:
    import duckdb
    import pandas as pd
    import polars as pl
    import ray.data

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
        return self._read().read_all()

    def to_arrow_batch_reader(self) -> pa.RecordBatchReader:
        """The rows as a stream, read a bounded way ahead of the consumer."""
        reader = self._read()
        return pa.RecordBatchReader.from_batches(reader.schema, reader)

    def to_pandas(self, **kwargs: Any) -> pd.DataFrame:
        """All the rows. The arguments are those of `pyarrow.Table.to_pandas`.

        A `long` column with nulls becomes `float64`, or `Int64` if it has values beyond 2**53.
        """
        require("pandas", "pandas", "to_pandas()")
        from floeberg.scan.to_pandas import to_pandas

        return to_pandas(self.to_arrow(), kwargs)

    def to_polars(self) -> pl.DataFrame:
        """All the rows."""
        polars = require("polars", "polars", "to_polars()")
        frame: pl.DataFrame = polars.from_arrow(self.to_arrow(), rechunk=False)
        return frame

    def to_duckdb(
        self, table_name: str, connection: duckdb.DuckDBPyConnection | None = None
    ) -> duckdb.DuckDBPyConnection:
        """Make it a view in a connection, or in a new one. Each query reads what it needs."""
        require("duckdb", "duckdb", "to_duckdb()")
        from floeberg.engines.duckdb.query import register

        return register(ScanSource(self), table_name, connection)

    def to_ray(self, *, tasks: int | None = None) -> ray.data.Dataset:
        """A lazy Ray dataset, read by at most this many tasks of about equal size."""
        require("ray.data", "ray", "to_ray()")
        from floeberg.engines import ray as engine

        if tasks is None:
            tasks = engine.task_count(self.explain().planned_bytes)
        dataset = engine.read(self._splits(tasks), self._schema())
        return dataset if self._limit is None else dataset.limit(self._limit)

    def split(self, count: int) -> list[ScanSplit]:
        """At most `count` picklable parts of about equal size, which together give its rows."""
        if self._limit is not None:
            raise InvalidArgumentError("a scan with a limit cannot be split")
        self._schema()  # so that a wrong column fails here, and not in each worker
        return self._splits(count)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow_batch_reader().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        shown = self._filter if len(self._filter) <= 200 else self._filter[:200] + "..."
        return f"Scan({self._state.name!r}, row_filter={shown!r}, selected_fields={self._columns})"

    @cached_property
    def _plan(self) -> _native.Plan:
        snapshot, schema_id = choose(self._state, *self._version)
        return self._state.plan(snapshot, self._bind(self._filter), schema_id)

    def _bind(self, row_filter: str) -> _native.Filter:
        schema_id = choose(self._state, *self._version)[1]
        return self._state.files.filter(row_filter, schema_id, case_sensitive=self._case_sensitive)

    def _schema(self, *, compact: bool = False) -> pa.Schema:
        """That of its rows, from metadata alone."""
        schema_id = choose(self._state, *self._version)[1]
        nothing = self._state.plan(None, self._bind(self._filter), schema_id)
        return nothing.read(
            self._columns, case_sensitive=self._case_sensitive, compact=compact
        ).schema

    def _splits(self, count: int) -> list[ScanSplit]:
        if not hasattr(count, "__index__") or count < 1:
            raise InvalidArgumentError(f"a scan is split into 1 or more parts, not {count!r}")
        schema_id = choose(self._state, *self._version)[1]
        table = PortableFiles(self._state)
        query = Query(table, schema_id, self._filter, (*self._columns,), self._case_sensitive)
        parts = self._plan.split(min(operator.index(count), _MAX_LIMIT))
        return [ScanSplit(size, rows, query, files) for files, size, rows in parts]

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
    is_one = isinstance(names, str) or not isinstance(names, Iterable)
    listed: list[Any] = ["*"] if names is None else [names] if is_one else [*names]
    if not all(isinstance(name, str) for name in listed):
        raise InvalidArgumentError(f"selected_fields takes column names, not {listed!r}")
    return listed


def _checked_limit(limit: int | None) -> int | None:
    if limit is None:
        return None
    if not hasattr(limit, "__index__") or limit < 0:
        raise InvalidArgumentError(f"limit is a number of rows from 0 up, not {limit!r}")
    return min(operator.index(limit), _MAX_LIMIT)
