"""What the names of files and folders say, on any storage: which hold data, and of what values."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote

from floeberg.errors import InvalidArgumentError, NoSuchFileError, hide_url_secrets
from floeberg.load.input_file import extension, named_format
from floeberg.warn import warn

_VAGUE = ("", ".txt", ".dat")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_ACID_FOLDER = re.compile(r"(?:^|[/\\])((?:base|delta|delete_delta)_[0-9]{7}(?:_\w+)?)[/\\]")
HIDDEN = re.compile(r"(?s)\..*|~\$.*|_[^=]*|.*(?:\.crc|\._COPYING_|_\$folder\$|:Zone\.Identifier)")
"""The names of hidden files and folders, lock files, checksums and markers such as `_SUCCESS`."""
NOTES = re.compile(r"(?i)(?:readme|licen[cs]e)(?:\.txt)?|thumbs\.db|desktop\.ini|.*\.md")
TABLE_MARKERS = {
    "an Iceberg": "metadata/*.metadata.json*",
    "a Delta": "_delta_log",
    "a Hudi": ".hoodie",
}


def table_refusal(folder: str, kind: str) -> InvalidArgumentError:
    how = "read it as a table" if "Iceberg" in kind else "adopt it, as `floeberg import` does"
    return InvalidArgumentError(
        f"{folder} is {kind} table, whose folder may hold deleted rows: {how}"
    )


def refuse_acid(name: str) -> None:
    """Raise if a file is in one of the folders that hold the versions of a Hive table."""
    if folder := _ACID_FOLDER.search(name):
        raise InvalidArgumentError(
            f"{name} is part of a transactional Hive table, whose folder {folder[1]} may hold "
            "replaced or deleted rows; copy that table to an external one in Hive first"
        )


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
        unquote(key): None if value == _HIVE_NULL else unquote(value)
        for key, equals, value in (part.partition("=") for part in [*[*named][::-1], *below])
        if key and equals
    }
