"""Gives tasks the table, and takes charge of the files that they write."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from floeberg._native import Files
from floeberg.catalog.portable import PortableFiles
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit
from floeberg.engines import ray
from floeberg.errors import CommitConflictError, InternalError


class Job:
    """The tasks of one write. In a task, it stands in for the `PendingCommit`.

    Attributes:
        task_bytes: About how many bytes of rows a task should hold in memory.
    """

    def __init__(self, state: TableState, inbox: ray.Inbox) -> None:
        self.task_bytes = max(state.files.buffer_bytes() // 4, 1)
        self._identifier, self._inbox = state.identifier, inbox
        self._connection = ray.connection()
        self._files = PortableFiles(state, may_ask_catalog=True)
        self._metadata = replace(
            state.metadata, current_snapshot_id=None, refs={}, snapshots=(), snapshot_log=()
        )

    @property
    def state(self) -> TableState:
        """The table without its snapshots."""
        return TableState(self._identifier, self._metadata, None, self._files.storage)

    def check_connected(self) -> None:
        """Call this before using what the tasks left in the cluster. Ray would abort otherwise."""
        if ray.connection() != self._connection:
            raise CommitConflictError(
                "another writer has changed the table, and comparing the changes needs Ray, which "
                "has been shut down; commit a transaction before ray.shutdown()"
            )

    def own(self, files: Files) -> Files:
        """Hand new files over to the driver. If it does not take them, they are deleted."""
        try:
            if len(files) and not self._inbox.add(files.paths()):
                raise InternalError("a task went on after its write had ended")
        except BaseException:
            self._files.storage.delete(files.paths())
            raise
        return files


@contextmanager
def job_of(pending: PendingCommit) -> Iterator[Job]:
    """Start a job. Afterwards `pending` owns the files of every task that got as far as `own`.

    Results alone would not tell of them all. Ray drops the results of a job that fails, and runs a
    task again if its worker dies before the result has arrived.
    """
    inbox = ray.Inbox()
    try:
        yield Job(pending.state, inbox)
    finally:
        paths = inbox.close()
        pending.ledger.track(pending.base.storage, lambda: paths)
