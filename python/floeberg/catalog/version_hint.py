"""Keeps `version-hint.text` current, so that other engines can read a table by its folder."""

import logging
import os
import uuid
from collections.abc import Callable
from contextlib import suppress

from floeberg.catalog.names import without_file_scheme
from floeberg.catalog.state import TableState
from floeberg.errors import FloebergError

_LOG = logging.getLogger(__name__)
HINT = "version-hint.text"
DRAFT_SUFFIX = ".hint"


def update_hint(table: TableState, warehouse: str, latest: Callable[[], str]) -> None:
    """Point the hint at the catalog's latest version of the table. It never fails the commit.

    `latest` gives that version's location. A table outside the warehouse may be another program's,
    and is left alone.
    """
    folder = f"{without_file_scheme(table.metadata.location).rstrip('/')}/metadata"
    if table.relocate or not folder.startswith(f"{warehouse}/"):
        return
    # The draft is not hidden, so that one left by a killed writer is removed as an orphan.
    hint, draft = f"{folder}/{HINT}", f"{folder}/{uuid.uuid4().hex}{DRAFT_SUFFIX}"
    try:
        # Whoever renames last also checks last, so racing writers leave the latest version behind.
        location, written = table.metadata_location or "", None
        while location != written:
            parent, _, name = without_file_scheme(location).rpartition("/")
            if parent != folder:
                with suppress(FileNotFoundError):
                    os.remove(hint)
                return
            with open(draft, "w", encoding="utf-8") as file:
                file.write(name.removesuffix(".metadata.json"))
            # Without this check, a slow writer would more often put an older version back.
            if (found := latest()) == location:
                os.replace(draft, hint)
                written, found = location, latest()
            location = found
    except (OSError, FloebergError) as error:
        _LOG.warning("could not update %s of table %r (%s)", HINT, table.name, type(error).__name__)
        with suppress(OSError):
            os.remove(draft)


def is_outdated(hint_folder: str, newest: str) -> bool:
    """Whether a local metadata file is newer than the hint, as after PyIceberg's commit."""
    try:
        file, hint = map(without_file_scheme, (newest, f"{hint_folder}/{HINT}"))
        return os.stat(file).st_mtime_ns >= os.stat(hint).st_mtime_ns
    except OSError:
        return False
