"""Spreads reads, writes and other work over a Ray cluster."""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa
import ray
from ray.data import Dataset, Datasink, Datasource, ReadTask
from ray.data.block import BlockAccessor, BlockMetadata
from ray.data.context import ShuffleStrategy
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from floeberg.engines.provider import empty_table
from floeberg.errors import FloebergError
from floeberg.scan.split import ScanSplit

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
Stored: TypeAlias = Any
"""A reference to a value in Ray's object store. In the item of a task, it arrives as that value."""

_INFLATION = 4
"""About how many times larger rows are in memory than in Parquet."""
_BLOCK_BYTES = 32 << 20
_TASK_BYTES = 64 << 20
_CANCEL_SECONDS = 30


def task_count(size: int, task_bytes: int = _TASK_BYTES) -> int:
    """How many tasks should share `size` bytes, so that every core is busy and none gets more than
    `task_bytes`. This starts Ray if it is not running."""
    _connect()
    return max(2 * int(ray.cluster_resources().get("CPU", 0)), size // task_bytes + 1)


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
    remote, shared = ray.remote(_apply), ray.put(work)
    _collect([remote.remote(shared, *_with_inputs(item)) for item in items], keep, proceed)


def each_stored(
    work: Callable[[_Item], tuple[_Result, object]],
    items: Sequence[_Item],
    keep: Callable[[int, _Result], None],
) -> list[Stored]:
    """Like `each`, but `work` also returns a second value, which stays in the cluster."""
    remote, shared = ray.remote(_apply).options(num_returns=2), ray.put(work)
    tasks = [remote.remote(shared, *_with_inputs(item)) for item in items]
    try:
        _collect([result for result, _ in tasks], keep, lambda: None)
    except Exception:
        for result, stored in tasks:  # Ray logs each error that nobody has fetched.
            try:
                ray.get(result, timeout=0)
            except RayError:
                with suppress(RayError):
                    ray.get(stored, timeout=0)
        raise
    return [stored for _, stored in tasks]


def connection() -> str | None:
    """Identifies this process's connection to Ray, if it has one. References end with it."""
    return str(ray.get_runtime_context().get_worker_id()) if ray.is_initialized() else None


def put(value: object) -> Stored:
    return ray.put(value)


def get(stored: Stored) -> Any:
    return ray.get(stored)


def materialized(dataset: Dataset) -> Dataset:
    """Compute a dataset, unless that has been done. Its blocks stay in the cluster."""
    with _unwrapping_errors():
        return dataset.materialize()


def blocks(dataset: Dataset) -> tuple[list[Stored], int]:
    """Compute a dataset, and return its blocks and their size."""
    dataset = materialized(dataset)
    return dataset.to_arrow_refs(), dataset.size_bytes() or 0


def as_table(block: Any) -> pa.Table:
    """A dataset's block, which may be a pandas frame."""
    return BlockAccessor.for_block(block).to_arrow()


def sort(tables: list[Stored], column: str, boundaries: list[int]) -> list[Stored]:
    """Shuffle tables into new ones that are sorted by a column, and start at its `boundaries`."""
    dataset = ray.data.from_arrow_refs(tables)
    if dataset.context.shuffle_strategy != ShuffleStrategy.SORT_SHUFFLE_PUSH_BASED:
        # The default strategy's tasks wait for their inputs, which `_with_inputs` argues against.
        dataset.context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED
    return blocks(dataset.sort(column, boundaries=boundaries))[0]


class Inbox:
    """A list that tasks add to until the driver closes it. It outlives the tasks' workers."""

    def __init__(self) -> None:
        class Items:  # A local class is sent whole, so its process need not import Ray Data.
            def __init__(self) -> None:
                self.items: list[str] = []
                self.is_open = True

            def add(self, items: list[str]) -> bool:
                self.items += items
                return self.is_open

            def close(self) -> list[str]:
                self.is_open = False
                return self.items

        _connect()
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._actor = ray.remote(Items).options(num_cpus=0, scheduling_strategy=here).remote()

    def add(self, items: list[str]) -> bool:
        """Returns whether they came in time."""
        return bool(ray.get(self._actor.add.remote(items)))

    def close(self) -> list[str]:
        """Return all that was added, and end the process that kept it."""
        try:
            return [*ray.get(self._actor.close.remote())]
        finally:
            ray.kill(self._actor)


def _collect(
    tasks: Sequence[Stored], keep: Callable[[int, Any], None], proceed: Callable[[], None]
) -> None:
    waiting = {task: number for number, task in enumerate(tasks)}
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


def _connect() -> None:
    if not ray.is_initialized():
        ray.init()


def _with_inputs(item: object) -> list[object]:
    """The pickle of an item, followed by the references that it holds.

    As arguments of a task, they are fetched before it starts. A task that waited for one itself
    would keep its core, and such tasks can leave none to compute lost values again.
    """
    inputs: list[Stored] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            if not isinstance(value, ray.ObjectRef):
                return None
            inputs.append(value)
            return len(inputs) - 1

    Pickler(pickled := io.BytesIO()).dump(item)
    return [pickled.getvalue(), *inputs]


def _apply(work: Any, pickled: bytes, *inputs: object) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> object:
            return inputs[number]

    return work(Unpickler(io.BytesIO(pickled)).load())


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
        return _TaskResult(self._write_rows(map(as_table, blocks)))

    def on_write_complete(self, write_result: Any) -> None:
        self.results = [result.value for result in write_result.write_returns]


class _TaskResult:
    """Ray puts a task's result in a pandas frame, which would unpack anything with a length."""

    def __init__(self, value: Any) -> None:
        self.value = value
