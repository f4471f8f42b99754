"""Shows the library's log on standard error: its warnings always, and the rest with `--verbose`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from floeberg.cli import messages

_LIBRARY = logging.getLogger("floeberg")


class _Handler(logging.Handler):
    """Prints through `messages`, which escapes control characters and keeps progress bars whole."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            messages.warning(record.getMessage())
            if record.exc_info and record.exc_info[1]:
                messages.crash(None, record.exc_info[1], None)
        else:
            messages.note(self.format(record))


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Print the library's warnings, such as those about retries, as the command's own."""
    level, handler = _LIBRARY.level, show_warnings()
    try:
        yield
    finally:
        _LIBRARY.removeHandler(handler)
        _LIBRARY.setLevel(level)


def show_warnings() -> logging.Handler:
    """Like `showing_warnings`, for the rest of the process."""
    handler = _Handler()
    layout = "%(asctime)s.%(msecs)03d %(levelname)s %(name)s: %(message)s"
    handler.setFormatter(logging.Formatter(layout, "%H:%M:%S"))
    _LIBRARY.addHandler(handler)
    return handler


def shows_everything() -> bool:
    return _LIBRARY.level == logging.DEBUG


def show_everything() -> None:
    """Print info and debug records too. Other libraries' stay off, since they may hold secrets."""
    _LIBRARY.setLevel(logging.DEBUG)
