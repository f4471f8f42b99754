"""Sends rows from one round of tasks to the next, through Ray's object store.

A task labels its rows with small integers, the *keys*. Its rows of one key form a *piece*, which is
compressed, and its pieces form a *parcel*: a table with one row for each. So Ray Data can sort
pieces by key without knowing the types of our columns, and the driver sees only their sizes.

Ray computes a lost parcel again, and may get other rows, as from a dataset with random values. If
some tasks read the old parcel and others the new one, rows would be lost and doubled. So the driver
keeps the checksum of each parcel, and every reader compares it.
"""

import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.engines import ray
from floeberg.errors import InvalidArgumentError

_Item = TypeVar("_Item")
_Note = TypeVar("_Note")
Keyed: TypeAlias = Iterable[tuple[int, pa.Table]]

_KEY = 1 << 24
"""A piece's position in the sort is its key times this, plus the number of its task."""
_END = 1 << 52
"""No position is this high, so a float holds each of them exactly."""
_SLICE_BYTES = 256 << 20
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


def split_by(keys: pa.Array, rows: pa.Table) -> Keyed:
    """Divide rows by their keys. Those of one key keep their order."""
    # Arrow cannot gather more than 2 GiB of text at once.
    step = len(rows) // (rows.nbytes // _SLICE_BYTES + 1) + 1
    for first in range(0, len(rows), step):
        some = keys.slice(first, step)
        order = pc.sort_indices(some)
        ordered, runs = rows.slice(first, step).take(order), pc.run_end_encode(some.take(order))
        ends = pairwise([0, *runs.run_ends.to_pylist()])
        for key, (start, end) in zip(runs.values.to_pylist(), ends, strict=True):
            yield key, ordered.slice(start, end - start)


@dataclass(frozen=True)
class Rows:
    """The pieces of some parcels within a range of positions. A task can read them in turn."""

    parcels: Sequence[tuple[ray.Stored, int]]
    """Each parcel, with its checksum."""
    start: int = 0
    end: int = _END

    def pieces(self) -> Iterator[tuple[int, pa.Table]]:
        """Each piece, with the number of the task that sent it."""
        for parcel, checksum in self.parcels:
            _check_same(checksum, _checksum(parcel))
            positions = parcel["position"].to_pylist()
            for at in range(bisect_left(positions, self.start), bisect_left(positions, self.end)):
                stream = pa.ipc.open_stream(parcel["piece"][at].as_buffer())
                yield positions[at] % _KEY, stream.read_all()

    def __iter__(self) -> Iterator[pa.Table]:
        return (rows for _, rows in self.pieces())


@dataclass
class _Extent:
    """The pieces of one key: their size, and the first and the last task that sent one."""

    size: int
    first: int
    last: int


class _Span(NamedTuple):
    """The first and the last position in a sorted parcel, and its checksum."""

    first: int
    last: int
    checksum: int


