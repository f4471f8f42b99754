"""Finds the files that a URL stands for: itself, those of a folder, or those that a glob matches.

As everywhere in floeberg, nothing in a URL is percent-decoded. A name that exists is taken
literally, even if it has a character that a glob uses.
"""

import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import NamedTuple

import pyarrow as pa

from floeberg._native import Storage
from floeberg.errors import NoSuchFileError, UnsupportedError
from floeberg.load.file_names import HIDDEN, NOTES, data_files, folder_values, no_data_files
from floeberg.load.input_file import named_format
from floeberg.load.remote_file import Version
from floeberg.load.table_folders import MARKER_FOLDERS, refuse_listed_tables
from floeberg.spec.properties import check_text
from floeberg.storage.pool import THREADS, RequestPool

_URL = re.compile(r"(?s)([A-Za-z][A-Za-z0-9+.-]+):(?://([^/]*)|(?<=hdfs:)(?=/))(.*)")
_SAME_SCHEMES = {"s3a": "s3", "s3n": "s3", "gcs": "gs"}
_AZURE_SCHEMES = ("abfs", "abfss", "wasb", "wasbs")

_Steps = tuple[str, ...]
"""A path below the folder that is listed."""


class Found(NamedTuple):
    location: str
    version: Version
    folders: dict[str, str | None]


def is_url(path: str) -> bool:
    return bool(_URL.match(path)) and not path.lower().startswith("file:")


def canonical_url(url: str) -> str:
    """Return one spelling for the URLs of a file, without any login."""
    scheme, host, path = _parts(url)
    if scheme in _AZURE_SCHEMES:
        return f"abfs://{host.replace('.blob.', '.dfs.')}{path}"
    if scheme == "hdfs":
        host, path = host.removesuffix(":8020"), re.sub("/+", "/", path)
    return f"{_SAME_SCHEMES.get(scheme, scheme)}://{host.rpartition('@')[2]}{path}"


def find_all(storage: Storage, urls: Sequence[str], may_be_empty: bool) -> dict[str, list[Found]]:
    """Return the files of each URL. With `may_be_empty`, a folder or a glob may have none."""
    for url in urls:
        check_text(url, f"the path {url!r}")
        if _parts(url)[0] in ("http", "https"):
            raise UnsupportedError(
                f"cannot load {url}: files must be local, or on S3, GCS, Azure or HDFS; "
                "download it, or pass it as an open file"
            )
    versions = RequestPool().map(partial(_look_up, storage), urls)
    return {
        url: _find(storage, url, version, may_be_empty)
        for url, version in zip(urls, versions, strict=True)
    }


def _parts(url: str) -> tuple[str, str, str]:
    scheme, host, path = found.groups("") if (found := _URL.match(url)) else ("", "", url)
    return scheme.lower(), host, path


def _look_up(storage: Storage, url: str) -> Version | None:
    if _parts(url)[2] and not url.endswith("/"):
        with suppress(NoSuchFileError):
            return Version(*storage.read_part(url, 0, 0)[1])
    return None


def _find(storage: Storage, url: str, version: Version | None, may_be_empty: bool) -> list[Found]:
    root, path = url.rstrip("/"), _parts(url)[2]
    files: dict[_Steps, Version] = {}
    pattern = None
    if glob.has_magic(path) and not version:
        fixed = re.split(r"[*?[]", path, maxsplit=1)[0].rpartition("/")[0]
        above, pattern = url.removesuffix(path) + fixed, _Glob(path[len(fixed) + 1 :])
        files, end = _list_for(storage, above, pattern), len(pattern.steps)
        if inside := {at[end:]: v for at, v in files.items() if [*at[:-1][:end]] == pattern.steps}:
            files, pattern = inside, None  # A folder has this very name.
        else:
            root = above
    elif not (version and version.size):  # Some stores show a folder as an empty file.
        files = _by_steps(storage.list(root), root)

    if pattern:
        if not ((chosen := pattern.select(root, _visible(files), may_be_empty)) or may_be_empty):
            raise NoSuchFileError(f"no file matches {url}")
    elif files:
        if not ((chosen := _data_of(root, _visible(files), may_be_empty)) or may_be_empty):
            raise no_data_files(url)
    elif version:
        root, _, name = url.rpartition("/")
        files, chosen = {(name,): version}, [(name,)]
    elif may_be_empty and not named_format(url):  # An object store has no empty folders.
        return []
    else:
        raise NoSuchFileError(f"{url} does not exist", file=url)
    refuse_listed_tables(root, files, chosen)
    values = cache(partial(folder_values, _parts(root)[2].split("/")))
    return [Found("/".join((root, *steps)), files[steps], values(steps[:-1])) for steps in chosen]


