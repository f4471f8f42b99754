"""Manifests and manifest lists, written by fastavro from the spec's tables of fields."""

import json
import math

import fastavro

from tests.support.values import avro_type, bound


def _struct(*fields):
    """Each field is (id, name, type); a name that ends in `?` is optional."""
    spelled = [
        {"id": field_id, "name": name.rstrip("?"), "type": kind, "required": name[-1] != "?"}
        for field_id, name, kind in fields
    ]
    return {"type": "struct", "fields": spelled}


def _list(element_id, kind):
    return {"type": "list", "element-id": element_id, "element": kind, "element-required": True}


def _by_column(key_id, kind):
    return {"type": "map", "key-id": key_id, "key": "int", "value-id": key_id + 1, "value": kind}


def entry_type(version, partition_fields, *, references=False):
    """`references` adds to v2 the field in which a position delete file names its data file."""
    v1, v3 = version == 1, version >= 3
    data_file = _struct(
        *([] if v1 else [(134, "content", "int")]),
        (100, "file_path", "string"),
        (101, "file_format", "string"),
        (102, "partition", {"type": "struct", "fields": partition_fields}),
        (103, "record_count", "long"),
        (104, "file_size_in_bytes", "long"),
        *([(105, "block_size_in_bytes", "long")] if v1 else []),
        (108, "column_sizes?", _by_column(117, "long")),
        (109, "value_counts?", _by_column(119, "long")),
        (110, "null_value_counts?", _by_column(121, "long")),
        (137, "nan_value_counts?", _by_column(138, "long")),
        (125, "lower_bounds?", _by_column(126, "binary")),
        (128, "upper_bounds?", _by_column(129, "binary")),
        (131, "key_metadata?", "binary"),
        (132, "split_offsets?", _list(133, "long")),
        *([] if v1 else [(135, "equality_ids?", _list(136, "int"))]),
        (140, "sort_order_id?", "int"),
        *([(142, "first_row_id?", "long")] if v3 else []),
        *([(143, "referenced_data_file?", "string")] if v3 or references else []),
        *([(144, "content_offset?", "long"), (145, "content_size_in_bytes?", "long")] * v3),
    )
    sequences = [(3, "sequence_number?", "long"), (4, "file_sequence_number?", "long")]
    return _struct(
        (0, "status", "int"),
        (1, "snapshot_id?", "long"),
        *([] if v1 else sequences),
        (2, "data_file", data_file),
    )


def list_type(version):
    summary = _struct(
        (509, "contains_null", "boolean"),
        (518, "contains_nan?", "boolean"),
        (510, "lower_bound?", "binary"),
        (511, "upper_bound?", "binary"),
    )
    since_v2 = [
        (517, "content", "int"),
        (515, "sequence_number", "long"),
        (516, "min_sequence_number", "long"),
    ]
    mark, statuses = "?" * (version == 1), list(enumerate(["added", "existing", "deleted"]))
    return _struct(
        (500, "manifest_path", "string"),
        (501, "manifest_length", "long"),
        (502, "partition_spec_id", "int"),
        *(since_v2 if version > 1 else []),
        (503, "added_snapshot_id", "long"),
        *[(504 + i, f"{status}_files_count{mark}", "int") for i, status in statuses],
        *[(512 + i, f"{status}_rows_count{mark}", "long") for i, status in statuses],
        (507, "partitions?", _list(508, summary)),
        (519, "key_metadata?", "binary"),
        *([(520, "first_row_id?", "long")] if version >= 3 else []),
    )


def manifest_header(version, schema, spec, content):
    return {
        "schema": json.dumps(schema),
        "schema-id": str(schema["schema-id"]),
        "partition-spec": json.dumps(spec["fields"]),
        "partition-spec-id": str(spec["spec-id"]),
        "format-version": str(version),
        "content": content,
    }


def write_avro(path, kind, records, *, name="table", header=None, codec="deflate", block=64_000):
    """Write records that are in fastavro's shape. `block` is in bytes before compression."""
    with open(path, "wb") as out:
        schema = avro_type(kind) | {"name": name}
        fastavro.writer(out, schema, records, codec=codec, sync_interval=block, metadata=header)


def is_nan(value):
    return isinstance(value, float) and math.isnan(value)


def extremes(values):
    """The least and greatest value, or None. NaN is never a bound, and -0.0 is below 0.0."""
    present = [value for value in values if value is not None and not is_nan(value)]
    present.sort(key=lambda v: (v, math.copysign(1, v)) if isinstance(v, float) else v)
    return (present[0], present[-1]) if present else None


def partition_summary(kind, values):
    low, high = [bound(kind, value) for value in extremes(values) or ()] or (None, None)
    return {
        "contains_null": any(value is None for value in values),
        "contains_nan": any(map(is_nan, values)),
        "lower_bound": low,
        "upper_bound": high,
    }


def rewrite_avro(path, *, schema=None, records=None, **options):
    """Write a file again, after `schema` and `records` have changed theirs in place."""
    with open(path, "rb") as source:
        reader = fastavro.reader(source)
        header = {k: v for k, v in reader.metadata.items() if not k.startswith("avro.")}
        old_schema, old_records = json.loads(reader.metadata["avro.schema"]), list(reader)
    for change, subject in (schema, old_schema), (records, old_records):
        if change:
            change(subject)
    with open(path, "wb") as out:
        fastavro.writer(out, old_schema, old_records, metadata=header, **options)
