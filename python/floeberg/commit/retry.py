"""How long a commit waits between attempts, and when it gives up."""

import random
import time

from floeberg.errors import CommitConflictError
from floeberg.spec import properties
from floeberg.spec.metadata import TableMetadata

# Forked writers would share the state of the ordinary generator, and so retry in step.
_RANDOM = random.SystemRandom()


class Backoff:
    """The budget of one commit, by the table's `commit.retry.*` properties."""

    def __init__(self) -> None:
        self._retries = self._failures = 0
        self._min_wait = self._max_wait = self._timeout = self._deadline = 0.0

    def configure(self, metadata: TableMetadata) -> None:
        self._retries = properties.RETRIES.of(metadata)
        self._min_wait = properties.MIN_WAIT_MS.of(metadata) / 1000
        self._max_wait = properties.MAX_WAIT_MS.of(metadata) / 1000
        self._timeout = properties.TOTAL_TIMEOUT_MS.of(metadata) / 1000

    def wait(self, conflict: Exception) -> None:
        """Sleep before the next attempt, or raise if there is to be none."""
        if not self._failures:
            self._deadline = time.monotonic() + self._timeout
        self._failures += 1
        remaining = self._deadline - time.monotonic()
        if self._failures > self._retries or remaining <= 0:
            limit = properties.RETRIES if remaining > 0 else properties.TOTAL_TIMEOUT_MS
            raise CommitConflictError(
                f"{conflict}; gave up after attempt {self._failures}, as {limit.key} says"
            ) from conflict
        longest = min(self._max_wait, self._min_wait * 2 ** min(self._failures, 32))
        time.sleep(min(remaining, _RANDOM.uniform(min(self._min_wait, longest), longest)))
