"""The methods that `Table` and `Transaction` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal, TypeVar, cast

from floeberg.api.other_spellings import no_such_attribute
from floeberg.api.scan import Scan
from floeberg.catalog.state import TableState
from floeberg.filters import RowFilter, as_expression
from floeberg.scan.description import ScanDescription, checked_columns, checked_limit
from floeberg.scan.time_travel import time_ago
from floeberg.spec import MAIN

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from floeberg.adopt.add_files import FilePaths
    from floeberg.commit import PendingCommit
    from floeberg.commit.result import WriteResult
    from floeberg.load import ReadOptions
    from floeberg.operations.file_writer import WrittenFiles
    from floeberg.operations.manage_snapshots import ManageSnapshots
    from floeberg.operations.merge.builder import TableMerger
    from floeberg.operations.merge.change import MergeResult
    from floeberg.operations.restore import Point
    from floeberg.operations.update_schema import UpdateSchema
    from floeberg.operations.update_sort_order import UpdateSortOrder
    from floeberg.operations.update_spec import UpdateSpec
    from floeberg.operations.update_statistics import UpdateStatistics
    from floeberg.operations.upsert import UpsertResult

_Result = TypeVar("_Result")


class Changeable(ABC):
    """Reads and changes a table. Subclasses decide when a change is committed.

    A `Table` commits each change at once. A `Transaction` stages its changes for one commit.
    """

    @property
    @abstractmethod
    def _state(self) -> TableState: ...

    @abstractmethod
    def _change(self, stage: Callable[[PendingCommit], _Result]) -> _Result:
        """Run `stage` on the version that this object shows. A conflict is raised to the caller."""

    def _change_rows(self, stage: Callable[[PendingCommit], _Result]) -> _Result | None:
        """Like `_change`, but `stage` may run again on a newer version after a conflict.

        Returns None if another writer has meanwhile made the same write, by its idempotency key.
        """
        return self._change(stage)

    def _write(self, step: Callable[[PendingCommit], object], *, redo: bool = False) -> WriteResult:
        from floeberg.commit.result import ReportedWrite

        write = ReportedWrite(step)
        return write.result((self._change_rows if redo else self._change)(write.stage))

    def scan(
        self,
        row_filter: RowFilter | None = None,
        selected_fields: Sequence[str] = ("*",),
        case_sensitive: bool = False,
        snapshot_id: int | str | None = None,
        options: Mapping[str, str] | None = None,
        limit: int | None = None,
        *,
        ref: str | None = None,
        as_of: datetime | timedelta | str | int | None = None,
    ) -> Scan:
        """Describe a read of the table. Nothing is read until a method of the scan is called.

        Give at most one of `snapshot_id`, `ref` and `as_of`. A branch is read with the table's
        current columns, and any other version with the columns that it had then. Names and versions
        that do not exist are reported when the scan is read.

        Args:
            row_filter: The rows to read, as SQL text such as `"price > 5"`, or an expression built
                with `col`. None reads all rows.
            selected_fields: The columns to read, in the order wanted. `"*"` is all of them, and
                `"a.b"` is the field `b` of the struct `a`. `_file`, `_pos`, `_spec_id`, `_row_id`
                and `_last_updated_sequence_number` can be selected too.
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.
            snapshot_id: The snapshot to read instead of the current one, by its id or a ref's name.
            options: It has no effect, as in PyIceberg.
            limit: The most rows to read.
            ref: The branch or tag to read.
            as_of: Read the snapshot that was current at this time. It is a `datetime` or a `date`,
                milliseconds since 1970, or text such as `"2024-03-05 10:30:00+09:00"`. A time
                without an offset is in UTC. A `timedelta` is an age, counted back from this call.

        Returns:
            A scan of the version of the table that this object shows now.

        Raises:
            FilterError: If `row_filter` is not a filter.
            InvalidArgumentError: If `selected_fields` are not names, or `limit` or an age is
                negative.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> table.scan("price > 5", ["id"]).to_arrow().to_pylist()
            [{'id': 1}]
            >>> before = table.current_snapshot().snapshot_id
            >>> table.delete()
            2
            >>> table.scan(snapshot_id=before).count()
            2
        """
        return Scan(
            ScanDescription(
                self._state,
                as_expression(row_filter),
                checked_columns(selected_fields),
                case_sensitive,
                checked_limit(limit),
                snapshot_id,
                ref,
                time_ago(as_of) if isinstance(as_of, timedelta) else as_of,
            )
        )

    def append(
        self,
        df: object,
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        *,
        evolve: bool = False,
        idempotency_key: str | None = None,
        new_only: bool = False,
        if_changed: Literal["error", "skip", "load"] = "error",
        **options: Unpack[ReadOptions],
    ) -> WriteResult:
        """Add rows to the table.

        Columns are matched by name. A column that `df` lacks takes its default value, or null.
        Values are cast to the table's types if that changes none of them.

        Args:
            df: The rows. This is a pandas or Polars frame, an Arrow table or stream, a Ray
                dataset, a dict of columns, a list of dicts, or the path or URL of Parquet, ORC,
                CSV, JSON or Avro files.
            snapshot_properties: Entries to add to the new snapshot's summary.
            branch: The branch to write to. It must exist.
            evolve: Whether to add new columns and widen numeric types, in the same commit.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.
            new_only: Whether to leave out the files that an earlier write with this option has
                loaded into the branch. If no file is new, nothing is committed.
            if_changed: What `new_only` does with a file that has changed since it was loaded:
                `"error"` raises, `"skip"` warns once and leaves it out, and `"load"` loads all its
                rows again.
            **options: How to read the input, such as `delimiter` or `encoding`. See `ReadOptions`.

        Returns:
            The snapshot, and the numbers of rows, files and retries.

        Raises:
            SchemaError: If a column or a value does not fit the table's schema.
            InvalidArgumentError: If the input cannot be read as rows, or an argument is invalid.
            NoSuchFileError: If an input file does not exist.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If another writer has meanwhile removed the branch, or changed a
                column so that the rows may not fit.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> _ = table.append({"id": [3], "price": [7.0], "coupon": ["SPRING"]}, evolve=True)
            >>> table.scan("id = 3").to_arrow().to_pylist()
            [{'id': 3, 'price': 7.0, 'coupon': 'SPRING'}]
        """
        from floeberg.commit import WriteSettings
        from floeberg.operations.append import Append
        from floeberg.operations.new_only import NewFiles, selected, step_for
        from floeberg.operations.writing import Input

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        rows = selected(df, new_only, if_changed)
        step = step_for(rows, settings, lambda df, to: Append(Input(df, options, evolve), to).stage)
        return self._write(step, redo=evolve or isinstance(rows, NewFiles))

    def append_files(
        self,
        files: WrittenFiles | Iterable[WrittenFiles],
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        *,
        idempotency_key: str | None = None,
    ) -> WriteResult:
        """Commit the data files that a `FileWriter` has written, in any process, as one snapshot.

        Repeating the call never adds the rows twice. If it fails, the files are kept, so that it
        can be tried again.

        Args:
            files: The result of `FileWriter.write`, or several such results.
            snapshot_properties: Entries to add to the new snapshot's summary.
            branch: The branch to write to. It must exist.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it. By default the key is derived
                from the files' paths.

        Returns:
            The snapshot, and the numbers of rows, files and retries.

        Raises:
            InvalidArgumentError: If the files were not written for this table, no longer exist, or
                are already partly committed.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If another writer has meanwhile removed the branch, or changed a
                column so that the rows may not fit.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> writer = table.file_writer()
            >>> _ = table.append_files([writer.write({"id": [3]}), writer.write({"id": [4]})])
            >>> table.scan().count()
            4
        """
        from floeberg.commit import WriteSettings
        from floeberg.operations.append_written import append_written

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        parts = [*files] if isinstance(files, Iterable) else [files]
        return self._write(lambda pending: append_written(pending, parts, settings))

    def add_files(
        self,
        file_paths: FilePaths,
        snapshot_properties: Mapping[str, object] | None = None,
        check_duplicate_files: bool = True,
        branch: str = MAIN,
        *,
        evolve: bool = False,
        idempotency_key: str | None = None,
    ) -> WriteResult:
        """Add Parquet or ORC files to the table where they are, without copying or changing them.

        Columns are matched by name. Hive folders such as `dt=2024-01-01/` supply the columns that
        the files lack.

        Args:
            file_paths: Files, folders or local glob patterns. Give one, or several in a list.
            snapshot_properties: Entries to add to the new snapshot's summary.
            check_duplicate_files: Whether to refuse a file that the table already has.
            branch: The branch to write to. It must exist.
            evolve: Whether to add new columns, and to partition by new Hive folders, in the same
                commit.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.

        Returns:
            The snapshot, and the numbers of rows, files and retries.

        Raises:
            SchemaError: If a file's columns, types or field ids do not fit the table.
            InvalidArgumentError: If a file is already in the table, spans several partitions, or is
                neither Parquet nor ORC.
            NoSuchFileError: If there is no Parquet or ORC file at a path.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If another writer has meanwhile changed the table's columns.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import pyarrow as pa, pyarrow.parquet as pq
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> pq.write_table(pa.table({"id": [3], "price": [7.0]}), "march.parquet")
            >>> _ = table.add_files("march.parquet")
            >>> table.scan().count()
            3
        """
        from floeberg.adopt.add_files import add_files, locations_of, read_lake
        from floeberg.commit import WriteSettings

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        lake = read_lake(self._state.storage, locations_of(file_paths))
        return self._write(
            lambda pending: add_files(pending, lake, settings, evolve, check_duplicate_files),
            redo=True,
        )

    def overwrite(
        self,
        df: object,
        overwrite_filter: RowFilter = "true",
        snapshot_properties: Mapping[str, object] | None = None,
        case_sensitive: bool = False,
        branch: str = MAIN,
        *,
        evolve: bool = False,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> WriteResult:
        """Replace the rows that pass a filter, or all rows, with the rows of `df`.

        Args:
            df: The rows. This is a pandas or Polars frame, an Arrow table or stream, a Ray
                dataset, a dict of columns, a list of dicts, or the path or URL of Parquet, ORC,
                CSV, JSON or Avro files.
            overwrite_filter: The rows to replace, as SQL text such as `"price > 5"`, or an
                expression built with `col`. Every new row must pass it too.
            snapshot_properties: Entries to add to the new snapshot's summary.
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.
            branch: The branch to write to. It must exist.
            evolve: Whether to add new columns and widen numeric types, in the same commit.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.
            **options: How to read the input, such as `delimiter` or `encoding`. See `ReadOptions`.

        Returns:
            The snapshot, and the numbers of rows, files and retries.

        Raises:
            SchemaError: If a column or a value does not fit the table's schema.
            FilterError: If the filter is malformed, or does not fit the table's columns.
            InvalidArgumentError: If a new row does not pass the filter, the input cannot be read as
                rows, or an argument is invalid.
            NoSuchFileError: If an input file does not exist.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If another writer has meanwhile changed the rows to replace.
                Refresh the table and repeat the call.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> _ = table.overwrite({"id": [5], "price": [1.0]}, "price < 5")
            >>> sorted(table.scan().to_arrow()["id"].to_pylist())
            [1, 5]
        """
        from floeberg.commit import WriteSettings
        from floeberg.operations.overwrite import overwrite
        from floeberg.operations.writing import Input

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        rows = Input(df, options, evolve)
        return self._write(
            lambda pending: overwrite(pending, rows, overwrite_filter, case_sensitive, settings)
        )

    def dynamic_partition_overwrite(
        self,
        df: object,
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        *,
        evolve: bool = False,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> WriteResult:
        """Replace each partition in which `df` has a row, and leave the other partitions alone.

        Args:
            df: The rows. This is a pandas or Polars frame, an Arrow table or stream, a Ray
                dataset, a dict of columns, a list of dicts, or the path or URL of Parquet, ORC,
                CSV, JSON or Avro files.
            snapshot_properties: Entries to add to the new snapshot's summary.
            branch: The branch to write to. It must exist.
            evolve: Whether to add new columns and widen numeric types, in the same commit.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.
            **options: How to read the input, such as `delimiter` or `encoding`. See `ReadOptions`.

        Returns:
            The snapshot, and the numbers of rows, files and retries.

        Raises:
            SchemaError: If a column or a value does not fit the table's schema.
            InvalidArgumentError: If the table is not partitioned, the input cannot be read as rows,
                or an argument is invalid.
            NoSuchFileError: If an input file does not exist.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If another writer has meanwhile changed the rows to replace.
                Refresh the table and repeat the call.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> rows = {"id": [1, 2], "city": ["Oslo", "Rome"]}
            >>> table = catalog.write("shop.sales", rows, partition_by="city")
            >>> _ = table.dynamic_partition_overwrite({"id": [3], "city": ["Rome"]})
            >>> sorted(table.scan().to_arrow()["id"].to_pylist())
            [1, 3]
        """
        from floeberg.commit import WriteSettings
        from floeberg.operations.overwrite import dynamic_partition_overwrite
        from floeberg.operations.writing import Input

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        rows = Input(df, options, evolve)
        return self._write(lambda pending: dynamic_partition_overwrite(pending, rows, settings))

    def delete(
        self,
        delete_filter: RowFilter | object = "true",
        snapshot_properties: Mapping[str, object] | None = None,
        case_sensitive: bool = False,
        branch: str = MAIN,
        *,
        idempotency_key: str | None = None,
    ) -> int:
        """Delete the rows for which a filter is true, or the rows that have certain keys.

        As in SQL, a row for which the filter is null is kept. The table property
        `write.delete.mode` chooses between rewriting data files and writing delete files.

        Args:
            delete_filter: The rows to delete, as SQL text such as `"price > 5"`, or an expression
                built with `col`. The default is all rows. It may also be a frame of keys, a dict of
                columns or a list of dicts. A row is then deleted if it equals one of the keys in
                all of their columns, where null equals null.
            snapshot_properties: Entries to add to the new snapshot's summary.
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.
            branch: The branch to write to. It must exist.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.

        Returns:
            The number of rows deleted.

        Raises:
            FilterError: If the filter is malformed, or does not fit the table's columns.
            SchemaError: If the keys do not fit the table's schema.
            InvalidArgumentError: If an argument is invalid.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> table.delete("price < 5")
            1
            >>> table.delete({"id": [1, 7]})
            1
        """
        from floeberg.commit import WriteSettings
        from floeberg.convert.frames import is_frame
        from floeberg.operations.delete import KeyDelete, delete

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        if is_frame(delete_filter):
            return self._change_rows(KeyDelete(delete_filter, settings).stage) or 0
        row_filter = cast("RowFilter", delete_filter)
        count = self._change_rows(
            lambda pending: delete(pending, row_filter, case_sensitive, settings)
        )
        return count or 0

    def update(
        self,
        values: Mapping[str, object],
        row_filter: RowFilter = "true",
        snapshot_properties: Mapping[str, object] | None = None,
        case_sensitive: bool = False,
        branch: str = MAIN,
        *,
        idempotency_key: str | None = None,
    ) -> int:
        """Set columns of the rows for which a filter is true.

        As in SQL, every expression sees the row as it was before the update.

        Args:
            values: The new value of each column, or of each struct field by its dotted name. A
                value is a constant, an expression built with `col` such as `col("price") * 2`, or
                a pyarrow expression.
            row_filter: The rows to update, as SQL text such as `"price > 5"`, or an expression
                built with `col`. The default is all rows.
            snapshot_properties: Entries to add to the new snapshot's summary.
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.
            branch: The branch to write to. It must exist.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.

        Returns:
            The number of rows that passed the filter.

        Raises:
            SchemaError: If a column does not exist, or a new value does not fit it.
            FilterError: If the filter is malformed, or does not fit the table's columns.
            InvalidArgumentError: If `values` is empty, or another argument is invalid.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> table.update({"price": fb.col("price") * 2}, "id = 2")
            1
            >>> table.scan("id = 2").to_arrow().to_pylist()
            [{'id': 2, 'price': 8.0}]
        """
        from floeberg.commit import WriteSettings
        from floeberg.operations.update import update

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        count = self._change_rows(
            lambda pending: update(pending, values, row_filter, case_sensitive, settings)
        )
        return count or 0

    def upsert(
        self,
        df: object,
        join_cols: str | Sequence[str] | None = None,
        when_matched_update_all: bool = True,
        when_not_matched_insert_all: bool = True,
        case_sensitive: bool = False,
        branch: str = MAIN,
        snapshot_properties: Mapping[str, object] | None = None,
        *,
        evolve: bool = False,
        idempotency_key: str | None = None,
        new_only: bool = False,
        if_changed: Literal["error", "skip", "load"] = "error",
        **options: Unpack[ReadOptions],
    ) -> UpsertResult:
        """Update the rows whose key is in `df`, and insert the other rows of `df`.

        In an updated row, the columns that `df` lacks keep their values. A null key matches a null
        key. The table is streamed. `df` is held in memory, unless it is a Ray dataset.

        Args:
            df: The rows. This is a pandas or Polars frame, an Arrow table or stream, a Ray
                dataset, a dict of columns, a list of dicts, or the path or URL of Parquet, ORC,
                CSV, JSON or Avro files.
            join_cols: The column or columns of the key, which must be unique in `df`. The default
                is the table's identifier fields.
            when_matched_update_all: Whether to update the rows that match.
            when_not_matched_insert_all: Whether to insert the rows that do not match.
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.
            branch: The branch to write to. It must exist.
            snapshot_properties: Entries to add to the new snapshot's summary.
            evolve: Whether to add new columns and widen numeric types, in the same commit.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.
            new_only: Whether to leave out the files that an earlier write with this option has
                loaded into the branch. If no file is new, nothing is committed.
            if_changed: What `new_only` does with a file that has changed since it was loaded:
                `"error"` raises, `"skip"` warns once and leaves it out, and `"load"` loads all its
                rows again.
            **options: How to read the input, such as `delimiter` or `encoding`. See `ReadOptions`.

        Returns:
            The numbers of rows updated and inserted. A matched row in which no value changes is not
            counted.

        Raises:
            SchemaError: If `df` lacks a key column, or does not fit the table's schema.
            InvalidArgumentError: If there is no key, a key occurs twice in `df`, the input cannot
                be read as rows, or an argument is invalid.
            NoSuchFileError: If an input file does not exist.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> table.upsert({"id": [2, 3], "price": [5.0, 7.0]}, join_cols="id")
            UpsertResult(rows_updated=1, rows_inserted=1)
        """
        from floeberg.commit import WriteSettings
        from floeberg.operations.new_only import selected, step_for
        from floeberg.operations.upsert import Upsert, UpsertResult
        from floeberg.operations.writing import Input

        def upsert(df: object, settings: WriteSettings) -> Callable[[PendingCommit], UpsertResult]:
            return Upsert(
                Input(df, options, evolve),
                join_cols,
                when_matched_update_all,
                when_not_matched_insert_all,
                case_sensitive,
                settings,
            ).stage

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        step = step_for(selected(df, new_only, if_changed), settings, upsert)
        return self._change_rows(step) or UpsertResult()

    def apply_changes(
        self,
        df: object,
        key: str | Sequence[str] | None = None,
        *,
        op: str | None = None,
        order_by: str | None = None,
        checkpoint: Mapping[str, int] | None = None,
        evolve: bool = False,
        branch: str = MAIN,
        snapshot_properties: Mapping[str, object] | None = None,
        idempotency_key: str | None = None,
        new_only: bool = False,
        if_changed: Literal["error", "skip", "load"] = "error",
        **options: Unpack[ReadOptions],
    ) -> MergeResult:
        """Insert, update and delete rows by key, in one commit.

        Each row of `df` is a change, which puts the row under its key or deletes the key. The last
        change of a key wins. A column that a put lacks keeps its stored value. `df` is held in
        memory. It writes merge-on-read, unless the table property `write.merge.mode` says
        otherwise.

        Args:
            df: The changes, in any form that `Table.append` takes. It may also be the result of
                `Table.changes`, or Debezium's events as JSON or as dicts. Those need no `op`.
            key: The column or columns of the key. The default is the table's identifier fields. A
                null key matches a null key.
            op: The column that tells the kind of each change, in any letter case. `d` and `delete`
                delete. `c`, `r`, `i`, `u`, `insert` and `update` put. By default every row is put.
            order_by: The column that orders the changes of a key. By default their positions do. If
                the table has this column too, a change older than the stored row is ignored.
            checkpoint: How far each source has been read, as a rising integer by the source's name.
                It is committed with the rows. If the table has reached it already, nothing is done.
            evolve: Whether to add new columns and widen numeric types, in the same commit. The
                columns `op` and `order_by` are not added.
            branch: The branch to write to. It must exist.
            snapshot_properties: Entries to add to the new snapshot's summary.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.
            new_only: Whether to leave out the files that an earlier write with this option has
                loaded into the branch. If no file is new, nothing is committed.
            if_changed: What `new_only` does with a file that has changed since it was loaded:
                `"error"` raises, `"skip"` warns once and leaves it out, and `"load"` loads all its
                rows again.
            **options: How to read the input, such as `delimiter` or `encoding`. See `ReadOptions`.

        Returns:
            The numbers of keys whose rows were updated, inserted and deleted.

        Raises:
            SchemaError: If `df` lacks a column that an argument names, or does not fit the table.
            InvalidArgumentError: If a row has an unknown `op` or a null in `order_by`, there is no
                key, the input cannot be read as rows, or an argument is invalid.
            NoSuchFileError: If an input file does not exist.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.stock", {"id": [1, 2], "n": [5, 5]})
            >>> changes = {"op": ["d", "u", "c"], "id": [1, 2, 3], "n": [None, 4, 9]}
            >>> table.apply_changes(changes, "id", op="op", checkpoint={"scanner": 7})
            MergeResult(rows_updated=1, rows_inserted=1, rows_deleted=1)
            >>> table.checkpoints()
            {'scanner': 7}
        """
        from floeberg.commit import WriteSettings
        from floeberg.operations.apply_changes import ApplyChanges
        from floeberg.operations.change_batch import ChangeForm
        from floeberg.operations.merge.change import MergeResult
        from floeberg.operations.new_only import selected, step_for

        form = ChangeForm.checked(key, op, order_by, evolve, options)
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key, checkpoint)
        rows = selected(df, new_only, if_changed)
        step = step_for(rows, settings, lambda df, to: ApplyChanges(df, form, to).stage)
        return self._change_rows(step) or MergeResult()

    def checkpoints(self, *, branch: str = MAIN) -> dict[str, int]:
        """Tell how far the table has taken in each source of `Table.apply_changes` or a stream.

        Checkpoints survive expiry, compaction and other engines' commits, and go back with a
        rollback.

        Args:
            branch: The branch to look at. Each has checkpoints of its own.

        Returns:
            The checkpoint of each source by its name, in the version that this object shows.

        Raises:
            NoSuchSnapshotError: If the branch does not exist.
        """
        from floeberg.commit.checkpoints import LOADED_FILES, checkpoints_of
        from floeberg.commit.conflicts import branch_head

        found = checkpoints_of(self._state.metadata, branch_head(self._state, branch))
        return {source: number for source, number in found.items() if source != LOADED_FILES}

    def merge(
        self,
        source: object,
        predicate: str | None = None,
        source_alias: str = "s",
        target_alias: str = "t",
        *,
        on: str | Sequence[str] | None = None,
        latest_by: str | Sequence[str] | None = None,
        parameters: Mapping[str, object] | None = None,
        evolve: bool = False,
        branch: str = MAIN,
        snapshot_properties: Mapping[str, object] | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> TableMerger:
        """Start a merge, which updates, deletes and inserts rows according to a source of rows.

        Conditions and values are SQL in DuckDB's dialect, so this needs the extra `duckdb`. As in
        SQL, a null key matches nothing. Neither the source nor the table has to fit in memory.

        Args:
            source: The rows to merge: a frame, an Arrow table or stream, a scan, files, or any
                other input that `Table.append` takes. It may have columns that the table lacks.
            predicate: When a source row matches a row of the table, such as `"t.id = s.id"`.
            source_alias: What conditions and values call the source.
            target_alias: What they call the table.
            on: The columns that must be equal for two rows to match. Without this and `predicate`,
                they are the table's identifier fields.
            latest_by: A column of the source, or several. Of the source rows with the same key,
                only the one with the greatest value is used, or else the last of those.
            parameters: The values of the `$name` parameters in conditions and values.
            evolve: Whether to add the new columns that the clauses assign, and to widen numeric
                types, in the same commit.
            branch: The branch to write to. It must exist.
            snapshot_properties: Entries to add to the new snapshot's summary.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.
            **options: How to read the input, such as `delimiter` or `encoding`. See `ReadOptions`.

        Returns:
            A builder. Add clauses to it, and then call its `execute`.

        Raises:
            InvalidArgumentError: If an argument is invalid.
            UnsupportedError: If DuckDB is not installed.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.stock", {"id": [1, 2], "n": [5, 5]})
            >>> (
            ...     table.merge({"id": [1, 2, 3], "n": [-5, 1, 9]}, on="id")
            ...     .when_matched_delete("t.n + s.n = 0")
            ...     .when_matched_update({"n": "t.n + s.n"})
            ...     .when_not_matched_insert_all()
            ...     .execute()
            ... )
            MergeResult(rows_updated=1, rows_inserted=1, rows_deleted=1)
        """
        from floeberg.commit import WriteSettings
        from floeberg.extras import require

        require("duckdb", "duckdb", "merge()")
        from floeberg.operations.merge.builder import TableMerger, checked_merge
        from floeberg.operations.writing import Input

        schema, aliases = self._state.metadata.schema(), (source_alias, target_alias)
        change = checked_merge(schema, predicate, on, aliases, latest_by, parameters, evolve)
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        return TableMerger(self._change_rows, Input(source, options), change, settings)

    def restore(
        self,
        point: Point | timedelta,
        *,
        branch: str = MAIN,
        snapshot_properties: Mapping[str, object] | None = None,
        idempotency_key: str | None = None,
    ) -> WriteResult:
        """Bring back the rows and the columns that the table had at some point, as a new commit.

        A dropped column returns with its values, and a column that was added later is dropped. A
        promoted column keeps its wider type. The history stays, so this too can be undone. Only the
        rows of files that have changed since that point are written again.

        Args:
            point: A snapshot's id, the name of a branch or tag, a time as a `datetime` or text,
                or an age as a `timedelta`.
            branch: The branch to change. On any but `main`, the columns stay as they are.
            snapshot_properties: Entries to add to the new snapshot's summary.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing.

        Returns:
            The snapshot, and the numbers of rows and files that were replaced.

        Raises:
            NoSuchSnapshotError: If the table has no snapshot at that point, or it has expired.
            SchemaError: If the old columns no longer fit the table's partitioning.
            CommitConflictError: If another writer has committed since this object was loaded.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1], "price": [9.5]})
            >>> good = table.current_snapshot().snapshot_id
            >>> table.update_schema().delete_column("price").commit()
            >>> _ = table.overwrite({"id": [2]})
            >>> _ = table.restore(good)
            >>> table.scan().to_arrow().to_pylist()
            [{'id': 1, 'price': 9.5}]
        """
        from floeberg.commit import WriteSettings
        from floeberg.operations.restore import restore

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        return self._write(lambda pending: restore(pending, point, settings))

    def publish(
        self,
        branch: str,
        *,
        to: str = MAIN,
        snapshot_properties: Mapping[str, object] | None = None,
        idempotency_key: str | None = None,
    ) -> WriteResult:
        """Land all that a branch has changed on `main` in one commit, even if `main` has moved.

        If it has not, it is fast-forwarded. Otherwise it gets one snapshot with the branch's net
        change. Afterwards both branches point to the same snapshot, so a repeat does nothing.

        Args:
            branch: The branch to publish.
            to: The branch to land it on.
            snapshot_properties: Entries to add to the new snapshot's summary.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing.

        Returns:
            The snapshot, and the numbers of rows and files that were added and replaced. Those are
            0 for a fast-forward.

        Raises:
            CommitConflictError: If both branches have changed rows of the same data file, or added
                rows with the same identifier fields, or `main` has gained rows in a partition that
                the branch has replaced, or has rolled back a commit that the branch has.
            NoSuchSnapshotError: If there is no such branch, or snapshots since its start have
                expired.
            InvalidArgumentError: If one of the branch's snapshots has been cherry-picked.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2]})
            >>> table.manage_snapshots().create_branch(None, "audit").commit()
            >>> table.delete("id = 1", branch="audit")
            1
            >>> _ = table.append({"id": [3]})
            >>> _ = table.publish("audit")
            >>> sorted(table.scan().to_arrow()["id"].to_pylist())
            [2, 3]
        """
        from floeberg.commit import WriteSettings
        from floeberg.operations.publish import Publish

        publish = Publish(branch, WriteSettings.checked(snapshot_properties, to, idempotency_key))
        result = self._write(publish.stage, redo=True)
        return replace(result, snapshot_id=publish.forwarded_to or result.snapshot_id)

    def update_schema(
        self, allow_incompatible_changes: bool = False, case_sensitive: bool = False
    ) -> UpdateSchema:
        """Start adding, dropping, renaming, moving or promoting columns. No file is rewritten.

        Args:
            allow_incompatible_changes: Whether to allow changes that existing rows may not satisfy,
                such as making a column required. The rows are not checked.
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.

        Returns:
            A builder. Use it in a `with` block, or call its `commit`. Errors are raised by its
            methods.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> with table.update_schema() as schema:
            ...     _ = schema.rename_column("price", "amount").add_column("note", "string")
            >>> table.schema().column_names
            ['id', 'amount', 'note']
        """
        from floeberg.operations.update_schema import UpdateSchema

        metadata = self._state.metadata
        return UpdateSchema(self._change, metadata, allow_incompatible_changes, case_sensitive)

    def update_spec(self, case_sensitive: bool = False) -> UpdateSpec:
        """Start changing how new files are partitioned. Existing files keep their partitioning.

        Args:
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.

        Returns:
            A builder. Use it in a `with` block, or call its `commit`. Errors are raised by its
            methods.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> _ = table.update_spec().add_field("id", "bucket[16]", "id_bucket").commit()
            >>> [field.name for field in table.spec().fields]
            ['id_bucket']
        """
        from floeberg.operations.update_spec import UpdateSpec

        return UpdateSpec(self._change, self._state.metadata, case_sensitive)

    def update_sort_order(self, case_sensitive: bool = False) -> UpdateSortOrder:
        """Start replacing the order in which the rows of new files are sorted.

        Args:
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.

        Returns:
            A builder. Use it in a `with` block, or call its `commit`. Errors are raised by its
            methods.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> _ = table.update_sort_order().desc("price").commit()
            >>> table.sort_order().is_unsorted
            False
        """
        from floeberg.operations.update_sort_order import UpdateSortOrder

        return UpdateSortOrder(self._change, self._state.metadata, case_sensitive)

    def update_statistics(self) -> UpdateStatistics:
        """Start recording or removing the statistics files that other engines have computed.

        Returns:
            A builder. Use it in a `with` block, or end with `commit`.
        """
        from floeberg.operations.update_statistics import UpdateStatistics

        return UpdateStatistics(self._change)

    def manage_snapshots(self) -> ManageSnapshots:
        """Start changing branches and tags, rolling back, or cherry-picking a snapshot.

        Returns:
            A builder. Use it in a `with` block, or call its `commit`. Errors are raised by its
            methods.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> first = table.current_snapshot().snapshot_id
            >>> _ = table.manage_snapshots().create_tag(first, "march").commit()
            >>> table.scan(ref="march").count()
            2
        """
        from floeberg.operations.manage_snapshots import ManageSnapshots

        return ManageSnapshots(self._change)

    def set_properties(
        self, properties: Mapping[str, object] | None = None, **kwargs: object
    ) -> Self:
        """Set table properties. Numbers and booleans are stored as text.

        Args:
            properties: The values, by property name.
            **kwargs: More values, for names that are Python identifiers.

        Returns:
            This object.

        Raises:
            InvalidArgumentError: If a value is not text, a number or a boolean, or is not valid for
                a property that floeberg reads.
            CommitConflictError: If other writers keep committing first until the retries run out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> _ = table.set_properties({"write.delete.mode": "merge-on-read"})
            >>> table.properties["write.delete.mode"]
            'merge-on-read'
        """
        from floeberg.operations.properties import set_properties

        self._change(lambda pending: set_properties(pending, properties, kwargs))
        return self

    def remove_properties(self, *removals: str) -> Self:
        """Remove table properties. A property that is not set is ignored.

        Args:
            *removals: The names of the properties.

        Returns:
            This object.

        Raises:
            InvalidArgumentError: If a name is not a string.
            CommitConflictError: If other writers keep committing first until the retries run out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
        """
        from floeberg.operations.properties import remove_properties

        self._change(lambda pending: remove_properties(pending, removals))
        return self

    def upgrade_table_version(self, format_version: int) -> Self:
        """Raise the table's format version.

        No file is rewritten. An upgrade cannot be undone, so check first that your other engines
        can read the new version.

        Args:
            format_version: The new version, 2 or 3. The current version changes nothing.

        Returns:
            This object.

        Raises:
            InvalidArgumentError: If the version is lower than the current one.
            UnsupportedError: If floeberg does not support the version.
            CommitConflictError: If other writers keep committing first until the retries run out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
        """
        from floeberg.operations.properties import upgrade

        self._change(lambda pending: upgrade(pending, format_version))
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise no_such_attribute(self, name)
