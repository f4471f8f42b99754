"""Reads the files of an input from object stores and HDFS, with few requests and bounded memory.

A file is read in pieces: a small one whole, and a large one as a short head, a short tail, and long
pieces between them. An input is read several times, to tell its formats, to find its types and to
write its rows, so all of its files share one cache of pieces. Threads fill that ahead of the
reader, with the next pieces of the file and with the ends of the next files.
"""

import io
import threading
from bisect import bisect_right
from collections import OrderedDict
from concurrent.futures import Future
from typing import NamedTuple

import pyarrow as pa

from floeberg._native import Storage
from floeberg.errors import StorageError
from floeberg.storage.pool import RequestPool

_WHOLE_BYTES = 2 << 20
_END_BYTES = 256 << 10
_PIECE_BYTES = 8 << 20
_CACHE_BYTES = 128 << 20
_AHEAD_BYTES = 32 << 20
_AHEAD_FILES = 32


class Version(NamedTuple):
    """What a store says of a file, which changes if the file is replaced or added to."""

    size: int
    modified_ms: int
    tag: str | None = None
    """The ETag. Local files and those of HDFS have none."""

    def matches(self, other: "Version") -> bool:
        """Whether both describe the same content, although one may be a listing's."""
        if self.tag and other.tag:
            return (self.size, self.tag) == (other.size, other.tag)
        # The headers of a read give the time in whole seconds.
        unit = 1000 if self.tag or other.tag else 1
        return (self.size, self.modified_ms // unit) == (other.size, other.modified_ms // unit)


class _Piece(NamedTuple):
    file: int
    start: int
    end: int


class RemoteFiles:
    """The remote files of one input, in the order in which they are read."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._files: list[tuple[str, Version]] = []
        self._cache: OrderedDict[_Piece, Future[bytes]] = OrderedDict()
        self._cached_bytes = 0
        self._lock = threading.Lock()
        self._pool = RequestPool()

    def add(self, location: str, version: Version) -> int:
        """Return the number by which to open a file. Reading any other version of it fails."""
        self._files.append((location, version))
        return len(self._files) - 1

    def open(self, file: int) -> pa.NativeFile:
        """Open a file for reading at any position."""
        pieces = self._pieces(file)
        if len(pieces) > 1:
            return pa.PythonFile(_Cursor(self, pieces), "r")
        if not pieces:
            return pa.BufferReader(b"")
        self.fetch_ahead([*pieces, *self.of_next_files(file, 0)])
        return pa.BufferReader(self.cached(pieces[0]) or self.fetch(pieces[0]))

    def of_next_files(self, file: int, index: int) -> list[_Piece]:
        """The piece with this index in each of the files that follow, as far as we read ahead."""
        found: list[_Piece] = []
        room = _AHEAD_BYTES
        for later in range(file + 1, min(file + 1 + _AHEAD_FILES, len(self._files))):
            for piece in self._pieces(later)[index:][:1]:
                if (room := room - (piece.end - piece.start)) < 0:
                    return found
                found.append(piece)
        return found

    def fetch_ahead(self, pieces: list[_Piece]) -> None:
        """Start to fetch the pieces that the cache lacks, in place of those unused for longest."""
        with self._lock:
            for piece in pieces:
                if piece not in self._cache:
                    asked = self._storage, *self._files[piece.file], piece
                    self._cache[piece] = self._pool.submit(_fetch, *asked)
                    self._cached_bytes += piece.end - piece.start
                self._cache.move_to_end(piece)
                while self._cached_bytes > _CACHE_BYTES:
                    old, _ = self._cache.popitem(last=False)
                    self._cached_bytes -= old.end - old.start

    def cached(self, piece: _Piece) -> bytes | None:
        """Wait for a piece that is in the cache, or return None if it is not."""
        with self._lock:
            if (future := self._cache.get(piece)) is None:
                return None
            self._cache.move_to_end(piece)
        return future.result()

    def fetch(self, piece: _Piece) -> bytes:
        """Read any range of a file, past the cache."""
        return _fetch(self._storage, *self._files[piece.file], piece)

    def _pieces(self, file: int) -> list[_Piece]:
        size = self._files[file][1].size
        if size <= _WHOLE_BYTES:
            return [_Piece(file, 0, size)] if size else []
        starts = [0, *range(_END_BYTES, size - _END_BYTES, _PIECE_BYTES), size - _END_BYTES]
        return [_Piece(file, *ends) for ends in zip(starts, [*starts[1:], size], strict=True)]


def _fetch(storage: Storage, location: str, version: Version, piece: _Piece) -> bytes:
    data, found = storage.read_part(location, piece.start, piece.end)
    if not version.matches(Version(*found)) or len(data) != piece.end - piece.start:
        raise changed_while_read(location)
    return data


def changed_while_read(location: str) -> StorageError:
    return StorageError(
        f"{location} changed while it was being read; load it again once it is complete",
        file=location,
    )


class _Cursor(io.RawIOBase):
    """An open file of several pieces."""

    def __init__(self, files: RemoteFiles, pieces: list[_Piece]) -> None:
        self._files, self._pieces = files, pieces
        self._position, self._size = 0, pieces[-1].end
        self._reached: set[int] = set()
        self._asked: set[_Piece] = set()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        end = self._size if size < 0 else min(self._position + size, self._size)
        parts: list[bytes | memoryview] = []
        while (start := self._position) < end:
            index = bisect_right(self._pieces, start, key=lambda piece: piece.start) - 1
            piece = self._pieces[index]
            stop = min(end, piece.end)
            if index not in self._reached:
                self._reach(index)
            if (data := self._files.cached(piece)) is not None:
                parts.append(memoryview(data)[start - piece.start : stop - piece.start])
            else:
                # The reader goes back and forth over more than the cache holds, as in a huge row
                # group. Fetching the whole piece for each read would multiply the traffic.
                parts.append(self._files.fetch(_Piece(piece.file, start, stop)))
            self._position = stop
        return b"".join(parts)

    def _reach(self, index: int) -> None:
        """Fetch a piece, and those that are likely to be wanted next."""
        pieces, last = self._pieces, len(self._pieces) - 1
        if index in (0, last) or last == 2:
            later = self._files.of_next_files(pieces[0].file, -1 if index == last else index)
        else:
            # The further a reader has come, the surer it is to want more than the file's start.
            count = min(len(self._reached - {0, last}), _AHEAD_BYTES // _PIECE_BYTES)
            later = pieces[index + 1 : index + 1 + count]
        self._reached.add(index)
        wanted = [piece for piece in (pieces[index], *later) if piece not in self._asked]
        self._asked.update(wanted)
        self._files.fetch_ahead(wanted)
