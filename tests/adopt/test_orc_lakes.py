"""Adopting and loading ORC files, and changing the tables that hold them."""

import datetime as dt
import gzip
import math
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.servers.proxy import HttpProxy
from tests.storage.literal_bucket import LiteralBucket
from tests.support.datafiles import save_orc
from tests.support.handmade import Handmade
from tests.support.oracles import assert_same_rows
from tests.support.scans import planned, raises_naming, selected


def people(*ids):
    return pa.table({"id": pa.array(ids, pa.int64()), "name": [f"n{n}" for n in ids]})


def formats(table):
    return sorted(table.inspect.files()["file_format"].to_pylist())


@pytest.fixture
def hive(tmp_path):
    """A lake of three partitions, one of which is Parquet. Only one file has an extension."""
    folder = tmp_path / "hive"
    save_orc(folder / "p=1" / "000000_0", people(1, 2, 3), compression="zlib", stripe_rows=2)
    save_orc(folder / "p=2" / "part-0.snappy.orc", people(4, 5), compression="snappy")
    (folder / "p=2" / "000001_0").touch()
    (folder / "p=3").mkdir()
    pq.write_table(people(6), folder / "p=3" / "000000_0")
    return folder


def test_a_hive_lake_of_both_formats(catalog, hive):
    table = catalog.add_files("db.t", hive)
    assert formats(table) == ["ORC", "ORC", "PARQUET"]
    expected = people(1, 2, 3, 4, 5, 6).append_column("p", [[1, 1, 1, 2, 2, 3]])
    assert_same_rows(table.scan().to_arrow(), expected)
    assert len(planned(table, "name = 'n4'")) == 1
    assert not table.maintenance.verify(deep=True).problems


def test_adopting_a_hive_lake_again_catches_up(catalog, hive):
    assert selected(catalog.adopt("db.t", hive)) == [1, 2, 3, 4, 5, 6]
    save_orc(hive / "p=1" / "000000_0", people(7, 8))
    assert selected(catalog.adopt("db.t", hive)) == [4, 5, 6, 7, 8]


def test_a_lake_on_an_object_store_is_adopted_and_loaded(warehouse, hive):
    large = people(*range(100, 200_100))
    save_orc(hive / "p=4" / "000000_0", large, stripe_rows=50_000)
    with HttpProxy() as server:
        bucket = LiteralBucket(server)
        for path in hive.glob("*/*"):
            bucket.objects[f"in/{path.parent.name}/{path.name}"] = path.read_bytes()
        with fb.load_catalog(warehouse=warehouse, **bucket.properties) as catalog:
            for name, take in ("db.a", catalog.add_files), ("db.b", catalog.write):
                table = take(name, "s3://lake/in")
                assert selected(table, "id < 101 OR id = 200099") == [*range(1, 7), 100, 200_099]
                assert table.scan("p = 4").to_arrow().select(["id", "name"]).equals(large)


def test_statistics_are_true_and_exact(catalog, tmp_path):
    at = dt.datetime(1969, 12, 31, 23, 59, 58, 123456)
    columns = {
        "n": [5, None, -2],
        "b": [True, True, None],
        "x": [0.0, 1.5, None],
        "d": pa.array([Decimal("1.10"), Decimal("-3.00"), None], pa.decimal128(5, 2)),
        "day": [dt.date(1, 1, 1), dt.date(2024, 3, 5), None],
        "at": [at, at + dt.timedelta(days=1), None],
        "s": ["서울", "a", None],
    }
    rows = pa.table(columns | {"nan": [1.0, math.nan, 2.0]})
    table = catalog.add_files("db.t", save_orc(tmp_path / "a.orc", rows, stripe_rows=1))
    (metrics,) = table.inspect.files()["readable_metrics"].to_pylist()
    for name in columns:
        values, found = rows[name].drop_null().to_pylist(), metrics[name]
        assert (found["lower_bound"], found["upper_bound"]) == (min(values), max(values))
        assert (found["value_count"], found["null_value_count"]) == (3, 1)
    assert metrics["nan"]["nan_value_count"] is None
    assert selected(table, fb.col("nan").is_nan(), "n") == [None]
    assert not table.maintenance.verify(deep=True).problems


def test_partitions_and_required_columns_are_checked(create, tmp_path):
    table = create(pa.schema([pa.field("id", pa.int64(), False)]), partition_by="truncate(10, id)")
    table.add_files(save_orc(tmp_path / "a.orc", pa.table({"id": [11, 19]})))
    assert table.inspect.files()["partition"].to_pylist()[0].popitem()[1] == 10
    with pytest.raises(fb.InvalidArgumentError, match="spans several partitions"):
        table.add_files(save_orc(tmp_path / "b.orc", pa.table({"id": [11, 20]})))
    with pytest.raises(fb.SchemaError, match="required"):
        table.add_files(save_orc(tmp_path / "c.orc", pa.table({"id": [11, None]})))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([dt.datetime(2024, 3, 5)], "timestamptz"),
        ([b"a"], "string"),
        (pa.array([1], "int8"), "long"),
    ],
)
def test_types_that_java_does_not_convert_are_refused(create, tmp_path, values, kind):
    path = save_orc(tmp_path / "a.orc", pa.table({"c": values}))
    with pytest.raises(fb.SchemaError, match="other engines could not read it"):
        create({"c": kind}).add_files(path)


