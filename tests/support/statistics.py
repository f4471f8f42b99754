"""Reads statistics files, and works out what they should hold, without floeberg."""

import json
import struct
from pathlib import Path

import mmh3
import pyarrow.parquet as pq
import zstandard

KEPT_HASHES = 4096


def footer_of(path):
    """The blobs that a Puffin file lists, and the size of its footer."""
    data = Path(path).read_bytes()
    (length,) = struct.unpack("<i", data[-12:-8])
    assert data[:4] == data[-16 - length : -12 - length] == data[-4:] == b"PFA1"
    return json.loads(data[-12 - length : -12])["blobs"], length + 16


def sketches_in(path):
    """The serialized sketches of a Puffin file, by field id."""
    data, found = Path(path).read_bytes(), {}
    for blob in footer_of(path)[0]:
        if blob["type"] == "apache-datasketches-theta-v1":
            (field_id,) = blob["fields"]
            assert field_id not in found
            found[field_id] = zstandard.decompress(data[blob["offset"] :][: blob["length"]])
    return found


def hashes_in(path):
    """The hashes that each sketch retains. They follow a preamble whose first byte is its size."""
    return {
        field_id: [value for (value,) in struct.iter_unpack("<Q", sketch[8 * (sketch[0] & 63) :])]
        for field_id, sketch in sketches_in(path).items()
    }


def hashes_of(values):
    """The hashes that a sketch with the default seed retains of some byte strings."""
    hashes = {mmh3.hash64(value, 9001, signed=False)[0] >> 1 for value in values if value}
    return sorted(hashes)[:KEPT_HASHES]


def longs(values):
    return [struct.pack("<q", value) for value in values]


def partition_rows(path):
    return pq.ParquetFile(path).read().to_pylist()
