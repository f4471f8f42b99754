"""Which files a path, a glob or a folder stands for."""

import glob
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from floeberg.errors import (
    CorruptFileError,
    FloebergWarning,
    InvalidArgumentError,
    NoSuchFileError,
    StorageError,
    UnsupportedError,
)

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    ".avro": "avro",
}
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_CODEC_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".lz4")
_NOTES = re.compile(r"(?i)(?:readme|licen[cs]e)(?:\.txt)?|thumbs\.db|desktop\.ini|.*\.md")
_MAGIC = {b"PAR1": "parquet", b"Obj\x01": "avro"}
_FOREIGN = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"ARROW1": "an Arrow IPC file; open it with pyarrow and pass the reader",
    b"SQLite format": "a SQLite database",
    b"%PDF-": "a PDF document",
    b"ORC\n": "an ORC file; open it with pyarrow and pass the table",
}


@dataclass
class InputFile:
    name: str
    size: int
    folders: dict[str, str | None] = field(default_factory=dict)
    """The values that Hive-style folders above it stand for."""
    path: str | None = None
    """Where its bytes are, if not under its name."""
    on_read: Callable[[int], None] = lambda position: None

    @contextmanager
    def open(self) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
        """The content, decompressed, and the file underneath, whose position shows progress."""
        try:
            raw = pa.OSFile(os.fsencode(self.path or self.name))
        except OSError as error:
            raise StorageError(f"cannot open {self.name}: {_reason(error)}") from error
        with raw:
            codec = _codec(raw.read(10))
            raw.seek(0)
            try:
                yield (pa.CompressedInputStream(raw, codec) if codec else raw), raw
            except OSError as error:
                raise CorruptFileError(f"cannot read {self.name}: {error}") from error

    def format(self) -> str:
        """By the first bytes where they tell, else by the name."""
        with self.open() as (content, _):
            head = content.read(4096)
        if head[:4] in _MAGIC:
            return _MAGIC[head[:4]]
        for magic, what in _FOREIGN.items():
            if head.startswith(magic):
                raise UnsupportedError(f"{self.name} is {what}")
        text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
        is_json = re.match(rb'\{\s*["}]|\[\s*[{\]]', text)
        return named_format(self.name) or ("json" if is_json else "csv")


def named_format(name: str) -> str | None:
    return _FORMATS.get(_suffix(name))


def input_files(paths: Iterable[str | os.PathLike[str]]) -> list[InputFile]:
    found: dict[str, InputFile] = {}
    for path in paths:
        try:
            for file in _expand(_local(os.fspath(path))):
                if found.setdefault(os.path.realpath(file.name), file) is not file:
                    raise InvalidArgumentError(f"{file.name} is given twice")
        except OSError as error:
            raise StorageError(f"cannot read {error.filename}: {_reason(error)}") from error
    return list(found.values())


def _local(path: str) -> str:
    if path.startswith("file:"):
        return unquote(urlsplit(path).path)
    if scheme := re.match(r"[a-z][a-z0-9+]+(?=://)", path):
        raise UnsupportedError(
            f"cannot load from a {scheme[0]}:// address: input files must be local. "
            "Parquet on an object store can be adopted in place, by add_files or `floeberg import`"
        )
    return os.path.expanduser(path)


def _expand(path: str) -> list[InputFile]:
    if os.path.isdir(path):
        return _folder(path, path)
    if os.path.isfile(path):
        return [_below(os.path.dirname(path), path)]
    if os.path.exists(path):
        raise InvalidArgumentError(f"{path} is not a regular file")
    if not glob.has_magic(path):
        folder, name = os.path.split(path)
        siblings = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        close = get_close_matches(name, siblings, n=1)
        hint = f"; did you mean {os.path.join(folder, close[0])}?" if close else ""
        raise NoSuchFileError(f"{path} does not exist{hint}")
    root = _fixed_part(path)
    return [
        file
        for hit in glob_hits(path)
        for file in (_folder(hit, root) if os.path.isdir(hit) else [_below(root, hit)])
    ]


