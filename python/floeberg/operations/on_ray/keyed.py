"""Joins a dataset with a table by key, for an upsert or a merge.

Only the source's rows and hashes of the table's keys cross the network. The rounds of tasks are:

1. The source is divided into *buckets* by the hash of its key, so that equal keys meet.
2. Each bucket is *settled*: its repeated keys are refused, or the latest row of each is chosen.
3. Each group of the table's files sends the hashes of its keys to their buckets, and each bucket
   answers with its rows that have one of them. A hash can only make a row go somewhere in vain.
4. Each group is changed with those rows, as one process would do it. It tells the buckets which of
   their rows matched.
5. Each bucket inserts its other rows.

A small source is a single bucket, which every group reads, so it needs neither round 1 nor 3. Nor
does a merge without a key, in which every group must see every row.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from floeberg import _native
from floeberg.engines import ray
from floeberg.filters import FALSE, Expression, all_of, any_of
from floeberg.operations.keys import among, in_range_of, values_at
from floeberg.operations.on_ray.groups import Changes, GroupChange, groups_of
from floeberg.operations.on_ray.job import Job
from floeberg.operations.on_ray.shuffle import Keyed, Round, Rows, split_by
from floeberg.operations.on_ray.write import write_rows
from floeberg.spec.schema import Schema

if TYPE_CHECKING:
    from floeberg.load import ReadOptions
    from floeberg.operations.assignments import FieldPath

_ROW = "\0row"
"""A column that identifies a source row: the number of its bucket, followed by its index in it."""
_ROW_BITS = 36
_UNORDERED = ("float", "double", "geometry", "geography", "unknown", "variant")
"""Keys of these types prune no files. For floats, that is because of NaN."""


@dataclass(frozen=True)
class KeyColumn:
    """A column of the source, and the table's column that equals it in all rows that match."""

    source: Sequence[str]
    stored: FieldPath | None
    """None if the two can be equal without having the same hash."""
    nulls_match: bool

    def values(self, rows: pa.Table) -> pa.Array:
        """The source's values in the table's type. One that does not fit matches no row anyway."""
        values = values_at(rows, self.source)
        kind = Schema(self.stored[-1:]).as_arrow().types[0] if self.stored else values.type
        return values if values.type == kind else values.cast(kind, safe=False)

    def filter(self, rows: pa.Table, is_listed: bool) -> Iterator[Expression]:
        """A filter that passes the stored rows with the source's values, if there is one."""
        kind = self.stored[-1].field_type if self.stored else None
        if self.stored and isinstance(kind, str) and not kind.startswith(_UNORDERED):
            path = tuple(field.name for field in self.stored)
            yield (among if is_listed else in_range_of)(path, self.values(rows), self.nulls_match)


@dataclass(frozen=True)
class KeyedChange(ABC):
    """What the tasks of an upsert or a merge do with their rows.

    Attributes:
        job: The job that they belong to.
        columns: The dataset's columns.
        options: How to read its blocks.
        keys: The key. Either all of its columns have `stored`, or none has.
        inserts: Whether anything is done with the source rows that match none.
        changes_unmatched: Whether anything is done with the table's rows that match none.
    """

    job: Job
    columns: pa.Schema
    options: ReadOptions
    keys: Sequence[KeyColumn]
    inserts: bool
    changes_unmatched: bool

    @abstractmethod
    def read(self, block: pa.Table) -> pa.Table:
        """Convert a block to the rows that the other methods take."""

    @abstractmethod
    def settle(self, rows: pa.Table) -> pa.Table:
        """Return the rows to use. No other call gets a row with one of their keys."""

    @abstractmethod
    def change(self, group: bytes, rows: Iterable[pa.Table]) -> tuple[GroupChange, pa.BooleanArray]:
        """Change a group of files, and tell which of the rows matched none of theirs."""

    @abstractmethod
    def inserted(self, rows: pa.Table) -> Iterable[pa.RecordBatch]:
        """The table's new rows, for source rows that matched none."""


