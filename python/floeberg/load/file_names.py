"""What the names of files and folders say, on any storage: which hold data, and of what values."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote

from floeberg.errors import NoSuchFileError, hide_url_secrets
from floeberg.load.input_file import extension, named_format
from floeberg.warn import warn

_VAGUE = ("", ".txt", ".dat")
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
"""What a `name=value` folder has in place of a null."""
HIDDEN = re.compile(r"(?s)\..*|~\$.*|_[^=]*|.*(?:\.crc|\._COPYING_|_\$folder\$|:Zone\.Identifier)")
"""The names of hidden files and folders, lock files, checksums and markers such as `_SUCCESS`."""
NOTES = re.compile(r"(?i)(?:readme|licen[cs]e)(?:\.txt)?|thumbs\.db|desktop\.ini|.*\.md")


def no_data_files(folder: str) -> NoSuchFileError:
    return NoSuchFileError(f"{folder} holds no Parquet, ORC, CSV, JSON or Avro files", file=folder)


def data_files(names: Sequence[str], each_alone: bool) -> list[str]:
    """Return those of a folder's files that are named like data, and warn of the others.

    A name that says nothing of the format counts only if no other does, or with `each_alone`.
    """
    data = [name for name in names if named_format(name) or _is_task_output(name)]
    if each_alone or not data:
        data = [name for name in names if named_format(name) or extension(name) in _VAGUE]
    if (data or each_alone) and (skipped := sorted(set(names) - set(data))):
        more = f" and {len(skipped) - 1} more" if len(skipped) > 1 else ""
        first = hide_url_secrets(skipped[0])
        hint = "" if data else "; to load such files, match them with a glob"
        warn(
            f"left out what is not named like Parquet, ORC, CSV, JSON or Avro: {first}{more}{hint}"
        )
    return data


def _is_task_output(name: str) -> bool:
    """Hive and Spark write numbered data files without an extension. Notes and scripts have one."""
    return bool(re.match(r"part-|[0-9]{6}", os.path.basename(name))) and not extension(name)


def folder_values(root: Sequence[str], below: Sequence[str]) -> dict[str, str | None]:
    """Return the values of the `name=value` folders above a file.

    `root` are the steps to the folder that the caller named, and `below` those from there to the
    file's. The root may be a partition itself, so the folders of that form at its end count too.
    """
    named = takewhile(lambda part: "=" in part, reversed(root))
    return {
        unquote(key): None if value == HIVE_NULL else unquote(value)
        for key, equals, value in (part.partition("=") for part in [*[*named][::-1], *below])
        if key and equals
    }
