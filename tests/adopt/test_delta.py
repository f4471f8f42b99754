"""Delta tables, against what `deltalake` reads of them."""

import datetime as dt
import json
import random
import shutil
from decimal import Decimal
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.sources import Delta, adopt, contents

VECTORS = {"delta.enableDeletionVectors": "true"}


@pytest.fixture
def delta(tmp_path):
    return Delta(tmp_path / "old lake")


def caught_up(catalog, delta, **arguments):
    table = adopt(catalog, delta.folder, **arguments)
    assert_same_rows(table.scan().to_arrow(), delta.rows())
    return table


def test_a_table_is_adopted_in_one_commit_and_left_as_it_was(catalog, delta):
    delta.write({"id": [1, 2, 3], "city": ["a", "b", "b"]}, partition_by="city")
    delta.table.delete("id = 2")
    before = contents(delta.folder)
    with pytest.warns(fb.FloebergWarning, match=r"VACUUM can delete.*rewrite_all=True"):
        table = catalog.adopt("old.t", delta.folder)
    assert_same_rows(duckdb_rows(table), {"id": [1, 3], "city": ["a", "b"]})
    assert (len(table.snapshots()), table.metadata.metadata_log) == (1, ())
    assert len(table.scan("city = 'b'").plan_files()) == len(table.scan("id = 1").plan_files()) == 1
    assert (table.format_version, table.properties["gc.enabled"]) == (2, "false")
    assert contents(delta.folder) == before
    assert adopt(catalog, delta.folder).metadata_location == table.metadata_location


def test_partition_values_come_from_the_log(catalog, delta):
    moments = [dt.datetime(1969, 12, 31, 23, 59, 59, 5), dt.datetime(2024, 3, 5), None]
    columns = {
        "text": ["a/b=c %20+é", "__HIVE_DEFAULT_PARTITION__ ", None],
        "tiny": pa.array([-128, 0, None], pa.int8()),
        "ratio": [0.1, 1e20, None],
        "price": [Decimal("1.50"), Decimal("0.00"), None],
        "paid": [True, False, None],
        "day": [dt.date(1, 1, 1), dt.date(2024, 2, 29), None],
        "local": moments,
        "instant": pa.array(moments, pa.timestamp("us", "UTC")),
    }
    delta.write(columns | {"id": [1, 2, 3]}, partition_by=[*columns])
    assert_same_rows(caught_up(catalog, delta).scan().to_arrow(), columns | {"id": [1, 2, 3]})


@pytest.mark.parametrize("mode", ["none", "name"])
def test_the_log_overrules_a_partition_value_that_the_file_stores(catalog, delta, mode):
    """Delta's Spark writer stores partition columns too, and its log has null for an empty one."""

    def store(logged, values):
        (add,) = (each for each in delta.live_files() if logged in each["partitionValues"].values())
        (name,), path = add["partitionValues"], delta.folder / unquote(add["path"])
        field = pa.field(
            name, "string", metadata={"PARQUET:field_id": "2"} if mode == "name" else {}
        )
        pq.write_table(pq.ParquetFile(path).read().append_column(field, [values]), path)

    rows = {"id": [1, 2, 3], "p": [None, None, "a"]}
    delta.write(rows, partition_by="p", configuration={"delta.columnMapping.mode": mode})
    store(None, ["", ""])
    table = adopt(catalog, delta.folder)
    assert_same_rows(table.scan().to_arrow(), rows)
    assert [
        len(table.scan(f).to_arrow()) for f in ("p IS NULL", "p = ''", "p IS NULL OR id = 9")
    ] == [2, 0, 2]
    store("a", ["x"])
    with pytest.raises(fb.CorruptFileError, match="holds x, but its table's log says a"):
        adopt(catalog, delta.folder, "old.other")


def test_a_table_that_has_lost_its_log_is_not_taken_for_a_hive_lake(catalog, delta):
    delta.write({"id": [1, 2]})
    delta.table.delete("id = 1")
    caught_up(catalog, delta)
    shutil.rmtree(delta.folder / "_delta_log")
    with pytest.raises(fb.InvalidArgumentError, match="no longer has the log"):
        adopt(catalog, delta.folder)


