"""Opens one local file, and tells its compression and format."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from floeberg.errors import CorruptFileError, StorageError, UnsupportedError

_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    ".avro": "avro",
}
# Arrow can tell a codec only from the file's name, which a pipe or an export may lack.
_CODECS = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"BZh.1AY&SY": "bz2",
}
_CODEC_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".lz4")
_MAGIC = {b"PAR1": "parquet", b"Obj\x01": "avro"}
_UNSUPPORTED = {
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
    """A local file to load.

    Attributes:
        name: Its name in messages, which is also its path unless `path` is set.
        size: Its size on disk, in bytes.
        folders: The column values that the Hive-style folders above it stand for.
        path: The temporary copy of an input that has no path of its own.
        on_read: Readers call this with their position in the file, to report progress.
    """

    name: str
    size: int
    folders: dict[str, str | None] = field(default_factory=dict)
    path: str | None = None
    on_read: Callable[[int], None] = lambda position: None

    @property
    def location(self) -> str | None:
        """Where the user keeps the file, or None for a pipe or for rows in memory."""
        return self.name if self.size and not self.path else None

    @contextmanager
    def open(self) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
        """Yield the decompressed content, and the file under it, whose position shows progress."""
        try:
            raw = pa.OSFile(os.fsencode(self.path or self.name))
        except OSError as error:
            raise StorageError(f"cannot open {self.name}: {os_reason(error)}") from error
        with raw:
            head = raw.read(10)
            raw.seek(0)
            codec = next((name for magic, name in _CODECS.items() if re.match(magic, head)), None)
            try:
                yield pa.input_stream(raw, compression=codec), raw
            except OSError as error:
                raise CorruptFileError(
                    f"cannot read {self.name}: {error}", file=self.location
                ) from error

    def format(self) -> str:
        """Tell the format from a magic number, or else the name, or else the start of the text."""
        with self.open() as (content, _):
            head = content.read(4096)
        for magic, what in _UNSUPPORTED.items():
            if head.startswith(magic):
                raise UnsupportedError(f"{self.name} is {what}")
        text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
        is_json = re.match(rb'(null\s+)*(\{\s*["}]|null\s*$)|\[\s*[{\]]', text)
        return _MAGIC.get(head[:4]) or named_format(self.name) or ("json" if is_json else "csv")


def named_format(name: str) -> str | None:
    """Return the format that a file's extension stands for, if any."""
    return _FORMATS.get(extension(name))


def extension(name: str) -> str:
    """Return a file's extension in lower case, ignoring that of its compression."""
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if suffix in _CODEC_SUFFIXES else suffix


def os_reason(error: OSError) -> str:
    """Return the operating system's words for an error, without the path that Arrow adds."""
    return os.strerror(error.errno) if error.errno else str(error)
