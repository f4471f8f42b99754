"""Writes of Ray datasets, on a stand-in for the cluster, beside the same writes in one process."""

import datetime as dt
import os
import random
import uuid
from collections import Counter
from decimal import Decimal
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import floeberg as fb
from floeberg.operations.merge.change import MergeResult
from floeberg.operations.upsert import UpsertResult
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.ray_stand_in import Cluster, Dataset, in_blocks
from tests.support.tables import (
    KINDS,
    assert_tidy,
    every_kind,
    files_under,
    lineage_of,
    pairs,
    settings_of,
    values_of,
)

SMALL_TASKS = {"floeberg.write.buffer-bytes": 4000}
LARGE = 1 << 40
"""A size with which a dataset is divided into buckets."""
sizes = pytest.mark.parametrize("size", [1, LARGE], ids=["broadcast", "routed"])


@pytest.fixture(autouse=True)
def cluster(monkeypatch):
    return Cluster(monkeypatch, random.Random(0))


def table_of(catalog, *files, properties=None, **layout):
    for rows in files:
        table = catalog.write("db.t", rows, properties=SMALL_TASKS | (properties or {}), **layout)
    return table


def random_rows(dice, ids):
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "part": pa.array([dice.choice(["a", "b", None]) for _ in ids], pa.string()),
            "n": pa.array([dice.randrange(4) for _ in ids], pa.int64()),
        }
    )


def random_change(dice):
    """Rows, and a function that writes them to a table."""
    ids = dice.sample([None, *range(150)], dice.choice([0, 1, 40, 100]))
    rows, kind = random_rows(dice, ids), dice.choice(["upsert", "merge", "merge", "overwrite"])
    if kind == "upsert":
        flags = dice.choice([(True, True), (True, True), (True, False), (False, True)])
        keys = dice.choice(["id", ["id", "part"]])
        rows = rows.drop_columns(dice.choice([[], ["n"]]))
        return rows, lambda table, df: table.upsert(df, keys, *flags)
    if kind == "overwrite":
        text, test = dice.choice(
            [("n < 2", pc.field("n") < 2), ("part = 'a'", pc.field("part") == "a")]
        )
        return rows.filter(test), lambda table, df: table.overwrite(df, text).rows_deleted
    condition, has_key = dice.choice(
        [
            ("t.id = s.id", True),
            ("t.id IS NOT DISTINCT FROM s.id AND t.n <> s.n", True),
            ("t.id + 1 = s.id", False),
        ]
    )
    latest_by = "n" if has_key and dice.random() < 0.4 else None
    if latest_by:
        later = random_rows(dice, [key for key in ids[::2] if key is not None])
        rows = pa.concat_tables([later.set_column(2, "n", pc.add(later["n"], 4)), rows])
    clauses = [
        lambda merge: merge.when_matched_delete("s.n = 0"),
        lambda merge: merge.when_matched_update({"n": "t.n + s.n", "part": "s.part"}, "t.n < 3"),
        lambda merge: merge.when_not_matched_insert_all("s.n > 0"),
        lambda merge: merge.when_not_matched_by_source_update({"n": 9}, "t.id < 50"),
    ]
    chosen = [clause for clause in clauses if dice.random() < 0.6] or clauses[2:3]

    def merge(table, df):
        merger = table.merge(df, condition, latest_by=latest_by)
        for clause in chosen:
            clause(merger)
        return merger.execute()

    return rows, merge


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(n, marks=pytest.mark.servers) for n in range(5, 25))]
)
def test_random_changes_give_what_one_process_gives(catalog, seed):
    dice = random.Random(seed)
    properties = settings_of(*KINDS[seed % len(KINDS)]) | SMALL_TASKS
    layout = dice.choice([None, "part", ["bucket(3, id)", "part"]])
    for first in range(0, 120, 30):
        rows = random_rows(dice, [*range(first, first + 40)])  # Some keys are stored twice.
        alone, spread = (
            catalog.write(name, rows, partition_by=layout, properties=properties)
            for name in ("db.alone", "db.spread")
        )
    for _ in range(5):
        rows, write = random_change(dice)
        dataset = in_blocks(rows, dice.choice([1, 4]), size=dice.choice([1, LARGE]))
        assert write(spread, dataset) == write(alone, rows)
        assert_same_rows(spread.scan().to_arrow(), alone.scan().to_arrow())
    assert_same_rows(duckdb_rows(spread), alone.scan().to_arrow())
    assert_tidy(spread)


