"""Keeps a stream's table in shape, on a thread of its own."""

import datetime as dt
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from floeberg.catalog.state import TableState
from floeberg.maintenance.arguments import cutoff_ms
from floeberg.maintenance.compact import CompactionSettings, compact
from floeberg.maintenance.expire import expire_snapshots
from floeberg.maintenance.manifests import rewrite_manifests
from floeberg.maintenance.orphans import may_free_metadata, remove_superseded_metadata
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.run import health_of, surplus_manifests
from floeberg.maintenance.table import MaintainedTable
from floeberg.spec.metadata import now_ms
from floeberg.spec.properties import WRITE_MODE
from floeberg.stream.writer import StreamWriter
from floeberg.warn import warn

_LOG = logging.getLogger(__name__)

_COMMITS_BETWEEN = 16
"""How many commits of the stream make upkeep due."""
_SMALL_FILES = 8
_DELETE_RATIO = 0.1
_SURPLUS_MANIFESTS = 32
_CLOSING_SECONDS = 5
"""Once a stream has been closing for this long, compaction starts no further group."""
_MANY_SNAPSHOTS = 5000


class Upkeep:
    """Compacts, rewrites manifests, expires snapshots and frees old metadata files.

    None of that is needed for the rows to be right. So a failure does not end the stream: it gives
    a warning, and the step is tried again next time.
    """

    def __init__(
        self,
        writer: StreamWriter,
        on_version: Callable[[TableState], None],
        retain_last: int | None,
        retain_for: dt.timedelta | None,
    ) -> None:
        self._writer, self._on_version = writer, on_version
        self._retain_last, self._retain_for = retain_last, retain_for
        self._commits = 0
        self._deadline = math.inf
        self._due = threading.Event()
        self._thread: threading.Thread | None = None
        self._warnings = deque[str]()
        self._warned: set[str] = set()

    def count_commit(self) -> None:
        """Note a commit of the stream."""
        self._commits += 1
        if self._commits % _COMMITS_BETWEEN == 0:
            self._due.set()
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="floeberg-upkeep")
                self._thread.daemon = True
                self._thread.start()

    def give_warnings(self) -> None:
        """Issue the warnings so far. Call it in the user's thread, whose filters should apply."""
        with suppress(IndexError):
            while True:
                warn(self._warnings.popleft())

    def stop(self, *, finish: bool) -> None:
        """Wait for the thread. With `finish`, do whatever is left to do, for a few seconds."""
        self._deadline = time.monotonic() + (_CLOSING_SECONDS if finish else 0)
        self._due.set()
        if self._thread is not None:
            self._thread.join()
        if finish and self._commits:
            self._run(is_last=True)

    def _serve(self) -> None:
        while self._due.wait():
            self._due.clear()
            if self._deadline < math.inf:
                return
            self._run(is_last=False)

    def _run(self, *, is_last: bool) -> None:
        writer = self._writer
        steps: dict[str, Callable[[MaintainedTable], object]] = {
            "compact": self._compact,
            "rewrite the manifests of": self._rewrite_manifests,
            "expire snapshots of": lambda table: self._expire(table, is_last),
            "free the old metadata files of": _free_metadata,
        }
        table = None
        for action, step in steps.items():
            try:
                table = table or MaintainedTable(
                    writer.store, writer.state, self._on_version, False, writer.turn
                )
                step(table)
            except Exception as error:
                name = writer.state.name
                # The message can name a data file, and so a partition value.
                _LOG.warning("could not %s table %r (%s)", action, name, type(error).__name__)
                self._warn_once(action, f"the stream could not {action} table {name!r}: {error}")

    def _compact(self, table: MaintainedTable) -> None:
        mode = WRITE_MODE["changes"].of(table.state.metadata)
        settings = CompactionSettings(
            min_input_files=_SMALL_FILES,
            min_delete_ratio=_DELETE_RATIO,
            branch=self._writer.settings.branch,
            tiered=True,
            expects_deletes=self._writer.is_keyed and mode == "merge-on-read",
            should_stop=lambda: time.monotonic() >= self._deadline,
        )
        if not settings.should_stop():
            compact(table, settings)

    def _rewrite_manifests(self, table: MaintainedTable) -> None:
        branch = self._writer.settings.branch
        health = table.read(lambda state: health_of(state, branch))
        # A rewrite takes time for every file, so a large table waits for more of a gain.
        enough = _SURPLUS_MANIFESTS + (health.data_files + health.delete_files) // 100
        if surplus_manifests(table.state, health) >= enough:
            # Nearly every commit of changes replaces a manifest, and would conflict with this.
            with self._writer.turn:
                table.reload()
                rewrite_manifests(table, None, branch)

    def _expire(self, table: MaintainedTable, is_last: bool) -> None:
        table.reload()
        metadata = table.state.metadata
        before_ms = None if self._retain_for is None else cutoff_ms(self._retain_for)
        retention = Retention(now_ms(), before_ms, self._retain_last, self._writer.settings.branch)
        expired = len(retention.expired_snapshots(metadata)) if table.state.may_collect_files else 0
        kept = len(metadata.snapshots) - expired
        if kept > _MANY_SNAPSHOTS:
            self._warn_once(
                "snapshots",
                f"table {table.state.name!r} keeps {kept:,} snapshots, and each makes every commit "
                "slower; give the stream retain_last or retain_for",
            )
        # An expiry reads the metadata of every snapshot that stays, so a few are not worth it.
        if expired > (0 if is_last else kept // 10):
            expire_snapshots(table, retention)

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            self._warnings.append(message)


def _free_metadata(table: MaintainedTable) -> None:
    if may_free_metadata(table.state):
        remove_superseded_metadata(table)
