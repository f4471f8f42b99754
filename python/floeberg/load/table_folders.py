"""Recognises the folder of a table, and the folders inside one, on any storage.

Such a folder can hold deleted rows, so its files must not be loaded as plain data. The core applies
similar rules to the files that it adopts, in `adopt/listing.rs`.
"""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from floeberg._native import Storage
from floeberg.errors import InvalidArgumentError, StorageError

DELTA_LOG, HUDI_FOLDER = "_delta_log", ".hoodie"
_MARKERS = {"an Iceberg": "metadata/*.metadata.json*", "a Delta": DELTA_LOG, "a Hudi": HUDI_FOLDER}
"""For each kind of table, a glob that matches something in its folder."""
MARKER_FOLDERS = frozenset(marker.partition("/")[0] for marker in _MARKERS.values())
"""A folder can be a table's only if it holds one of these."""
_ACID_FOLDER = re.compile(r"(?:^|[/\\])((?:base|delta|delete_delta)_[0-9]{7}(?:_\w+)?)[/\\]")


def logs_in(storage: Storage, folder: str) -> list[str]:
    """The table formats that have a log in the folder."""
    if os.path.isfile(folder):
        return []
    has_delta = storage.list(f"{folder}/{DELTA_LOG}", recursive=False).num_rows > 0
    has_hudi = storage.exists(f"{folder}/{HUDI_FOLDER}/hoodie.properties")
    return ["delta"] * has_delta + ["hudi"] * has_hudi


def refuse_local_table(folder: str) -> None:
    """Raise if a folder on local disk is a table's."""
    for kind, marker in _MARKERS.items():
        if glob.glob(marker, root_dir=folder):
            raise _refusal(folder, kind)


def refuse_listed_tables(
    root: str, files: Iterable[tuple[str, ...]], chosen: Sequence[tuple[str, ...]]
) -> None:
    """Raise if a chosen file lies in the folder of a table.

    `files` is a listing of `root`. Each file is given as the steps of its path from there.
    """
    markers = {kind: marker.split("/") for kind, marker in _MARKERS.items()}
    tables = {
        steps[:at]: kind
        for kind, (folder, *name) in markers.items()
        for steps in files
        if folder in steps[:-1]
        for at in [steps.index(folder)]
        if not name or fnmatchcase(steps[at + 1], name[0])
    }
    for folder, kind in tables.items():
        if any(steps[: len(folder)] == folder for steps in chosen):
            raise _refusal("/".join((root, *folder)), kind)


def refuse_parts_of_tables(storage: Storage, folders: Iterable[str]) -> None:
    """Raise if a folder is a table's log, or its partition, which has deleted rows too."""
    inside: dict[str, str] = {}
    for folder in folders:
        above, _, name = folder.rstrip("/").rpartition("/")
        while "=" in name or name in (DELTA_LOG, HUDI_FOLDER):
            inside.setdefault(above, folder)
            above, _, name = above.rpartition("/")
    for table, part in inside.items():
        with suppress(StorageError):  # The caller's keys may reach only the folder that it named.
            if logs_in(storage, table):
                raise InvalidArgumentError(
                    f"{part} is a part of the table at {table}, and may hold deleted rows; adopt "
                    "that table, as `floeberg import` does"
                )


def refuse_acid(name: str) -> None:
    """Raise if a file is in one of the folders that hold the versions of a Hive table."""
    if folder := _ACID_FOLDER.search(name):
        raise InvalidArgumentError(
            f"{name} is part of a transactional Hive table, whose folder {folder[1]} may hold "
            "replaced or deleted rows; copy that table to an external one in Hive first"
        )


def _refusal(folder: str, kind: str) -> InvalidArgumentError:
    how = "read it as a table" if "Iceberg" in kind else "adopt it, as `floeberg import` does"
    return InvalidArgumentError(
        f"{folder} is {kind} table, whose folder may hold deleted rows: {how}"
    )