def test_each_partition_gets_one_file_however_many_blocks_have_its_rows(catalog, cluster):
    rows = pa.table(
        {"id": range(5000), "at": [{"day": dt.date(2024, 1, n % 9 + 1)} for n in range(5000)]}
    )
    layout = ["day(at.day)", "bucket(2, id)"]
    table = table_of(catalog, in_blocks(rows, 10), partition_by=layout)
    assert cluster.sorts == 1
    assert len(table.scan().plan_files()) == 18
    assert_same_rows(table.scan().to_arrow(), rows)
    assert_tidy(table)


@pytest.mark.parametrize("order", ["id", "part"])
def test_a_large_partition_is_shared_by_tasks_and_gets_files_of_the_target_size(catalog, order):
    dice, target = random.Random(0), 100_000
    parts = [0 if n % 10 else 1 + n % 7 for n in range(40_000)]
    rows = pa.table({"id": range(40_000), "part": parts, "b": [dice.randbytes(50) for _ in parts]})
    properties = {"write.target-file-size-bytes": target, "floeberg.write.buffer-bytes": 1 << 20}
    properties["write.parquet.row-group-size-bytes"] = target // 10
    blocks = in_blocks(rows.sort_by(order), 20)
    table = table_of(catalog, blocks, partition_by="part", properties=properties)
    files = [task.file for task in table.scan("part = 0").plan_files()]
    writes = {file.file_path.rpartition("/")[2].partition("-")[2] for file in files}
    assert 1 < len(writes) <= 3
    assert sum(not 0.8 < file.file_size_in_bytes / target < 1.3 for file in files) <= len(writes)
    assert len(table.scan("part > 0").plan_files()) == 7
    assert_same_rows(table.scan().to_arrow(), rows)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (pa.float64(), [float("nan"), 0.0, 1.5]),
        (pa.uuid(), [uuid.UUID(int=n).bytes for n in range(3)]),
        (pa.decimal128(9, 2), [Decimal("1.5"), Decimal(-2), None]),
        (pa.bool_(), [True, None, False]),
        (pa.binary(), [b"", b"\xff", b"a"]),
        (pa.time64("us"), [0, 1, 2]),
        (pa.timestamp("ns", "UTC"), [1, 2, 3]),
    ],
    ids=lambda kind: str(kind) if isinstance(kind, pa.DataType) else "",
)
@sizes
def test_a_key_of_any_type_finds_its_row(catalog, kind, values, size):
    def rows(count, v):
        keys = pa.array(values[:count], kind)
        return pa.table(
            {"key": pa.StructArray.from_arrays([keys], ["k"]), "k": keys, "v": [v] * count}
        )

    table = table_of(catalog, rows(2, "old"), properties={"format-version": 3})
    assert table.upsert(in_blocks(rows(3, "new"), 3, size=size), "key.k") == UpsertResult(2, 1)
    merge = table.merge(in_blocks(rows(3, "last"), 3, size=size), "t.k IS NOT DISTINCT FROM s.k")
    assert merge.when_matched_update({"v": "s.v"}).execute() == MergeResult(3)
    assert table.scan().to_arrow()["v"].to_pylist() == ["last"] * 3


@sizes
@pytest.mark.parametrize(
    "given",
    [pa.array([1, 2**40 + 2], pa.uint64()), pa.array([1.0, 2.5]), pa.array(["01", "7"])],
    ids=lambda given: str(given.type),
)
def test_a_merge_matches_a_key_of_another_type_as_sql_does(catalog, given, size):
    table = table_of(catalog, *({"id": pa.array([n], pa.int32()), "v": ["old"]} for n in (1, 2)))
    source = in_blocks(pa.table({"key": given.take([0, 1, 0]), "at": [1, 2, 3]}), 3, size=size)
    merge = table.merge(source, "t.id = s.key", latest_by="at").when_matched_update({"v": "s.at"})
    merge.when_not_matched_insert({"id": 0, "v": "'new'"}).execute()
    assert values_of(table) == {0: "new", 1: "3", 2: "old"}


