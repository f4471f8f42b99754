"""How long a commit waits between attempts, and when it gives up."""

import logging
import random
import threading
import time
from collections.abc import Sequence
from typing import TypeAlias

from floeberg.errors import CommitConflictError
from floeberg.spec import properties

_LOG = logging.getLogger(__name__)
# Forked writers would share the state of the ordinary generator, and so retry in step.
_RANDOM = random.SystemRandom()

Turn: TypeAlias = threading.Condition
"""A lock by which threads take turns to commit, so that a fast one cannot starve another."""


class Backoff:
    """Paces and logs the retries of one commit, by the table's `commit.retry.*` properties."""

    def __init__(self, subject: str, turn: Turn | None = None) -> None:
        """`subject` is what the log says that the commit goes to, such as `table 'db.t'`.

        `turn` must be held when `wait` is called, which releases it for the time.
        """
        self._turn = turn
        self.attempt = 1
        """The number of the attempt that is under way."""
        self._subject = subject
        self._max_retries = self._conflicts = 0
        self._min_wait = self._max_wait = self._timeout = self._deadline = 0.0

    def configure(self, settings: Sequence[properties.HasProperties]) -> None:
        """Follow the properties of these tables. Where they differ, the lowest value applies."""
        self._max_retries = min(map(properties.RETRIES.of, settings))
        self._min_wait = min(map(properties.MIN_WAIT_MS.of, settings)) / 1000
        self._max_wait = min(map(properties.MAX_WAIT_MS.of, settings)) / 1000
        self._timeout = min(map(properties.TOTAL_TIMEOUT_MS.of, settings)) / 1000

    def wait(self, conflict: Exception, cause: str) -> None:
        """Sleep before the next attempt, or raise if the limit on retries or time is reached."""
        if not self._conflicts:
            self._deadline = time.monotonic() + self._timeout
        self._conflicts += 1
        remaining = self._deadline - time.monotonic()
        if self._conflicts > self._max_retries or remaining <= 0:
            limit = properties.RETRIES if remaining > 0 else properties.TOTAL_TIMEOUT_MS
            raise CommitConflictError(
                f"{conflict}; gave up after attempt {self._conflicts}, as {limit.key} says"
            ) from conflict
        longest = min(self._max_wait, self._min_wait * 2 ** min(self._conflicts, 32))
        seconds = min(remaining, _RANDOM.uniform(min(self._min_wait, longest), longest))
        self._log_retry(cause, seconds)
        (self._turn.wait if self._turn else time.sleep)(seconds)

    def retry_at_once(self, cause: str) -> None:
        """Note a retry that needs no wait and no limit, since it is not a race to commit.

        A table is created only once, and an expiry recurs only if yet another snapshot expires.
        """
        self._log_retry(cause, 0)

    def _log_retry(self, cause: str, seconds: float) -> None:
        _LOG.warning(
            "attempt %d to commit to %s failed: %s; retrying in %.3f s",
            self.attempt,
            self._subject,
            cause,
            seconds,
        )
        self.attempt += 1