class Round:
    """Runs `work` on each item. It returns a small note for the driver, and rows with keys.

    Attributes:
        size: The bytes of all pieces.
    """

    def __init__(
        self,
        work: Callable[[_Item], tuple[_Note, Keyed]],
        items: Sequence[_Item],
        keep: Callable[[_Note], None] = lambda _: None,
    ) -> None:
        self._extents: dict[int, _Extent] = {}
        checksums: dict[int, int] = {}

        def record(number: int, result: tuple[_Note, dict[int, int], int]) -> None:
            note, sizes, checksum = result
            keep(note)
            if sizes:
                checksums[number] = checksum
            for key, size in sizes.items():
                old = self._extents.get(key, _Extent(0, number, number))
                first, last = min(old.first, number), max(old.last, number)
                self._extents[key] = _Extent(old.size + size, first, last)

        parcels = ray.each_stored(partial(_send, work), [*enumerate(items)], record)
        self._sent = [(parcels[n], checksums[n]) for n in sorted(checksums)]
        self.size = sum(extent.size for extent in self._extents.values())

    def by_sender(self) -> list[Rows]:
        """The rows of each task that sent any."""
        return [Rows([parcel]) for parcel in self._sent]

    def by_key(self, task_bytes: int) -> dict[int, Rows]:
        """Shuffle, and return the rows of each key that has any."""
        keys = sorted(self._extents)
        rows = self._shuffled([(key * _KEY, (key + 1) * _KEY) for key in keys], task_bytes)
        return dict(zip(keys, rows, strict=True))

    def in_shares(self, share: int, least_part: int, task_bytes: int) -> list[Rows]:
        """Shuffle into shares of about this size. No key is cut into parts below `least_part`."""
        return self._shuffled([*pairwise([*self._starts(share, least_part), _END])], task_bytes)

    def _starts(self, share: int, least_part: int) -> Iterator[int]:
        """The first position of each share."""
        held = share
        for key, extent in sorted(self._extents.items()):
            senders = extent.last + 1 - extent.first
            parts = min(extent.size // least_part, -(-extent.size // share), senders)
            if parts > 1:
                yield from (key * _KEY + extent.first + senders * n // parts for n in range(parts))
            elif held + extent.size > share:
                yield key * _KEY
                held = 0
            held = share if parts > 1 else held + extent.size

    def _shuffled(self, ranges: Sequence[tuple[int, int]], task_bytes: int) -> list[Rows]:
        """Sort the pieces, unless they are so few that each reader can look through them all."""
        boundaries = [*self._starts(task_bytes, task_bytes)][1:]
        if not boundaries or len(ranges) < 2:
            return [Rows(self._sent, *each) for each in ranges]
        sent, checksums = zip(*self._sent, strict=True)
        stored, spans = ray.sort([*sent], "position", boundaries), dict[int, _Span | None]()
        ray.each(_span, stored, spans.__setitem__)
        found = sorted((span, number) for number, span in spans.items() if span)
        _check_same(sum(checksums), sum(span.checksum for span, _ in found))
        firsts, lasts = [span.first for span, _ in found], [span.last for span, _ in found]
        parcels = [(stored[number], span.checksum) for span, number in found]
        return [
            Rows(parcels[bisect_left(lasts, start) : bisect_left(firsts, end)], start, end)
            for start, end in ranges
        ]


def _send(
    work: Callable[[_Item], tuple[_Note, Keyed]], numbered: tuple[int, _Item]
) -> tuple[tuple[_Note, dict[int, int], int], pa.Table]:
    number, item = numbered
    (note, keyed), by_key = work(item), dict[int, list[pa.Table]]()
    for key, rows in keyed:
        if len(rows):
            by_key.setdefault(key, []).append(rows)
    pieces = {key: _compressed(by_key[key]) for key in sorted(by_key)}
    positions = pa.array([key * _KEY + number for key in pieces], pa.int64())
    parcel = pa.table(
        {"position": positions, "piece": pa.array(pieces.values(), pa.large_binary())}
    )
    return (note, {key: len(piece) for key, piece in pieces.items()}, _checksum(parcel)), parcel


def _compressed(tables: Sequence[pa.Table]) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, tables[0].schema, options=_COMPRESSED) as stream:
        for table in tables:
            stream.write(table)
    return bytes(sink.getvalue())


def _checksum(parcel: pa.Table) -> int:
    """A sum over the pieces, so that sorting them into other parcels keeps the total."""
    pieces = zip(parcel["position"].to_pylist(), parcel["piece"], strict=True)
    return sum(zlib.crc32(piece.as_buffer(), zlib.crc32(b"%d" % at)) for at, piece in pieces)


def _check_same(checksum: int, found: int) -> None:
    if found != checksum:
        raise InvalidArgumentError(
            "a node was lost, and the dataset gave other rows, or another order of them, "
            "when Ray computed it again; nothing was written, so try again"
        )


def _span(parcel: pa.Table) -> _Span | None:
    if not len(parcel):
        return None
    return _Span(parcel["position"][0].as_py(), parcel["position"][-1].as_py(), _checksum(parcel))
