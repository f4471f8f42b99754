"""Streams of batches into a table's schema."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from floeberg.errors import FloebergWarning
from floeberg.ingest.cast import Caster, sources
from floeberg.ingest.folders import is_folder_column
from floeberg.ingest.target import Target, pair_up, target_of, targets_of
from floeberg.schema import Field, Schema

_BATCH_BYTES = 256 << 20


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
            for piece in pieces(batch):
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


def pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Slices small enough to convert in bounded memory, and for 32-bit offsets."""
    size = batch.get_total_buffer_size()
    if size > _BATCH_BYTES:  # it may be a small slice of large buffers
        with suppress(pa.ArrowException):  # Arrow cannot measure a slice of every type
            size = batch.nbytes
    count = size // _BATCH_BYTES + 1
    step = max(-(-len(batch) // count), 1)
    return (batch.slice(start, step) for start in range(0, len(batch), step))
