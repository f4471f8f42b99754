"""The facade through which users maintain a table."""

import datetime as dt
import os
from collections.abc import Callable
from typing import Literal

from floeberg.catalog.state import TableState
from floeberg.commit import TableStore
from floeberg.errors import InvalidArgumentError
from floeberg.filters import RowFilter
from floeberg.maintenance.arguments import Cutoff, cutoff_ms, positive
from floeberg.maintenance.compact import CompactionSettings, compact
from floeberg.maintenance.executors import Executor
from floeberg.maintenance.expire import expire_snapshots
from floeberg.maintenance.index import build_index, drop_index
from floeberg.maintenance.manifests import rewrite_manifests
from floeberg.maintenance.orphans import remove_orphans
from floeberg.maintenance.reports import (
    CompactionReport,
    DeletionReport,
    ExpiryReport,
    IndexReport,
    ManifestReport,
    RunReport,
    VerifyReport,
)
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.run import run
from floeberg.maintenance.table import MaintainedTable
from floeberg.maintenance.verify import verify
from floeberg.spec.metadata import MAIN, now_ms


class Maintenance:
    """Merges a table's small files, frees its old ones, and checks it.

    `Table.maintenance` gives one. Each method first refreshes the table, can run while other
    processes write, and returns a report that prints as text. `Maintenance.run` does whatever is
    worth doing, and suits a daily job.
    """

    def __init__(
        self, store: TableStore, state: TableState, on_version: Callable[[TableState], None]
    ) -> None:
        self._store, self._state, self._on_version = store, state, on_version

    def compact(
        self,
        row_filter: RowFilter | None = None,
        *,
        strategy: Literal["binpack", "sort"] = "binpack",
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
                order.
            target_file_size_bytes: The size of new files. The default is the table property
                `write.target-file-size-bytes`.
            min_input_files: How many small files a partition needs before they are merged. Fewer
                are enough if together they reach the target size.
            min_delete_ratio: The share of a file's rows, from 0 to 1, that must be deleted before
                it is rewritten for its deletes.
            rewrite_all: Whether to rewrite every file that is considered.
            outdated_only: Whether to rewrite just the files that `Maintenance.verify` lists as
                `outdated_files`.
            max_group_bytes: The most data to rewrite, and sort, as one group. The default is 8
                times the target size, or 32 times for `"sort"`.
            branch: The branch to compact.
            case_sensitive: Whether the filter's column names must match exactly.
            executor: Where to rewrite data files: a `concurrent.futures.Executor`, `"ray"` for the
                Ray cluster, or None for this process.
            dry_run: Whether to only report what would be done.

        Returns:
            The numbers and sizes of the files that were replaced and added.

        Raises:
            InvalidArgumentError: If an argument is out of range, or `"sort"` is asked of a table
                without a sort order.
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
        return rewrite_manifests(self._latest(dry_run), target_size_bytes, branch)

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
        return drop_index(self._latest(dry_run))

    def expire_snapshots(
        self,
        older_than: Cutoff | None = None,
        retain_last: int | None = None,
        *,
        dry_run: bool = False,
    ) -> ExpiryReport:
        """Remove old snapshots, and then delete the files that no remaining snapshot uses.

        Give `older_than`, `retain_last` or both. A snapshot that a branch or tag points to is kept,
        unless that ref is itself past its `max_ref_age_ms`. A reader that is still scanning an
        expired snapshot fails, so keep snapshots for longer than the longest query.

        Args:
            older_than: Expire the snapshots from before this. It is an age, as a `timedelta`, or a
                time in any form that `as_of` takes in `Table.scan`.
            retain_last: How many snapshots to keep on each branch, whatever their age. Given alone,
                it keeps only those, unless the table sets `history.expire.max-snapshot-age-ms`.
            dry_run: Whether to only report what would be done.

        Returns:
            The snapshots that expired, and the files that were deleted or could not be.

        Raises:
            InvalidArgumentError: If neither argument is given, one is invalid, or the table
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
            raise InvalidArgumentError(
                "say what to expire: expire_snapshots(older_than=timedelta(days=7)) or "
                "expire_snapshots(retain_last=10). It acts at once, with no .commit(); "
                "maintenance.run() applies the table's own retention"
            )
        retention = Retention(
            now_ms(),
            None if older_than is None else cutoff_ms(older_than),
            None if retain_last is None else positive("retain_last", retain_last),
        )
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
        return verify(self._latest(dry_run=True), bool(deep))

    def run(self, *, executor: Executor = None, dry_run: bool = False) -> RunReport:
        """Do the maintenance that the branch `main` needs.

        It compacts files and rewrites manifests where that is worth the cost, and then expires the
        snapshots that are past the table's own retention. It brings the planning index up to date,
        or builds one if the table is large. Last, it deletes the metadata files that have dropped
        out of the metadata log. It does not look for orphans.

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
        return run(self._latest(dry_run), executor)

    def _latest(self, dry_run: bool) -> MaintainedTable:
        """Load the table's latest version for one step."""
        return MaintainedTable(self._store, self._state, self._on_version, bool(dry_run))

    def __repr__(self) -> str:
        return f"Maintenance({self._state.name!r})"
