"""Types the columns that come from Hive-style folders, such as `dt=2024-01-01/`."""

from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

from floeberg.convert.checks import every, matches, try_cast
from floeberg.convert.names import fold_name

_MARK = b"floeberg.folder"
# `month=03` is a number, but `zip=01234` is a code.
_PATTERNS = [
    ("[0-9]{1,2}", pa.int32()),
    ("0|-?[1-9][0-9]{0,8}", pa.int32()),
    ("0|-?[1-9][0-9]{0,17}", pa.int64()),
    ("(?i)true|false", pa.bool_()),
    (".{10}", pa.date32()),
    (".{10}[ T]..:.*", pa.timestamp("us")),
    (".{10}[ T]..:.*", pa.timestamp("us", "UTC")),
]


def folder_types(folders: Iterable[tuple[str, str | None]]) -> list[pa.Field]:
    """Return a field for each name among the pairs of name and value, ignoring letter case."""
    names: dict[str, str] = {}
    values: dict[str, set[str | None]] = defaultdict(set)
    for name, value in folders:
        values[names.setdefault(fold_name(name), name)].add(value)
    return [pa.field(name, _folder_type(found)) for name, found in values.items()]


def as_folder_column(field: pa.Field) -> pa.Field:
    """Mark a field as coming only from folder names, so that a table may go without it."""
    return field.with_metadata({**(field.metadata or {}), _MARK: b""})


def is_folder_column(field: pa.Field) -> bool:
    return _MARK in (field.metadata or {})


def _folder_type(values: Iterable[str | None]) -> pa.DataType:
    text = pa.array(filter(None, values), pa.string())
    for pattern, kind in _PATTERNS:
        if len(text) and every(matches(text, pattern)) and try_cast(text, kind) is not None:
            return kind
    return pa.string()
