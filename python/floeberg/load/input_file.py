"""Opens one file, and tells its compression and format."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import pyarrow as pa

from floeberg._native import Storage
from floeberg.errors import CorruptFileError, StorageError, UnsupportedError
from floeberg.load.remote_file import Version, changed_while_read

_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    ".avro": "avro",
    ".orc": "orc",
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
# Text may start with "ORC" too, so the field with the same letters at the end must confirm it.
_ORC_START, _ORC_END = b"ORC", b"\x82\xf4\x03\x03ORC"
_UNSUPPORTED = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"ARROW1": "an Arrow IPC file; open it with pyarrow and pass the reader",
    b"SQLite format": "a SQLite database",
    b"%PDF-": "a PDF document",
}


@dataclass
class InputFile:
    """A file to load.

    Attributes:
        name: Its name in messages, which is also its path unless `path` or `url` is set.
        size: Its size in storage, in bytes.
        folders: The column values that the Hive-style folders above it stand for.
        path: The temporary copy of an input that has no path of its own.
        on_read: Readers call this with their position in the file, to report progress.
        url: The location of a remote file, with any login that it has.
        open_remote: Opens a remote file, once `paths.connect` has set it.
        storage: The storage of a remote file, which `paths.connect` sets too.
        identity: Its location in one spelling, however the user named it.
        version: Its version when it was found, or None for a pipe or for rows in memory.
        may_be_blank: Whether it counts as having no rows if it has not even a header.
    """

    name: str
    size: int
    folders: dict[str, str | None] = field(default_factory=dict)
    path: str | None = None
    on_read: Callable[[int], None] = lambda position: None
    url: str | None = field(default=None, repr=False)
    open_remote: Callable[[], pa.NativeFile] | None = None
    storage: Storage | None = field(default=None, repr=False)
    identity: str = ""
    version: Version | None = None
    may_be_blank: bool = False

    @property
    def location(self) -> str | None:
        """Where the user keeps the file, or None for a pipe or for rows in memory."""
        return self.name if self.size and not self.path else None

    @contextmanager
    def open(self) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
        """Yield the decompressed content, and the file under it, whose position shows progress.

        The second can seek, on any storage. Without compression, both are the same object.
        """
        try:
            path = os.fsencode(self.path or self.name)
            raw = self.open_remote() if self.open_remote else pa.OSFile(path)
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

    def check_unchanged(self) -> None:
        """Raise if a local file has changed since it was found. Each remote read checks that."""
        with suppress(OSError):  # A file that was moved away after it was read is no fault.
            if not self.url and local_version(self.name) != self.version:
                raise changed_while_read(self.name)

    def format(self) -> str:
        """Tell the format from a magic number, or else the name, or else the start of the text."""
        with self.open() as (content, raw):
            head = content.read(4096)
            if head.startswith(_ORC_START) and content is raw:
                raw.seek(max(0, raw.size() - 256))
                if _ORC_END in raw.read():
                    return "orc"
        for magic, what in _UNSUPPORTED.items():
            if head.startswith(magic):
                raise UnsupportedError(f"{self.name} is {what}")
        text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
        is_json = re.match(rb'(null\s+)*(\{\s*["}]|null\s*$)|\[\s*[{\]]', text)
        return _MAGIC.get(head[:4]) or named_format(self.name) or ("json" if is_json else "csv")


def local_version(path: str) -> Version:
    found = os.stat(path)
    return Version(found.st_size, found.st_mtime_ns // 1_000_000)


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
