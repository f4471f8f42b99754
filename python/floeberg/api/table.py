"""A table: the way in to reading and changing it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, NoReturn, TypeVar

from floeberg import notebook
from floeberg.api.changeable import Changeable
from floeberg.api.maintenance import Maintenance
from floeberg.api.scan import IncrementalAppendScan, source_of
from floeberg.api.transaction import Transaction
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit, TableStore, commit, reload
from floeberg.errors import UnsupportedError
from floeberg.extras import require
from floeberg.filters import RowFilter, filter_text
from floeberg.operations.file_writer import FileWriter
from floeberg.scan import Inspect
from floeberg.scan.changes import Changes
from floeberg.scan.description import checked_columns, checked_limit
from floeberg.scan.incremental import AppendScanDescription
from floeberg.spec import (
    PartitionSpec,
    Snapshot,
    SnapshotLogEntry,
    SnapshotRef,
    SortOrder,
    TableMetadata,
)
from floeberg.spec.schema import Schema
from floeberg.spec.transforms import describe

if TYPE_CHECKING:
    import duckdb
    import polars as pl
    from typing_extensions import Self

_Result = TypeVar("_Result")


class Table(Changeable):
    """An Iceberg table. It shows the version that it loaded or last committed, until `refresh`."""

    def __init__(self, store: TableStore, state: TableState) -> None:
        self._store = store
        self._shown = state

    def refresh(self) -> Self:
        """Catch up with what others have committed."""
        self._shown = reload(self._store, self._shown)
        return self

    def transaction(self) -> Transaction:
        """Begin several changes that are committed as one."""

        def committed(state: TableState) -> Table:
            self._show(state)
            return self

        return Transaction(PendingCommit(self._store, self._shown), committed)

    def to_duckdb(
        self, table_name: str, connection: duckdb.DuckDBPyConnection | None = None
    ) -> duckdb.DuckDBPyConnection:
        """Make this version a view in a connection, or in a new one. Filters are pushed down."""
        return self.scan().to_duckdb(table_name, connection)

    def to_polars(self) -> pl.LazyFrame:
        """This version as a lazy frame. Filters, columns and limits are pushed down."""
        require("polars", "polars", "to_polars()")
        from floeberg.engines.polars import lazy_frame

        return lazy_frame(source_of(self.scan()))

    def file_writer(self) -> FileWriter:
        """A picklable writer of data files, for other processes. `append_files` commits them."""
        self._store.check_writable(self._shown)
        return FileWriter(self._shown, self._store)

    @property
    def inspect(self) -> Inspect:
        """The table's snapshots, files, manifests and partitions, as Arrow tables."""
        return Inspect(self._shown)

    @property
    def maintenance(self) -> Maintenance:
        """Compaction, expiry, orphan removal and checks."""
        return Maintenance(self._store, self._shown, self._show)

    def changes(
        self,
        from_snapshot_id: int | None = None,
        to_snapshot_id: int | None = None,
        *,
        row_filter: RowFilter | None = None,
        selected_fields: Sequence[str] = ("*",),
        case_sensitive: bool = False,
    ) -> Changes:
        """The rows inserted and deleted after one snapshot, up to and including another.

        By default that is from the empty table to the current snapshot. An update is a delete and
        an insert. Rows that a commit only moved to another file do not show.
        """
        ends = (from_snapshot_id, to_snapshot_id)
        return Changes(self._shown, *ends, row_filter, selected_fields, case_sensitive)

    def incremental_append_scan(
        self,
        *,
        from_snapshot_id_exclusive: int | None = None,
        to_snapshot_id_inclusive: int | None = None,
        row_filter: RowFilter | None = None,
        selected_fields: Sequence[str] = ("*",),
        case_sensitive: bool = False,
        limit: int | None = None,
    ) -> IncrementalAppendScan:
        """A scan of the rows that the appends in a range added. Other commits are passed over."""
        return IncrementalAppendScan(
            AppendScanDescription(
                self._shown,
                filter_text(row_filter),
                checked_columns(selected_fields),
                case_sensitive,
                checked_limit(limit),
                snapshot_id=to_snapshot_id_inclusive,
                start=from_snapshot_id_exclusive,
            )
        )

    @property
    def metadata(self) -> TableMetadata:
        """All of the table's metadata."""
        return self._shown.metadata

    @property
    def metadata_location(self) -> str:
        """The metadata file of the version shown."""
        return self._shown.metadata_location or ""

    @property
    def format_version(self) -> int:
        """The version of the Iceberg format: 1, 2 or 3."""
        return self.metadata.format_version

    @property
    def properties(self) -> Mapping[str, str]:
        """The table's properties. `set_properties` changes them."""
        return MappingProxyType(self.metadata.properties)

    def name(self) -> tuple[str, ...]:
        """The levels of the namespace, then the table's own name."""
        return self._shown.identifier

    def location(self) -> str:
        """The table's folder."""
        return self.metadata.location

    def schema(self) -> Schema:
        """The current schema."""
        return self.metadata.schema()

    def schemas(self) -> dict[int, Schema]:
        """Every schema that the table has had, by id."""
        return {schema.schema_id: schema for schema in self.metadata.schemas}

    def spec(self) -> PartitionSpec:
        """How new files are partitioned."""
        return self.metadata.spec()

    def specs(self) -> dict[int, PartitionSpec]:
        """Every partition spec that the table has had, by id."""
        return self.metadata.specs()

    def sort_order(self) -> SortOrder:
        """How the rows of new files are sorted."""
        return self.metadata.sort_order()

    def sort_orders(self) -> dict[int, SortOrder]:
        """Every sort order that the table has had, by id."""
        return {order.order_id: order for order in self.metadata.sort_orders}

    def current_snapshot(self) -> Snapshot | None:
        """The head of the branch `main`; None until the first write."""
        return self.metadata.current_snapshot()

    def snapshots(self) -> list[Snapshot]:
        """Every snapshot that is kept, on any branch."""
        return [*self.metadata.snapshots]

    def snapshot_by_id(self, snapshot_id: int) -> Snapshot | None:
        """The snapshot with this id, if it is kept."""
        return self.metadata.snapshot_by_id(snapshot_id)

    def snapshot_by_name(self, name: str) -> Snapshot | None:
        """The snapshot that a branch or tag points to, if there is one of this name."""
        return self.metadata.snapshot_by_name(name)

    def snapshot_as_of_timestamp(
        self, timestamp_ms: int, inclusive: bool = True
    ) -> Snapshot | None:
        """The snapshot that was current at a time, if there was one and it is kept."""
        for entry in reversed(self.metadata.snapshot_log):
            if entry.timestamp_ms < timestamp_ms or (
                inclusive and entry.timestamp_ms == timestamp_ms
            ):
                return self.snapshot_by_id(entry.snapshot_id)
        return None

    def history(self) -> list[SnapshotLogEntry]:
        """When each snapshot became the current one, oldest first."""
        return [*self.metadata.snapshot_log]

    def refs(self) -> dict[str, SnapshotRef]:
        """The branches and tags, by name."""
        return {**self.metadata.refs}

    @property
    def _state(self) -> TableState:
        return self._shown

    def _show(self, state: TableState) -> None:
        """Threads and transactions end in any order, but the table never goes back."""
        earlier = [entry.metadata_file for entry in self.metadata.metadata_log]
        if state.metadata_location not in earlier:
            self._shown = state

    def _change(self, stage: Callable[[PendingCommit], _Result]) -> _Result:
        result, state = commit(PendingCommit(self._store, self._shown), stage)
        self._show(state)
        return result

    def _change_rows(self, stage: Callable[[PendingCommit], _Result]) -> _Result | None:
        pending = PendingCommit(self._store, self._shown)
        result, state = commit(pending, stage, redo=True)
        self._show(state)
        return None if pending.was_repeat else result

    def __copy__(self) -> Table:
        return Table(self._store, self._shown)

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError(
            f"table {self._shown.name!r} cannot be pickled: load it in the other process, or send "
            "the parts of scan().split(count), or a file_writer()"
        )

    def _repr_html_(self) -> str:
        schema, snapshot = self.schema(), self.current_snapshot()
        totals = snapshot.summary if snapshot else {}
        facts = {
            "Records": totals.get("total-records"),
            "Data files": totals.get("total-data-files"),
            "Partitioned by": ", ".join(describe(f, schema) for f in self.spec().fields),
            "Sorted by": ", ".join(describe(f, schema) for f in self.sort_order().fields),
            "Snapshot": str(snapshot.snapshot_id) if snapshot else "none yet",
            "Format version": self.format_version,
            "Location": self.location(),
        }
        columns = [
            (f.name, f"{f.field_type}{' not null' * f.required}", f.doc) for f in schema.fields
        ]
        return notebook.card(
            self._shown.name, facts, notebook.grid(("column", "type", ""), columns)
        )

    def __repr__(self) -> str:
        schema = self.schema()
        terms = [describe(field, schema) for field in self.spec().fields]
        return (
            f"Table({self._shown.name!r}, columns={schema.column_names}, partition_by={terms}, "
            f"snapshot_id={self.metadata.current_snapshot_id})"
        )
