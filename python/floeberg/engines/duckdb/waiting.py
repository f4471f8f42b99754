"""Makes Ctrl-C work during DuckDB's calls, which ignore it while they fill an Arrow batch."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

_T = TypeVar("_T")
_POLL_SECONDS = 0.05


class _Helper(threading.local):
    """Each caller keeps its helper thread, since starting new ones would slow a short query."""

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self.pool = ThreadPoolExecutor(1, thread_name_prefix="floeberg")


_helper = _Helper()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helper.renew)


def interruptibly(work: Callable[[], _T], stop: Callable[[], None]) -> _T:
    """Run `work` on another thread. If a signal handler raises, call `stop` until the work ends."""
    running = [_helper.pool.submit(work)]
    try:
        while wait(running, _POLL_SECONDS).not_done:
            pass
    finally:
        while wait(running, 0).not_done:
            stop()
            wait(running, _POLL_SECONDS)
    return running[0].result()