@sizes
def test_a_column_that_a_block_lacks_keeps_its_values(catalog, size):
    table = table_of(catalog, pairs(1, 2), pairs(3))
    table.upsert(Dataset(pairs(1, 4, v="new"), {"id": [2, 5]}, pairs(3, v=None), size=size), "id")
    assert values_of(table) == {1: "new", 2: "old", 3: None, 4: "new", 5: None}


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_rows_keep_their_lineage(catalog, mode):
    table = table_of(catalog, pairs(1, 2), pairs(3, 4), properties=settings_of(3, mode))
    before = lineage_of(table)
    table.upsert(in_blocks(pairs(1, 5, v="new"), 2, size=LARGE), "id")
    table.merge(Dataset(pairs(3, v="new")), on="id").when_matched_update_all().execute()
    after = lineage_of(table)
    assert after == before | {1: (before[1][0], 3), 3: (before[3][0], 4), 5: (after[5][0], 3)}
    assert len({row_id for row_id, _ in after.values()}) == 5


def test_new_columns_and_a_new_table(catalog):
    first = Dataset(pairs(1), pairs(2), size=LARGE)
    table = catalog.write("db.t", first, mode="upsert", identifier_fields="id", partition_by="id")
    table.upsert(Dataset({"id": [1, 3], "a": [1, 3]}, size=LARGE), evolve=True)
    merge = table.merge(Dataset({"id": [2], "b": ["x"]}), evolve=True)
    merge.when_matched_update_all().execute()
    table.dynamic_partition_overwrite(Dataset({"id": [3], "a": [4]}, {"id": [4], "a": [5]}))
    expected = {"id": [1, 2, 3, 4], "v": ["old", "old", None, None], "a": [1, None, 4, 5]}
    assert_same_rows(table.scan().to_arrow(), expected | {"b": [None, "x", None, None]})


def merge_all(table, source):
    merge = table.merge(source, on="id").when_matched_update_all()
    return merge.when_not_matched_insert_all().execute()


WRITES = {
    "upsert": lambda table, source: table.upsert(source, "id"),
    "merge": merge_all,
    "overwrite": lambda table, source: table.overwrite(source, "id IN (1, 3, 9)"),
}
every_write = pytest.mark.parametrize("write", WRITES.values(), ids=[*WRITES])


@every_write
@every_kind
def test_a_compaction_meanwhile_is_no_conflict(catalog, write, version, mode):
    table = table_of(catalog, pairs(1, 2), pairs(3, 4), properties=settings_of(version, mode))
    with table.transaction() as changes:
        write(changes, in_blocks(pairs(1, 3, 9, v="new"), 2, size=LARGE))
        other = catalog.load_table("db.t")
        other.append(pairs(5))
        other.maintenance.compact()
    assert values_of(table) == {1: "new", 2: "old", 3: "new", 4: "old", 5: "old", 9: "new"}
    assert_tidy(table)


@every_write
@sizes
def test_a_key_that_another_writer_inserts_is_not_doubled(catalog, write, size):
    table = table_of(catalog, pairs(1, 2))
    stale, source = catalog.load_table("db.t"), in_blocks(pairs(1, 9, v="new"), 2, size=size)
    changes = table.transaction()
    write(changes, source)
    table.append(pairs(9))
    with pytest.raises(fb.CommitConflictError, match="added rows"):
        changes.commit_transaction()
    if write is not WRITES["overwrite"]:
        write(stale, source)
        assert values_of(stale) == {1: "new", 2: "old", 9: "new"}
    assert_tidy(table)


