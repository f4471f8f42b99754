"""Expands paths, globs and folders into the files to load. `remote_paths` does so for URLs.

`pyarrow.dataset` also lists folders, but it has no globs, takes one format at a time, and would
read the deleted rows in a table's folder.
"""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cache, partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from floeberg._native import Storage
from floeberg.errors import InvalidArgumentError, NoSuchFileError, StorageError, hide_url_secrets
from floeberg.load.file_names import HIDDEN, NOTES, data_files, folder_values, no_data_files
from floeberg.load.input_file import InputFile, local_version, os_reason
from floeberg.load.remote_file import RemoteFiles
from floeberg.load.remote_paths import Found, canonical_url, find_all, is_url
from floeberg.load.table_folders import (
    MARKER_FOLDERS,
    refuse_acid,
    refuse_local_table,
    refuse_parts_of_tables,
)
from floeberg.storage import open_storage


def input_files(
    paths: Iterable[str | os.PathLike[str]],
    storage: Storage | None = None,
    *,
    may_be_empty: bool = False,
) -> list[InputFile]:
    """Return the files that the paths, URLs, globs and folders stand for. Each may occur only once.

    `may_be_empty` is for a folder in which files arrive. It is then not an error if a folder or a
    glob has no files, and whether a file counts does not depend on the others.
    """
    texts = [*map(_as_text, paths)]
    urls = [*filter(is_url, texts)]
    remote = find_all(storage or open_storage({}), urls, may_be_empty) if urls else {}
    found: dict[str, InputFile] = {}
    for text in texts:
        try:
            files = [] if text in remote else _expand(local_path(text), may_be_empty)
        except OSError as error:
            raise StorageError(f"cannot read {error.filename}: {os_reason(error)}") from error
        for url, version, folders in remote.get(text, ()):
            file = InputFile(hide_url_secrets(url), version.size, folders, url=url)
            file.identity, file.version = canonical_url(url), version
            files.append(file)
        for file in files:
            refuse_acid(file.name)
            if found.setdefault(file.identity, file) is not file:
                raise InvalidArgumentError(f"{file.name} is given twice")
    named = (_folder_named(text, remote.get(text)) for text in texts)
    refuse_parts_of_tables(storage or open_storage({}), named)
    return [*found.values()]


def _folder_named(text: str, remote: Sequence[Found] | None) -> str:
    """The folder that a path or a glob stands for. It is empty for a single file."""
    if remote is not None:
        is_file = [file.location for file in remote] == [text]
    else:
        is_file = os.path.isfile(text := os.path.abspath(local_path(text)))
    return "" if is_file else glob_root(text) if glob.has_magic(text) else text


def connect(files: Iterable[InputFile], storage: Storage | None) -> None:
    """Prepare to read the remote ones among the files, in this order."""
    remote = None
    for file in files:
        if file.url and file.version:
            file.storage = storage = storage or open_storage({})
            remote = remote or RemoteFiles(storage)
            file.open_remote = partial(remote.open, remote.add(file.url, file.version))


def _as_text(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgumentError(f"cannot write a {type(path).__name__} among paths")
    return os.fsdecode(path)


def local_path(path: str) -> str:
    """The path for a `file:` URL, or for one that starts in a home folder."""
    return unquote(urlsplit(path).path) if path.startswith("file:") else os.path.expanduser(path)


def _expand(path: str, may_be_empty: bool) -> list[InputFile]:
    folder, name = os.path.split(path)
    if os.path.isdir(path):
        root, matched = path, [path]
    elif os.path.isfile(path):
        root, matched = folder, [path]
    elif os.path.exists(path):
        raise InvalidArgumentError(f"{path} is not a regular file")
    elif glob.has_magic(path):
        root, matched = glob_root(path), glob_matches(path, may_be_empty)
    else:
        siblings = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        close = get_close_matches(name, siblings, n=1)
        hint = f"; did you mean {os.path.join(folder, close[0])}?" if close else ""
        raise NoSuchFileError(f"{path} does not exist{hint}", file=str(path))
    above, real = Path(os.path.abspath(root)).parts, cache(os.path.realpath)

    @cache
    def values(folder: str) -> dict[str, str | None]:
        return folder_values(above, Path(os.path.relpath(folder or ".", root or ".")).parts)

    def described(file: str) -> InputFile:
        (folder, name), version = os.path.split(file), local_version(file)
        identity = real(file) if os.path.islink(file) else os.path.join(real(folder), name)
        return InputFile(file, version.size, values(folder), identity=identity, version=version)

    return [
        described(file)
        for match in matched
        for file in (_data_files(match, may_be_empty) if os.path.isdir(match) else [match])
    ]


def glob_matches(pattern: str, may_be_empty: bool = False) -> list[str]:
    """Return the visible files and folders that match, except those that hold a match."""
    root = Path(glob_root(pattern))
    matched = [
        match
        for match in map(Path, sorted(set(glob.glob(pattern, recursive=True))))
        if not any(map(HIDDEN.fullmatch, match.relative_to(root).parts))
    ]
    parents = {match.parent for match in matched}
    ancestors = parents.union(*(parent.parents for parent in parents))
    for folder in ancestors:
        if folder.is_relative_to(root):
            refuse_local_table(str(folder))
    kept = [
        str(match)
        for match in matched
        if not NOTES.fullmatch(match.name)
        if match.is_file() or (match not in ancestors and match.is_dir() and _walk(str(match)))
    ]
    if not (kept or may_be_empty):
        raise NoSuchFileError(f"no file matches {pattern}")
    return kept


def glob_root(pattern: str) -> str:
    """Return the folder before the first wildcard."""
    return os.path.dirname(re.split(r"[*?[]", pattern, maxsplit=1)[0])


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
            if not MARKER_FOLDERS.isdisjoint(folders):
                refuse_local_table(parent)
            folders[:] = [name for name in folders if not HIDDEN.fullmatch(name)]
            pending += filter(os.path.islink, (os.path.join(parent, name) for name in folders))
            visible = (n for n in files if not (HIDDEN.fullmatch(n) or NOTES.fullmatch(n)))
            names += [os.path.join(parent, name) for name in visible]
    return sorted(names)


def _data_files(folder: str, may_be_empty: bool) -> list[str]:
    if not ((data := data_files(_walk(folder), may_be_empty)) or may_be_empty):
        raise no_data_files(folder)
    return data


def _raise(error: OSError) -> None:
    raise error
