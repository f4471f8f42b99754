"""The one place that decides whether a file that was written for a commit may be deleted."""

import logging
import os
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, TypeAlias

from floeberg._native import Storage
from floeberg.catalog.request import CommitRequest, Outcome
from floeberg.errors import InvalidArgumentError, hide_url_secrets
from floeberg.warn import warn

_LOG = logging.getLogger(__name__)
_NOT_DELETED = "could not delete %d %s (%s); remove_orphans can delete them later"

Paths: TypeAlias = Callable[[], Iterable[str]]
"""Lists files on demand, because a change writes more of them with each attempt."""


class Ledger:
    """The files that were written for one commit, and the requests that were sent for it.

    A file is deleted only by the process that wrote it, and only once every request that names it
    has failed for good. When in doubt, the file stays: an orphan only wastes space, but a missing
    file breaks the table.
    """

    def __init__(self, table_name: str) -> None:
        self._table_name = table_name
        self.requests: list[CommitRequest] = []
        self.is_closed = False
        self._entries: list[tuple[Storage, Paths]] = []
        self._process = os.getpid()

    def __len__(self) -> int:
        return len(self._entries)

    def check_process(self) -> None:
        """Refuse to continue a parent's commit in a forked child, since both could send it."""
        if self._entries and self._process != os.getpid():
            raise InvalidArgumentError(
                "this transaction belongs to the process that forked this one; start another"
            )
        self._process = os.getpid()

    def track(self, storage: Storage, paths: Paths) -> None:
        """Add an entry: files to delete at the end, unless a request needs them."""
        self._entries.append((storage, paths))

    def requests_with(self, paths: Collection[str]) -> list[CommitRequest]:
        """The requests that name one of the files, and that were applied or may still be."""
        return [request for request in self._live() if not request.files.isdisjoint(paths)]

    def drop_entries(self, entries: slice) -> None:
        """Delete the files of some entries, which no later request will name."""
        dropped = self._entries[entries]
        # Keep the entries that an earlier request still needs, so that `close` checks them again.
        self._entries[entries] = [entry for entry in dropped if self.requests_with({*entry[1]()})]
        self._delete_unneeded(dropped)

    def close(self) -> None:
        """Delete the files that are no longer needed, whatever the commit's outcome."""
        self.is_closed = True
        entries, self._entries = self._entries, []
        entries += [
            (request.base.storage, partial(_leftovers, request)) for request in self.requests
        ]
        self._delete_unneeded(entries)

    def _live(self) -> list[CommitRequest]:
        return [request for request in self.requests if request.outcome is not Outcome.FAILED]

    def _delete_unneeded(self, entries: Iterable[tuple[Storage, Paths]]) -> None:
        if self._process != os.getpid():
            return
        needed = [request.files for request in self._live()]
        for storage, paths in entries:
            if unneeded := {*paths()}.difference(*needed):
                self._delete(storage, sorted(unneeded))

    def _delete(self, storage: Storage, paths: list[str]) -> None:
        """Never fails the commit: a file that cannot be deleted is only an orphan."""
        files = f"unused files of table {self._table_name!r}"
        try:
            _log_failures(storage.delete(paths), files)
        except Exception as error:
            _LOG.warning(_NOT_DELETED, len(paths), files, type(error).__name__)


class Custody:
    """Tracks who could commit the files of a `FileWriter`, to tell whether they may be discarded.

    That is each commit of this process that was given them, and any process that got a copy of
    this object through pickling or a fork.
    """

    _forks = 0
    """How often this process has forked."""

    def __init__(self) -> None:
        self.ledgers: list[Ledger] = []
        """The commits of this process that were given the files."""
        self._was_pickled = False
        self._process, self._forks_before = os.getpid(), Custody._forks

    def __getstate__(self) -> dict[str, Any]:
        self._was_pickled = True
        return {"_was_pickled": True}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Custody()), **state)

    def discard(
        self, storage: Storage, paths: list[str], is_any_committed: Callable[[], bool] | None
    ) -> None:
        """Delete the files, unless they are committed or may be.

        `is_any_committed` asks the catalog. It is None if this process has no catalog to ask.
        """
        if self._process != os.getpid():
            return  # The parent of this forked child may still commit them.
        is_in_use = any(not each.is_closed or each.requests_with(paths) for each in self.ledgers)
        if is_in_use or (is_any_committed and is_any_committed()):
            raise InvalidArgumentError("cannot discard files that are committed, or may yet be")
        if is_any_committed is None and (self._was_pickled or self._forks_before != Custody._forks):
            warn(
                "the files were not deleted, since another process may have committed them. "
                "Discard them with the writer that Table.file_writer returned, or run "
                "remove_orphans"
            )
        else:
            _log_failures(storage.delete(paths), "discarded files")

    @classmethod
    def count_fork(cls) -> None:
        cls._forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=Custody.count_fork)


def _log_failures(failures: list[tuple[str, str]], files: str) -> None:
    """`failures` holds the location of each file that was not deleted, and the reason."""
    if failures:
        # A reason quotes its path, and the path of a data file holds partition values.
        reasons = (why for location, why in failures if location.endswith((".avro", ".json")))
        reason = hide_url_secrets(next(reasons, "storage reported an error"))
        _LOG.warning(_NOT_DELETED, len(failures), files, reason)


def _leftovers(request: CommitRequest) -> list[str]:
    """The metadata files that a request's outcome has made useless."""
    if request.outcome is Outcome.FAILED and request.metadata_location:
        return [request.metadata_location]
    return request.obsolete_files if request.outcome is Outcome.COMMITTED else []