def _by_steps(listing: pa.RecordBatch, root: str = "") -> dict[_Steps, Version]:
    start = len(root) + 1 if root else 0
    names = ("location", "size", "modified_ms", "tag")
    rows = zip(*(listing[name].to_pylist() for name in names), strict=True)
    return {tuple(location[start:].split("/")): Version(*version) for location, *version in rows}


def _visible(files: Iterable[_Steps]) -> list[_Steps]:
    is_hidden = cache(lambda folder: any(map(HIDDEN.fullmatch, folder)))
    return sorted(
        steps
        for steps in files
        if not (is_hidden(steps[:-1]) or HIDDEN.fullmatch(steps[-1]) or NOTES.fullmatch(steps[-1]))
    )


def _data_of(root: str, files: Sequence[_Steps], each_alone: bool) -> list[_Steps]:
    by_location = {"/".join((root, *steps)): steps for steps in files}
    return [by_location[location] for location in data_files([*by_location], each_alone)]


class _Glob:
    """The part of a glob from the step with its first wildcard. It means what Python's does."""

    def __init__(self, pattern: str) -> None:
        self.steps = pattern.rstrip("/").split("/")
        self._only_folders = pattern.endswith("/")
        self._reached: dict[_Steps, set[int]] = {(): self._with_skips([0])}

    def select(self, root: str, files: Sequence[_Steps], each_alone: bool) -> list[_Steps]:
        """The files that match, and the data files of matching folders that hold no match."""
        folders = {steps[:end] for steps in files for end in range(len(steps))}
        matches = {steps for steps in folders if len(self.steps) in self._positions(steps)}
        matches.update(() if self._only_folders else filter(self._matches_file, files))
        matches -= {steps[:end] for steps in matches for end in range(len(steps))}
        groups: dict[_Steps, list[_Steps]] = {}
        for steps in files:
            for match in matches.intersection(steps[:end] for end in range(len(steps) + 1)):
                groups.setdefault(match, []).append(steps)
        return [
            steps
            for match, group in groups.items()
            for steps in (group if group == [match] else _data_of(root, group, each_alone))
        ]

    def _matches_file(self, steps: _Steps) -> bool:
        is_at_end = len(self.steps) - 1 in self._positions(steps[:-1])
        return is_at_end and fnmatchcase(steps[-1], self.steps[-1])

    def _positions(self, steps: _Steps) -> set[int]:
        """How many steps of the glob this folder can have used up."""
        if steps not in self._reached:
            self._reached[steps] = self._with_skips(
                at if self.steps[at] == "**" else at + 1
                for at in self._positions(steps[:-1])
                if at < len(self.steps) and fnmatchcase(steps[-1], self.steps[at])
            )
        return self._reached[steps]

    def _with_skips(self, positions: Iterable[int]) -> set[int]:
        """A `**` may also stand for no folder at all."""

        def from_position(at: int) -> Iterator[int]:
            yield at
            if self.steps[at : at + 1] == ["**"]:
                yield from from_position(at + 1)

        return {later for at in positions for later in from_position(at)}


def _list_for(storage: Storage, root: str, pattern: _Glob) -> dict[_Steps, Version]:
    """List the files that may match, and those that would show `root` to be a table."""
    if pattern.steps[0] != "**":
        listing, folders = storage.list_level(root)
        wanted = [
            name
            for name in folders
            if name in (*MARKER_FOLDERS, pattern.steps[0])
            or (fnmatchcase(name, pattern.steps[0]) and not HIDDEN.fullmatch(name))
        ]
        # If most of many folders are wanted, listing them all at once takes fewer requests.
        if len(wanted) <= max(THREADS, len(folders) // 2):
            files = _by_steps(listing)
            for below in RequestPool().map(storage.list, [f"{root}/{name}" for name in wanted]):
                files |= _by_steps(below, root)
            return files
    return _by_steps(storage.list(root), root)