def test_numbered_columns_can_be_renamed_but_not_mixed_with_names(catalog, create, tmp_path):
    old = save_orc(tmp_path / "old" / "000000_0", people(1).rename_columns(["_col0", "_col1"]))
    new = save_orc(tmp_path / "old" / "000001_0", people(2))
    with pytest.raises(fb.SchemaError, match="_col0"):
        catalog.add_files("db.mixed", old.parent)
    with pytest.raises(fb.SchemaError, match="_col0"):
        catalog.write("db.mixed", [old, new])
    assert not catalog.table_exists("db.mixed")
    with pytest.raises(fb.SchemaError, match="_col0"):
        create(people(1).schema).add_files(old, evolve=True)

    table = catalog.add_files("db.old", old)
    with table.update_schema() as update:
        update.rename_column("_col0", "id").rename_column("_col1", "name")
    table.add_files(new)
    assert_same_rows(table.scan().to_arrow(), people(1, 2))


@pytest.mark.parametrize("folder", ["base_0000005_v0000123", "p=1/delta_0000006_0000006_0000"])
def test_the_folders_of_a_transactional_hive_table_are_refused(catalog, tmp_path, folder):
    save_orc(tmp_path / "acid" / folder / "000000_0", people(1))
    for take in catalog.add_files, catalog.write:
        for path in ("acid", "acid/**/0*", f"acid/{folder}/000000_0"):
            with pytest.raises(fb.InvalidArgumentError, match="transactional Hive table"):
                take("db.t", tmp_path / path)


def test_a_load_keeps_the_nanoseconds_that_a_column_can_hold(catalog, tmp_path):
    times = pa.array([1234567891], pa.timestamp("ns"))
    path = save_orc(tmp_path / "n.orc", pa.table({"coarse": times, "FINE": times}))
    catalog.create_namespace("db")
    columns = {"fine": "timestamp_ns", "coarse": "timestamp"}
    table = catalog.create_table("db.t", columns, properties={"format-version": 3})
    table.append(path)
    assert [column.cast("int64")[0].as_py() for column in table.scan().to_arrow()] == [
        1234567891,
        1234567,
    ]


def test_values_after_many_nulls_come_in_small_batches(catalog, tmp_path):
    texts = pa.array([None] * 200_000 + [f"{n}" + "x" * 100_000 for n in range(300)])
    table = catalog.add_files("db.t", save_orc(tmp_path / "s.orc", pa.table({"s": texts})))
    assert max(batch.nbytes for batch in table.scan().to_arrow_batch_reader()) < 16 << 20


@pytest.mark.parametrize("spell", [str, str.lower])
def test_a_file_of_a_transactional_hive_table_is_refused(catalog, tmp_path, spell):
    names = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction"]
    rows = pa.table({spell(name): [0] for name in names} | {"row": [{"id": 1}]})
    path = save_orc(tmp_path / "bucket_00000", rows)
    for take in catalog.add_files, catalog.write:
        with pytest.raises(fb.UnsupportedError, match="transactional Hive table"):
            take("db.t", path)


@pytest.mark.parametrize("name", ["a.orc", "000000_0"])
def test_a_file_that_was_cut_short_is_named(catalog, tmp_path, name):
    path = save_orc(tmp_path / name, people(1, 2))
    path.write_bytes(path.read_bytes()[:-30])
    with raises_naming(fb.CorruptFileError, path) as raised:
        catalog.add_files("db.t", path)
    assert "ORC" in str(raised.value)


@pytest.mark.parametrize(
    ("version", "mode"), [(2, "copy-on-write"), (2, "merge-on-read"), (3, "merge-on-read")]
)
def test_rows_are_changed_and_compacted_into_parquet(catalog, hive, version, mode):
    properties = {f"write.{kind}.mode": mode for kind in ("delete", "update", "merge")}
    table = catalog.add_files("db.t", hive, properties=properties | {"format-version": version})
    adopted = table.current_snapshot().snapshot_id
    table.delete("id = 3")
    source = {"id": [4, 7], "name": ["new", "new"], "p": [2, 2]}
    table.merge(source, on=["id"]).when_matched_update_all().when_not_matched_insert_all().execute()
    expected = {"id": [1, 2, 4, 5, 6, 7], "name": ["n1", "n2", "new", "n5", "n6", "new"]}
    assert_same_rows(table.scan(selected_fields=["id", "name"]).to_arrow(), expected)
    assert sorted(table.changes(adopted).to_arrow()["name"].to_pylist()) == [
        "n3",
        "n4",
        "new",
        "new",
    ]

    table.maintenance.compact(rewrite_all=True)
    assert formats(table) == ["PARQUET"] * 3
    assert_same_rows(table.scan(selected_fields=["id", "name"]).to_arrow(), expected)
    assert not table.maintenance.verify(deep=True).problems


