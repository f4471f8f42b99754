"""The facade through which users maintain a table."""

import datetime as dt
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, overload

from floeberg.catalog.state import TableState
from floeberg.commit import TableStore
from floeberg.errors import InvalidArgumentError
from floeberg.filters import RowFilter
from floeberg.maintenance.arguments import Cutoff, cutoff_ms, positive
from floeberg.maintenance.compact import CompactionSettings, compact
from floeberg.maintenance.executors import Executor
from floeberg.maintenance.expire import expire_snapshots
from floeberg.maintenance.expire_builder import HOW_TO_EXPIRE, ExpireSnapshots
from floeberg.maintenance.index import build_index, drop_index
from floeberg.maintenance.layout import layout
from floeberg.maintenance.layout_report import LayoutReport
from floeberg.maintenance.manifests import rewrite_manifests
from floeberg.maintenance.orphans import remove_orphans
from floeberg.maintenance.reports import (
    CompactionReport,
    DeletionReport,
    ExpiryReport,
    IndexReport,
    ManifestReport,
    RunReport,
    StatisticsReport,
    UsageReport,
    VerifyReport,
)
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.run import run
from floeberg.maintenance.statistics import StatisticsSettings, compute_statistics
from floeberg.maintenance.table import MaintainedTable
from floeberg.maintenance.usage import usage
from floeberg.maintenance.verify import verify
from floeberg.progress_bar import showing_progress
from floeberg.spec.metadata import MAIN, now_ms


