"""Opens the frames and streams of other libraries as Arrow streams.

None of those libraries is imported here: if the caller has one's frame, it is loaded already.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from floeberg.convert.arrow_types import is_row_number
from floeberg.convert.names import match_names
from floeberg.convert.nested import type_finder
from floeberg.convert.python_values import array_of
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.spec.schema.model import too_deep


def frame_reader(data: Any, wanted: Sequence[pa.Field]) -> pa.RecordBatchReader | None:
    """Open a frame as a stream, or return None if `data` is not a frame.

    `wanted` are the table's columns, which guide the conversion of Python objects.
    """
    if isinstance(data, pa.RecordBatchReader):
        return data
    if isinstance(data, pa.Table):
        spare = [field.name for field in data.schema if is_row_number(field)]
        return (data.drop_columns(spare) if spare else data).to_reader()
    if isinstance(data, pa.RecordBatch):
        return pa.RecordBatchReader.from_batches(data.schema, [data])
    if is_instance(data, "pandas", "DataFrame"):
        return _pandas(data, wanted).to_reader()
    if is_instance(data, "polars", "DataFrame"):
        return _polars(data).to_reader()
    if is_instance(data, "polars", "LazyFrame"):
        return _lazy_polars(data)
    if is_instance(data, "pyarrow.dataset", "Dataset"):
        return data.scanner(batch_readahead=2, fragment_readahead=1).to_reader()
    if is_instance(data, "pyarrow.dataset", "Scanner"):
        return data.to_reader()
    if isinstance(data, Mapping):
        return _dict_of_columns(data, wanted).to_reader()
    try:
        if hasattr(data, "__arrow_c_stream__"):
            return pa.RecordBatchReader.from_stream(data)
        if hasattr(data, "__arrow_c_array__"):
            return pa.table(pa.record_batch(data)).to_reader()
    except pa.ArrowInvalid as error:
        if "Recursion level" in str(error):
            raise too_deep() from error
        raise InvalidArgumentError(f"cannot write a {type(data).__name__}: {error}") from error
    return None


def is_frame(data: object) -> bool:
    """Whether `data` holds named columns, or is a list of dicts. Nothing of it is read."""
    if isinstance(data, list | tuple):
        return all(isinstance(row, Mapping) for row in data)
    if is_instance(data, "pandas", "Series") or is_instance(data, "polars", "Series"):
        return False
    is_known = is_instance(data, "pandas", "DataFrame") or is_instance(data, "polars", "LazyFrame")
    is_stream = hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.ChunkedArray)
    return is_known or is_stream or isinstance(data, Mapping) or is_ray_dataset(data)


def is_ray_dataset(data: object) -> bool:
    return is_instance(data, "ray.data", "Dataset")


def ray_blocks(dataset: Any) -> Iterator[pa.Table]:
    """The blocks of a Ray dataset, which runs only when they are read."""
    yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow")


def ray_schema(dataset: Any, known: Sequence[str]) -> pa.Schema | None:
    """A Ray dataset's schema, if it has one. `known` are the columns whose types are given.

    Ray takes the schema of the first block. If another column has only nulls there, the whole
    dataset is run to find its type.
    """
    schema = getattr(dataset.schema(), "base_schema", None)
    if schema is not None and not isinstance(schema, pa.Schema):  # The blocks are pandas frames.
        schema = next((block.schema for block in ray_blocks(dataset.limit(1000))), None)
    untyped = [field.name for field in schema or () if _has_null_type(field.type)]
    if None not in match_names(known, untyped):
        return schema
    return schema_of_blocks(dataset) or schema


def schema_of_blocks(dataset: Any) -> pa.Schema | None:
    """The schema that holds the rows of every block of a Ray dataset. The workers look at them."""

    def described(block: pa.Table) -> pa.Table:
        return pa.table({"schema": [block.schema.serialize().to_pybytes()]})

    rows = dataset.map_batches(described, batch_size=None, batch_format="pyarrow").take_all()
    schemas = [pa.ipc.read_schema(pa.py_buffer(row["schema"])) for row in rows]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive") if schemas else None
    except pa.ArrowException as error:
        raise SchemaError(f"the blocks of the dataset differ in their types: {error}") from error


def _has_null_type(kind: pa.DataType) -> bool:
    inner = (kind.field(at).type for at in range(kind.num_fields))
    return pa.types.is_null(kind) or any(map(_has_null_type, inner))


def is_instance(data: object, module: str, name: str) -> bool:
    """Like `isinstance` for the class `name` of a module, which it does not import."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _dict_of_columns(columns: Mapping[Any, Any], wanted: Sequence[pa.Field]) -> pa.Table:
    arrays, type_of = {}, type_finder(wanted)
    for key, values in columns.items():
        name = str(key)
        if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
            raise InvalidArgumentError(
                f"a dict holds columns, but {name!r} is a single value; put one row in a list"
            )
        if is_instance(values, "pandas", "Series"):
            arrays[name] = _series(values, name, type_of(name))
        elif hasattr(values, "__arrow_c_stream__"):
            arrays[name] = pa.chunked_array(values)
        elif isinstance(values, pa.Array):
            arrays[name] = values
        elif getattr(values, "ndim", 0) == 1 and str(values.dtype) != "object":
            arrays[name] = _typed_array(values, name, from_pandas=False)
        else:
            arrays[name] = array_of(list(values), type_of(name), name)
    if len(lengths := {len(array): name for name, array in arrays.items()}) > 1:
        listed = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InvalidArgumentError(f"the columns differ in their number of values: {listed}")
    return pa.table(arrays)


