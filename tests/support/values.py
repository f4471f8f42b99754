"""The spec's types, bound encodings and partition transforms, in plain Python.

A type is its JSON form. A value is in the spec's terms: dates and times are integers, a decimal is
a `Decimal`, a uuid its 16 bytes.
"""

import datetime as dt
import decimal
import re
import struct

import mmh3
import pyarrow as pa

DAY = 86_400_000_000
EXACT = decimal.Context(prec=100)

# Each type's Arrow form, its Avro form, and how `struct` packs a bound.
_PRIMITIVES = {
    "boolean": (pa.bool_(), "boolean", "?"),
    "int": (pa.int32(), "int", "<i"),
    "long": (pa.int64(), "long", "<q"),
    "float": (pa.float32(), "float", "<f"),
    "double": (pa.float64(), "double", "<d"),
    "date": (pa.date32(), {"type": "int", "logicalType": "date"}, "<i"),
    "time": (pa.time64("us"), {"type": "long", "logicalType": "time-micros"}, "<q"),
    "string": (pa.string(), "string", None),
    "binary": (pa.binary(), "bytes", None),
    "uuid": (pa.binary(16), {"type": "fixed", "size": 16, "logicalType": "uuid"}, None),
    "unknown": (pa.null(), "null", None),
} | {
    f"timestamp{'tz' if zone else ''}{suffix}": (
        pa.timestamp(unit, zone),
        {"type": "long", "logicalType": f"timestamp-{word}", "adjust-to-utc": bool(zone)},
        "<q",
    )
    for zone in (None, "UTC")
    for suffix, unit, word in (("", "us", "micros"), ("_ns", "ns", "nanos"))
}


def parameters(spelled):
    """The numbers in `decimal(9, 2)`, `fixed[3]` or `bucket[16]`."""
    return [int(number) for number in re.findall(r"\d+", spelled)]


def arrow_field(name, kind, field_id=None, required=False):
    """With no `field_id`, neither the field nor its children carry one."""

    def child(name, kind, child_id, required):
        return arrow_field(name, kind, field_id and child_id, required)

    match kind:
        case {"type": "struct", "fields": fields}:
            arrow = pa.struct([child(f["name"], f["type"], f["id"], f["required"]) for f in fields])
        case {"type": "list"}:
            arrow = pa.list_(child("element", kind["element"], kind["element-id"], False))
        case {"type": "map"}:
            key = child("key", kind["key"], kind["key-id"], True)
            arrow = pa.map_(key, child("value", kind["value"], kind["value-id"], False))
        case "variant":
            arrow = pa.struct([pa.field(n, pa.binary(), False) for n in ("metadata", "value")])
        case _ if kind.startswith("decimal"):
            arrow = pa.decimal128(*parameters(kind))
        case _ if kind.startswith("fixed"):
            arrow = pa.binary(*parameters(kind))
        case _ if kind.startswith(("geometry", "geography")):
            arrow = pa.binary()
        case _:
            arrow = _PRIMITIVES[kind][0]
    metadata = field_id and {"PARQUET:field_id": str(field_id)}
    return pa.field(name, arrow, not required, metadata)


def arrow_type(kind):
    return arrow_field("", kind).type


def values_of(array):
    """The values of an Arrow array, in the spec's terms."""
    return array.cast(_without_calendar(array.type)).to_pylist()


def _without_calendar(arrow):
    if pa.types.is_struct(arrow):
        return pa.struct([(field.name, _without_calendar(field.type)) for field in arrow])
    if pa.types.is_map(arrow):
        return pa.map_(_without_calendar(arrow.key_type), _without_calendar(arrow.item_type))
    if pa.types.is_list(arrow):
        return pa.list_(_without_calendar(arrow.value_type))
    if pa.types.is_temporal(arrow):
        return pa.int32() if arrow.bit_width == 32 else pa.int64()
    return arrow


def avro_name(name):
    escaped = re.sub(r"[^A-Za-z0-9_]", lambda found: f"_x{ord(found[0]):X}", name)
    return f"_{escaped}" if escaped[0].isdigit() else escaped


def avro_field(field):
    kind = avro_type(field["type"], field["id"])
    spelled = {"name": avro_name(field["name"]), "field-id": field["id"], "type": kind}
    return spelled if field["required"] else spelled | {"type": _nullable(kind), "default": None}


