"""Threads that wait for storage, several requests at a time.

Python waits for the threads of a `ThreadPoolExecutor` before it exits, and Ctrl-C does not reach
them. A store that has stopped answering would then keep an interrupted program alive for minutes.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

THREADS = 16


class RequestPool(Executor):
    """Runs calls that only read, on daemon threads that end when there is nothing left to do."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._lock = threading.Lock()
        self._threads = 0

    def submit(
        self,
        fn: Callable[_Arguments, _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> Future[_Result]:
        future: Future[_Result] = Future()
        with self._lock:
            self._waiting.append((future, partial(fn, *args, **kwargs)))
            if self._threads >= THREADS:
                return future
            self._threads += 1
        try:
            threading.Thread(target=self._work, name="floeberg-request", daemon=True).start()
        except RuntimeError:  # Python is exiting, or cannot start another thread.
            self._work()
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                future, call = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)
