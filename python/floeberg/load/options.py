"""The options that say how input is read."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Literal, TypedDict, cast, get_args

from floeberg.errors import InvalidArgumentError


class ReadOptions(TypedDict, total=False):
    """The keyword arguments that tell a write how to read its input.

    All are optional. Whatever is left out is worked out from the data.

    Attributes:
        file_format: The format of the files. It is needed only if neither the name nor the first
            bytes of a file show it.
        encoding: The encoding of text files, such as `cp1252` or `cp949`. It may be any that Python
            knows. A byte-order mark takes precedence over it. By default, a file that is not UTF-8
            has its encoding detected, with a warning if that is a legacy code page.
        delimiter: The character between CSV fields.
        quote: The character around CSV fields, or `""` if quotes are ordinary text.
        escape: The character before a quote inside a quoted CSV field. With `quote=""`, the
            character before a delimiter inside a field.
        skip_rows: The number of lines above the CSV header.
        skip_footer: The number of rows at the end of each CSV file that are not data.
        column_names: The column names of a CSV file that has no header.
        column_types: The types of columns that the table does not have yet, as Iceberg type
            strings or Arrow types. An example is `{"price": "decimal(9, 2)"}`.
        null_values: The strings that mean null. They replace the usual ones, such as `NA`, and
            apply to text columns too.
        decimal: The decimal mark. The other of the two characters separates thousands.
        date_order: The order of day, month and year in dates such as `01/02/2024`. Dates such as
            `01/02/24` always need it.
        truncate_nanoseconds: Whether to cut times to microseconds if the column cannot hold
            nanoseconds. By default, such values are refused.
        time_unit: The unit of the numbers that stand for times and timestamps in Debezium's change
            events. It is needed only if the events have no `schema`.
    """

    file_format: Literal["parquet", "orc", "csv", "json", "avro"]
    encoding: str
    delimiter: str
    quote: str
    escape: str
    skip_rows: int
    skip_footer: int
    column_names: Sequence[str]
    column_types: Mapping[str, Any]
    null_values: Sequence[str]
    decimal: Literal[".", ","]
    date_order: Literal["dmy", "mdy", "ymd"]
    truncate_nanoseconds: bool
    time_unit: Literal["ms", "us", "ns"]


_TYPES = ReadOptions.__annotations__
# PyIceberg's names for two arguments of a write, which end up here as unknown options.
_OUR_NAMES = {"partition_spec": ["partition_by"], "sort_order": ["sort_by"]}


def checked_options(given: Mapping[str, Any]) -> ReadOptions:
    """Return the options that are not None. Raise for an unknown name or an unusable value."""
    for name, value in given.items():
        if name not in _TYPES:
            close = _OUR_NAMES.get(name) or get_close_matches(name, _TYPES, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise InvalidArgumentError(f"unknown option {name!r}{hint}")
        if value is not None and (expected := _expected_instead(name, value)):
            raise InvalidArgumentError(f"{name} must be {expected}, not {value!r}")
    return cast(ReadOptions, {name: value for name, value in given.items() if value is not None})


def _expected_instead(name: str, value: Any) -> str | None:
    """Describe what the option takes, or return None if `value` is usable."""
    match name:
        case "file_format" | "decimal" | "date_order" | "time_unit" if value not in get_args(
            _TYPES[name]
        ):
            return "one of " + ", ".join(map(repr, get_args(_TYPES[name])))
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
        case "encoding":
            try:
                "".encode(value)
            except (LookupError, TypeError):
                return "the name of a text encoding, such as 'utf-8', 'cp949' or 'cp1252'"
    return None


def _is_character(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in "\r\n"


def _is_strings(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
