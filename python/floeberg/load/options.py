"""The options that say how input is read."""

import codecs
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Literal, TypedDict, cast

from floeberg.errors import InvalidArgumentError


class ReadOptions(TypedDict, total=False):
    """How a write reads its input. What is left out is worked out from the data."""

    file_format: Literal["parquet", "csv", "json", "avro"]
    """Needed only where neither the name nor the first bytes of a file tell."""
    encoding: str
    """The encoding of text files, such as `cp949` or `cp1252`."""
    delimiter: str
    """The character between CSV fields."""
    quote: str
    """The character around CSV fields; the empty string if quotes are ordinary text."""
    escape: str
    """In CSV, the character before an inner quote; or, with `quote=""`, before a delimiter."""
    skip_rows: int
    """How many lines stand above the CSV header."""
    skip_footer: int
    """How many rows at the end of each CSV file are not data."""
    column_names: Sequence[str]
    """The names of the columns of a CSV file that has no header."""
    column_types: Mapping[str, Any]
    """Iceberg type strings or Arrow types, for columns that the table does not have yet."""
    null_values: Sequence[str]
    """Exactly the spellings that mean null, in text columns too."""
    decimal: Literal[".", ","]
    """The decimal mark. The other of the two separates thousands."""
    date_order: Literal["dmy", "mdy", "ymd"]
    """The order of day, month and year in dates such as 01/02/2024 or 01/02/24."""
    truncate_nanoseconds: bool
    """Cut times down to microseconds, where the column holds no more, instead of refusing."""


_CHOICES = {
    "file_format": ("parquet", "csv", "json", "avro"),
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy", "ymd"),
}
_OURS = {"partition_spec": ["partition_by"], "sort_order": ["sort_by"]}


def checked_options(given: Mapping[str, Any]) -> ReadOptions:
    """The options that are set. Raises for an unknown name or an unusable value."""
    for name in given:
        if name not in ReadOptions.__annotations__:
            close = _OURS.get(name) or get_close_matches(name, ReadOptions.__annotations__, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise InvalidArgumentError(f"unknown option {name!r}{hint}")
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        if wanted := _wanted_instead(name, value):
            raise InvalidArgumentError(f"{name} must be {wanted}, not {value!r}")
    return cast(ReadOptions, options)


def _wanted_instead(name: str, value: Any) -> str | None:
    match name:
        case _ if name in _CHOICES and value not in _CHOICES[name]:
            return "one of " + ", ".join(map(repr, _CHOICES[name]))
        case "quote" | "escape" if value == "":
            return None
        case "delimiter" | "quote" | "escape" if not _is_character(value):
            return "one ASCII character"
        case "skip_rows" | "skip_footer" if not isinstance(value, int) or value < 0:
            return "zero or a positive whole number"
        case "null_values" | "column_names" if not _is_strings(value):
            return "a list of strings"
        case "column_types" if not isinstance(value, Mapping):
            return "a dict from column name to type"
        case "encoding" if not _is_encoding(value):
            return "the name of a text encoding, such as 'utf-8', 'cp949' or 'cp1252'"
    return None


def _is_character(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in "\r\n"


def _is_strings(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


def _is_encoding(value: Any) -> bool:
    try:
        "".encode(codecs.lookup(value).name)
    except (LookupError, TypeError):
        return False
    return True