def _nullable(kind):
    return kind if kind == "null" else ["null", kind]


def avro_type(kind, field_id=0):
    """`field_id` makes the names of records and fixed types unique."""

    def member(role):
        spelled = avro_type(kind[role], kind[f"{role}-id"])
        return spelled if kind.get(f"{role}-required", True) else _nullable(spelled)

    match kind:
        case {"type": "struct", "fields": fields}:
            return {"type": "record", "name": f"r{field_id}", "fields": [*map(avro_field, fields)]}
        case {"type": "list"}:
            return {"type": "array", "items": member("element"), "element-id": kind["element-id"]}
        case {"type": "map", "key": "string"}:
            ids = {key: kind[key] for key in ("key-id", "value-id")}
            return {"type": "map", "values": member("value"), **ids}
        case {"type": "map"}:
            pair = [
                {"name": role, "type": member(role), "field-id": kind[f"{role}-id"]}
                for role in ("key", "value")
            ]
            name = f"k{kind['key-id']}_v{kind['value-id']}"
            entry = {"type": "record", "name": name, "fields": pair}
            return {"type": "array", "logicalType": "map", "items": entry}
        case "variant":
            parts = [{"name": name, "type": "bytes"} for name in ("metadata", "value")]
            return {"type": "record", "name": f"r{field_id}", "logicalType": kind, "fields": parts}
        case "uuid":
            return _PRIMITIVES[kind][1] | {"name": f"f{field_id}"}
        case _ if kind.startswith("fixed"):
            return {"type": "fixed", "name": f"f{field_id}", "size": parameters(kind)[0]}
        case _ if kind.startswith("decimal"):
            precision, scale = parameters(kind)
            fixed = avro_type(f"fixed[{(10**precision - 1).bit_length() // 8 + 1}]", field_id)
            return fixed | {"logicalType": "decimal", "precision": precision, "scale": scale}
        case _ if kind.startswith(("geometry", "geography")):
            return "bytes"
    return _PRIMITIVES[kind][1]


def avro_value(kind, value):
    """A value in the shape in which fastavro writes it."""
    match kind if value is not None else None:
        case {"type": "struct", "fields": fields}:
            return {
                avro_name(f["name"]): avro_value(f["type"], value.get(f["name"])) for f in fields
            }
        case {"type": "list"}:
            return [avro_value(kind["element"], item) for item in value]
        case {"type": "map"}:
            pairs = [
                (avro_value(kind["key"], key), avro_value(kind["value"], item))
                for key, item in (value.items() if isinstance(value, dict) else value)
            ]
            if kind["key"] == "string":
                return dict(pairs)
            return [{"key": key, "value": item} for key, item in pairs]
    return value


def _unscaled(kind, value):
    return int(value.scaleb(parameters(kind)[1], EXACT))


def bound(kind, value):
    """The single-value binary form."""
    if kind.startswith("decimal"):
        number = _unscaled(kind, value)
        return number.to_bytes(max(number, ~number).bit_length() // 8 + 1, "big", signed=True)
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else value
    return struct.pack(_PRIMITIVES[kind][2], value)


def transformed_type(transform, kind):
    if transform in ("identity", "void") or transform.startswith("truncate"):
        return kind
    return "date" if transform == "day" else "int"


def transformed(transform, kind, value):
    if value is None or transform == "void":
        return None
    if transform == "identity":
        return value
    if transform.startswith("truncate"):
        (width,) = parameters(transform)
        if isinstance(value, str | bytes):
            return value[:width]
        if kind.startswith("decimal"):
            floored = _unscaled(kind, value) // width * width
            return decimal.Decimal(floored).scaleb(-parameters(kind)[1], EXACT)
        return value // width * width
    if kind.endswith("_ns"):
        value //= 1000
    if transform.startswith("bucket"):
        hashed = mmh3.hash(bound("long" if isinstance(value, int) else kind, value))
        return (hashed & 0x7FFFFFFF) % parameters(transform)[0]
    micros = value * DAY if kind == "date" else value
    date = dt.date(1970, 1, 1) + dt.timedelta(days=micros // DAY)
    return {
        "hour": micros // (DAY // 24),
        "day": micros // DAY,
        "month": (date.year - 1970) * 12 + date.month - 1,
        "year": date.year - 1970,
    }[transform]
