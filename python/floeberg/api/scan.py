"""The facades through which users read a table."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, overload

from floeberg.api.other_spellings import no_such_attribute
from floeberg.errors import InvalidArgumentError
from floeberg.extras import require
from floeberg.filters import RowFilter
from floeberg.scan.description import ScanDescription, checked_columns
from floeberg.scan.explain import Explanation
from floeberg.scan.plan import ScanPlan
from floeberg.spec.metadata import Snapshot

if TYPE_CHECKING:
    import daft
    import duckdb
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    import ray.data
    from typing_extensions import Self

    from floeberg.engines.provider import TableProvider
    from floeberg.scan.incremental import AppendScanDescription
    from floeberg.scan.split import ScanSplit
    from floeberg.spec.schema import Schema


class Scan:
    """A read of one version of a table, with a filter and a choice of columns.

    `Table.scan` makes one. A scan reads nothing until it is asked for a result, can be read many
    times, and never changes: `Scan.filter`, `Scan.select` and `Scan.use_ref` return new scans. Rows
    come in no promised order.

    A scan that was given more than one of `snapshot_id`, `ref` and `as_of`, or an `as_of` that is
    not a time, raises `InvalidArgumentError` when it is read.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
        >>> scan = table.scan().filter(fb.col("price") > 5).select("id")
        >>> scan.count()
        1
        >>> scan.to_arrow().to_pylist()
        [{'id': 1}]
    """

    def __init__(self, description: ScanDescription) -> None:
        self._description = description

    def use_ref(self, name: str) -> Self:
        """Read a branch or tag. In an incremental scan, it becomes the end of the range.

        Args:
            name: The name of the branch or tag. It is looked up when the scan is read.

        Returns:
            A new scan.
        """
        return type(self)(self._description.at_ref(name))

    def filter(self, expr: RowFilter) -> Self:
        """Narrow the scan to the rows that also pass another filter.

        Args:
            expr: The filter, as SQL text such as `"price > 5"`, or an expression built with `col`.

        Returns:
            A new scan.

        Raises:
            FilterError: If `expr` is not a filter, or has an unclosed bracket or quote.
        """
        return type(self)(self._description.filtered(expr))

    def select(self, *field_names: str) -> Self:
        """Choose the columns to read, in place of the scan's earlier choice.

        Args:
            *field_names: The columns to read, in the order wanted. `"*"` is all of them, and
                `"a.b"` is the field `b` of the struct `a`.

        Returns:
            A new scan.

        Raises:
            InvalidArgumentError: If a name is not a string.
        """
        return type(self)(replace(self._description, columns=checked_columns(field_names)))

    def with_case_sensitive(self, case_sensitive: bool = True) -> Self:
        """Choose whether the names in the filter and the columns must match in letter case.

        Args:
            case_sensitive: Whether column names must match exactly.

        Returns:
            A new scan.

        Raises:
            FilterError: When the new scan is read, if the filter names a column in another case.
        """
        return type(self)(replace(self._description, case_sensitive=case_sensitive))

    def projection(self) -> Schema:
        """Find the Iceberg schema of the rows that the scan returns.

        Returns:
            The selected columns, in the schema of the snapshot that the scan reads.

        Raises:
            SchemaError: If a selected column does not exist.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.
        """
        return self._description.projection()

    def snapshot(self) -> Snapshot | None:
        """Find the snapshot that the scan reads. For an incremental scan, that is its last.

        Returns:
            The snapshot, or None if nothing has been written yet.

        Raises:
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.
        """
        return self._description.version()[0]

    def plan_files(self) -> ScanPlan:
        """Find the data files that can hold matching rows, from metadata alone.

        Returns:
            The plan, which is a sequence with a task for each data file.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> [task.file.record_count for task in table.scan("id = 1").plan_files()]
            [2]
            >>> len(table.scan("id = 3").plan_files())
            0
        """
        return ScanPlan(self._description.plan, self._description.state.metadata)

    def explain(self, *, analyze: bool = False) -> Explanation:
        """Report how many files each stage of planning skipped, and which conditions helped.

        Args:
            analyze: Whether to also run the scan, and measure the time, requests, bytes and rows of
                each stage. The rows are thrown away as they arrive. Other threads' scans are not
                counted. Metadata that is in the cache costs no request, so call `clear_cache` first
                to see what a new process would pay.

        Returns:
            The figures, which print as a short report.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> _ = table.append({"id": [3], "price": [7.0]})
            >>> print(table.scan("id > 2").explain())
            Scan of shop.sales, snapshot ...
            Data files
              2  in the snapshot (in 2 manifests)
              0  skipped by manifest summary (0 manifests not opened)
              0  skipped by partition
              1  skipped by column statistics
            Filter
              id > 2
                prunes by statistics
            Reads 1 of 2 files (1 row, ... bytes)
            >>> data_files = table.scan("id > 2").explain(analyze=True).stages[-1]
            >>> data_files.name, data_files.files, data_files.rows
            ('data files', 1, 1)
        """
        if analyze:
            from floeberg.scan.analyze import analyze as analyzed

            return analyzed(self._description)
        return self._description.explain()

    def count(self) -> int:
        """Count the rows. A file whose metadata proves that all its rows match is not opened.

        Returns:
            The number of rows that the scan gives.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.
        """
        return self._description.plan.count(self._description.limit)

    def to_arrow(self) -> pa.Table:
        """Read all the rows into memory.

        Returns:
            The rows.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            SchemaError: If a selected column does not exist.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.
        """
        return self._description.read().read_all()

    def to_arrow_batch_reader(self) -> pa.RecordBatchReader:
        """Read the rows as a stream.

        Returns:
            A stream that reads only a bounded distance ahead, so memory does not grow with the
            table.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            SchemaError: If a selected column does not exist.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> sum(batch.num_rows for batch in table.scan().to_arrow_batch_reader())
            2
        """
        import pyarrow as pa

        reader = self._description.read()
        return pa.RecordBatchReader.from_batches(reader.schema, reader)

    def to_pandas(self, **kwargs: Any) -> pd.DataFrame:
        """Read all the rows into a pandas frame.

        A `long` column with nulls becomes `float64`, or `Int64` if it has values beyond `2**53`,
        which a float would round.

        Args:
            **kwargs: Passed on to `pyarrow.Table.to_pandas`.

        Returns:
            The rows.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            SchemaError: If a selected column does not exist.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.
            UnsupportedError: If pandas is not installed.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> table.scan().to_pandas()
               id  price
            0   1    9.5
            1   2    4.0
        """
        require("pandas", "pandas", "to_pandas()")
        from floeberg.scan.to_pandas import to_pandas

        return to_pandas(self.to_arrow(), kwargs)

    @overload
    def to_polars(self, *, lazy: Literal[False] = False) -> pl.DataFrame: ...
    @overload
    def to_polars(self, *, lazy: Literal[True]) -> pl.LazyFrame: ...
    @overload
    def to_polars(self, *, lazy: bool) -> pl.DataFrame | pl.LazyFrame: ...
    def to_polars(self, *, lazy: bool = False) -> pl.DataFrame | pl.LazyFrame:
        """Read all the rows into a Polars frame, or make a lazy frame of them.

        Args:
            lazy: Whether to return a `LazyFrame`, which reads nothing yet, and pushes its filters,
                columns and limit down to the scan.

        Returns:
            The rows.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            SchemaError: If a selected column does not exist.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.
            UnsupportedError: If Polars is not installed.
        """
        polars = require("polars", "polars", "to_polars()")
        if lazy:
            from floeberg.engines.polars import lazy_frame

            return lazy_frame(provider_of(self))
        frame: pl.DataFrame = polars.from_arrow(self.to_arrow(), rechunk=False)
        return frame

    def to_duckdb(
        self, table_name: str, connection: duckdb.DuckDBPyConnection | None = None
    ) -> duckdb.DuckDBPyConnection:
        """Make the scan a view in DuckDB. Each query reads only the columns and files it needs.

        Args:
            table_name: The name of the view. It is one identifier, so SQL must quote a name that
                has a dot.
            connection: The connection to add the view to. By default a new one is opened, in
                memory.

        Returns:
            The connection.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            SchemaError: If a selected column does not exist.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.
            UnsupportedError: If DuckDB is not installed.
        """
        require("duckdb", "duckdb", "to_duckdb()")
        from floeberg.engines.duckdb.attach import register

        return register(provider_of(self), table_name, connection)

    def to_daft(self) -> daft.DataFrame:
        """Make a lazy Daft frame. Each query reads only the columns and files that it needs.

        Returns:
            The frame.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            SchemaError: If a selected column does not exist.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.
            UnsupportedError: If Daft is not installed.
        """
        require("daft", "daft", "to_daft()")
        from floeberg.engines.daft import lazy_frame

        return lazy_frame(self._description)

    def to_ray(self, *, tasks: int | None = None) -> ray.data.Dataset:
        """Plan the scan here, and make a Ray dataset whose workers read the rows.

        Args:
            tasks: The most read tasks to make, each of about equal size. The default is two for
                each core of the cluster, or one for each 64 MiB if that is more.

        Returns:
            A lazy dataset.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            SchemaError: If a selected column does not exist.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.
            InvalidArgumentError: If `tasks` is less than 1.
            UnsupportedError: If Ray is not installed.
        """
        require("ray.data", "ray", "to_ray()")
        from floeberg.engines import ray as engine

        if tasks is None:
            tasks = engine.task_count(self.explain().planned_bytes)
        scan = self._description
        dataset = engine.read(scan.splits(tasks, may_ask_catalog=True), scan.arrow_schema())
        return dataset if scan.limit is None else dataset.limit(scan.limit)

    def split(self, count: int) -> list[ScanSplit]:
        """Divide the scan into parts that can be pickled and read by other processes.

        Args:
            count: The most parts to make. They are of about equal size.

        Returns:
            The parts, which together give the scan's rows.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            SchemaError: If a selected column does not exist.
            NoSuchSnapshotError: If the table has no such snapshot, branch or tag.
            InvalidArgumentError: If `count` is less than 1, or the scan has a limit.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> sum(part.to_arrow().num_rows for part in table.scan().split(4))
            2
        """
        if self._description.limit is not None:
            raise InvalidArgumentError("a scan with a limit cannot be split")
        # Make a wrong column fail here, and not in each worker.
        self._description.arrow_schema()
        return self._description.splits(count)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the rows to any library that takes an Arrow stream.

        Args:
            requested_schema: A capsule with the Arrow schema to cast the rows to, or None.

        Returns:
            A capsule with an Arrow C stream.

        Raises:
            ValueError: If the requested schema has other columns.
        """
        return self.to_arrow_batch_reader().__arrow_c_stream__(requested_schema)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise no_such_attribute(self, name)

    def __repr__(self) -> str:
        scan = self._description
        text = str(scan.row_filter)
        shown = text if len(text) <= 200 else text[:200] + "..."
        return f"Scan({scan.state.name!r}, row_filter={shown!r}, selected_fields={[*scan.columns]})"


