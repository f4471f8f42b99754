"""Finds out whether a folder holds a Delta table, a Hudi table or a Hive lake, and opens it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from floeberg import _native
from floeberg.adopt import delta, hudi
from floeberg.adopt.add_files import locations_of
from floeberg.adopt.hive import HiveSource
from floeberg.adopt.source import Source
from floeberg.errors import InvalidArgumentError
from floeberg.load.paths import local_path
from floeberg.load.remote_paths import canonical_url, is_url
from floeberg.load.table_folders import logs_in

_FORMATS = ("delta", "hudi", "hive")


def folder_of(given: object) -> str:
    """The absolute location of the one folder that the user named."""
    found = locations_of(given) if isinstance(given, str | os.PathLike) else []
    if len(found) != 1:
        raise InvalidArgumentError(f"adopt takes one folder, not {given!r:.200}; see add_files")
    return found[0]


def canonical(location: str) -> str:
    """One spelling for all the ways to name a folder, which ends in a slash."""
    place = canonical_url(location) if is_url(location) else os.path.realpath(local_path(location))
    return place.rstrip("/") + "/"


@contextmanager
def open_source(
    storage: _native.Storage, folder: str, source_format: str | None, rewrite_logs: bool
) -> Iterator[Source]:
    """Read the latest version of what the folder holds."""
    if source_format not in (None, *_FORMATS):
        raise InvalidArgumentError(f"source_format is delta, hudi or hive, not {source_format!r}")
    found = logs_in(storage, folder) or ["hive"]
    if source_format is None and len(found) > 1:
        raise InvalidArgumentError(
            f"{folder} has both a Delta log and a Hudi timeline, and one may lag behind; name the "
            "one that its writers use with source_format=..."
        )
    if source_format not in (None, *found):
        raise InvalidArgumentError(f"the format at {folder} is {found[0]}, not {source_format}")
    match source_format or found[0]:
        case "delta":
            yield delta.read_delta(storage, folder)
        case "hudi":
            with hudi.open_hudi(storage, folder, rewrite_logs) as source:
                yield source
        case _:
            yield HiveSource(storage, folder)
