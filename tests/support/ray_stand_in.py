"""Stands in for `floeberg.engines.ray`, so that writes on Ray can be tried in one process.

As on a cluster, work and results are pickled, tasks finish in any order, and some run twice.
`tests/engines/on_ray.py` has the tests with Ray itself.
"""

import importlib
import pickle
import sys
import weakref
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

import floeberg.engines

_INBOXES = weakref.WeakValueDictionary()


def _sent(value):
    return pickle.loads(pickle.dumps(value))


class Stored:
    """A task gets its value in its place."""

    def __init__(self, value, task=None):
        self.value, self.task = value, task

    def __reduce__(self):
        return pickle.loads, (pickle.dumps(self.value),)


def _inbox(number):
    return _INBOXES[number]


class Inbox:
    def __init__(self):
        self.items, self.is_open = [], True
        _INBOXES[id(self)] = self

    def __reduce__(self):
        return _inbox, (id(self),)

    def add(self, items):
        self.items += items
        return self.is_open

    def close(self):
        self.is_open = False
        return [*self.items]


class Dataset:
    """Some blocks. `size` is what it claims as their size."""

    def __init__(self, *blocks, size=None):
        self.blocks = [Stored(pa.table(block)) for block in blocks]
        self.size = size or sum(block.value.nbytes for block in self.blocks)
        self.base_schema = self.blocks[0].value.schema

    def schema(self):
        return self

    def map_batches(self, work, **_):
        return Dataset(*(work(block.value) for block in self.blocks))

    def take_all(self):
        return [row for block in self.blocks for row in block.value.to_pylist()]

    def iter_batches(self, **_):
        raise AssertionError("the driver reads the dataset's rows")
        yield


def in_blocks(rows, count, **options):
    edges = [len(rows) * number // count for number in range(count + 1)]
    return Dataset(*(rows.slice(start, end - start) for start, end in pairwise(edges)), **options)


class Cluster:
    """`dice` decides the order of the tasks, and which of them run twice."""

    Stored, Inbox, Dataset = Stored, Inbox, Dataset

    def __init__(self, patch, dice, repeats=0.2):
        self._dice, self._repeats = dice, repeats
        self.sorts, self.name = 0, "first"
        self.results = []
        """What each round of tasks has left in the cluster."""
        patch.setitem(sys.modules, "ray.data", self)
        patch.setitem(sys.modules, "floeberg.engines.ray", self)
        patch.setattr(floeberg.engines, "ray", self, raising=False)
        for name in ("job", "shuffle", "write", "groups", "keyed"):
            patch.setattr(
                importlib.import_module(f"floeberg.operations.on_ray.{name}"), "ray", self
            )

    def task_count(self, size, task_bytes):
        return 3

    def each(self, work, items, keep):
        for number in self._dice.sample(range(len(items)), len(items)):
            if self._dice.random() < self._repeats:
                _sent(work)(_sent(items[number]))
            keep(number, _sent(_sent(work)(_sent(items[number]))))

    def each_stored(self, work, items, keep):
        stored = [None] * len(items)

        def divide(number, both):
            stored[number] = Stored(both[1], lambda: work(_sent(items[number]))[1])
            keep(number, both[0])

        self.each(work, items, divide)
        self.results.append(stored)
        return stored

    def write(self, dataset, work, task_bytes):
        results = []
        self.each(work, [[b.value] for b in dataset.blocks], lambda _, each: results.append(each))
        return results

    def sort(self, tables, column, boundaries):
        self.sorts += 1
        rows = pa.concat_tables(table.value for table in tables).sort_by(column)
        edges = pairwise([0, *boundaries, 2**62])
        return [
            Stored(rows.filter((pc.field(column) >= low) & (pc.field(column) < high)))
            for low, high in edges
        ]

    def materialized(self, dataset):
        return dataset

    def blocks(self, dataset):
        return dataset.blocks, dataset.size

    def connection(self):
        return self.name

    def put(self, value):
        return Stored(_sent(value))

    def get(self, stored):
        return stored.value

    def as_table(self, block):
        return block
