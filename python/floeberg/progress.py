"""Lets long operations report their progress to a listener, such as the command line's bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int], None]
"""Called with the name of a stage, how much of it is done, and its total, or 0 if unknown."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send `listener` the progress of the work that is done inside the `with` block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def has_listener() -> bool:
    """Whether the progress of work that is done here goes anywhere."""
    return _listener.get() is not None


def report(stage: str, done: int, total: int) -> None:
    """Tell the current listener, if there is one, that `done` of a stage's `total` is finished."""
    if listener := _listener.get():
        listener(stage, done, total)
