"""Expands paths, globs and folders into the files to load.

`pyarrow.dataset` also lists folders, but it has no globs, takes one format at a time, and would
read the deleted rows in a table's folder.
"""

import glob
import os
import re
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from floeberg.errors import (
    FloebergWarning,
    InvalidArgumentError,
    NoSuchFileError,
    StorageError,
    UnsupportedError,
)
from floeberg.load.input_file import InputFile, extension, named_format, os_reason

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_HIDDEN = re.compile(r"(?s)\..*|~\$.*|_[^=]*|.*(?:\.crc|_\$folder\$|:Zone\.Identifier)")
"""The names of hidden files and folders, lock files, checksums and markers such as `_SUCCESS`."""
_NOTES = re.compile(r"(?i)(?:readme|licen[cs]e)(?:\.txt)?|thumbs\.db|desktop\.ini|.*\.md")
_TABLE_MARKERS = {
    "an Iceberg": "metadata/*.metadata.json*",
    "a Delta": "_delta_log",
    "a Hudi": ".hoodie",
}


def input_files(paths: Iterable[str | os.PathLike[str]]) -> list[InputFile]:
    """Return the files that the paths, globs and folders stand for. Each may occur only once."""
    found: dict[str, InputFile] = {}
    for path in paths:
        try:
            for file in _expand(_local_path(os.fspath(path))):
                if found.setdefault(os.path.realpath(file.name), file) is not file:
                    raise InvalidArgumentError(f"{file.name} is given twice")
        except OSError as error:
            raise StorageError(f"cannot read {error.filename}: {os_reason(error)}") from error
    return list(found.values())


def _local_path(path: str) -> str:
    if path.startswith("file:"):
        return unquote(urlsplit(path).path)
    if scheme := re.match(r"[a-z][a-z0-9+]+(?=://)", path):
        raise UnsupportedError(
            f"cannot load from a {scheme[0]}:// address: input files must be local. "
            "Parquet on an object store can be adopted in place, by add_files or `floeberg import`"
        )
    return os.path.expanduser(path)


def _expand(path: str) -> list[InputFile]:
    folder, name = os.path.split(path)
    if os.path.isdir(path):
        root, matched = path, [path]
    elif os.path.isfile(path):
        root, matched = folder, [path]
    elif os.path.exists(path):
        raise InvalidArgumentError(f"{path} is not a regular file")
    elif glob.has_magic(path):
        root, matched = _glob_root(path), glob_matches(path)
    else:
        siblings = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        close = get_close_matches(name, siblings, n=1)
        hint = f"; did you mean {os.path.join(folder, close[0])}?" if close else ""
        raise NoSuchFileError(f"{path} does not exist{hint}", file=str(path))
    return [
        InputFile(file, os.path.getsize(file), _folder_values(root, file))
        for match in matched
        for file in (_data_files(match) if os.path.isdir(match) else [match])
    ]


def glob_matches(pattern: str) -> list[str]:
    """Return the visible files and folders that match, except those that hold a match."""
    root = Path(_glob_root(pattern))
    matched = [
        match
        for match in map(Path, sorted(set(glob.glob(pattern, recursive=True))))
        if not any(map(_HIDDEN.fullmatch, match.relative_to(root).parts))
    ]
    parents = {match.parent for match in matched}
    ancestors = parents.union(*(parent.parents for parent in parents))
    for folder in ancestors:
        if folder.is_relative_to(root):
            _refuse_table(str(folder))
    kept = [
        str(match)
        for match in matched
        if not _NOTES.fullmatch(match.name)
        if match.is_file() or (match not in ancestors and match.is_dir() and _walk(str(match)))
    ]
    if not kept:
        raise NoSuchFileError(f"no file matches {pattern}")
    return kept


def _glob_root(pattern: str) -> str:
    """Return the folder before the first wildcard."""
    return os.path.dirname(re.split(r"[*?[]", pattern, maxsplit=1)[0])


def _refuse_table(folder: str) -> None:
    for kind, marker in _TABLE_MARKERS.items():
        if glob.glob(marker, root_dir=folder):
            raise InvalidArgumentError(
                f"{folder} is {kind} table, whose folder may hold deleted rows: read it as a table"
            )


def _walk(folder: str) -> list[str]:
    """Return the paths of the visible files under a folder, sorted."""
    names: list[str] = []
    seen: set[str] = set()
    pending = [folder]
    # Links are followed last, so that one such as `latest` adds nothing if its target was read.
    while pending:
        for parent, folders, files in os.walk(pending.pop(), onerror=_raise):
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            if not {"metadata", "_delta_log", ".hoodie"}.isdisjoint(folders):
                _refuse_table(parent)
            folders[:] = [name for name in folders if not _HIDDEN.fullmatch(name)]
            pending += filter(os.path.islink, (os.path.join(parent, name) for name in folders))
            visible = (n for n in files if not (_HIDDEN.fullmatch(n) or _NOTES.fullmatch(n)))
            names += [os.path.join(parent, name) for name in visible]
    return sorted(names)


def _data_files(folder: str) -> list[str]:
    """Return the files under a folder that are named like data, and warn of the others."""
    names = _walk(folder)
    data = [name for name in names if named_format(name) or _is_task_output(name)]
    data = data or [name for name in names if extension(name) in ("", ".txt", ".dat")]
    if not data:
        raise NoSuchFileError(
            f"{folder} holds no Parquet, CSV, JSON or Avro files", file=str(folder)
        )
    if skipped := sorted(set(names) - set(data)):
        more = f" and {len(skipped) - 1} more" if len(skipped) > 1 else ""
        message = f"left out what is not named like Parquet, CSV, JSON or Avro: {skipped[0]}{more}"
        warnings.warn(message, FloebergWarning, stacklevel=2)
    return data


def _is_task_output(name: str) -> bool:
    """Hive and Spark write numbered data files without an extension. Notes and scripts have one."""
    return bool(re.match(r"part-|[0-9]{6}", os.path.basename(name))) and not extension(name)


def _folder_values(root: str, file: str) -> dict[str, str | None]:
    """Return the values of the `name=value` folders above a file.

    `root` is the folder that the caller named. It may be a partition itself, so the folders of that
    form at its end count too.
    """
    named = takewhile(lambda part: "=" in part, reversed(Path(os.path.abspath(root)).parts))
    parts = [*reversed(list(named)), *Path(os.path.relpath(file, root or ".")).parts[:-1]]
    return {
        unquote(key): None if value == _HIVE_NULL else unquote(value)
        for key, equals, value in (part.partition("=") for part in parts)
        if key and equals
    }


def _raise(error: OSError) -> None:
    raise error
