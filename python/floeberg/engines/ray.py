"""Ray Data as the way to spread reads, writes and other work over a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import pyarrow as pa
import ray
from ray.data import Dataset, Datasink, Datasource, ReadTask
from ray.data.block import BlockAccessor, BlockMetadata
from ray.exceptions import RayError, RayTaskError

from floeberg.engines.source import no_rows
from floeberg.errors import FloebergError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_INFLATION = 4
"""About how many times larger rows are in memory than in Parquet."""
_BLOCK_BYTES = 32 << 20
_TASK_BYTES = 64 << 20
_CANCEL_SECONDS = 30


class Split(Protocol):
    @property
    def size_in_bytes(self) -> int: ...

    @property
    def record_count(self) -> int | None: ...

    def to_arrow_batch_reader(self) -> pa.RecordBatchReader: ...


def task_count(size: int) -> int:
    """For files of this size: enough to keep every core busy, and to keep each task short."""
    if not ray.is_initialized():
        ray.init()
    return max(2 * int(ray.cluster_resources().get("CPU", 0)), size // _TASK_BYTES + 1)


def read(splits: Sequence[Split], schema: pa.Schema) -> Dataset:
    source = _Splits(splits, schema)
    return ray.data.read_datasource(source, override_num_blocks=max(len(splits), 1))


def write(
    dataset: Dataset, write_rows: Callable[[Iterable[pa.Table]], _Result], task_bytes: int
) -> list[_Result]:
    """One result for each task, from the one attempt at it that Ray accepted."""
    sink = _Sink(write_rows, task_bytes)
    with _own_errors():
        dataset.write_datasink(sink)
    return sink.results


def each(
    work: Callable[[_Item], _Result], items: Sequence[_Item], keep: Callable[[int, _Result], None]
) -> None:
    """`keep` is given the number and result of each item that finishes, even if another fails.

    A task whose worker dies is run again.
    """
    remote = ray.remote(_apply)
    waiting = {remote.remote(work, item): number for number, item in enumerate(items)}
    try:
        with _own_errors():
            while waiting:
                [task], _ = ray.wait([*waiting])
                keep(waiting.pop(task), ray.get(task))
    finally:
        for task in waiting:
            ray.cancel(task)
        for task, number in waiting.items():
            with suppress(RayError):
                keep(number, ray.get(task, timeout=_CANCEL_SECONDS))


def _apply(work: Any, item: Any) -> Any:
    return work(item)


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, FloebergError):
            raise error.cause from error
        raise


class _Splits(Datasource):  # type: ignore[misc]
    def __init__(self, splits: Sequence[Split], schema: pa.Schema) -> None:
        super().__init__()
        self._splits = splits
        self._schema = schema

    def get_name(self) -> str:
        return "Iceberg"

    def estimate_inmemory_data_size(self) -> int:
        return sum(split.size_in_bytes for split in self._splits) * _INFLATION

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ReadTask]:
        def task(read: Callable[[], Iterable[pa.Table]], rows: int | None, size: int) -> ReadTask:
            metadata = BlockMetadata(num_rows=rows, size_bytes=size, exec_stats=None)
            return ReadTask(read, metadata, self._schema, per_task_row_limit)

        tasks = [
            task(partial(_blocks, split), split.record_count, split.size_in_bytes * _INFLATION)
            for split in self._splits
        ]
        return tasks or [task(partial(list, [no_rows(self._schema)]), 0, 0)]


def _blocks(split: Split) -> Iterator[pa.Table]:
    reader = split.to_arrow_batch_reader()
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in reader:
        if size >= _BLOCK_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
        held.append(batch)
        size += batch.nbytes
    yield pa.Table.from_batches(held, reader.schema)


class _Sink(Datasink):  # type: ignore[misc]
    def __init__(self, write_rows: Callable[[Iterable[pa.Table]], Any], task_bytes: int) -> None:
        self._write_rows = write_rows
        self._task_bytes = task_bytes
        self.results: list[Any] = []

    def get_name(self) -> str:
        return "Iceberg"

    @property
    def min_bytes_per_write(self) -> int:
        return self._task_bytes

    def write(self, blocks: Iterable[Any], ctx: Any) -> Any:
        tables = (BlockAccessor.for_block(block).to_arrow() for block in blocks)
        return _Returned(self._write_rows(table for table in tables if len(table)))

    def on_write_complete(self, write_result: Any) -> None:
        self.results = [returned.value for returned in write_result.write_returns]


class _Returned:
    """Ray puts a task's result in a pandas frame, which would unpack whatever has a length."""

    def __init__(self, value: Any) -> None:
        self.value = value
