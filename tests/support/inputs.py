"""Input as a write would see it, without a table."""

from itertools import count

import pyarrow as pa

from floeberg.convert import conform, infer_schema
from floeberg.load import open_input
from floeberg.spec.schema import Field, Schema, schema_from_arrow
from floeberg.spec.schema.text import parse_column_type
from floeberg.spec.schema.types import renumber


def schema_of(**columns):
    fields = [Field(0, name, *parse_column_type(text)) for name, text in columns.items()]
    return Schema(renumber(fields, count(1)))


def read(data, schema=None, version=2, **options):
    reader = open_input(data, schema=schema, **options)
    schema = schema or schema_from_arrow(infer_schema(reader.schema, version))
    truncate = options.get("truncate_nanoseconds", False)
    table = conform(reader, schema, truncate_nanoseconds=truncate).read_all()
    table.validate(full=True)
    assert table.schema == schema.as_arrow()
    return table


def types_of(table):
    return {f.name: str(f.field_type) for f in schema_from_arrow(table.schema).fields}


def cast(values, to, **options):
    return read(pa.table({"x": values}), schema_of(x=to), **options)["x"]
