"""Issues `FloebergWarning`s that point at the line of the user's program which caused them."""

import inspect
import warnings

from floeberg.errors import FloebergWarning

# The last two run floeberg's own context managers and cached properties.
_NOT_THE_USER = ("floeberg", "contextlib", "functools")


def warn(message: str) -> None:
    """Warn at the nearest caller outside floeberg.

    A fixed `stacklevel` cannot do that, since the same code is reached at many depths.
    `skip_file_prefixes` could, but it needs Python 3.12.
    """
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FloebergWarning, stacklevel=level)
