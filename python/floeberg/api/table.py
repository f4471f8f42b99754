"""The facade through which users read and change a table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from floeberg import notebook
from floeberg.api.changeable import Changeable
from floeberg.api.scan import IncrementalAppendScan
from floeberg.catalog.state import TableState
from floeberg.catalog.store import TableStore, reload
from floeberg.errors import UnsupportedError
from floeberg.extras import require
from floeberg.filters import RowFilter, as_expression
from floeberg.scan.description import checked_columns, checked_limit
from floeberg.spec import (
    MAIN,
    PartitionSpec,
    Snapshot,
    SnapshotLogEntry,
    SnapshotRef,
    SortOrder,
    TableMetadata,
)
from floeberg.spec.clustering import cluster_terms
from floeberg.spec.metadata import snapshot_as_of
from floeberg.spec.properties import MappedField, name_mapping_of
from floeberg.spec.schema import Schema
from floeberg.spec.transforms import describe

if TYPE_CHECKING:
    import daft
    import duckdb
    import polars as pl
    from typing_extensions import Self, Unpack

    from floeberg.api.maintenance import Maintenance
    from floeberg.api.transaction import Transaction
    from floeberg.commit import PendingCommit
    from floeberg.load import ReadOptions
    from floeberg.maintenance import ErasureReport
    from floeberg.maintenance.arguments import Cutoff
    from floeberg.operations.file_writer import FileWriter
    from floeberg.scan.changes import Changes
    from floeberg.scan.inspect import Inspect
    from floeberg.stream.stream import Stream

_Result = TypeVar("_Result")


class Table(Changeable):
    """An Iceberg table.

    Get one from `Catalog.load_table`, `Catalog.write` or `Catalog.create_table`. A table from
    `open_table` is read-only, and its writes raise `UnsupportedError`.

    The object shows the version that it loaded or last committed, until `Table.refresh` is called.
    Each change is one atomic commit; `Table.transaction` combines several. A write that changes no
    row makes no snapshot, unless it has snapshot properties or an idempotency key to record.

    A table can be pickled. The copy shows the same version, and holds the catalog's credentials.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
        >>> _ = table.append([{"id": 3, "price": 7.0}])
        >>> table.scan("price > 5").count()
        2
        >>> table.schema().column_names
        ['id', 'price']
    """

    def __init__(self, store: TableStore, state: TableState, catalog: Any = None) -> None:
        self._catalog = catalog
        self._store = store
        self._version = state

    def refresh(self) -> Self:
        """Load the table's latest version, with whatever other writers have committed.

        Returns:
            This table.

        Raises:
            NoSuchTableError: If the table was dropped or renamed.
        """
        self._version = reload(self._store, self._version)
        return self

    def transaction(self) -> Transaction:
        """Start a transaction, which commits several changes as one.

        Returns:
            A transaction on the version that this object shows.

        Raises:
            UnsupportedError: If the table is read-only.
        """
        from floeberg.api.transaction import Transaction
        from floeberg.commit import PendingCommit

        def committed(state: TableState) -> Table:
            self._advance(state)
            return self

        return Transaction(PendingCommit(self._store, self._version), committed)

    def stream(
        self,
        key: str | Sequence[str] | None = None,
        *,
        op: str | None = None,
        order_by: str | None = None,
        commit_every: float | timedelta | None = 1.0,
        commit_bytes: int = 64 << 20,
        index_bytes: int = 1 << 30,
        maintain: bool = True,
        retain_last: int | None = None,
        retain_for: timedelta | None = None,
        evolve: bool = False,
        branch: str = MAIN,
        snapshot_properties: Mapping[str, object] | None = None,
        **options: Unpack[ReadOptions],
    ) -> Stream:
        """Open a stream, which buffers what it is given, commits it, and keeps the table in shape.

        With `key`, `op` or `order_by`, each write is a batch of changes, as `Table.apply_changes`
        takes it. Without any of them, the rows are appended.

        Args:
            key: The column or columns of the key. With `op` or `order_by`, the default is the
                table's identifier fields.
            op: The column that tells the kind of each change.
            order_by: The column that orders the changes of a key.
            commit_every: The most seconds that a write waits in the buffer before its commit
                begins. None sets no limit.
            commit_bytes: The size of the buffer. When it is full, it is committed, and further
                writes wait until that commit has begun.
            index_bytes: The most memory for the index from keys to rows. The files that do not fit
                in it are scanned for each commit. 0 turns the index off.
            maintain: Whether to compact, rewrite manifests, expire snapshots and free old metadata
                files in the background.
            retain_last: How many snapshots to keep, as in `Maintenance.expire_snapshots`. Without
                this and `retain_for`, the table's own retention applies.
            retain_for: How long to keep snapshots.
            evolve: Whether to add new columns and widen numeric types as they appear.
            branch: The branch to write to. It must exist.
            snapshot_properties: Entries to add to the summary of each snapshot of rows.
            **options: How to read the input, such as `delimiter` or `encoding`. See `ReadOptions`.

        Returns:
            The stream. This table shows each of its commits.

        Raises:
            SchemaError: If the table has no such key column.
            InvalidArgumentError: If an argument is invalid, or a key is needed and there is none.
            NoSuchSnapshotError: If the branch does not exist.
            UnsupportedError: If the table is read-only.
        """
        from dataclasses import replace

        from floeberg.commit import WriteSettings
        from floeberg.operations.change_batch import ChangeForm
        from floeberg.stream.opening import StreamSettings

        form = ChangeForm.checked(key, op, order_by, evolve, options)
        if key is None and op is None and order_by is None:
            form = replace(form, key=None)
        settings = WriteSettings.checked(snapshot_properties, branch, None)
        limits = StreamSettings(
            commit_every, commit_bytes, index_bytes, maintain, retain_last, retain_for
        )
        return limits.open(self._store, self._version, self._advance, form, settings)

    def to_duckdb(
        self, table_name: str, connection: duckdb.DuckDBPyConnection | None = None
    ) -> duckdb.DuckDBPyConnection:
        """Make the table a view in DuckDB.

        The view stays at the table's current snapshot. Each query reads only the columns and files
        that it needs.

        Args:
            table_name: The name of the view. It is one identifier, so SQL must quote a name that
                has a dot.
            connection: The connection to add the view to. By default a new one is opened, in
                memory.

        Returns:
            The connection.

        Raises:
            UnsupportedError: If DuckDB is not installed.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> table.to_duckdb("sales").sql("SELECT sum(price) FROM sales").fetchall()
            [(13.5,)]
        """
        return self.scan().to_duckdb(table_name, connection)

    def to_polars(self) -> pl.LazyFrame:
        """Make a Polars lazy frame of the table's current snapshot.

        Returns:
            A lazy frame that pushes its filters, columns and limit down to the scan.

        Raises:
            UnsupportedError: If Polars is not installed.

        Example:
            >>> import polars as pl
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> table.to_polars().filter(pl.col("price") > 5).collect().to_dicts()
            [{'id': 1, 'price': 9.5}]
        """
        return self.scan().to_polars(lazy=True)

    def to_daft(self) -> daft.DataFrame:
        """Make a lazy Daft frame of the table's current snapshot.

        Returns:
            A frame that pushes its filters and columns down to the scan.

        Raises:
            UnsupportedError: If Daft is not installed.
        """
        return self.scan().to_daft()

    def to_pyiceberg(self) -> Any:
        """Open the table in PyIceberg, for libraries such as Polars that ask for its tables.

        PyIceberg connects to the same catalog with the same settings, and loads the latest version.
        After it has written to the table, call `Table.refresh`.

        Returns:
            A `pyiceberg.table.Table`.

        Raises:
            UnsupportedError: If PyIceberg is not installed, the catalog is in memory, or the table
                is a copy that is read from another folder.
        """
        from floeberg.engines.pyiceberg import open_in_pyiceberg

        require("pyiceberg", "pyiceberg", "to_pyiceberg()")
        return open_in_pyiceberg(self._store, self._version)

    def file_writer(self) -> FileWriter:
        """Make a writer of data files that can be pickled and sent to other processes.

        Returns:
            The writer. `Table.append_files` commits the files that it writes.

        Raises:
            UnsupportedError: If the table is read-only.
        """
        from floeberg.operations.file_writer import FileWriter

        self._store.check_writable(self._version)
        return FileWriter(self._version, self._store)

    @property
    def inspect(self) -> Inspect:
        """The table's snapshots, files, manifests and partitions, as Arrow tables."""
        from floeberg.scan.inspect import Inspect

        return Inspect(self._version)

    @property
    def maintenance(self) -> Maintenance:
        """Compaction, snapshot expiry, orphan removal and integrity checks."""
        from floeberg.api.maintenance import Maintenance

        return Maintenance(self._store, self._version, self._advance)

    def erase(
        self,
        row_filter: RowFilter,
        *,
        orphans_older_than: Cutoff = timedelta(days=3),
        dry_run: bool = False,
    ) -> ErasureReport:
        """Remove rows for good: from every branch and tag, from the history, and from storage.

        Each branch and tag that stores such a row, even one that is marked as deleted, gets a new
        snapshot without it. The snapshots that have a trace of the rows expire, and every file with
        a trace is deleted. This cannot be undone. The filter is neither stored nor logged.

        It can run while others write. If it is killed, call it again with the same filter.

        Args:
            row_filter: The rows to erase, as SQL text such as `"customer_id = 42"`, or an
                expression built with `col`.
            orphans_older_than: An orphan with a trace of the rows is deleted if it is from before
                this age or time, and is otherwise reported. It must be longer than any write takes,
                because the files of a running write look like orphans.
            dry_run: Whether to only report what would be done.

        Returns:
            What was removed. Its `failures` name the files that may still have a trace, such as
            adopted files, and those that storage or `gc.enabled` does not let floeberg delete.

        Raises:
            FilterError: If the filter is empty or malformed, or does not fit the table's columns.
            InvalidArgumentError: If the table's folders hold another table too.
            UnsupportedError: If the table is read-only, its catalog hides its history, or a file
                that may hold the rows is in a format that floeberg cannot read.
            CorruptFileError: If a file that must be searched is damaged. Nothing is changed then.
            CommitConflictError: If other writers commit first until the retries run out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.customers", {"id": [41, 42], "name": ["Al", "Bo"]})
            >>> report = table.erase("id = 42")
            >>> report.rows, report.ok
            ({'main': 1}, True)
        """
        from floeberg.maintenance.erase.steps import erase
        from floeberg.maintenance.table import MaintainedTable
        from floeberg.progress_bar import showing_progress

        table = MaintainedTable(self._store, self._version, self._advance, bool(dry_run))
        with showing_progress("Erasing"):
            return erase(table, row_filter, orphans_older_than)

    def changes(
        self,
        from_snapshot_id: int | str | None = None,
        to_snapshot_id: int | str | None = None,
        *,
        checkpoint: int | None = None,
        wait: float | timedelta | None = None,
        consumer: str | None = None,
        row_filter: RowFilter | None = None,
        selected_fields: Sequence[str] = ("*",),
        case_sensitive: bool = False,
    ) -> Changes:
        """Find the rows that were inserted and deleted between two snapshots.

        An update shows as a delete and an insert. Rows that a commit only moved to another file, as
        compaction does, do not show. With `checkpoint`, `wait` or `consumer`, the table is
        refreshed first.

        Args:
            from_snapshot_id: The changes start after this snapshot, given by its id or by the name
                of a branch or tag. By default they start from the empty table.
            to_snapshot_id: The last snapshot to include, given in the same way. The default is the
                current one.
            checkpoint: Start after the changes that had this `checkpoint`, in place of
                `from_snapshot_id`. With 0, the changes are all the table's rows, as inserts.
            wait: If there is no commit after the start, wait up to this many seconds for one.
            consumer: A name for this reader. Expiry then keeps the start of these changes and all
                that follows, until the reader asks for later ones. That takes a commit of a tag.
            row_filter: The rows to read, as SQL text such as `"price > 5"`, or an expression built
                with `col`. None reads all rows.
            selected_fields: The columns to read, in the order wanted. `"*"` is all of them, and
                `"a.b"` is the field `b` of the struct `a`.
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.

        Returns:
            The changes, which are read when one of their methods is called.

        Raises:
            NoSuchSnapshotError: If either snapshot, or one between them, does not exist or has
                expired.
            InvalidArgumentError: If the first snapshot is not an ancestor of the second, as after a
                rollback.
            FilterError: If the filter is malformed, or does not fit the table's columns.
            SchemaError: If a selected column does not exist.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> seen = table.current_snapshot().snapshot_id
            >>> table.update({"price": 5.0}, "id = 2")
            1
            >>> table.changes(seen).to_arrow().select(["price", "_change_type"]).to_pydict()
            {'price': [4.0, 5.0], '_change_type': ['delete', 'insert']}
        """
        from floeberg.scan.changes import Changes

        state, start, end = self._version, from_snapshot_id, to_snapshot_id
        if any(given is not None for given in (checkpoint, wait, consumer)):
            from floeberg.scan.following import Follower

            follower = Follower(checkpoint, wait, consumer)
            state, start = follower.find_start(
                lambda: self.refresh()._version, self._change, start, end
            )
        resumes = checkpoint is not None
        return Changes(
            state, start, end, row_filter, selected_fields, case_sensitive, resumes=resumes
        )

    def incremental_append_scan(
        self,
        *,
        from_snapshot_id_exclusive: int | str | None = None,
        to_snapshot_id_inclusive: int | str | None = None,
        row_filter: RowFilter | None = None,
        selected_fields: Sequence[str] = ("*",),
        case_sensitive: bool = False,
        limit: int | None = None,
    ) -> IncrementalAppendScan:
        """Describe a read of the rows that were appended between two snapshots.

        Commits other than appends are ignored, so the rows include those that were deleted later.
        `Table.changes` shows deletes too. A snapshot is given by its id or by a ref's name.

        Args:
            from_snapshot_id_exclusive: The range starts after this snapshot. By default it starts
                at the oldest snapshot, with a warning if earlier ones have expired.
            to_snapshot_id_inclusive: The last snapshot of the range. The default is the current
                one.
            row_filter: The rows to read, as SQL text such as `"price > 5"`, or an expression built
                with `col`. None reads all rows.
            selected_fields: The columns to read, in the order wanted. `"*"` is all of them, and
                `"a.b"` is the field `b` of the struct `a`.
            case_sensitive: Whether column names must match exactly. By default, a name without an
                exact match may match in another letter case.
            limit: The most rows to read.

        Returns:
            The scan. The range is checked when the scan is read.

        Raises:
            FilterError: If `row_filter` is not a filter.
            InvalidArgumentError: If `selected_fields` are not names, or `limit` is negative.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> seen = table.current_snapshot().snapshot_id
            >>> _ = table.append({"id": [3], "price": [7.0]})
            >>> scan = table.incremental_append_scan(from_snapshot_id_exclusive=seen)
            >>> scan.to_arrow().to_pylist()
            [{'id': 3, 'price': 7.0}]
        """
        from floeberg.scan.incremental import AppendScanDescription

        return IncrementalAppendScan(
            AppendScanDescription(
                self._version,
                as_expression(row_filter),
                checked_columns(selected_fields),
                case_sensitive,
                checked_limit(limit),
                snapshot_id=to_snapshot_id_inclusive,
                start=from_snapshot_id_exclusive,
            )
        )

    @property
    def catalog(self) -> Any:
        """The `Catalog` that the table came from, or None if it came from `open_table`."""
        return self._catalog

    @property
    def metadata(self) -> TableMetadata:
        """All of the table's metadata."""
        return self._version.metadata

    @property
    def metadata_location(self) -> str:
        """The location of the metadata file of the version that this object shows."""
        return self._version.metadata_location or ""

    @property
    def format_version(self) -> int:
        """The version of the Iceberg format: 1, 2 or 3."""
        return self.metadata.format_version

    @property
    def properties(self) -> Mapping[str, str]:
        """The table's properties, read-only. `Table.set_properties` changes them."""
        return MappingProxyType(self.metadata.properties)

    def name(self) -> tuple[str, ...]:
        """The table's name as a tuple: the levels of its namespace, and then its own name."""
        return self._version.identifier

    def location(self) -> str:
        """The location of the table's folder."""
        return self.metadata.location

    def schema(self) -> Schema:
        """The current schema."""
        return self.metadata.schema()

    def schemas(self) -> dict[int, Schema]:
        """Every schema that the table has had, by id."""
        return {schema.schema_id: schema for schema in self.metadata.schemas}

    def name_mapping(self) -> list[MappedField] | None:
        """The field ids of the columns of added files, or None if the table has no such mapping."""
        return name_mapping_of(self.metadata)

    def spec(self) -> PartitionSpec:
        """The current partition spec, which says how new files are partitioned."""
        return self.metadata.spec()

    def specs(self) -> dict[int, PartitionSpec]:
        """Every partition spec that the table has had, by id."""
        return self.metadata.specs()

    def sort_order(self) -> SortOrder:
        """The current sort order, which says how the rows of new files are sorted."""
        return self.metadata.sort_order()

    def sort_orders(self) -> dict[int, SortOrder]:
        """Every sort order that the table has had, by id."""
        return {order.order_id: order for order in self.metadata.sort_orders}

    def current_snapshot(self) -> Snapshot | None:
        """The latest snapshot of the branch `main`, or None before the first write."""
        return self.metadata.current_snapshot()

    def snapshots(self) -> list[Snapshot]:
        """Every snapshot that has not expired, on any branch."""
        return [*self.metadata.snapshots]

    def snapshot_by_id(self, snapshot_id: int) -> Snapshot | None:
        """Find a snapshot by its id.

        Args:
            snapshot_id: The snapshot's id.

        Returns:
            The snapshot, or None if it does not exist or has expired.
        """
        return self.metadata.snapshot_by_id(snapshot_id)

    def snapshot_by_name(self, name: str) -> Snapshot | None:
        """Find the snapshot that a branch or tag points to.

        Args:
            name: The name of the branch or tag.

        Returns:
            The snapshot, or None if there is no such branch or tag.
        """
        return self.metadata.snapshot_by_name(name)

    def snapshot_as_of_timestamp(
        self, timestamp_ms: int, inclusive: bool = True
    ) -> Snapshot | None:
        """Find the snapshot that was current at a given time.

        Args:
            timestamp_ms: The time, in milliseconds since 1970.
            inclusive: Whether a snapshot that became current at exactly that time counts.

        Returns:
            The snapshot, or None if there was none then or it has expired.
        """
        return snapshot_as_of(self.metadata, timestamp_ms if inclusive else timestamp_ms - 1)

    def history(self) -> list[SnapshotLogEntry]:
        """The log of when each snapshot became the current one, oldest first."""
        return [*self.metadata.snapshot_log]

    def refs(self) -> dict[str, SnapshotRef]:
        """The branches and tags, by name."""
        return {**self.metadata.refs}

    @property
    def _state(self) -> TableState:
        return self._version

    def _advance(self, state: TableState) -> None:
        """Move on to a newer version. Threads commit in any order, so an older one is ignored."""
        earlier = [entry.metadata_file for entry in self.metadata.metadata_log]
        if state.metadata_location not in earlier:
            self._version = state

    def _change(self, stage: Callable[[PendingCommit], _Result]) -> _Result:
        from floeberg.commit import PendingCommit, commit

        result, state = commit(PendingCommit(self._store, self._version), stage)
        self._advance(state)
        return result

    def _change_rows(self, stage: Callable[[PendingCommit], _Result]) -> _Result | None:
        from floeberg.commit import PendingCommit, commit

        pending = PendingCommit(self._store, self._version)
        result, state = commit(pending, stage, redo=True)
        self._advance(state)
        return None if pending.was_repeat else result

    def __datafusion_table_provider__(self, *_: object) -> NoReturn:
        raise UnsupportedError(
            "DataFusion cannot register a floeberg table. Use "
            "context.from_arrow(table.scan(), name)"
        )

    def _repr_html_(self) -> str:
        schema, snapshot = self.schema(), self.current_snapshot()
        totals = snapshot.summary if snapshot else {}
        facts = {
            "Records": totals.get("total-records"),
            "Data files": totals.get("total-data-files"),
            "Partitioned by": ", ".join(describe(f, schema) for f in self.spec().fields),
            "Sorted by": ", ".join(describe(f, schema) for f in self.sort_order().fields),
            "Clustered by": ", ".join(cluster_terms(self.metadata)),
            "Snapshot": str(snapshot.snapshot_id) if snapshot else "none yet",
            "Format version": self.format_version,
            "Location": self.location(),
        }
        columns = [
            (f.name, f"{f.field_type}{' not null' * f.required}", f.doc) for f in schema.fields
        ]
        return notebook.card(
            self._version.name, facts, notebook.grid(("column", "type", ""), columns)
        )

    def __repr__(self) -> str:
        schema = self.schema()
        terms = [describe(field, schema) for field in self.spec().fields]
        return (
            f"Table({self._version.name!r}, columns={schema.column_names}, partition_by={terms}, "
            f"snapshot_id={self.metadata.current_snapshot_id})"
        )