class Source:
    """A dataset in settled buckets.

    Attributes:
        filter: A filter that passes every stored row with one of its keys.
    """

    def __init__(self, change: KeyedChange, dataset: Any) -> None:
        self._change, self._task_bytes = change, change.job.task_bytes
        self._is_hashed = any(key.stored for key in change.keys)
        (blocks, size), filters = ray.blocks(dataset), list[Expression]()
        self._count = ray.task_count(size, self._task_bytes) if size > self._task_bytes // 4 else 1
        if self._count == 1 or not change.keys:
            parts = [blocks] if self._count == 1 else [[block] for block in blocks]
            settled = Round(partial(_settle_blocks, change), parts, filters.append)
            self._buckets = dict(enumerate(settled.by_sender()))
        else:
            sent = Round(partial(_to_buckets, change, self._count), blocks, filters.append)
            buckets = sent.by_key(self._task_bytes)
            settled = Round(partial(_settle_bucket, change), [*buckets.values()])
            self._buckets = dict(zip(buckets, settled.by_sender(), strict=True))
        self.filter = any_of(filters)

    def apply(self, plan: _native.Plan) -> tuple[Changes, _native.Files]:
        """Change the plan's files, and write the rows to insert."""
        change, changes = self._change, Changes(self._change.job, plan)
        groups = groups_of(change.job, plan)
        if self._is_hashed and self._count > 1:
            routed = self._route(groups)
            given: list[Iterable[pa.Table]] = [routed.get(n, ()) for n in range(len(groups))]
        else:
            given = [_Numbered(self._buckets) if self._buckets else ()] * len(groups)
        work = [
            pair for pair in zip(groups, given, strict=True) if pair[1] or change.changes_unmatched
        ]
        changed = Round(partial(_change_group, change), work, changes.add)
        if not change.inserts:
            return changes, _native.Files()
        matched = changed.by_key(self._task_bytes)
        items = [(rows, matched.get(number, ())) for number, rows in self._buckets.items()]
        return changes, write_rows(change.job, partial(_inserted, change), items)

    def may_match(self, plan: _native.Plan) -> bool:
        """Whether a row of the plan has the hash of one of the keys. If not, none can match."""
        if not self._is_hashed:
            return bool(self._buckets)
        self._change.job.check_connected()
        work = partial(_shares_key, self._change, groups_of(self._change.job, plan))
        found: dict[int, bool] = {}
        ray.each(work, [*self._buckets.values()], found.__setitem__)
        return any(found.values())

    def _route(self, groups: Sequence[bytes]) -> dict[int, Rows]:
        """The source rows for each group that needs any, by the group's number."""
        asked = Round(partial(_ask_buckets, self._change, self._count), groups)
        hashes = asked.by_key(self._task_bytes)
        items = [(n, rows, hashes[n]) for n, rows in self._buckets.items() if n in hashes]
        return Round(partial(_answer_groups, self._change), items).by_key(self._task_bytes)


@dataclass(frozen=True)
class _Numbered:
    """The rows of some buckets, with the column `_ROW`."""

    buckets: dict[int, Rows]

    def __iter__(self) -> Iterator[pa.Table]:
        for number, (rows,) in self.buckets.items():
            first = number << _ROW_BITS
            yield rows.append_column(_ROW, pa.arange(first, first + len(rows)))


def concatenated(tables: Iterable[pa.Table]) -> pa.Table:
    """Join rows, of which only some may have a column."""
    return pa.concat_tables(tables, promote_options="default")


def _hashes(change: KeyedChange, rows: pa.Table) -> pa.UInt64Array:
    return _native.hash_rows([key.values(rows) for key in change.keys])


def _stored_hashes(change: KeyedChange, group: bytes) -> pa.UInt64Array:
    """The distinct hashes of the keys in a group of files."""
    state = change.job.state
    paths = [[field.name for field in key.stored or ()] for key in change.keys]
    places = sorted({state.metadata.schema().column_names.index(path[0]) for path in paths})
    tables = map(pa.table, state.files.restore(group).read_with_addresses(places))
    hashes = [_native.hash_rows([values_at(rows, path) for path in paths]) for rows in tables]
    return pa.chunked_array(hashes, pa.uint64()).unique()


