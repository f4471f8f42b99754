"""Streams of batches into a table's schema."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from floeberg.convert.cast import Caster, as_entries, sources
from floeberg.convert.folders import is_folder_column
from floeberg.convert.storable import is_list
from floeberg.convert.target import Target, default_bytes, pair_up, target_of, targets_of
from floeberg.errors import FloebergWarning
from floeberg.spec.schema import Field, Schema

_BATCH_BYTES = 256 << 20
REPEATED_BYTES = 64 << 20
"""The most that repeating defaults and other constants may add to one batch."""


def conform(
    reader: pa.RecordBatchReader,
    schema: Schema,
    *,
    partial: bool = False,
    truncate_nanoseconds: bool = False,
) -> pa.RecordBatchReader:
    """The same rows in exactly the Arrow form of `schema`, with defaults for missing columns.

    With `partial`, only the top-level columns that the reader has, in the table's order.
    Names that do not fit raise `SchemaError` at once; values, as the stream reaches them.
    """
    targets: Sequence[Target] = targets_of(schema)
    reader = _without_spare_columns(reader, schema)
    names = reader.schema.names
    if partial:
        indices = pair_up(names, [target.field.name for target in targets])
        if len(names) == sum(index is not None for index in indices):
            targets = [t for t, index in zip(targets, indices, strict=True) if index is not None]
    sources(names, targets)
    result = pa.schema([target.field for target in targets])
    caster = Caster(truncate_nanoseconds)
    fits = reader.schema.equals(result) and not any(t.requires_inside for t in targets)
    repeated = default_bytes(targets)
    required = [index for index, field in enumerate(result) if not field.nullable]

    def batches() -> Iterator[pa.RecordBatch]:
        rows = 0
        for batch in reader:
            if not len(batch):
                continue
            if (
                fits
                and batch.schema.equals(result, check_metadata=True)
                and not any(batch.column(index).null_count for index in required)
            ):
                yield batch
                rows += len(batch)
                continue
            for piece in pieces(batch, repeated):
                yield pa.RecordBatch.from_arrays(caster.batch(piece, targets, rows), schema=result)
                rows += len(piece)

    return pa.RecordBatchReader.from_batches(result, batches())


def _without_spare_columns(reader: pa.RecordBatchReader, schema: Schema) -> pa.RecordBatchReader:
    """Folders such as `year=2024` often only repeat a column, so a table need not have theirs."""
    fields = list(reader.schema)
    matched = pair_up(schema.column_names, reader.schema.names)
    spare = [
        f.name for f, at in zip(fields, matched, strict=True) if at is None and is_folder_column(f)
    ]
    if not spare:
        return reader
    listed = ", ".join(f"{name}=..." for name in spare)
    message = f"the folders {listed} match no column; pass evolve=True to keep their values"
    warnings.warn(message, FloebergWarning, stacklevel=2)
    kept = pa.schema(field for field in fields if field.name not in spare)
    return pa.RecordBatchReader.from_batches(kept, (batch.select(kept.names) for batch in reader))


def cast_column(
    array: pa.Array | pa.ChunkedArray, field: Field, *, truncate_nanoseconds: bool = False
) -> pa.Array:
    """The same values in the Arrow type of `field`. Raises `SchemaError` if one would change."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    return Caster(truncate_nanoseconds).column(array, target_of(field))


def pieces(batch: pa.RecordBatch, repeated: int) -> Iterator[pa.RecordBatch]:
    """Slices small enough to convert in bounded memory, and for 32-bit offsets.

    `repeated` is the size in bytes of the constants that each row, or list element, may be given.
    """
    size = batch.get_total_buffer_size()
    if size > _BATCH_BYTES:  # it may be a small slice of large buffers
        with suppress(pa.ArrowException):  # Arrow cannot measure a slice of every type
            size = batch.nbytes
    count = size // _BATCH_BYTES + 1
    step = max(-(-len(batch) // count), 1)
    for start in range(0, len(batch), step):
        yield from _halved(batch.slice(start, step), repeated)


def _halved(batch: pa.RecordBatch, repeated: int) -> Iterator[pa.RecordBatch]:
    """Halves `batch` until the constants that it may be given fit."""
    rows = len(batch)
    if (
        repeated
        and rows > 1
        and repeated * max(map(_most_values, batch.columns), default=rows) > REPEATED_BYTES
    ):
        yield from _halved(batch.slice(0, rows // 2), repeated)
        yield from _halved(batch.slice(rows // 2), repeated)
    else:
        yield batch


def _most_values(values: pa.Array) -> int:
    """The most values that any field inside `values` has."""
    if pa.types.is_map(values.type):
        values = as_entries(values)
    if pa.types.is_struct(values.type):
        return max(map(_most_values, values.flatten()), default=len(values))
    if is_list(values.type):
        return max(len(values), _most_values(values.flatten()))
    return len(values)
