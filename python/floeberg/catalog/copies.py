"""Recognizes a warehouse folder that was copied or moved, along with its SQLite database.

Iceberg stores absolute paths, so the tables of a copy still name the files of the original. No
catalog records where it was made, but a copy shows itself: it holds a twin of a metadata file that
its database names in another folder.
"""

import os
from pathlib import Path

from floeberg.errors import UnsupportedError
from floeberg.metadata.state import TableState


def original_folder(database: Path, metadata_location: str) -> Path | None:
    """The folder that the database's folder was copied or moved from, if this file shows one."""
    file, here = (
        Path(metadata_location.removeprefix("file://").removeprefix("file:")),
        database.parent,
    )
    if not file.is_absolute():
        return None
    for old in file.parents:
        twin = here / file.relative_to(old)
        if old == here or not os.path.exists(twin):
            continue
        if not os.path.exists(file):
            return old
        # A link or a second mount is another name for the same folder.
        if os.path.exists(old / database.name) and not old.samefile(here):
            return old
    return None


def refuse_change(table: TableState, original: Path, here: Path) -> UnsupportedError:
    return UnsupportedError(
        f"table {table.name!r} is read-only here: the warehouse {here} was copied or moved from "
        f"{original}, and a change would write and delete the files of the original. If it was "
        f"moved, move it back or make {original} a symbolic link to it. Otherwise copy the rows "
        "into a new table, with catalog.write(new_name, table.scan())"
    )