class IncrementalAppendScan(Scan):
    """A scan of the rows that were appended in a range of snapshots, even if deleted since.

    `Table.incremental_append_scan` makes one. The range is checked when the scan is read. It raises
    `NoSuchSnapshotError` then if a snapshot in the range has expired, and `InvalidArgumentError` if
    the start is not an ancestor of the end.
    """

    _description: AppendScanDescription

    def from_snapshot_id_exclusive(self, from_snapshot_id: int | str | None) -> Self:
        """Start the range after a snapshot.

        Args:
            from_snapshot_id: The snapshot's id. It may have expired, if the next snapshot has not.
                None starts at the oldest snapshot.

        Returns:
            A new scan.
        """
        return type(self)(replace(self._description, start=from_snapshot_id, includes_start=False))

    def from_snapshot_id_inclusive(self, from_snapshot_id: int | str) -> Self:
        """Start the range at a snapshot, and include that snapshot.

        Args:
            from_snapshot_id: The snapshot's id.

        Returns:
            A new scan.
        """
        return type(self)(replace(self._description, start=from_snapshot_id, includes_start=True))

    def to_snapshot_id_inclusive(self, to_snapshot_id: int | str | None) -> Self:
        """End the range at a snapshot, and include that snapshot.

        Args:
            to_snapshot_id: The snapshot's id, or None for the current snapshot.

        Returns:
            A new scan.
        """
        return type(self)(replace(self._description, snapshot_id=to_snapshot_id, ref=None))


def provider_of(scan: Scan) -> TableProvider:
    """Present a user's scan to a query engine."""
    from floeberg.engines.provider import TableProvider

    return TableProvider(scan._description)