@pytest.mark.parametrize(
    ("write", "error", "message"),
    [
        (lambda t, df: t.append(df), fb.SchemaError, "required"),
        (lambda t, df: t.upsert(df, "id"), fb.SchemaError, "required"),
        (merge_all, fb.SchemaError, "required"),
        (lambda t, df: t.overwrite(df.without_v, "id < 29"), fb.InvalidArgumentError, "id is 29"),
        (lambda t, df: t.upsert(df.twice, "id"), fb.InvalidArgumentError, "two rows have id = 7$"),
        (lambda t, df: merge_all(t, df.twice), fb.InvalidArgumentError, "more than one .* id = 7"),
        (
            lambda t, df: t.merge(df, "t.nope").when_matched_delete().execute(),
            fb.QueryError,
            "nope",
        ),
    ],
)
@pytest.mark.parametrize("layout", [None, "bucket(4, id)"])
def test_a_failed_write_leaves_no_file(catalog, warehouse, layout, write, error, message):
    schema = pa.schema([("id", pa.int64()), pa.field("v", pa.string(), nullable=False)])
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", schema, partition_by=layout, properties=SMALL_TASKS)
    for first in range(0, 20, 5):
        table.append(pairs(*range(first, first + 5)))
    good = [pairs(*range(first, first + 5), v="new") for first in range(0, 30, 5)]
    dataset = Dataset(*good, {"id": [50]}, size=LARGE)
    dataset.without_v, dataset.twice = Dataset(*good), Dataset(*good, pairs(7), size=LARGE)
    before = files_under(warehouse)
    with pytest.raises(error, match=message):
        write(table, dataset)
    assert files_under(warehouse) == before


def test_a_task_that_outlives_its_write_deletes_its_own_files(catalog, cluster):
    table = table_of(catalog, pairs(1, 2))
    table.upsert(Dataset(pairs(1, v="new")), "id")
    with pytest.raises(fb.InternalError, match="had ended"):
        cluster.results[-1][0].task()
    assert_tidy(table)


def test_a_dataset_that_changes_its_order_when_computed_again_is_refused(
    catalog, cluster, monkeypatch
):
    """The numbers of the rows that matched would then stand for other rows."""
    table, dataset = table_of(catalog, pairs(1)), Dataset(pairs(1, 2, v="new"))
    each = cluster.each

    def lose_the_bucket(*arguments):
        if len(cluster.results) == 2:
            [block], [bucket] = dataset.blocks, cluster.results[0]
            block.value = block.value.take([1, 0])
            bucket.value = bucket.task()
        each(*arguments)

    monkeypatch.setattr(cluster, "each", lose_the_bucket)
    with pytest.raises(fb.InvalidArgumentError, match="another order"):
        table.upsert(dataset, "id")
    assert values_of(table.refresh()) == {1: "old"}
    assert_tidy(table)


@pytest.mark.parametrize("buffer", [4000, 1 << 30], ids=["sorted", "unsorted"])
@pytest.mark.parametrize("tasks_before", [0, 1, 2, 4, 7])
@pytest.mark.parametrize(
    "write", [lambda t, df: t.append(df), lambda t, df: t.upsert(df, "v")], ids=["append", "upsert"]
)
def test_a_block_that_changes_when_computed_again_loses_and_doubles_no_row(
    catalog, cluster, monkeypatch, write, tasks_before, buffer
):
    dice, each, sort, started = random.Random(0), cluster.each, cluster.sort, count()

    def block(first):
        ids = range(first, first + 100)
        return pa.table({"id": ids, "v": [dice.randbytes(20).hex() for _ in ids]})

    def recorded_sort(*arguments):
        parcels = sort(*arguments)
        sorts.append((parcels, arguments))
        return parcels

    def lose_a_block(work, items, keep):
        for number, item in enumerate(items):
            if cluster.results and next(started) == tasks_before:
                dataset.blocks[0].value, parcel = block(0), cluster.results[0][0]
                parcel.value = parcel.task()
                for parcels, arguments in sorts:
                    for old, new in zip(parcels, sort(*arguments), strict=True):
                        old.value = new.value
            each(work, [item], lambda _, result, number=number: keep(number, result))

    dataset, sorts = Dataset(block(0), block(100), size=LARGE), []
    layout = {"partition_by": "bucket(8, v)", "properties": {"floeberg.write.buffer-bytes": buffer}}
    table = table_of(catalog, pairs(-1), **layout)
    monkeypatch.setattr(cluster, "each", lose_a_block)
    monkeypatch.setattr(cluster, "sort", recorded_sort)
    try:
        write(table, dataset)
    except fb.InvalidArgumentError as error:
        refusal, expected = str(error), [-1]
    else:
        refusal, expected = None, [*range(-1, 200)]
    assert refusal is None or "computed it again" in refusal
    assert sorted(table.refresh().scan().to_arrow()["id"].to_pylist()) == expected
    assert_tidy(table)


