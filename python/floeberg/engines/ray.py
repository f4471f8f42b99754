"""Spreads reads, writes and other work over a Ray cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import ray
from ray.data import Dataset, Datasink, Datasource, ReadTask
from ray.data.block import BlockAccessor, BlockMetadata
from ray.exceptions import RayError, RayTaskError

from floeberg.engines.provider import empty_table
from floeberg.errors import FloebergError
from floeberg.scan.split import ScanSplit

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_INFLATION = 4
"""About how many times larger rows are in memory than in Parquet."""
_BLOCK_BYTES = 32 << 20
_TASK_BYTES = 64 << 20
_CANCEL_SECONDS = 30


def task_count(size: int) -> int:
    """How many tasks should read `size` bytes of files, so that every core is busy and each task is
    short. This starts Ray if it is not running."""
    if not ray.is_initialized():
        ray.init()
    return max(2 * int(ray.cluster_resources().get("CPU", 0)), size // _TASK_BYTES + 1)


def read(splits: Sequence[ScanSplit], schema: pa.Schema) -> Dataset:
    """A lazy dataset with one read task for each split."""
    datasource = _SplitsDatasource(splits, schema)
    return ray.data.read_datasource(datasource, override_num_blocks=max(len(splits), 1))


def write(
    dataset: Dataset, write_rows: Callable[[Iterable[pa.Table]], _Result], task_bytes: int
) -> list[_Result]:
    """Call `write_rows` in tasks that each get about `task_bytes` of the dataset.

    Returns one result for each task. If Ray retried a task, that is the result of the attempt that
    Ray accepted.
    """
    sink = _Sink(write_rows, task_bytes)
    with _unwrapping_errors():
        dataset.write_datasink(sink)
    return sink.results


def each(
    work: Callable[[_Item], _Result],
    items: Sequence[_Item],
    keep: Callable[[int, _Result], None],
    proceed: Callable[[], None] = lambda: None,
) -> None:
    """Run `work` on each item, in a task of its own.

    `keep` is called with the index and the result of each item that finishes, even if another item
    fails. Until one does, `proceed` is called after it. Ray runs a task again if its worker dies.
    """
    remote = ray.remote(_apply)
    waiting = {remote.remote(work, item): number for number, item in enumerate(items)}
    try:
        with _unwrapping_errors():
            while waiting:
                [task], _ = ray.wait([*waiting])
                keep(waiting.pop(task), ray.get(task))
                proceed()
    finally:
        for task in waiting:
            ray.cancel(task)
        for task, number in waiting.items():
            with suppress(RayError):
                keep(number, ray.get(task, timeout=_CANCEL_SECONDS))


def _apply(work: Any, item: Any) -> Any:
    return work(item)


@contextmanager
def _unwrapping_errors() -> Iterator[None]:
    """Raise a floeberg error from a task as itself, without Ray's wrapper."""
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, FloebergError):
            raise error.cause from error
        raise


class _SplitsDatasource(Datasource):  # type: ignore[misc]
    def __init__(self, splits: Sequence[ScanSplit], schema: pa.Schema) -> None:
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
        return tasks or [task(partial(list, [empty_table(self._schema)]), 0, 0)]


def _blocks(split: ScanSplit) -> Iterator[pa.Table]:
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
        return _TaskResult(self._write_rows(table for table in tables if len(table)))

    def on_write_complete(self, write_result: Any) -> None:
        self.results = [result.value for result in write_result.write_returns]


class _TaskResult:
    """Ray puts a task's result in a pandas frame, which would unpack anything with a length."""

    def __init__(self, value: Any) -> None:
        self.value = value
