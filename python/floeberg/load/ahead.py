"""Works on the next blocks of a file on other threads, while the caller uses the current one.

Arrow's kernels release the GIL, so the threads run at the same time. The caller cannot tell that
anything happened early: results, warnings and errors reach it in the order of the file.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NoReturn, TypeVar

import pyarrow as pa

from floeberg.load.reader import FileReader

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_THREADS = 4
"""Each thread holds a block in memory, and the thread that reads cannot keep more of them busy."""


def map_ahead(
    work: Callable[[_Item], _Result], items: Iterator[_Item], reader: FileReader
) -> Generator[_Result, None, None]:
    """Like `map`, for `items` that come from `reader`. `work` must not warn or change any state."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pool = ThreadPoolExecutor(threads, "floeberg-load")
    # Each step has the warnings that came before it, and a call that gives its result.
    steps: deque[tuple[list[str], Callable[[], _Result] | None]] = deque()
    is_first, has_ended = True, False

    def start(item: _Item) -> Callable[[], _Result]:
        if is_first:  # A file of one block needs no thread.
            return partial(work, item)
        try:
            return pool.submit(work, item).result
        except RuntimeError:  # Python is exiting, or cannot start another thread.
            return partial(work, item)

    try:
        while True:
            while not has_ended and len(steps) <= threads:
                result: Callable[[], _Result] | None
                with reader.holding_warnings() as warnings:
                    try:
                        result = start(next(items))
                    except StopIteration:
                        result, has_ended = None, True
                    except Exception as error:
                        result, has_ended = partial(_raise, error), True
                steps.append((warnings, result))
                is_first = False
            warnings, result = steps.popleft()
            for message in warnings:
                reader.warn(message)
            if result is None:
                return
            yield result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _raise(error: Exception) -> NoReturn:
    raise error