@pytest.fixture
def with_orc_deletes(make, catalog):
    """The ids 0, 2 and 4, in a table whose data file and both delete files are ORC."""
    made = make({"id": "long"})
    made.metadata["properties"]["write.format.default"] = "orc"
    (file,) = made.append({"id": [0, 1, 2, 3, 4]}, format="orc", stripe_rows=2)
    made.commit(made.position_deletes({file: [1]}, format="orc"))
    made.commit(made.equality_deletes({"id": [3]}, format="orc"))
    catalog.create_namespace("db")
    return catalog.register_table("db.t", str(made.save()))


def test_a_table_with_orc_delete_files_is_copied(catalog, with_orc_deletes, tmp_path):
    (tmp_path / "other").mkdir()
    with fb.load_catalog(warehouse=tmp_path / "other") as other:
        catalog.copy_table("db.t", other)
        copy = other.load_table("db.t")
        assert selected(copy) == [0, 2, 4]
        assert formats(copy) == ["ORC", "ORC", "PARQUET"]
        assert not copy.maintenance.verify(deep=True).problems


def test_a_moved_warehouse_with_orc_delete_files_is_relocated(catalog, warehouse):
    made = Handmade(warehouse / "db" / "t", {"id": "long"})
    (file,) = made.append({"id": [0, 1, 2]}, format="orc")
    made.commit(made.position_deletes({file: [1]}, format="orc"))
    catalog.create_namespace("db")
    catalog.register_table("db.t", str(made.save()))
    catalog.write("db.other", people(1))
    with fb.load_catalog(warehouse=warehouse.rename(warehouse.with_name("moved"))) as moved:
        assert selected(moved.load_table("db.t")) == [0, 2]
        assert "db.t" in moved.relocate().tables
        assert selected(moved.load_table("db.t")) == [0, 2]
        assert not moved.load_table("db.t").maintenance.verify(deep=True).problems


def test_rows_are_erased_from_orc_files_and_orphans(with_orc_deletes, tmp_path):
    table, data = with_orc_deletes, tmp_path / "t0" / "data"
    holder = min(data.glob("*.orc"))
    (data / "orphan.orc").write_bytes(holder.read_bytes())
    innocent = save_orc(data / "innocent.orc", pa.table({"id": [9]}))
    table.erase("id = 2", orphans_older_than=dt.timedelta(0))
    assert selected(table) == [0, 4]
    assert [holder.exists(), (data / "orphan.orc").exists(), innocent.exists()] == [0, 0, 1]


def test_a_table_that_prefers_orc_gets_parquet(with_orc_deletes):
    with_orc_deletes.append({"id": [5]})
    assert formats(with_orc_deletes) == ["ORC", "ORC", "ORC", "PARQUET"]
    with_orc_deletes.maintenance.compact()
    assert selected(with_orc_deletes) == [0, 2, 4, 5]


def test_files_are_loaded_whatever_their_names(catalog, hive, tmp_path):
    table = catalog.write("db.t", hive)
    assert selected(table) == [1, 2, 3, 4, 5, 6]
    assert set(formats(table)) == {"PARQUET"}
    packed = tmp_path / "more.orc.gz"
    packed.write_bytes(gzip.compress(save_orc(tmp_path / "more", people(7)).read_bytes()))
    table.append(packed)
    assert selected(table, "p IS NULL") == [7]


def test_loading_keeps_times_that_nanoseconds_cannot_hold(catalog, tmp_path):
    rows = pa.table({"at": [dt.datetime.min, dt.datetime.max], "l": [[{"a": 1}], None]})
    table = catalog.write("db.t", save_orc(tmp_path / "a.orc", rows))
    assert table.scan().to_arrow().to_pylist() == rows.to_pylist()


def test_loading_keeps_nanoseconds_inside_a_column_that_can_hold_them(catalog, tmp_path):
    times = pa.array([[1999, 5], None], pa.list_(pa.timestamp("ns")))
    rows = pa.table({"l": times, "s": pa.StructArray.from_arrays([times], ["at"])})
    columns = {"l": "list<timestamp_ns>", "s": "struct<at: list<timestamp_ns>>"}
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", columns, properties={"format-version": 3})
    table.append(save_orc(tmp_path / "a.orc", rows))
    found = table.scan().to_arrow()
    assert found == rows.cast(found.schema)


def test_text_that_starts_like_orc_is_loaded_as_text(catalog, save):
    assert selected(catalog.write("db.t", save("ORC\n1\n", "export")), column="ORC") == [1]


def test_a_damaged_column_name_is_reported(catalog, tmp_path):
    path = save_orc(tmp_path / "a.orc", people(1, 2))
    path.write_bytes(path.read_bytes().replace(b"name", b"na\0e"))
    for take in catalog.add_files, catalog.write:
        with raises_naming(fb.CorruptFileError, path):
            take("db.t", path)


def test_a_damaged_file_is_not_loaded(catalog, tmp_path):
    path = save_orc(tmp_path / "a.orc", people(1, 2))
    path.write_bytes(path.read_bytes()[:-30])
    with raises_naming(fb.CorruptFileError, path):
        catalog.write("db.t", path)
    assert not catalog.table_exists("db.t")
