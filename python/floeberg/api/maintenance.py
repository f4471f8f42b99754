"""What `table.maintenance` returns."""

import datetime as dt
import os
from collections.abc import Callable
from typing import Literal

from floeberg.catalog.state import TableState
from floeberg.commit import TableStore
from floeberg.errors import InvalidArgumentError
from floeberg.filters import RowFilter
from floeberg.maintenance.arguments import Cutoff, cutoff_ms, positive
from floeberg.maintenance.compact import Settings, compact
from floeberg.maintenance.executors import Executor
from floeberg.maintenance.expire import expire_snapshots
from floeberg.maintenance.manifests import rewrite_manifests
from floeberg.maintenance.orphans import remove_orphans
from floeberg.maintenance.reports import (
    CompactionReport,
    DeletionReport,
    ExpiryReport,
    ManifestReport,
    RunReport,
    VerifyReport,
)
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.run import run
from floeberg.maintenance.session import Session
from floeberg.maintenance.verify import verify
from floeberg.spec.metadata import MAIN, now_ms


class Maintenance:
    """Each method refreshes the table first. With `dry_run` it reports, and changes nothing."""

    def __init__(
        self, store: TableStore, state: TableState, show: Callable[[TableState], None]
    ) -> None:
        self._store, self._state, self._show = store, state, show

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
        """Rewrite small files, files with deletes and files of old partition specs.

        `row_filter` limits it to the files that can hold a matching row; these are rewritten whole.
        `"sort"` rewrites them all, so that a partition's files follow the table's sort order.
        `outdated_only` rewrites just the files that `verify` lists as `outdated_files`.
        """
        settings = Settings(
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
        return compact(self._session(dry_run), settings)

    def rewrite_manifests(
        self, *, target_size_bytes: int | None = None, branch: str = MAIN, dry_run: bool = False
    ) -> ManifestReport:
        """Merge manifests and order their entries by partition, so that plans skip more of them."""
        return rewrite_manifests(self._session(dry_run), target_size_bytes, branch)

    def expire_snapshots(
        self,
        older_than: Cutoff | None = None,
        retain_last: int | None = None,
        *,
        dry_run: bool = False,
    ) -> ExpiryReport:
        """Forget old snapshots, then delete the files that no other snapshot reaches.

        `older_than` is a time or an age. `retain_last` keeps that many on each branch whatever
        their age; given alone, it keeps only those. What a branch or tag points to always stays.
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
        return expire_snapshots(self._session(dry_run), retention)

    def remove_orphans(
        self,
        older_than: Cutoff = dt.timedelta(days=3),
        *,
        location: str | os.PathLike[str] | None = None,
        dry_run: bool = False,
    ) -> DeletionReport:
        """Delete the files in the table's data and metadata folders that it does not reach.

        The files of a running write look like orphans, so `older_than` must outlast every write.
        `location` names another folder to search: one in the table's, or in its `write.data.path`.
        """
        return remove_orphans(self._session(dry_run), older_than, location)

    def verify(self, *, deep: bool = False, dry_run: bool = False) -> VerifyReport:
        """Look for missing, cut and inconsistent files in every snapshot. It changes nothing.

        `deep` reads all rows too, and compares them with their statistics and partitions.
        """
        return verify(self._session(dry_run=True), bool(deep))

    def run(self, *, executor: Executor = None, dry_run: bool = False) -> RunReport:
        """Compact and rewrite manifests where it pays, then expire by the table's own retention."""
        return run(self._session(dry_run), executor)

    def _session(self, dry_run: bool) -> Session:
        return Session(self._store, self._state, self._show, bool(dry_run))

    def __repr__(self) -> str:
        return f"Maintenance({self._state.name!r})"
