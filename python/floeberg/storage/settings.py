"""Typed reading of connection settings, and the import of what an extra installs."""

import importlib
import math
from collections.abc import Mapping
from types import ModuleType

from floeberg.errors import InvalidArgumentError, UnsupportedError

Settings = Mapping[str, str]

_TRUE = ("true", "yes", "on", "1", "t", "y")
_FALSE = ("false", "no", "off", "0", "f", "n")


def first(settings: Settings, *keys: str) -> str | None:
    """The first of these settings that is not empty."""
    return next((settings[key] for key in keys if settings.get(key)), None)


def flag(settings: Settings, key: str, default: bool = False) -> bool:
    text = settings.get(key, "").strip().lower()
    if text and text not in _TRUE + _FALSE:
        raise InvalidArgumentError(f"{key} must be true or false, not {settings[key]!r}")
    return text in _TRUE if text else default


def number(settings: Settings, key: str, default: float) -> float:
    try:
        value = float(settings.get(key) or default)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InvalidArgumentError(f"{key} must be a number, zero or more, not {settings[key]!r}")
    return value


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnsupportedError(
            f"{purpose} needs {module}. In floeberg's source folder, run: pip install '.[{extra}]'"
        ) from error