def _bucket_numbers(hashes: pa.UInt64Array, count: int) -> pa.UInt64Array:
    """Scale the upper half of each hash to a number below `count`."""
    half, factor = pa.scalar(32, pa.uint64()), pa.scalar(count, pa.uint64())
    return pc.shift_right(pc.multiply(pc.shift_right(hashes, half), factor), half)


def _key_filter(change: KeyedChange, rows: pa.Table, is_listed: bool) -> Expression:
    return all_of(term for key in change.keys for term in key.filter(rows, is_listed))


def _settle_blocks(change: KeyedChange, blocks: Sequence[object]) -> tuple[Expression, Keyed]:
    if not (tables := [change.read(block) for block in map(ray.as_table, blocks) if len(block)]):
        return FALSE, ()
    rows = change.settle(concatenated(tables))
    return _key_filter(change, rows, is_listed=True), [(0, rows)]


def _to_buckets(change: KeyedChange, count: int, given: object) -> tuple[Expression, Keyed]:
    if not len(block := ray.as_table(given)):
        return FALSE, ()
    rows = change.read(block)
    numbers = _bucket_numbers(_hashes(change, rows), count)
    return _key_filter(change, rows, is_listed=False), split_by(numbers, rows)


def _settle_bucket(change: KeyedChange, rows: Rows) -> tuple[None, Keyed]:
    return None, [(0, change.settle(concatenated(rows)))]


def _ask_buckets(change: KeyedChange, count: int, group: bytes) -> tuple[None, Keyed]:
    hashes = _stored_hashes(change, group)
    return None, split_by(_bucket_numbers(hashes, count), pa.table({"hash": hashes}))


def _answer_groups(change: KeyedChange, item: tuple[int, Rows, Rows]) -> tuple[None, Keyed]:
    number, bucket, asked = item
    [rows] = _Numbered({number: bucket})
    own = pa.table({"hash": _hashes(change, rows), "index": pa.arange(0, len(rows))})

    def answers() -> Keyed:
        for wanted in _in_chunks(asked, max(len(rows), 1 << 16)):
            pairs = wanted.join(own, "hash", join_type="inner").sort_by("index")
            yield from split_by(pairs["group"].combine_chunks(), rows.take(pairs["index"]))

    return None, answers()


def _in_chunks(asked: Rows, size: int) -> Iterator[pa.Table]:
    """The hashes that groups have sent, each with its group, about `size` at a time."""
    held, count = list[pa.Table](), 0
    for group, hashes in asked.pieces():
        held.append(hashes.append_column("group", pa.repeat(group, len(hashes))))
        if (count := count + len(hashes)) >= size:
            yield pa.concat_tables(held)
            held, count = [], 0
    if held:
        yield pa.concat_tables(held)


def _change_group(
    change: KeyedChange, item: tuple[bytes, Iterable[pa.Table]]
) -> tuple[GroupChange, Keyed]:
    (group, given), seen = item, list[pa.Array]()

    def source_rows() -> Iterator[pa.Table]:
        for rows in given:
            seen.extend(rows[_ROW].chunks)
            yield rows.drop_columns(_ROW)

    changed, is_unmatched = change.change(group, source_rows())
    if not change.inserts:
        return changed, ()
    matched = pa.chunked_array(seen, pa.int64()).combine_chunks().filter(pc.invert(is_unmatched))
    indices = pa.table({"index": pc.bit_wise_and(matched, (1 << _ROW_BITS) - 1)})
    return changed, split_by(pc.shift_right(matched, _ROW_BITS), indices)


def _inserted(
    change: KeyedChange, item: tuple[Rows, Iterable[pa.Table]]
) -> Iterable[pa.RecordBatch]:
    ([rows], matched), numbers = item, _native.RowSet()
    for indices in matched:
        numbers.add(indices["index"].combine_chunks())
    unmatched = rows.filter(numbers.lacks(0, len(rows)))
    return change.inserted(unmatched) if len(unmatched) else ()


def _shares_key(change: KeyedChange, groups: Sequence[bytes], bucket: Rows) -> bool:
    [rows] = bucket
    own = _hashes(change, rows)
    return any(pc.is_in(_stored_hashes(change, group), own).true_count for group in groups)
