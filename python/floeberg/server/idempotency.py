"""Applies a change once, however often it is sent with the same `Idempotency-Key`.

The key is stored by the database transaction that makes the change, and can be stored only once. So
a repeat fails without any effect, on whichever copy of the server, and is then given the stored
answer. Only SQL catalogs can do that.
"""

import hashlib
import logging
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from floeberg.catalog.backend import Backend
from floeberg.catalog.sql import SqlBackend
from floeberg.catalog.sql_database import REQUESTS, VALUE_LENGTH, Database, Statement
from floeberg.errors import CatalogError, CommitStateUnknownError
from floeberg.server.call import Call, Reply
from floeberg.server.refusals import Refusal

_LOG = logging.getLogger(__name__)

LIFETIME_MINUTES = 30
_KEPT_SECONDS = 2 * 60 * LIFETIME_MINUTES
"""Longer than is promised, to allow for delays and for clocks that differ."""
_SWEEP_SECONDS = 600
_SUCCESS = "applied"


class Keys:
    """The keys of recent changes, with their outcomes."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._next_sweep = 0.0

    @classmethod
    def of(cls, backend: Backend) -> "Keys | None":
        if not isinstance(backend, SqlBackend):
            return None
        try:
            backend.database.add_table(REQUESTS)
        except CatalogError as error:
            _LOG.warning(
                "the server ignores idempotency keys, since it cannot store them: %s", error
            )
            return None
        return cls(backend.database)

    def once(
        self,
        call: Call,
        request: str,
        change: Callable[[Call], Reply],
        replay: Callable[[Call], Reply],
    ) -> Reply:
        """Make the change, or `replay` its reply. `request` is the method and the URL."""
        parts = call.client.name, call.headers["idempotency-key"], request, call.body
        key = hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
        self._forget_old_keys()
        try:
            with self._database.also_writing(_insertion(key, _SUCCESS)):
                return change(call)
        except Exception as error:
            outcome = self._outcome(key)
            if outcome is None:
                outcome = self._settle(key, call.refusal(error))
        if outcome == _SUCCESS:
            return replay(call)
        raise Refusal(*msgspec.json.decode(outcome))

    def _settle(self, key: str, refusal: Refusal) -> str:
        """Make a refusal final if it depends on the catalog, unless a repeat has got in first."""
        if refusal.status not in (404, 409):
            raise refusal
        # JSON may escape one character as six, and the whole outcome must fit in the column.
        shortened = refusal.message[: VALUE_LENGTH // 7]
        outcome = msgspec.json.encode([refusal.status, refusal.error_type, shortened]).decode()
        try:
            self._database.write(_insertion(key, outcome))
        except (CatalogError, CommitStateUnknownError):
            if stored := self._outcome(key):
                return stored
        raise refusal

    def _outcome(self, key: str) -> str | None:
        query = f"SELECT outcome FROM {REQUESTS} WHERE request_key = :key"
        rows = self._database.rows(query, {"key": key})
        return str(rows[0][0]) if rows else None

    def _forget_old_keys(self) -> None:
        if (now := time.time()) >= self._next_sweep:
            self._next_sweep = now + _SWEEP_SECONDS
            limit = {"limit": _time_text(now - _KEPT_SECONDS)}
            with suppress(CatalogError, CommitStateUnknownError):  # The next sweep catches up.
                self._database.write((f"DELETE FROM {REQUESTS} WHERE created < :limit", limit))


def _insertion(key: str, outcome: str) -> Statement:
    statement = (
        f"INSERT INTO {REQUESTS} (request_key, outcome, created) VALUES (:key, :outcome, :at)"
    )
    return statement, {"key": key, "outcome": outcome, "at": _time_text(time.time())}


def _time_text(seconds: float) -> str:
    return f"{int(seconds):012}"