def glob_hits(pattern: str) -> list[str]:
    """The files and folders that match, without litter, and none of them inside another."""
    root = Path(_fixed_part(pattern))
    hits = [
        hit
        for hit in map(Path, sorted(set(glob.glob(pattern, recursive=True))))
        if not any(map(_is_litter, hit.relative_to(root).parts))
    ]
    above = {
        folder for parent in {hit.parent for hit in hits} for folder in (parent, *parent.parents)
    }
    for folder in above:
        if folder.is_relative_to(root):
            _refuse_table(str(folder))
    kept = [
        str(hit)
        for hit in hits
        if not _NOTES.fullmatch(hit.name)
        if hit.is_file() or (hit not in above and hit.is_dir() and _names(str(hit)))
    ]
    if not kept:
        raise NoSuchFileError(f"no file matches {pattern}")
    return kept


def _fixed_part(pattern: str) -> str:
    return os.path.dirname(re.split(r"[*?[]", pattern, maxsplit=1)[0])


def _refuse_table(folder: str) -> None:
    signs = {
        "an Iceberg": "metadata/*.metadata.json*",
        "a Delta": "_delta_log",
        "a Hudi": ".hoodie",
    }
    for kind, sign in signs.items():
        if glob.glob(sign, root_dir=folder):
            raise InvalidArgumentError(
                f"{folder} is {kind} table, whose folder may hold deleted rows: read it as a table"
            )


def _names(folder: str) -> list[str]:
    names: list[str] = []
    seen: set[str] = set()
    pending = [folder]
    # Links come last: one such as `latest`, to a folder that is reached anyway, adds nothing.
    while pending:
        for parent, folders, files in os.walk(pending.pop(), onerror=_raise):
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            if not {"metadata", "_delta_log", ".hoodie"}.isdisjoint(folders):
                _refuse_table(parent)
            folders[:] = [name for name in folders if not _is_litter(name)]
            pending += filter(os.path.islink, (os.path.join(parent, name) for name in folders))
            visible = (name for name in files if not (_is_litter(name) or _NOTES.fullmatch(name)))
            names += [os.path.join(parent, name) for name in visible]
    return sorted(names)


def _folder(folder: str, root: str) -> list[InputFile]:
    names = _names(folder)
    # Hive and Spark leave data files without an extension; notes and scripts have one.
    data = [name for name in names if _suffix(name) in _FORMATS or _is_numbered(name)]
    data = data or [name for name in names if _suffix(name) in ("", ".txt", ".dat")]
    if not data:
        raise NoSuchFileError(f"{folder} holds no Parquet, CSV, JSON or Avro files")
    if skipped := sorted(set(names) - set(data)):
        more = f" and {len(skipped) - 1} more" if len(skipped) > 1 else ""
        message = f"left out what is not named like Parquet, CSV, JSON or Avro: {skipped[0]}{more}"
        warnings.warn(message, FloebergWarning, stacklevel=2)
    return [_below(root, name) for name in data]


def _below(root: str, name: str) -> InputFile:
    """`root` is the folder that the caller named, which may be a partition's own."""
    named = takewhile(lambda part: "=" in part, reversed(Path(os.path.abspath(root)).parts))
    parts = [*reversed(list(named)), *Path(os.path.relpath(name, root or ".")).parts[:-1]]
    folders: dict[str, str | None] = {}
    for part in parts:
        key, equals, value = part.partition("=")
        if key and equals:
            folders[unquote(key)] = None if value == HIVE_NULL else unquote(value)
    return InputFile(name, os.path.getsize(name), folders)


def _is_litter(name: str) -> bool:
    hidden = name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)
    return hidden or name.endswith((".crc", "_$folder$", ":Zone.Identifier"))


def _is_numbered(name: str) -> bool:
    return re.match(r"part-|[0-9]{6}", os.path.basename(name)) is not None and not _suffix(name)


def _suffix(name: str) -> str:
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if suffix in _CODEC_SUFFIXES else suffix


def _codec(head: bytes) -> str | None:
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        return "bz2"
    return next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)


def _reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error)


def _raise(error: OSError) -> None:
    raise error
