"""The record of which input files a branch has loaded, for writes that take only new ones.

The record is a checkpoint, so it is committed with the rows and follows the branch's history as
`checkpoints` describes. Its number names a file in `metadata/_floeberg`. The table's metadata thus
grows by one number, however many files are loaded.

Record files never change. Each has some entries, and the numbers of the earlier files that have the
rest. A load writes one file, which absorbs the earlier ones of up to twice its size. So a record of
n entries is in at most log n files, and an entry is rewritten about log n times.

An entry is a digest of an input file's location and a digest of its version. Locations are not
stored, since a folder such as `customer=ann` holds a value that `erase` may have to remove.
"""

import secrets
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b

import msgspec

from floeberg.catalog.state import TableState
from floeberg.commit.checkpoints import LOADED_FILES, checkpoints_of, recorded_numbers
from floeberg.errors import CorruptFileError, NoSuchFileError
from floeberg.spec.metadata import Snapshot, TableMetadata
from floeberg.spec.properties import metadata_folder
from floeberg.storage.pool import THREADS, RequestPool

Entries = Mapping[bytes, bytes]
"""The digest of each file's version, by the digest of its location."""

_MAGIC = b"FLD1"
_KEY_BYTES, _ENTRY_BYTES = 16, 24
_RANDOM_BITS = 36
"""The low bits of a number tell concurrent loads apart. The high bits count the loads."""
_FEW_ENTRIES = 256
"""A file with no more entries is always absorbed, since it costs less than another request."""


class _Contents(msgspec.Struct, array_like=True):
    earlier: list[int]
    entries: bytes


@dataclass(frozen=True)
class _RecordFile:
    number: int
    location: str
    size: int
    contents: _Contents


def entry(location: str, version: str) -> tuple[bytes, bytes]:
    def digest(text: str, size: int) -> bytes:
        return blake2b(text.encode(errors="surrogatepass"), digest_size=size).digest()

    return digest(location, _KEY_BYTES), digest(version, _ENTRY_BYTES - _KEY_BYTES)


def record_number(metadata: TableMetadata, head: Snapshot | None) -> int:
    """The number of a snapshot's record, or 0 if it has none."""
    return checkpoints_of(metadata, head).get(LOADED_FILES, 0)


class LoadRecord:
    """The record with one number, read from storage."""

    def __init__(self, state: TableState, number: int) -> None:
        self.number, self._state = number, state
        last = [_read(state, number)] if number else []
        self._files = [_read(state, n) for file in last for n in file.contents.earlier] + last
        self.entries = _entries(self._files)

    def extended(self, added: Entries) -> tuple[int, str, bytes]:
        """Return the number, the location and the bytes of a file for these entries and more."""
        folder, kept, count = folder_of(self._state.metadata), [*self._files], len(added)
        if not all(file.location.startswith(folder) for file in kept):
            kept.clear()  # The table has another metadata folder now, so the record moves there.
        while kept:
            size = len(kept[-1].contents.entries) // _ENTRY_BYTES
            if size > max(2 * count, _FEW_ENTRIES):
                break
            count += size
            kept.pop()
        entries = b"".join(map(b"".join, {**_entries(self._files[len(kept) :]), **added}.items()))
        body = msgspec.msgpack.encode(_Contents([file.number for file in kept], entries))
        number = (self.number >> _RANDOM_BITS) + 1 << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS)
        return number, folder + _name(number), _MAGIC + _checksum(body) + body


def folder_of(metadata: TableMetadata) -> str:
    """The folder for new record files, with a slash. Other engines' orphan removal skips it."""
    folder = metadata_folder(metadata.location.rstrip("/"), metadata.properties)
    return f"{folder.rstrip('/')}/_floeberg/"


def stored_files(state: TableState, before_ms: int | None = None) -> dict[str, int]:
    """The sizes of the record files in the table's folder, used or not, from before a time."""
    folder = folder_of(state.metadata)
    return {
        file["location"]: file["size"]
        for file in state.storage.list(folder, recursive=False).to_pylist()
        if file["location"].startswith(f"{folder}loaded-")
        and (before_ms is None or file["modified_ms"] < before_ms)
    }


