"""The changes that a table and a transaction both offer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from floeberg.adopt.add_files import FilePaths, add_files, locations_of, read_lake
from floeberg.api.scan import Scan
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit, WriteSettings
from floeberg.filters import RowFilter, filter_text
from floeberg.operations import properties as table_properties
from floeberg.operations.append import Append
from floeberg.operations.append_written import append_written
from floeberg.operations.delete import delete
from floeberg.operations.file_writer import WrittenFiles
from floeberg.operations.manage_snapshots import ManageSnapshots
from floeberg.operations.overwrite import dynamic_partition_overwrite, overwrite
from floeberg.operations.update import update
from floeberg.operations.update_schema import UpdateSchema
from floeberg.operations.update_sort_order import UpdateSortOrder
from floeberg.operations.update_spec import UpdateSpec
from floeberg.operations.upsert import Upsert, UpsertResult
from floeberg.operations.writing import Input
from floeberg.scan.description import ScanDescription, checked_columns, checked_limit
from floeberg.spec import MAIN

if TYPE_CHECKING:
    from datetime import datetime

    from typing_extensions import Self, Unpack

    from floeberg.load import ReadOptions

_Result = TypeVar("_Result")


class Changeable(ABC):
    """On a table, each change is a commit of its own. In a transaction, they share one.

    Every write takes `snapshot_properties` to record in its snapshot's summary, the `branch` to
    write to, and an `idempotency_key`: a write whose key a kept snapshot has does nothing.
    """

    @property
    @abstractmethod
    def _state(self) -> TableState: ...

    @abstractmethod
    def _change(self, stage: Callable[[PendingCommit], _Result]) -> _Result:
        """Make a change on the state that this object shows. A conflict is raised."""

    def _change_rows(self, stage: Callable[[PendingCommit], _Result]) -> _Result | None:
        """Make a change that may be worked out again. None if another writer has just made it."""
        return self._change(stage)

    def scan(
        self,
        row_filter: RowFilter | None = None,
        selected_fields: Sequence[str] = ("*",),
        case_sensitive: bool = False,
        snapshot_id: int | None = None,
        *,
        limit: int | None = None,
        ref: str | None = None,
        as_of: datetime | str | int | None = None,
    ) -> Scan:
        """Read the rows that pass a filter: now, or at a snapshot, a branch or tag, or a time."""
        return Scan(
            ScanDescription(
                self._state,
                filter_text(row_filter),
                checked_columns(selected_fields),
                case_sensitive,
                checked_limit(limit),
                snapshot_id,
                ref,
                as_of,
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
        **options: Unpack[ReadOptions],
    ) -> None:
        """Add rows: a frame, an Arrow table or stream, or files, which `options` say how to read.

        Columns are matched by name; one that is left out takes its default, or null. With `evolve`,
        new columns are added and numeric types widened, in the same commit.
        """
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        change = self._change_rows if evolve else self._change
        change(Append(Input(df, options, evolve), settings).stage)

    def append_files(
        self,
        files: WrittenFiles | Iterable[WrittenFiles],
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        *,
        idempotency_key: str | None = None,
    ) -> None:
        """Commit what a `file_writer` has written, in any process, as one snapshot.

        To repeat the call does nothing. A failure leaves the files, so that it can be repeated.
        """
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        parts = [*files] if isinstance(files, Iterable) else [files]
        self._change(lambda pending: append_written(pending, parts, settings))

    def add_files(
        self,
        file_paths: FilePaths,
        snapshot_properties: Mapping[str, object] | None = None,
        check_duplicate_files: bool = True,
        branch: str = MAIN,
        *,
        evolve: bool = False,
        idempotency_key: str | None = None,
    ) -> None:
        """Adopt Parquet files, or folders of them, where they are. Nothing is copied.

        Columns are matched by name, and Hive folders such as `dt=2024-01-01/` supply those that
        the files lack. A file that the table has already, or that spans partitions, is refused.
        """
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        lake = read_lake(self._state.storage, locations_of(file_paths))
        self._change_rows(lambda d: add_files(d, lake, settings, evolve, check_duplicate_files))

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
    ) -> None:
        """Replace the rows that pass a filter, or all rows. Every new row must pass it too."""
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        rows = Input(df, options, evolve)
        self._change(lambda d: overwrite(d, rows, overwrite_filter, case_sensitive, settings))

    def dynamic_partition_overwrite(
        self,
        df: object,
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        *,
        evolve: bool = False,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> None:
        """Replace every partition that `df` has a row in, and leave the others."""
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        rows = Input(df, options, evolve)
        self._change(lambda pending: dynamic_partition_overwrite(pending, rows, settings))

    def delete(
        self,
        delete_filter: RowFilter = "true",
        snapshot_properties: Mapping[str, object] | None = None,
        case_sensitive: bool = False,
        branch: str = MAIN,
        *,
        idempotency_key: str | None = None,
    ) -> int:
        """Delete the rows for which a filter is true, and return how many there were."""
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        return self._change_rows(lambda d: delete(d, delete_filter, case_sensitive, settings)) or 0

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
        """Set columns of the rows for which a filter is true, and return how many there were.

        A value is a constant, or a pyarrow expression such as `pc.field("price") * 2`.
        """
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        count = self._change_rows(lambda d: update(d, values, row_filter, case_sensitive, settings))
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
        **options: Unpack[ReadOptions],
    ) -> UpsertResult:
        """Update the rows whose key is in `df`, and insert the other rows of `df`.

        The key is `join_cols`, or else the table's identifier fields, and must be unique in `df`.
        Columns that `df` lacks keep their values. `df` is held in memory; the table is streamed.
        """
        upsert = Upsert(
            Input(df, options, evolve),
            join_cols,
            when_matched_update_all,
            when_not_matched_insert_all,
            case_sensitive,
            WriteSettings.checked(snapshot_properties, branch, idempotency_key),
        )
        return self._change_rows(upsert.stage) or UpsertResult()

    def update_schema(
        self, allow_incompatible_changes: bool = False, case_sensitive: bool = False
    ) -> UpdateSchema:
        """Add, drop, rename, move and promote columns. Use it in `with`, or call its `commit`."""
        metadata = self._state.metadata
        return UpdateSchema(self._change, metadata, allow_incompatible_changes, case_sensitive)

    def update_spec(self, case_sensitive: bool = False) -> UpdateSpec:
        """Change how new files are partitioned. Use it in `with`, or call its `commit`."""
        return UpdateSpec(self._change, self._state.metadata, case_sensitive)

    def update_sort_order(self, case_sensitive: bool = False) -> UpdateSortOrder:
        """Replace the order of the rows in new files. Use it in `with`, or call its `commit`."""
        return UpdateSortOrder(self._change, self._state.metadata, case_sensitive)

    def manage_snapshots(self) -> ManageSnapshots:
        """Branch, tag, roll back and cherry-pick. Use it in `with`, or call its `commit`."""
        return ManageSnapshots(self._change)

    def set_properties(
        self, properties: Mapping[str, object] | None = None, **kwargs: object
    ) -> Self:
        """Set table properties. Numbers and booleans are stored as text."""
        self._change(lambda pending: table_properties.set_properties(pending, properties, kwargs))
        return self

    def remove_properties(self, *removals: str) -> Self:
        """Remove table properties. One that is not set is passed over."""
        self._change(lambda pending: table_properties.remove_properties(pending, removals))
        return self

    def upgrade_table_version(self, format_version: int) -> Self:
        """Raise the format version. No file is rewritten, and there is no way back."""
        self._change(lambda pending: table_properties.upgrade(pending, format_version))
        return self
