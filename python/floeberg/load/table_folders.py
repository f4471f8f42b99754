"""Recognises the folder of a Delta or Hudi table, and the folders inside one, on any storage."""

import os
from collections.abc import Iterable
from contextlib import suppress

from floeberg._native import Storage
from floeberg.errors import InvalidArgumentError, StorageError

DELTA_LOG, HUDI_FOLDER = "_delta_log", ".hoodie"


def logs_in(storage: Storage, folder: str) -> list[str]:
    """The table formats that have a log in the folder."""
    if os.path.isfile(folder):
        return []
    has_delta = storage.list(f"{folder}/{DELTA_LOG}", recursive=False).num_rows > 0
    has_hudi = storage.exists(f"{folder}/{HUDI_FOLDER}/hoodie.properties")
    return ["delta"] * has_delta + ["hudi"] * has_hudi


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
