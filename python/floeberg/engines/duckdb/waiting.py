"""Makes Ctrl-C work during DuckDB's calls, which ignore it while they fill an Arrow batch."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

_T = TypeVar("_T")
_POLL_SECONDS = 0.05


def interruptibly(work: Callable[[], _T], stop: Callable[[], None]) -> _T:
    """Run `work` on another thread. If a signal handler raises, call `stop` until the work ends."""
    with ThreadPoolExecutor(1, thread_name_prefix="floeberg") as pool:
        running = [pool.submit(work)]
        try:
            while wait(running, _POLL_SECONDS).not_done:
                pass
        finally:
            while wait(running, 0).not_done:
                stop()
                wait(running, _POLL_SECONDS)
        return running[0].result()