class Maintenance:
    """Merges a table's small files, frees its old ones, and checks it.

    `Table.maintenance` gives one. Each method first refreshes the table, can run while other
    processes write, and returns a report that prints as text. `Maintenance.run` does whatever is
    worth doing, and suits a daily job. A method that takes more than a second shows its progress on
    a terminal or in a notebook.
    """

    def __init__(
        self, store: TableStore, state: TableState, on_version: Callable[[TableState], None]
    ) -> None:
        self._store, self._state, self._on_version = store, state, on_version

    def compact(
        self,
        row_filter: RowFilter | None = None,
        *,
        strategy: Literal["binpack", "sort", "cluster"] = "binpack",
        cluster_by: str | Sequence[str] | None = None,
        target_file_size_bytes: int | None = None,
        min_input_files: int = 2,
        min_delete_ratio: float = 0.0,
        rewrite_all: bool = False,
        outdated_only: bool = False,
        max_group_bytes: int | None = None,
        branch: str = MAIN,
        case_sensitive: bool = False,
        executor: Executor = None,
        dry_run: bool = False,
    ) -> CompactionReport:
        """Rewrite data files into files of the target size, with deletes applied.

        A file is rewritten if it is small and has small neighbours in its partition, if deletes
        apply to it, if it has an earlier partition spec, or if it is over three times the target
        size. The old files stay in storage until their snapshots expire. Rows that other writers
        delete meanwhile stay deleted, and a long compaction commits its groups as they finish.

        Args:
            row_filter: Consider only the files that can hold a row that passes this filter. They
                are rewritten whole.
            strategy: `"binpack"` only merges files. `"sort"` rewrites every file that is
                considered, so that the files of each group follow one another in the table's sort
                order. `"cluster"` rewrites the files that are not clustered yet, and those that
                overlap them badly, so that a filter on any clustering column skips most files.
            cluster_by: Up to 16 columns or transforms, such as `["customer_id", "day(ts)"]`.
                Giving them chooses `"cluster"`. The table remembers them, so later calls can leave
                them out, and `Maintenance.run` clusters new files by them.
            target_file_size_bytes: The size of new files. The default is the table property
                `write.target-file-size-bytes`. For `"cluster"`, the table remembers it too.
            min_input_files: How many small files a partition needs before they are merged. Fewer
                are enough if together they reach the target size.
            min_delete_ratio: The share of a file's rows, from 0 to 1, that must be deleted before
                it is rewritten for its deletes.
            rewrite_all: Whether to rewrite every file that is considered. A clustered table is
                then clustered afresh, unless the strategy is `"sort"`.
            outdated_only: Whether to rewrite just the files that `Maintenance.verify` lists as
                `outdated_files`.
            max_group_bytes: The most data to rewrite, and sort, as one group. The default is 8
                times the target size, or 32 times for `"sort"`. For `"cluster"`, it is 32 times or
                16 GiB, whichever is more.
            branch: The branch to compact.
            case_sensitive: Whether the filter's column names must match exactly.
            executor: Where to rewrite data files: a `concurrent.futures.Executor`, `"ray"` for the
                Ray cluster, or None for this process.
            dry_run: Whether to only report what would be done.

        Returns:
            The numbers and sizes of the files that were replaced and added.

        Raises:
            InvalidArgumentError: If an argument is out of range, `"sort"` is asked of a table
                without a sort order, or `"cluster"` has no columns.
            SchemaError: If a column of `cluster_by` is missing, or is not of a primitive type.
            FilterError: If the filter is malformed, or does not fit the table's columns.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> for number in range(6):
            ...     table = catalog.write("shop.sales", {"id": [number]})
            >>> report = table.maintenance.compact()
            >>> report.rewritten_files, report.added_files
            (6, 1)
        """
        settings = CompactionSettings(
            row_filter=row_filter,
            strategy=strategy,
            cluster_by=cluster_by,
            target_file_size_bytes=target_file_size_bytes,
            min_input_files=min_input_files,
            min_delete_ratio=min_delete_ratio,
            rewrite_all=rewrite_all,
            outdated_only=outdated_only,
            max_group_bytes=max_group_bytes,
            branch=branch,
            case_sensitive=case_sensitive,
            executor=executor,
        )
        with showing_progress("Compacting"):
            return compact(self._latest(dry_run), settings)

    def rewrite_manifests(
        self, *, target_size_bytes: int | None = None, branch: str = MAIN, dry_run: bool = False
    ) -> ManifestReport:
        """Merge manifests and sort their entries by partition, so that plans can skip more of them.

        Args:
            target_size_bytes: The size of new manifests. The default is the table property
                `commit.manifest.target-size-bytes`.
            branch: The branch whose manifests to rewrite.
            dry_run: Whether to only report what would be done.

        Returns:
            The numbers and sizes of the manifests that were replaced and added.

        Raises:
            InvalidArgumentError: If the size is not a positive integer.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> for number in range(6):
            ...     table = catalog.write("shop.sales", {"id": [number]})
            >>> report = table.maintenance.rewrite_manifests()
            >>> report.rewritten_files, report.added_files
            (6, 1)
        """
        with showing_progress("Rewriting manifests"):
            return rewrite_manifests(self._latest(dry_run), target_size_bytes, branch)

    def compute_statistics(
        self,
        columns: str | Iterable[str] | None = None,
        *,
        snapshot_id: int | str | None = None,
        ref: str | None = None,
        partitions: bool = True,
        recompute: bool = False,
        case_sensitive: bool = False,
        dry_run: bool = False,
    ) -> StatisticsReport:
        """Write the statistics with which other engines, such as Spark, plan their joins.

        They are a theta sketch of each column's distinct values, and the counts of each partition.
        They describe one snapshot, so compute them after loading and compacting. Whatever that
        snapshot has already is kept, so a repeat does nothing. A damaged file is replaced.

        Args:
            columns: The columns to sketch, such as `["id", "address.city"]`. The default is every
                top-level column of a primitive type. With an empty list, no rows are read.
            snapshot_id: The snapshot to describe, or the name of a branch or tag. The default is
                the current snapshot.
            ref: The branch or tag whose snapshot to describe.
            partitions: Whether to write partition statistics, if the table has partitions.
            recompute: Whether to compute them again even if the snapshot has them already.
            case_sensitive: Whether the column names must match exactly.
            dry_run: Whether to only report what would be done.

        Returns:
            The estimated number of distinct values in each column, and the files' locations.

        Raises:
            SchemaError: If a column does not exist in the snapshot, or cannot be sketched.
            InvalidArgumentError: If both `snapshot_id` and `ref` are given.
            NoSuchSnapshotError: If the snapshot, branch or tag does not exist.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2, 3], "shop": ["a", "b", "a"]})
            >>> table.maintenance.compute_statistics().distinct_values
            {'id': 3, 'shop': 2}
        """
        settings = StatisticsSettings(
            columns, snapshot_id, ref, partitions, recompute, case_sensitive
        )
        with showing_progress("Computing statistics"):
            return compute_statistics(self._latest(dry_run), settings)

    def build_index(self, *, dry_run: bool = False) -> IndexReport:
        """Build the table's planning index, or bring it up to date.

        With an index, a new process finds a scan's files without decoding the manifests. Plans are
        the same with or without one, and other engines ignore it. Later commits leave it incomplete
        but never wrong: the manifests that it lacks are read as usual.

        It covers the manifests of every branch and tag, and reads only those that the previous
        index lacks. It also replaces a damaged index. `Maintenance.run` keeps an index up to date.

        Args:
            dry_run: Whether to only report what would be done.

        Returns:
            The index's location and size, and how many manifests had to be read.

        Raises:
            CorruptFileError: If a manifest is damaged.
            StorageError: If the index file cannot be written.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> for number in range(3):
            ...     table = catalog.write("shop.sales", {"id": [number]})
            >>> table.maintenance.build_index().read_manifests
            3
            >>> _ = table.append({"id": [3]})
            >>> table.maintenance.build_index().read_manifests
            1
        """
        with showing_progress("Indexing manifests"):
            return build_index(self._latest(dry_run))

    def drop_index(self, *, dry_run: bool = False) -> DeletionReport:
        """Stop using the table's planning index, and delete its files.

        A reader that loaded the table earlier gives one warning, and reads the manifests instead.
        `Maintenance.run` builds a new index for a large table, unless the table property
        `floeberg.index.auto` is false.

        Args:
            dry_run: Whether to only report what would be done.

        Returns:
            The files that were deleted, or could not be. None are deleted if the table property
            `gc.enabled` is false.

        Raises:
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
        """
        with showing_progress("Dropping the index"):
            return drop_index(self._latest(dry_run))

    @overload
    def expire_snapshots(self) -> ExpireSnapshots: ...

    @overload
    def expire_snapshots(
        self,
        older_than: Cutoff | None = None,
        retain_last: int | None = None,
        *,
        dry_run: bool = False,
    ) -> ExpiryReport: ...

    def expire_snapshots(
        self,
        older_than: Cutoff | None = None,
        retain_last: int | None = None,
        *,
        dry_run: bool = False,
    ) -> ExpiryReport | ExpireSnapshots:
        """Remove old snapshots, and then delete the files that no remaining snapshot uses.

        Give `older_than`, `retain_last` or both. A snapshot that a branch or tag points to is kept,
        unless that ref is itself past its `max_ref_age_ms`. A reader that is still scanning an
        expired snapshot fails, so keep snapshots for longer than the longest query.

        Without any argument, this changes nothing and returns a builder, as PyIceberg's does.

        Args:
            older_than: Expire the snapshots from before this. It is an age, as a `timedelta`, or a
                time in any form that `as_of` takes in `Table.scan`.
            retain_last: How many snapshots to keep on each branch, whatever their age. Given alone,
                it keeps only those, unless the table sets `history.expire.max-snapshot-age-ms`.
            dry_run: Whether to only report what would be done.

        Returns:
            The snapshots that expired, and the files that were deleted or could not be. Without
            any argument, an `ExpireSnapshots`.

        Raises:
            InvalidArgumentError: If an argument is invalid, `dry_run` is the only one, or the table
                property `gc.enabled` is false.
            CorruptFileError: If a manifest that a remaining snapshot needs is damaged. Nothing is
                changed then.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> for number in range(6):
            ...     table = catalog.write("shop.sales", {"id": [number]})
            >>> _ = table.maintenance.compact()
            >>> report = table.maintenance.expire_snapshots(retain_last=1)
            >>> len(report.expired_snapshots), report.data_files
            (6, 6)
        """
        if older_than is None and retain_last is None:
            if dry_run:
                raise InvalidArgumentError(HOW_TO_EXPIRE)
            return ExpireSnapshots(self._latest(False))
        retention = Retention(
            now_ms(),
            None if older_than is None else cutoff_ms(older_than),
            None if retain_last is None else positive("retain_last", retain_last),
        )
        with showing_progress("Expiring snapshots"):
            return expire_snapshots(self._latest(dry_run), retention)

    def remove_orphans(
        self,
        older_than: Cutoff = dt.timedelta(days=3),
        *,
        location: str | os.PathLike[str] | None = None,
        dry_run: bool = False,
    ) -> DeletionReport:
        """Delete the files in the table's `data` and `metadata` folders that it does not use.

        Killed writers leave such files. The files of a write that is still running look the same,
        so `older_than` must be longer than any write takes. An age under an hour gives a warning.

        Args:
            older_than: Delete only the files from before this. It is an age, as a `timedelta`, or a
                time in any form that `as_of` takes in `Table.scan`.
            location: A folder to search instead. It must lie in the table's location,
                `write.data.path` or `write.metadata.path`.
            dry_run: Whether to only report what would be done.

        Returns:
            The files that were deleted, or could not be.

        Raises:
            InvalidArgumentError: If an argument is invalid, the table property `gc.enabled` is
                false, or the folders hold another table too.
            CorruptFileError: If a manifest is damaged. Nothing is deleted then.

        Example:
            >>> from datetime import timedelta
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> table.maintenance.remove_orphans(timedelta(days=7), dry_run=True).paths
            ()
        """
        with showing_progress("Looking for orphan files"):
            return remove_orphans(self._latest(dry_run), older_than, location)

    def verify(self, *, deep: bool = False, dry_run: bool = False) -> VerifyReport:
        """Look for missing, truncated and inconsistent files in every snapshot. It changes nothing.

        Args:
            deep: Whether to also read all rows, check their checksums, and compare them with their
                files' statistics and partitions.
            dry_run: Has no effect. It is accepted because the other methods take it.

        Returns:
            The problems that were found. A faulty data file or manifest is reported there, not
            raised.

        Raises:
            NoSuchTableError: If the table was dropped or renamed.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> table.maintenance.verify(deep=True).ok
            True
        """
        with showing_progress("Verifying"):
            return verify(self._latest(dry_run=True), bool(deep))

    def usage(self) -> UsageReport:
        """Measure what the table's folders hold, and what would free it. It changes nothing.

        It lists the folders and reads the manifests of every snapshot, but no data file.

        Returns:
            The live, historical, metadata and orphan bytes, which add up to the size of the
            folders, and how much each step of maintenance would free.

        Raises:
            CorruptFileError: If a manifest is damaged.
            StorageError: If the table's folder cannot be listed.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2]})
            >>> _ = table.overwrite({"id": [3, 4]})
            >>> report = table.maintenance.usage()
            >>> report.historical_bytes > 0, report.orphan_bytes
            (True, 0)
        """
        with showing_progress("Measuring the table"):
            return usage(self._latest(dry_run=True))

    def layout(self) -> LayoutReport:
        """Measure how the rows of `main` are spread over files, and advise. It changes nothing.

        It reads the manifests, but no data file. Print the result, or show it in a notebook.

        Returns:
            The sizes of the files and partitions, the share of the files that a filter on each
            column opens, and the commands that would improve those.

        Raises:
            CorruptFileError: If a manifest is damaged.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> for day in range(4):
            ...     table = catalog.write("shop.sales", {"day": [day, day], "qty": [1, 9]})
            >>> table.maintenance.layout().overlap
            {'day': 0.25, 'qty': 1.0}
        """
        return self._latest(dry_run=True).read(layout)

    def run(self, *, executor: Executor = None, dry_run: bool = False) -> RunReport:
        """Do the maintenance that the branch `main` needs.

        It compacts files and rewrites manifests where that is worth the cost, and then expires the
        snapshots that are past the table's own retention. It brings the planning index up to date,
        or builds one if the table is large. Last, it deletes the metadata files that have dropped
        out of the metadata log. It does not look for orphans.

        If the table has a clustering, the compaction clusters the files that lack it.

        Args:
            executor: Where to rewrite data files: a `concurrent.futures.Executor`, `"ray"` for the
                Ray cluster, or None for this process.
            dry_run: Whether to only report what would be done.

        Returns:
            The table's condition before the run, and the report of each step that was taken.

        Raises:
            InvalidArgumentError: If `executor` is not an executor.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> for number in range(6):
            ...     table = catalog.write("shop.sales", {"id": [number]})
            >>> report = table.maintenance.run()
            >>> report.health.small_files, report.compaction.added_files
            (6, 1)
        """
        with showing_progress("Checking the table's health"):
            return run(self._latest(dry_run), executor)

    def _latest(self, dry_run: bool) -> MaintainedTable:
        """Load the table's latest version for one step."""
        return MaintainedTable(self._store, self._state, self._on_version, bool(dry_run))

    def __repr__(self) -> str:
        return f"Maintenance({self._state.name!r})"
