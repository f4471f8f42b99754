"""Finds the embedded warehouse to use when no catalog is configured."""

import os
import stat
from contextlib import closing
from pathlib import Path

VARIABLE = "FLOEBERG_WAREHOUSE"


def find_warehouse() -> tuple[str, str] | None:
    """The folder that the environment names or that this process is in, and how it was found."""
    if folder := os.environ.get(VARIABLE):
        return folder, VARIABLE
    try:
        here = Path.cwd()
    except OSError:  # The current folder has been deleted.
        return None
    for candidate in (here, *here.parents):
        if _is_warehouse(candidate):
            return str(candidate), "the current folder, which is inside it"
    return None


def _is_warehouse(folder: Path) -> bool:
    """Whether the folder has a catalog, and not another program's file with the same name."""
    import sqlite3

    file = folder / "catalog.db"
    # Anyone can leave a file in a folder such as /tmp, and must not receive our tables that way.
    if not os.path.isfile(file) or _is_public(folder):
        return False
    query = "SELECT 1 FROM sqlite_master WHERE name = 'iceberg_tables'"
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=0)) as database:
            return database.execute(query).fetchone() is not None
    except sqlite3.OperationalError:
        # It is busy or unreadable. Passing over it could lead to another warehouse further up.
        return True
    except sqlite3.DatabaseError:
        return False


def _is_public(folder: Path) -> bool:
    mode = folder.stat().st_mode
    return bool(mode & stat.S_ISVTX and mode & stat.S_IWOTH)