def test_a_table_follows_a_source_that_has_moved(catalog, delta, tmp_path):
    delta.write({"id": [1, 2]})
    table = caught_up(catalog, delta)
    delta.folder = delta.folder.rename(tmp_path / "moved")
    table.set_properties({"floeberg.adopted-from": str(delta.folder)})
    assert caught_up(catalog, delta).scan().count() == 2


@pytest.mark.parametrize("version", [2, 3])
def test_deletion_vectors_of_each_kind(catalog, delta, version):
    for start in (0, 10, 20):
        delta.write({"id": range(start, start + 10)}, configuration=VECTORS)
    files = delta.live_files()
    for add, kind in zip(files, "upi", strict=True):
        delta.mark_deleted(add, [0, 9], kind)
    stated = {"properties": {"format-version": 2}} if version == 2 else {}
    table = caught_up(catalog, delta, **stated)
    assert (table.format_version, len(duckdb_rows(table))) == (version, 24)

    delta.mark_deleted(delta.live_files()[0], [1, 2])  # As many rows as before, but others.
    summary = caught_up(catalog, delta).current_snapshot().summary
    assert (summary["added-delete-files"], summary["removed-delete-files"]) == ("1", "1")
    assert "added-data-files" not in summary
    delta.table.restore(2)
    table = caught_up(catalog, delta)
    assert (len(duckdb_rows(table)), len(table.inspect.delete_files())) == (30, 0)


@pytest.mark.parametrize("damage", ["checksum", "position", "missing"])
def test_a_damaged_vector_leaves_no_table(catalog, delta, damage):
    delta.write({"id": [1, 2]}, configuration=VECTORS)
    delta.mark_deleted(delta.live_files()[0], [2] if damage == "position" else [1])
    (stored,) = delta.folder.glob("ab/*.bin")
    if damage == "checksum":
        stored.write_bytes(stored.read_bytes()[:-6] + b"\0" * 6)
    elif damage == "missing":
        stored.unlink()
    with pytest.raises((fb.CorruptFileError, fb.NoSuchFileError), match=r"deletion.vector"):
        adopt(catalog, delta.folder)
    assert catalog.list_namespaces() == []


@pytest.mark.parametrize("mode", ["name", "id"])
def test_columns_are_renamed_swapped_dropped_and_added_again(catalog, delta, mode):
    nested = [{"x": 1, "y": [{"z": "deep"}]}]
    first = {"a": [1], "b": [2], "s": nested, "p": ["one"], "gone": [3]}
    delta.write(first, partition_by="p", configuration={"delta.columnMapping.mode": mode})
    start = caught_up(catalog, delta).current_snapshot().snapshot_id

    def rename(fields, _):
        fields[0]["name"], fields[1]["name"], fields[3]["name"] = "b", "a", "part"
        fields[2]["type"]["fields"][0]["name"] = "x x"
        del fields[4]

    def add_again(fields, settings):
        settings["delta.columnMapping.maxColumnId"] = "9"
        notes = {"delta.columnMapping.id": 9, "delta.columnMapping.physicalName": "col-new"}
        fields.append({"name": "gone", "type": "long", "nullable": True, "metadata": notes})

    delta.alter(rename, partitionColumns=["part"])
    late = caught_up(catalog, delta, name="old.late")
    delta.alter(add_again)
    table = caught_up(catalog, delta)
    expected = {"b": [1], "a": [2], "s": [{"x x": 1, "y": [{"z": "deep"}]}], "part": ["one"]}
    assert_same_rows(table.scan().to_arrow(), expected | {"gone": [None]})
    assert "added-data-files" not in table.current_snapshot().summary
    assert_same_rows(table.scan(snapshot_id=start).to_arrow(), first)
    assert len(late.scan("a = 2 AND part = 'one'").to_arrow()) == 1


def test_no_later_column_gets_the_id_of_one_dropped_before_the_adoption(catalog, delta):
    delta.write({"a": [1], "secret": [2]}, configuration={"delta.columnMapping.mode": "name"})
    delta.alter(lambda fields, _: fields.pop())
    table = caught_up(catalog, delta)
    table.update_schema().add_column("new", "long").commit()
    assert_same_rows(table.scan().to_arrow(), {"a": [1], "new": [None]})


