"""Converts a stream, or a single column, to a table's schema."""

import warnings
from itertools import chain

import pyarrow as pa

from floeberg.convert.cast import Caster, match_columns
from floeberg.convert.folders import is_folder_column
from floeberg.convert.names import match_names
from floeberg.convert.target import targets_of
from floeberg.errors import FloebergWarning
from floeberg.spec.schema import Field, Schema


def conform(
    reader: pa.RecordBatchReader,
    schema: Schema,
    *,
    partial: bool = False,
    truncate_nanoseconds: bool = False,
) -> pa.RecordBatchReader:
    """Return the same rows in exactly the Arrow form of `schema`.

    Missing columns get their defaults. With `partial`, the result has only the top-level columns
    that the reader has, in the table's order.

    Raises:
        SchemaError: At once if the names do not fit, and while the result is read if a value
            would change.
    """
    targets = targets_of(schema)
    reader = _without_unmatched_folders(reader, schema)
    names = reader.schema.names
    if partial:
        indices = match_columns(names, targets, partial=True)
        targets = [t for t, index in zip(targets, indices, strict=True) if index is not None]
    match_columns(names, targets)
    caster = Caster(targets, truncate_nanoseconds)
    batches = chain.from_iterable(map(caster.cast, reader))
    return pa.RecordBatchReader.from_batches(caster.schema, batches)


def _without_unmatched_folders(
    reader: pa.RecordBatchReader, schema: Schema
) -> pa.RecordBatchReader:
    """Drop the columns from Hive-style folders that the table lacks, with a warning.

    They are not refused, because a folder such as `year=2024` often just repeats a date column.
    """
    matched = zip(reader.schema, match_names(schema.column_names, reader.schema.names), strict=True)
    dropped = [field.name for field, index in matched if index is None and is_folder_column(field)]
    if not dropped:
        return reader
    listed = ", ".join(f"{name}=..." for name in dropped)
    message = f"the folders {listed} match no column; pass evolve=True to keep their values"
    warnings.warn(message, FloebergWarning, stacklevel=2)
    kept = pa.schema(field for field in reader.schema if field.name not in dropped)
    return pa.RecordBatchReader.from_batches(kept, (batch.select(kept.names) for batch in reader))


def cast_column(array: pa.Array | pa.ChunkedArray, field: Field) -> pa.Array:
    """Cast values to the Arrow type of `field`. Raise `SchemaError` if one would change."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    targets = targets_of(Schema((field,)))
    return Caster(targets).column(array, targets[0], None)
