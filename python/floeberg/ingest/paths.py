"""Which files a path, a glob or a folder stands for."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from floeberg.errors import (
    CorruptFileError,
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

    @property
    def suffix(self) -> str:
        return _suffix(self.name)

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
        return _FORMATS.get(self.suffix) or ("json" if is_json else "csv")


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
        return [InputFile(path, os.path.getsize(path))]
    if os.path.exists(path):
        raise InvalidArgumentError(f"{path} is not a regular file")
    if not glob.has_magic(path):
        folder, name = os.path.split(path)
        siblings = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        close = get_close_matches(name, siblings, n=1)
        hint = f"; did you mean {os.path.join(folder, close[0])}?" if close else ""
        raise NoSuchFileError(f"{path} does not exist{hint}")
    root = os.path.dirname(re.split(r"[*?[]", path, maxsplit=1)[0])
    hits = [
        hit
        for hit in sorted(glob.glob(path, recursive=True))
        if not any(map(_is_litter, Path(os.path.relpath(hit, root or ".")).parts))
    ]
    files = [_below(root, hit) for hit in hits if os.path.isfile(hit)]
    files = files or [file for hit in hits for file in _folder(hit, root)]
    if not files:
        raise NoSuchFileError(f"no file matches {path}")
    return files


def _folder(folder: str, root: str) -> list[InputFile]:
    if glob.glob(os.path.join(glob.escape(folder), "metadata", "*.metadata.json")):
        raise InvalidArgumentError(
            f"{folder} is an Iceberg table, whose folder may hold deleted rows: open it as a table"
        )
    if os.path.isdir(os.path.join(folder, "_delta_log")):
        raise InvalidArgumentError(f"{folder} is a Delta table, whose folder may hold deleted rows")
    names = []
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if not _is_litter(name)]
        names += [os.path.join(parent, name) for name in files if not _is_litter(name)]
    # Hive and Spark leave data files without an extension; notes and scripts have one.
    data = [name for name in names if _suffix(name) in _FORMATS or _is_numbered(name)]
    data = data or [name for name in names if _suffix(name) in ("", ".txt", ".dat")]
    if not data:
        raise NoSuchFileError(f"{folder} holds no Parquet, CSV, JSON or Avro files")
    return [_below(root, name) for name in sorted(data)]


def _below(root: str, name: str) -> InputFile:
    folders: dict[str, str | None] = {}
    for part in Path(os.path.relpath(name, root or ".")).parts[:-1]:
        key, equals, value = part.partition("=")
        if key and equals:
            folders[unquote(key)] = None if value == HIVE_NULL else unquote(value)
    return InputFile(name, os.path.getsize(name), folders)


def _is_litter(name: str) -> bool:
    hidden = name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)
    return hidden or name.endswith((".crc", "_$folder$"))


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
