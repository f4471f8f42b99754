"""Searches a folder for a value by decoding every file in it, without floeberg."""

import gzip
import io
import json
import struct
from pathlib import Path
from urllib.parse import unquote

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

ZSTD = b"\x28\xb5\x2f\xfd"


def traces_of(value, folder):
    """The files and folders whose name or decoded content has the text `value`."""
    found = []
    for path in Path(folder).rglob("*"):
        name = unquote(str(path.relative_to(folder))).encode()
        parts = [name, *(decoded(path.read_bytes()) if path.is_file() else ())]
        if any(value.encode() in part or value in unquote(part) for part in parts):
            found.append(str(path))
    return sorted(found)


def decoded(data):
    """The bytes of a file, and everything that they decode to."""
    yield data
    if data[:4] == data[-4:] == b"PAR1":
        file = pq.ParquetFile(pa.BufferReader(data))
        yield repr((file.read().to_pylist(), file.metadata.to_dict())).encode()
    elif data[:4] == b"Obj\x01":
        yield repr(list(fastavro.reader(io.BytesIO(data)))).encode()
    elif data[:2] == b"\x1f\x8b":
        yield from decoded(gzip.decompress(data))
    elif data[:1] == b"{":
        yield repr(json.loads(data)).encode()
    elif data[:4] == b"PFA1":
        (length,) = struct.unpack("<i", data[-12:-8])
        yield from decoded(data[-12 - length : -12])
        for frame in data.split(ZSTD)[1:]:
            yield _first_frame(ZSTD + frame)


def _first_frame(data):
    """Inflate a zstd frame a byte at a time, since other bytes follow it."""
    stream, inflated = pa.CompressedInputStream(pa.BufferReader(data), "zstd"), b""
    try:
        while byte := stream.read(1):
            inflated += byte
    except OSError:
        pass
    return inflated
