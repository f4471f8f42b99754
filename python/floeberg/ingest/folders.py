"""The types of the columns that Hive-style folders stand for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import pyarrow as pa

from floeberg.ingest.checks import every, matches
from floeberg.ingest.times import iso_moments


def folder_types(folders: Iterable[Mapping[str, str | None]]) -> list[pa.Field]:
    values: dict[str, set[str | None]] = defaultdict(set)
    for folder in folders:
        for name, value in folder.items():
            values[name].add(value)
    return [pa.field(name, folder_type(found)) for name, found in values.items()]


def folder_type(values: Iterable[str | None]) -> pa.DataType:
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
    if every(matches(text, ".{10}[ T]..:.*")) and iso_moments(text, pa.timestamp("us")) is not None:
        return pa.timestamp("us")
    return pa.string()
