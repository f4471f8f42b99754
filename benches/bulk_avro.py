"""Writes Avro records from columns of encoded pieces. From dicts, millions would take too long.

A column is a list with a piece for each record, or one piece that all records share.
"""

import functools
import itertools
import zlib

NULL, PRESENT, END = b"\x00", b"\x02", b"\x00"
_SYNC_BYTES = 16


@functools.lru_cache(maxsize=1 << 16)
def long(number):
    """The zigzag varint of a number from 0 up."""
    rest, encoded = 2 * number, bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def binary(value):
    return long(len(value)) + value


def optional_map(values):
    """The columns of a map with integer keys, from the column of each key's values."""
    pairs = itertools.chain.from_iterable((long(key), value) for key, value in values.items())
    return [PRESENT + long(len(values)), *pairs, END]


def append_records(path, columns, block=64_000):
    """Add deflated blocks to a container file that has only its header."""
    joined = []
    for shared, group in itertools.groupby(columns, lambda column: isinstance(column, bytes)):
        run = list(group)
        joined += [itertools.repeat(b"".join(run))] if shared else run
    records = [b"".join(pieces) for pieces in zip(*joined, strict=False)]
    per_block = 1 + block // len(records[0])
    sync = path.read_bytes()[-_SYNC_BYTES:]
    with path.open("ab") as out:
        for start in range(0, len(records), per_block):
            held = records[start : start + per_block]
            deflated = zlib.compress(b"".join(held))[2:-4]
            out.write(long(len(held)) + binary(deflated) + sync)
