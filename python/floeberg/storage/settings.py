"""Reads booleans and numbers from connection settings, whose values are all text."""

import math
from collections.abc import Mapping

from floeberg.errors import InvalidArgumentError

Settings = Mapping[str, str]

_TRUE = ("true", "yes", "on", "1", "t", "y")
_FALSE = ("false", "no", "off", "0", "f", "n")
_STORAGE = ("s3.", "client.", "gcs.", "adls.", "hdfs.")


def storage_settings(settings: Settings) -> dict[str, str]:
    """The settings that concern storage, without the catalog's own."""
    return {key: value for key, value in settings.items() if key.startswith(_STORAGE)}


def first(settings: Settings, *keys: str) -> str | None:
    """The value of the first of these settings that is not empty."""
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
