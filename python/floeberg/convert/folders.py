"""The types of the columns that Hive-style folders stand for."""

from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

from floeberg.convert.checks import every, matches
from floeberg.convert.storable import folded
from floeberg.convert.times import iso_moments

_MARK = b"floeberg.folder"


def folder_types(folders: Iterable[tuple[str, str | None]]) -> list[pa.Field]:
    """From pairs of name and value. Names that differ only in letter case are one column."""
    names: dict[str, str] = {}
    values: dict[str, set[str | None]] = defaultdict(set)
    for name, value in folders:
        values[names.setdefault(folded(name), name)].add(value)
    return [pa.field(name, _folder_type(found)) for name, found in values.items()]


def as_folder_column(field: pa.Field) -> pa.Field:
    return field.with_metadata({**(field.metadata or {}), _MARK: b""})


def is_folder_column(field: pa.Field) -> bool:
    """Whether only the names of folders gave it, so that a table may do without it."""
    return _MARK in (field.metadata or {})


def _folder_type(values: Iterable[str | None]) -> pa.DataType:
    """`month=03` is a number, but `zip=01234` is a code."""
    text = pa.array([value for value in values if value], pa.string())
    if not len(text):
        return pa.string()
    if every(matches(text, "[0-9]{1,2}")) or every(matches(text, "0|-?[1-9][0-9]{0,8}")):
        return pa.int32()
    if every(matches(text, "0|-?[1-9][0-9]{0,17}")):
        return pa.int64()
    if every(matches(text, "(?i)true|false")):
        return pa.bool_()
    if iso_moments(text, pa.date32()) is not None:
        return pa.date32()
    if every(matches(text, ".{10}[ T]..:.*")):
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            if iso_moments(text, kind) is not None:
                return kind
    return pa.string()