def _pandas(frame: Any, wanted: Sequence[pa.Field]) -> pa.Table:
    """The index becomes a column, named as by `reset_index`, unless it is an unnamed row number."""
    columns, type_of = [], type_finder(wanted)
    for level, name in enumerate(frame.index.names):
        labels = frame.index.get_level_values(level)
        if name is None and len(labels) and labels.inferred_type != "integer":
            name = f"level_{level}" if frame.index.nlevels > 1 or "index" in frame else "index"
        if name is not None and name not in frame.columns:
            columns.append((str(name), labels.to_series()))
    for label, series in frame.items():
        parts = label if isinstance(label, tuple) else (label,)
        columns.append(("_".join(filter(None, map(str, parts))), series))
    arrays = [_series(series, name, type_of(name)) for name, series in columns]
    return pa.Table.from_arrays(arrays, [name for name, _ in columns])


def _series(series: Any, name: str, wanted: pa.DataType) -> pa.Array | pa.ChunkedArray:
    dtype = str(series.dtype)
    if dtype.startswith("period"):
        raise SchemaError(
            f"column {name!r} holds periods; convert it with .dt.to_timestamp()", column=name
        )
    if dtype.startswith("Sparse"):
        series = series.sparse.to_dense()
    if dtype == "object":
        return array_of(series.where(series.notna(), None).tolist(), wanted, name)
    return _typed_array(series, name, from_pandas=True)


def _typed_array(values: Any, name: str, *, from_pandas: bool) -> pa.Array | pa.ChunkedArray:
    try:
        return pa.array(values, from_pandas=from_pandas)
    except pa.ArrowException as error:
        raise SchemaError(
            f"column {name!r}, of type {values.dtype}, cannot be stored: {error}", column=name
        ) from error


def _polars(frame: Any) -> pa.Table:
    polars = sys.modules["polars"]
    for name, dtype in frame.schema.items():
        if dtype == polars.Object:
            raise SchemaError(
                f"column {name!r} holds Python objects; give it a Polars type", column=name
            )
        if str(dtype) in ("Int128", "UInt128"):  # Arrow has no such types.
            frame = frame.with_columns(frame[name].cast(polars.Decimal(38, 0)))
    return frame.to_arrow()


def _lazy_polars(query: Any) -> pa.RecordBatchReader:
    if not hasattr(query, "collect_batches"):
        return _polars(query.collect()).to_reader()

    def batches() -> Iterator[pa.RecordBatch]:
        for frame in query.collect_batches():
            yield from _polars(frame).to_batches()

    return pa.RecordBatchReader.from_batches(_polars(query.clear().collect()).schema, batches())