@pytest.mark.parametrize(("ids", "fits"), [((1, 2, 3, 4), True), ((1, 4, 2, 3), False)])
def test_column_mapping_is_turned_on_later(catalog, delta, ids, fits):
    delta.write({"s": [{"x": 1}], "l": [[2]], "b": [3]})
    caught_up(catalog, delta)

    def turn_on(fields, settings):
        settings |= {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "4"}
        for field, id_ in zip(
            [fields[0], *fields[0]["type"]["fields"], *fields[1:]], ids, strict=True
        ):
            notes = {"id": id_, "physicalName": field["name"]}
            field["metadata"] = {f"delta.columnMapping.{key}": notes[key] for key in notes}
        fields[2]["name"] = "renamed"

    delta.commit({"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}})
    delta.alter(turn_on)
    if fits:
        assert caught_up(catalog, delta).scan().to_arrow()["renamed"].to_pylist() == [3]
    else:
        with pytest.raises(fb.UnsupportedError, match=r"ids cannot change.*adopt its"):
            adopt(catalog, delta.folder)


def test_lists_without_ids_are_named_until_they_are_rewritten(catalog, delta):
    delta.write({"tags": [["x"]], "a": [1]}, configuration={"delta.columnMapping.mode": "name"})
    with pytest.warns(fb.FloebergWarning, match=r"may fail on the columns \['tags'\]"):
        table = caught_up(catalog, delta)
    table.maintenance.compact(rewrite_all=True)
    assert_same_rows(duckdb_rows(table), delta.rows())


def test_an_overwrite_with_another_schema_keeps_the_earlier_snapshots(catalog, delta):
    first = {"a": [1], "b": ["x"], "c": [1.5]}
    delta.write(first, partition_by="b")
    start = caught_up(catalog, delta).current_snapshot().snapshot_id
    delta.write(
        {"c": [[2]], "a": ["text"], "b": ["y"]},
        "overwrite",
        schema_mode="overwrite",
        partition_by="b",
    )
    table = caught_up(catalog, delta)
    assert_same_rows(table.scan(snapshot_id=start).to_arrow(), first)

    shutil.rmtree(delta.folder)
    delta.write({"a": ["p"], "b": ["z"]}, partition_by="a")
    assert [field.name for field in caught_up(catalog, delta).spec().fields] == ["a"]
    shutil.rmtree(delta.folder)
    delta.write({"a": [1], "b": ["z"]}, partition_by="a")
    with pytest.raises(fb.UnsupportedError, match="the partition column 'a' has become long"):
        adopt(catalog, delta.folder)


@pytest.mark.parametrize(("wider", "fits"), [("long", True), ("double", False)])
def test_a_widened_type(catalog, delta, wider, fits):
    delta.write({"n": pa.array([1], pa.int32())})
    before = caught_up(catalog, delta)
    delta.need_features("typeWidening")
    delta.alter(lambda fields, _: fields[0].update(type=wider))
    if fits:
        assert adopt(catalog, delta.folder).scan().to_arrow() == pa.table({"n": [1]})
        return
    with pytest.raises(
        fb.UnsupportedError, match=r"'n' is int, not double; have the source rewrite"
    ):
        adopt(catalog, delta.folder)
    assert catalog.load_table("old.t").metadata_location == before.metadata_location


@pytest.mark.parametrize("feature", ["timeMachine", "catalogManaged", "variantShredding"])
def test_an_unknown_reader_feature_is_refused_by_name(catalog, delta, feature):
    delta.write({"id": [1]})
    delta.need_features(feature)
    with pytest.raises(fb.UnsupportedError, match=f"(?i){feature.replace('M', '.?M')}"):
        adopt(catalog, delta.folder)


@pytest.mark.parametrize("hint", [None, "", "[]", json.dumps({"version": 77})])
def test_a_checkpoint_stands_for_the_commits_before_it(catalog, delta, hint):
    for number in range(3):
        delta.write({"id": [number]})
    delta.table.create_checkpoint()
    delta.write({"id": [3]})
    (delta.folder / "_delta_log" / f"{0:020}.json").unlink()
    if hint is not None:
        (delta.folder / "_delta_log/_last_checkpoint").write_text(hint)
    assert_same_rows(adopt(catalog, delta.folder).scan().to_arrow(), {"id": range(4)})


def test_a_gap_in_the_log_is_refused(catalog, delta):
    for number in range(3):
        delta.write({"id": [number]})
    (delta.folder / "_delta_log" / f"{1:020}.json").unlink()
    with pytest.raises(fb.CorruptFileError, match=f"cannot read the table at {delta.folder}: "):
        adopt(catalog, delta.folder)


@pytest.mark.servers
def test_spark_reads_a_table_that_has_caught_up(spark, delta):
    name, settings = spark.new_name(), VECTORS | {"delta.columnMapping.mode": "name"}
    rows = {
        "id": [1, 2, 3],
        "s": [{"x": [{"y": 1}]}] * 3,
        "gone": [0] * 3,
        "p": ["a b", "a b", None],
    }
    delta.write(rows, partition_by="p", configuration=settings)
    caught_up(spark.catalog, delta, name=name)
    for add in delta.live_files():
        delta.mark_deleted(add, [0])
    delta.alter(lambda fields, _: (fields[0].update(name="gone"), fields.pop(2)))
    caught_up(spark.catalog, delta, name=name)
    assert_same_rows(spark.rows(name), {"gone": [2], "s": rows["s"][:1], "p": ["a b"]})
    with pytest.raises(Exception, match="GC is disabled"):
        spark.sql(f"CALL system.expire_snapshots('{name}')")
    spark.sql(f"INSERT INTO {name} (gone) VALUES (4)")
    with pytest.raises(fb.InvalidArgumentError, match="has been written to"):
        adopt(spark.catalog, delta.folder, name)


def _step(delta, dice, ids):
    """Make one random change."""

    def new_rows(extra=()):
        keys = [next(ids) for _ in range(dice.randint(1, 6))]
        columns = {
            "id": keys,
            "p": pa.array([dice.choice(["a", "b", None]) for _ in keys], "string"),
        }
        return columns | {name: [f"{name}{key}" for key in keys] for name in extra}

    def extra():
        return [field.name for field in delta.table.schema().fields if field.name[0] == "c"]

    def mark_deleted():
        if "deletionVectors" in (delta.table.protocol().reader_features or ()):
            for add in dice.sample(files := delta.live_files(), min(len(files), 2)):
                stored = range(json.loads(add["stats"])["numRecords"])
                positions = dice.sample(stored, dice.randint(1, len(stored)))
                delta.mark_deleted(add, positions, dice.choice("upi"))

    def checkpoint():
        delta.table.create_checkpoint()

    def merge():
        source = pa.table(new_rows(extra()))
        aliases = {"source_alias": "s", "target_alias": "t"}
        merger = delta.table.merge(source, "t.id = s.id - 5", **aliases)
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    steps = [
        lambda: delta.write(new_rows(extra())),
        lambda: delta.write(new_rows([*extra(), f"c{next(ids)}"]), schema_mode="merge"),
        lambda: delta.write(new_rows(extra()[1:]), "overwrite", schema_mode="overwrite"),
        lambda: delta.table.delete(f"id % 3 = {dice.randrange(3)}"),
        lambda: delta.table.update({"p": "'b'"}, predicate=f"id % 4 = {dice.randrange(4)}"),
        lambda: delta.table.optimize.compact(),
        lambda: delta.table.restore(dice.randrange(delta.table.version())),
        *(merge, checkpoint, mark_deleted, mark_deleted),
    ]
    dice.choice(steps if delta.table.version() else steps[:1])()


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.servers) for n in range(2, 13))]
)
def test_random_histories(catalog, delta, seed):
    dice, ids, seen = random.Random(seed), iter(range(1, 10**6)), {}
    settings = VECTORS if seed % 4 else {"delta.enableChangeDataFeed": "true"}
    layout = {"partition_by": "p"} if seed % 3 else {}
    delta.write({"id": [0], "p": ["a"]}, configuration=settings, **layout)
    for _ in range(10):
        for _ in range(dice.randint(1, 2)):
            _step(delta, dice, ids)
        table = caught_up(catalog, delta)
        seen[table.current_snapshot().snapshot_id] = table.scan().to_arrow()
        if dice.random() < 0.2:
            table.maintenance.compact(rewrite_all=True)
    assert_same_rows(duckdb_rows(table), delta.rows())
    assert table.maintenance.verify(deep=True).problems == ()
    for snapshot_id, rows in seen.items():
        assert_same_rows(table.scan(snapshot_id=snapshot_id).to_arrow(), rows)
