"""Waiting for a lock that another writer holds: for a limited time, and not in silence."""

import logging
import time

_SECONDS_BETWEEN_WARNINGS = 10


class LockWait:
    """One wait for the lock on `locked`. The clock starts when this is made."""

    def __init__(self, log: logging.Logger, locked: str, limit_seconds: float) -> None:
        self._log, self._locked, self._limit = log, locked, limit_seconds
        self._started = self._next_warning = time.monotonic()

    @property
    def is_over(self) -> bool:
        """Whether the time is up."""
        return time.monotonic() >= self._started + self._limit

    def sleep(self, seconds: float) -> None:
        """Pause before the next try. Warns the first time, and then at intervals."""
        if (now := time.monotonic()) >= self._next_warning:
            self._next_warning = now + _SECONDS_BETWEEN_WARNINGS
            message = "waiting for the lock on %s: %.1f s so far, of at most %g s"
            self._log.warning(message, self._locked, now - self._started, self._limit)
        time.sleep(seconds)
