"""Data files, delete files and their statistics, written by pyarrow, fastavro and pyroaring."""

import json
import struct
import zlib

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
from pyroaring import BitMap

from tests.support.manifests import extremes, is_nan, write_avro
from tests.support.values import arrow_field, arrow_type, avro_value, bound, values_of

STATISTICS = (
    "column_sizes",
    "value_counts",
    "null_value_counts",
    "nan_value_counts",
    "lower_bounds",
    "upper_bounds",
)
POSITION_FIELDS = [
    {"id": 2147483546, "name": "file_path", "type": "string", "required": True},
    {"id": 2147483545, "name": "pos", "type": "long", "required": True},
]
LINEAGE_FIELDS = [
    {"id": 2147483540, "name": "_row_id", "type": "long", "required": False},
    {"id": 2147483539, "name": "_last_updated_sequence_number", "type": "long", "required": False},
]


def as_array(field, column):
    """A list becomes an array of the field's type. An array is converted to that type."""
    kind = arrow_type(field["type"])
    return column.cast(kind) if isinstance(column, pa.Array) else pa.array(column, kind)


def write_parquet(path, fields, columns, *, field_ids=True, **options):
    """A column given as an Arrow array is stored in that array's type, whatever the field's."""
    schema, arrays = [], []
    for field, column in zip(fields, columns, strict=True):
        field_id = field["id"] if field_ids else None
        spelled = arrow_field(field["name"], field["type"], field_id, field["required"])
        array = column if isinstance(column, pa.Array) else pa.array(column, spelled.type)
        schema.append(spelled.with_type(array.type))
        arrays.append(array)
    defaults = {"store_schema": False, "store_decimal_as_integer": True}
    pq.write_table(pa.table(arrays, schema=pa.schema(schema)), path, **defaults | options)


def write_orc(path, fields, columns, *, field_ids=True, **options):
    """Like `write_parquet`. With `stripe_rows`, each stripe has that many rows."""
    schema, arrays = [], []
    for field, column in zip(fields, columns, strict=True):
        spelled = arrow_field(field["name"], field["type"], field["id"] if field_ids else None)
        array = column if isinstance(column, pa.Array) else pa.array(column, spelled.type)
        if not pa.types.is_nested(array.type):
            spelled = spelled.with_type(array.type)
        schema.append(_orc_field(spelled))
        arrays.append(array.cast(schema[-1].type))
    save_orc(path, pa.table(arrays, schema=pa.schema(schema)), **options)


def save_orc(path, rows, *, stripe_rows=None, **options):
    if stripe_rows:
        options |= {"stripe_size": 1, "batch_size": stripe_rows}
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.orc.write_table(rows, path, **options)
    return path


def _orc_field(field):
    """pyarrow stores a field's metadata as the attributes of its ORC type."""
    kind, field_id = field.type, (field.metadata or {}).get(b"PARQUET:field_id")
    attributes = {"iceberg.id": field_id} if field_id else {}
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_orc_field, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(_orc_field(kind.key_field), _orc_field(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_orc_field(kind.value_field))
    elif pa.types.is_time(kind):
        kind, attributes["iceberg.long-type"] = pa.int64(), "TIME"
    return pa.field(field.name, kind, field.nullable, attributes)


def write_avro_rows(path, fields, columns, **options):
    kind = {"type": "struct", "fields": fields}
    names = [field["name"] for field in fields]
    values = [values_of(as_array(*pair)) for pair in zip(fields, columns, strict=True)]
    rows = [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]
    write_avro(path, kind, [avro_value(kind, row) for row in rows], **options)


def statistics(fields, columns, *, cut=None):
    """The statistics maps of a manifest entry. String and binary bounds keep `cut` units."""
    maps = {name: {} for name in STATISTICS}

    def add(field, values):
        kind, key = field["type"], field["id"]
        if isinstance(kind, dict):
            for child in kind.get("fields", []):
                add(child, [value and value[child["name"]] for value in values])
            return
        maps["column_sizes"][key] = 8 * len(values) + key % 7
        maps["value_counts"][key] = len(values)
        maps["null_value_counts"][key] = sum(value is None for value in values)
        if kind in ("float", "double"):
            maps["nan_value_counts"][key] = sum(map(is_nan, values))
        if not kind.startswith(("variant", "geo")) and (pair := extremes(values)):
            low, high = _cut(*pair, cut) if cut and kind in ("string", "binary") else pair
            maps["lower_bounds"][key] = bound(kind, low)
            if high is not None:
                maps["upper_bounds"][key] = bound(kind, high)

    for field, column in zip(fields, columns, strict=True):
        add(field, values_of(as_array(field, column)))
    return maps


def _cut(low, high, length):
    if len(high) <= length:
        return low[:length], high
    binary = isinstance(high, bytes)
    kept = high[:length].rstrip(b"\xff" if binary else "\U0010ffff\ud7ff")
    if not kept:
        return low[:length], None
    return low[:length], kept[:-1] + (bytes([kept[-1] + 1]) if binary else chr(ord(kept[-1]) + 1))


def vector_blob(positions):
    """A `deletion-vector-v1` blob."""
    keys = sorted({position >> 32 for position in positions})
    body = b"\xd1\xd3\x39\x64" + struct.pack("<Q", len(keys))
    for key in keys:
        low_bits = BitMap(p & 0xFFFFFFFF for p in positions if p >> 32 == key)
        low_bits.run_optimize()
        body += struct.pack("<I", key) + low_bits.serialize()
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def write_puffin(path, positions_by_path):
    """Write one deletion vector for each data file. Returns each one's offset and length."""
    content, blobs = b"PFA1", []
    for target, positions in positions_by_path.items():
        blob = vector_blob(positions)
        properties = {"referenced-data-file": target, "cardinality": str(len(positions))}
        blobs.append(
            {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
            | {"offset": len(content), "length": len(blob), "properties": properties}
        )
        content += blob
    footer = json.dumps({"blobs": blobs}).encode()
    path.write_bytes(content + b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1")
    return [(blob["offset"], blob["length"]) for blob in blobs]