def used_files(state: TableState, snapshots: Iterable[Snapshot] | None = None) -> dict[str, int]:
    """The sizes of the record files that the table's properties and these snapshots need.

    Raises if one is missing or damaged.
    """
    metadata = state.metadata
    given = metadata.snapshots if snapshots is None else snapshots
    last = recorded_numbers(metadata, given, LOADED_FILES)
    found = _read_all(state, last)
    found += _read_all(state, {number for _, _, earlier in found for number in earlier} - last)
    return {location: size for location, size, _ in found}


def files_to_keep(state: TableState, snapshots: Iterable[Snapshot] | None = None) -> list[str]:
    """Like `used_files`. If that cannot be known, no record file is proved to be unused."""
    try:
        return [*used_files(state, snapshots)]
    except (NoSuchFileError, CorruptFileError):
        return [*stored_files(state)]


def files_to_free(state: TableState, snapshots: Iterable[Snapshot]) -> list[tuple[str, int]]:
    """The record files that may go with these snapshots. Any that are missed become orphans."""
    with suppress(NoSuchFileError, CorruptFileError):
        return [*used_files(state, snapshots).items()]
    return []


def copy_record(source: TableState, copy: TableState) -> list[int]:
    """Give a copy of a table the record files that it lacks, and return their sizes."""
    needed, sizes = used_files(source), []
    # A copy that was killed may have left a file short.
    present = stored_files(copy) if needed else {}
    for location, size in needed.items():
        target = folder_of(copy.metadata) + location.rpartition("/")[2]
        if present.get(target) != size:
            copy.storage.write(target, source.storage.read(location))
            sizes.append(size)
    return sizes


def _read_all(state: TableState, numbers: set[int]) -> list[tuple[str, int, list[int]]]:
    def outline(number: int) -> tuple[str, int, list[int]]:
        file = _read(state, number)
        return file.location, file.size, file.contents.earlier

    return [*(RequestPool().map if len(numbers) > THREADS else map)(outline, sorted(numbers))]


def _read(state: TableState, number: int) -> _RecordFile:
    location, data = _find(state, _name(number))
    if data[:8] != _MAGIC + _checksum(data[8:]):
        raise CorruptFileError(
            f"{location}, which records what table {state.name!r} has loaded, is damaged; restore "
            "it from a backup, or roll the table back to before that load",
            file=location,
        )
    return _RecordFile(
        number, location, len(data), msgspec.msgpack.decode(data[8:], type=_Contents)
    )


def _find(state: TableState, name: str) -> tuple[str, bytes]:
    """Read a record file. It may be in a folder where the table had its metadata before."""
    metadata = state.metadata
    location = folder_of(metadata) + name
    with suppress(NoSuchFileError):
        return location, state.storage.read(location)
    lists = (snapshot.manifest_list for snapshot in metadata.snapshots)
    folders = {f"{metadata.location}/metadata", *(at.rpartition("/")[0] for at in lists if at)}
    for other in sorted({f"{folder}/_floeberg/{name}" for folder in folders} - {location}):
        with suppress(NoSuchFileError):
            return other, state.storage.read(other)
    raise NoSuchFileError(
        f"{location}, which records what table {state.name!r} has loaded, does not exist; restore "
        "it from a backup, or roll the table back to before that load",
        file=location,
    )


def _entries(files: Sequence[_RecordFile]) -> dict[bytes, bytes]:
    """A later file's entry for a location replaces an earlier one."""
    data = b"".join(file.contents.entries for file in files)
    return {
        data[at : at + _KEY_BYTES]: data[at + _KEY_BYTES : at + _ENTRY_BYTES]
        for at in range(0, len(data), _ENTRY_BYTES)
    }


def _name(number: int) -> str:
    return f"loaded-{number:016x}.bin"


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")
