"""Writes new rows on the workers, so that each partition gets files of the target size."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from floeberg import _native, convert, load
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit
from floeberg.engines import ray
from floeberg.filters import TRUE, Expression, to_steps
from floeberg.operations.data_files import joined, new_files
from floeberg.operations.keys import values_at
from floeberg.operations.on_ray.job import Job, job_of
from floeberg.operations.on_ray.shuffle import Keyed, Round, split_by
from floeberg.spec.properties import TARGET_FILE_SIZE

if TYPE_CHECKING:
    from floeberg.load import ReadOptions

_Item = TypeVar("_Item")

_STREAMED_BYTES = 256 << 20
"""Without partitions, a task writes up to this many bytes of the dataset as they arrive."""
_SHARE_BYTES = 1 << 30
"""With partitions, it writes up to about this many compressed bytes, or a few files' worth."""
_PARTITION_KEYS = 1 << 14
"""Partitions are hashed to this many keys. Two that share one are just written by the same task."""


def write_dataset(
    pending: PendingCommit, dataset: Any, options: ReadOptions, within: Expression
) -> _native.Files:
    """Write a dataset to files that `pending` owns. Each row must match `within`."""
    metadata = pending.state.metadata
    with job_of(pending) as job:
        conformed = partial(_conformed, job, options)
        if metadata.spec().is_unpartitioned():
            size = min(TARGET_FILE_SIZE.of(metadata), _STREAMED_BYTES)
            return joined(ray.write(dataset, partial(_write, job, within, conformed), size))
        return write_rows(job, partial(_of_block, conformed), ray.blocks(dataset)[0], within)


def write_rows(
    job: Job,
    rows_of: Callable[[_Item], Iterable[pa.RecordBatch]],
    items: Sequence[_Item],
    within: Expression = TRUE,
) -> _native.Files:
    """Write the rows that `rows_of` gives for each item, which must have the table's schema."""
    metadata, parts = job.state.metadata, dict[int, _native.Files]()
    if metadata.spec().is_unpartitioned() or len(items) < 2:
        ray.each(partial(_write, job, within, rows_of), items, parts.__setitem__)
    else:
        sent = Round(partial(_by_partition, job, rows_of), items)
        share = sent.size // ray.task_count(sent.size, _SHARE_BYTES) + 1
        # Each part of a partition ends in a file below the target size, so it should fill others.
        shares = sent.in_shares(share, 2 * TARGET_FILE_SIZE.of(metadata), job.task_bytes)
        ray.each(partial(_write, job, within, batches_of), shares, parts.__setitem__)
    return joined([parts[number] for number in sorted(parts)])


def _conformed(
    job: Job, options: ReadOptions, blocks: Iterable[pa.Table]
) -> Iterator[pa.RecordBatch]:
    schema, truncate = job.state.metadata.schema(), bool(options.get("truncate_nanoseconds"))
    for block in filter(len, blocks):
        reader = load.open_input(block, schema=schema, **options)
        yield from convert.conform(reader, schema, truncate_nanoseconds=truncate)


def _of_block(
    rows_of: Callable[[Iterable[pa.Table]], Iterable[pa.RecordBatch]], block: object
) -> Iterable[pa.RecordBatch]:
    return rows_of([ray.as_table(block)])


def batches_of(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    return (batch for table in tables for batch in table.to_batches())


def _write(
    job: Job, within: Expression, rows_of: Callable[[_Item], Iterable[pa.RecordBatch]], item: _Item
) -> _native.Files:
    state = job.state
    bound = state.files.filter(to_steps(within), case_sensitive=True)
    with new_files(state, within=bound) as writer:
        for batch in rows_of(item):
            writer.write(batch)
        return job.own(writer.finish())


def _by_partition(
    job: Job, rows_of: Callable[[_Item], Iterable[pa.RecordBatch]], item: _Item
) -> tuple[None, Keyed]:
    if not (batches := [*rows_of(item)]):
        return None, ()
    rows = pa.Table.from_batches(batches)
    hashes = _native.hash_rows([*_partition_values(job.state, rows)])
    return None, split_by(
        pc.bit_wise_and(hashes, pa.scalar(_PARTITION_KEYS - 1, hashes.type)), rows
    )


def _partition_values(state: TableState, rows: pa.Table) -> Iterator[pa.Array]:
    for field in state.metadata.spec().fields:
        if field.transform != "void" and field.source_id is not None:
            path = state.metadata.schema().find_path(field.source_id)
            values = values_at(rows, [step.name for step in path])
            yield _native.transform(field.transform, str(path[-1].field_type), values)
