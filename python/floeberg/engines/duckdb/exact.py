"""Turns the types of DuckDB's lossless Arrow export into those that a table takes.

That export keeps a uuid a uuid. But it also gives a boolean as a byte, and a huge integer, such as
a sum, as opaque bytes.
"""

from collections.abc import Callable

import pyarrow as pa
from pyarrow import types

SETTINGS = {"arrow_lossless_conversion": True}


def exact_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field.with_type(_replaced(field.type, _plain)) for field in schema)


def exact_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Convert a batch to the `exact_schema` of its own."""
    columns = [
        column
        if column.type == kind
        else column.view(_replaced(column.type, _same_bytes)).cast(kind)
        for column, kind in zip(batch.columns, schema.types, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _same_bytes(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.OpaqueType) and kind.type_name == "hugeint":
        return pa.decimal128(38, 0)
    return kind.storage_type if isinstance(kind, pa.Bool8Type | pa.JsonType) else kind


def _plain(kind: pa.DataType) -> pa.DataType:
    return pa.bool_() if isinstance(kind, pa.Bool8Type) else _same_bytes(kind)


def _replaced(kind: pa.DataType, leaf: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_replaced(field.type, leaf))

    if types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field))
    if types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    return pa.list_(inner(kind.value_field)) if types.is_list(kind) else leaf(kind)
