"""A query of one table: a filter, some columns and a snapshot."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from floeberg.errors import InvalidArgumentError
from floeberg.extras import require
from floeberg.filters import RowFilter
from floeberg.scan import Explanation, ScanDescription, ScanPlan, ScanSource, ScanSplit
from floeberg.scan.description import checked_columns
from floeberg.scan.incremental import AppendScanDescription
from floeberg.spec.metadata import Snapshot

if TYPE_CHECKING:
    import duckdb
    import pandas as pd
    import polars as pl
    import ray.data
    from typing_extensions import Self


class Scan:
    """Made by `Table.scan`. It reads nothing until asked, and can be read again and again."""

    def __init__(self, description: ScanDescription) -> None:
        self._description = description

    def use_ref(self, name: str) -> Self:
        """The same scan of a branch or tag."""
        return type(self)(self._description.at_ref(name))

    def filter(self, expr: RowFilter) -> Self:
        """The scan of the rows that also pass this filter."""
        return type(self)(self._description.filtered(expr))

    def select(self, *field_names: str) -> Self:
        """The same scan of these columns."""
        return type(self)(replace(self._description, columns=checked_columns(field_names)))

    def snapshot(self) -> Snapshot | None:
        """The snapshot that it reads; None if nothing has been written yet."""
        return self._description.version()[0]

    def plan_files(self) -> ScanPlan:
        """Find the files that can hold matching rows, from metadata alone."""
        return ScanPlan(self._description.plan, self._description.state.metadata)

    def explain(self) -> Explanation:
        """Say what each stage of planning skipped, and which terms could not prune."""
        return self._description.explain()

    def count(self) -> int:
        """How many rows it gives. Files that match whole are counted without being opened."""
        return self._description.plan.count(self._description.limit)

    def to_arrow(self) -> pa.Table:
        """All the rows."""
        return self._description.read().read_all()

    def to_arrow_batch_reader(self) -> pa.RecordBatchReader:
        """The rows as a stream, read a bounded way ahead of the consumer."""
        reader = self._description.read()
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

        return register(source_of(self), table_name, connection)

    def to_ray(self, *, tasks: int | None = None) -> ray.data.Dataset:
        """A lazy Ray dataset, read by at most this many tasks of about equal size."""
        require("ray.data", "ray", "to_ray()")
        from floeberg.engines import ray as engine

        if tasks is None:
            tasks = engine.task_count(self.explain().planned_bytes)
        scan = self._description
        dataset = engine.read(scan.splits(tasks), scan.arrow_schema())
        return dataset if scan.limit is None else dataset.limit(scan.limit)

    def split(self, count: int) -> list[ScanSplit]:
        """At most `count` picklable parts of about equal size, which together give its rows."""
        if self._description.limit is not None:
            raise InvalidArgumentError("a scan with a limit cannot be split")
        # Make a wrong column fail here, and not in each worker.
        self._description.arrow_schema()
        return self._description.splits(count)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow_batch_reader().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        scan = self._description
        shown = scan.row_filter if len(scan.row_filter) <= 200 else scan.row_filter[:200] + "..."
        return f"Scan({scan.state.name!r}, row_filter={shown!r}, selected_fields={[*scan.columns]})"


class IncrementalAppendScan(Scan):
    """Made by `Table.incremental_append_scan`: what appends added, deleted since or not."""

    _description: AppendScanDescription

    def from_snapshot_id_exclusive(self, from_snapshot_id: int | None) -> Self:
        """The same scan from after a snapshot. That may have expired, if its child has not."""
        return type(self)(replace(self._description, start=from_snapshot_id, includes_start=False))

    def from_snapshot_id_inclusive(self, from_snapshot_id: int) -> Self:
        """The same scan from a snapshot on."""
        return type(self)(replace(self._description, start=from_snapshot_id, includes_start=True))

    def to_snapshot_id_inclusive(self, to_snapshot_id: int | None) -> Self:
        """The same scan up to a snapshot."""
        return type(self)(replace(self._description, snapshot_id=to_snapshot_id, ref=None))


def source_of(scan: Scan) -> ScanSource:
    """Present a user's scan to a query engine."""
    return ScanSource(scan._description)