@sizes
@pytest.mark.parametrize(
    ("stored", "given", "values"),
    [
        ({"id": [1], "v": ["0"]}, {"id": [1, 1], "v": [9, 10]}, "s.v"),
        ({"id": ["01"], "v": [0]}, {"id": [1, 1], "v": [1, 2]}, "s.v"),
        ({"id": [1], "v": [0.5]}, {"id": [1, 2], "v": [7, 7]}, "s.v // 2"),
        ({"id": [1], "v": [0]}, {"id": [1, 2], "v": [1.25, None]}, "round(s.v * 100)"),
        ({"id": [1], "v": [0]}, {"id": [1, 2], "v": [dt.timedelta(3)] * 2}, "day(s.v)"),
    ],
)
def test_a_merge_sees_the_types_of_the_dataset(catalog, stored, given, values, size):
    results = []
    for number, source in enumerate([pa.table(given), in_blocks(pa.table(given), 2, size=size)]):
        table = catalog.write(f"db.t{number}", stored)
        merge = table.merge(source, on="id", latest_by="v").when_matched_update({"v": values})
        merge.when_not_matched_insert({"id": "s.id", "v": values}).execute()
        results.append(table.scan().to_arrow())
    assert_same_rows(*results)


@pytest.mark.parametrize("name", ["append", "overwrite", "upsert", "merge"])
def test_evolve_widens_a_column(catalog, name):
    table = table_of(catalog, {"id": pa.array([1], pa.int32())}, identifier_fields="id")
    result = getattr(table, name)(Dataset({"id": [2**40]}), evolve=True)
    if name == "merge":
        result.when_not_matched_insert_all().execute()
    assert table.scan("id > 1").to_arrow().to_pylist() == [{"id": 2**40}]


def test_later_blocks_give_a_column_or_its_type(catalog):
    table = table_of(catalog, Dataset({"id": [1], "n": [None]}, {"id": [2], "n": [5]}))
    table.append(Dataset({"id": [3], "l": [[]]}, {"id": [4], "l": [[6]]}), evolve=True)
    table.upsert(Dataset({"id": [2]}, {"id": [3], "n": [7]}), "id")
    expected = {"id": [1, 2, 3, 4], "n": [None, 5, 7, None], "l": [None, None, [], [6]]}
    assert table.scan().to_arrow().sort_by("id").to_pydict() == expected
    with pytest.raises(fb.SchemaError, match="blocks of the dataset differ"):
        table.upsert(Dataset({"id": [1]}, {"id": ["a"]}), "id")


@pytest.mark.parametrize("other", ["append", "compact"])
def test_a_conflict_after_ray_is_shut_down_is_an_error(catalog, cluster, other):
    table = table_of(catalog, pairs(1), pairs(2))
    changes = table.transaction()
    changes.upsert(Dataset(pairs(1, 9, v="new")), "id")
    cluster.name = None
    table.append(pairs(9)) if other == "append" else table.maintenance.compact()
    with pytest.raises(fb.CommitConflictError, match="shut down"):
        changes.commit_transaction()
    assert_tidy(table)


@sizes
def test_only_the_files_that_may_hold_a_key_are_read(catalog, size):
    table = table_of(catalog, *(pairs(n, n + 1) for n in range(0, 40, 10)))
    for task in table.scan("id IN (10, 20)").plan_files():
        os.unlink(task.file.file_path.removeprefix("file://"))
    source = Dataset(pairs(0, v="a"), pairs(30, v="b"), size=size)
    assert table.upsert(source, "id") == UpsertResult(2, 0)
    assert merge_all(table, source) == MergeResult(2)


def test_rows_of_one_key_meet_whatever_their_blocks(catalog):
    table = table_of(catalog, pairs(0))
    blocks = [{"id": range(200), "v": [str(n)] * 200} for n in range(4)]
    merge = table.merge(Dataset(*blocks, size=LARGE), on="id", latest_by="v")
    assert merge.when_matched_update_all().when_not_matched_insert_all().execute() == (
        MergeResult(1, 199)
    )
    assert Counter(values_of(table).values()) == {"3": 200}
