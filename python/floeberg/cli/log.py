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
        else:
            messages.note(self.format(record))


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Print the library's warnings, such as those about retries, as the command's own."""
    handler = _Handler()
    layout = "%(asctime)s.%(msecs)03d %(levelname)s %(name)s: %(message)s"
    handler.setFormatter(logging.Formatter(layout, "%H:%M:%S"))
    level = _LIBRARY.level
    _LIBRARY.addHandler(handler)
    try:
        yield
    finally:
        _LIBRARY.removeHandler(handler)
        _LIBRARY.setLevel(level)


def show_everything() -> None:
    """Print info and debug records too. Other libraries' stay off, since they may hold secrets."""
    _LIBRARY.setLevel(logging.DEBUG)
