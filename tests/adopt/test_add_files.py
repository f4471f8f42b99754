import datetime as dt
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from floeberg.adopt import name_mapping
from tests.convert.test_writing import EVERY_TYPE, NOON
from tests.servers.cloud import BUCKET
from tests.support.oracles import assert_same_rows, duckdb_rows, pyiceberg_table

DAYS = [dt.date(2023, 12, 31), dt.date(2024, 3, 5), dt.date(2024, 3, 6), dt.date(2024, 4, 5)]


@pytest.fixture
def hive(tmp_path):
    return tmp_path / "hive"


@pytest.fixture
def put(hive):
    def put(name, columns, **settings):
        path = hive / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path, **settings)
        return path

    return put


@pytest.fixture
def orders(hive, put):
    """A lake in folders by year, month and day, whose later files have a sixth column."""
    for number, day in enumerate(DAYS):
        columns = {"id": [2 * number, 2 * number + 1], "order_date": [day] * 2}
        columns |= {"item": ["a", None], "price": [1.5, 2.5], "qty": [1, 2]}
        columns |= {"coupon": ["x", "y"]} if number > 1 else {}
        put(f"year={day.year}/month={day.month:02}/day={day.day:02}/part-0.parquet", columns)
    for litter in ("_SUCCESS", "year=2024/.part-0.parquet.crc", "_temporary/0/part-9.parquet"):
        (hive / litter).parent.mkdir(parents=True, exist_ok=True)
        (hive / litter).write_text("litter")
    return hive


def ids(table, row_filter):
    """The ids that a filter selects, and how many files it opens."""
    scan = table.scan(row_filter)
    return sorted(scan.to_arrow()["id"].to_pylist()), len(scan.plan_files())


def rows(table):
    ours = table.scan().to_arrow()
    assert_same_rows(duckdb_rows(table), ours)
    return ours


def test_a_hive_lake_becomes_a_table_in_one_commit(catalog, orders):
    before = {path: path.read_bytes() for path in orders.rglob("*") if path.is_file()}
    table = catalog.add_files("shop.orders", orders)
    assert str(table.schema()).splitlines()[-4:] == [
        "coupon: string",
        "year: int",
        "month: int",
        "day: int",
    ]
    assert (len(table.snapshots()), len(table.metadata.metadata_log)) == (1, 0)
    assert rows(table)["coupon"].null_count == 4
    assert_same_rows(pyiceberg_table(table).scan().to_arrow(), rows(table))
    assert before == {path: path.read_bytes() for path in orders.rglob("*") if path.is_file()}


def test_filters_prune_before_and_after_a_rename(catalog, orders):
    table = catalog.add_files("shop.orders", orders)
    assert ids(table, "year = 2024 AND month = 3") == ([2, 3, 4, 5], 2)
    assert ids(table, "order_date = '2024-03-05'") == ([2, 3], 1)
    assert ids(table, "coupon = 'x'")[0] == [4, 6]
    with table.update_schema() as change:
        change.rename_column("month", "mm").rename_column("order_date", "placed")
    assert ids(table, "mm = 4") == ([6, 7], 1)
    assert ids(table, "placed = '2024-03-05'") == ([2, 3], 1)
    assert rows(table)["placed"].null_count == 0


def test_only_that_days_file_is_opened(catalog, orders):
    table = catalog.add_files("shop.orders", orders)
    for path in orders.glob("year=*/*/*/*.parquet"):
        if "month=03/day=05" not in path.as_posix():
            path.unlink()
    assert ids(table, "order_date = '2024-03-05'")[0] == [2, 3]


def test_hidden_partitioning_replaces_calendar_folders(catalog, orders):
    table = catalog.add_files("shop.orders", orders, partition_by="day(order_date)")
    assert "year" not in table.schema().column_names
    assert [field.transform for field in table.spec().fields] == ["day"]
    assert ids(table, "order_date > '2024-03-05'") == ([4, 5, 6, 7], 2)


@pytest.mark.servers
def test_spark_reads_an_adopted_lake(spark, orders):
    table = spark.catalog.add_files(spark.new_name(), orders)
    table.update_schema().rename_column("item", "thing").commit()
    assert_same_rows(spark.rows(table), table.scan().to_arrow())
    assert sorted(spark.rows(table, where="month = 4")["id"].to_pylist()) == [6, 7]


@pytest.mark.servers
def test_a_lake_that_spark_wrote_reads_as_it_does_in_spark(spark, hive):
    spark.sql(
        "SELECT id, timestamp'2024-03-05 12:00:00' + make_dt_interval(id) AS ts, "
        "CAST(id AS decimal(20, 2)) AS d, array(id) AS l, map('k', named_struct('a', id)) AS m, "
        "array('a/b', 'c d%', '서울', 'x=y:z', NULL)[id] AS p FROM range(5)"
    ).write.partitionBy("p").parquet(str(hive))
    table = spark.catalog.add_files(spark.new_name(), hive)
    expected = spark.session.read.parquet(str(hive)).toArrow()
    assert_same_rows(table.scan().to_arrow(), expected)
    assert_same_rows(spark.rows(table), expected)
    assert ids(table, "ts >= '2024-03-09'") == ([4], 1)


@pytest.mark.servers
@pytest.mark.parametrize(
    ("odd", "usual"),
    [(pa.nulls(1), ["a"]), (pa.array([NOON], pa.timestamp("ms", "UTC")), [NOON]), ([[]], [[1]])],
    ids=["untyped", "milliseconds", "list"],
)
def test_spark_reads_adopted_files_that_drifted(spark, put, hive, odd, usual):
    small = {"id": pa.array([1], pa.int8()), "x": odd}
    put("p=a%2Fb/a.parquet", small | {"__index_level_0__": [7]}, use_compliant_nested_type=False)
    put("p=c/b.parquet", {"x": usual, "ID": [2**40]})
    table = spark.catalog.add_files(spark.new_name(), hive)
    assert_same_rows(spark.rows(table), table.scan().to_arrow())


@pytest.mark.servers
@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_what_spark_saves_loads_as_it_was(spark, hive, kind):
    frame = spark.sql(
        r"""SELECT id, timestamp'2024-03-05 12:00:00.5' AS ts, id / 4 AS x, id % 2 AS p,
        array('5" pipe', r'C:\dir', r'a,"b"\', '', NULL, '서울')[id] AS s FROM range(6)"""
    )
    frame.write.partitionBy("p").option("header", True).format(kind).save(str(hive))
    table, expected = spark.catalog.write(spark.new_name(), hive), frame.toArrow()
    assert_same_rows(table.scan().to_arrow().select(expected.column_names), expected)


@pytest.mark.servers
def test_a_lake_on_s3(s3, warehouse, orders):
    client, prefix = s3.client(), uuid.uuid4().hex
    for path in filter(Path.is_file, orders.rglob("*")):
        key = f"{prefix}/to=a%2Fb c/{path.relative_to(orders).as_posix()}"
        client.put_object(Bucket=BUCKET, Key=key, Body=path.read_bytes())
    with fb.load_catalog(warehouse=warehouse, **s3.properties()) as catalog:
        table = catalog.add_files("shop.orders", f"s3://{BUCKET}/{prefix}/")
        assert ids(table, "month = 4 AND \"to\" = 'a/b c'") == ([6, 7], 1)
        with pytest.raises(fb.InvalidArgumentError, match="already in table"):
            table.add_files(f"s3://{BUCKET}/{prefix}/to=a%2Fb c/year=2023")


def test_every_type(catalog, put):
    extra = {
        "time": [dt.time(1), None],
        "uuid": pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()),
    }
    data = pa.table({name: EVERY_TYPE[name] for name in EVERY_TYPE.column_names} | extra)
    table = catalog.add_files("db.t", put("a.parquet", data))
    assert_same_rows(rows(table), data)
    assert table.scan("double IS NAN").count() == table.scan("decimal < -1.2").count() == 1


def test_a_column_absent_from_the_file_reads_from_its_folder(catalog, put):
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", {"id": "long", "origin": "string"}, partition_by="origin")
    table.add_files([put("origin=a/part-0.parquet", {"id": [1]})])
    assert rows(table).to_pylist() == [{"id": 1, "origin": "a"}]


@pytest.mark.parametrize(
    ("kind", "folder", "value"),
    [
        ("string", "a%2Fb%3D%25 +", "a/b=% +"),
        ("string", "%EC%84%9C%EC%9A%B8", "서울"),
        ("string", "100%", "100%"),
        ("string", "007", "007"),
        ("int", "__HIVE_DEFAULT_PARTITION__", None),
        ("long", "-007", -7),
        ("boolean", "TRUE", True),
        ("date", "2024-03-05", DAYS[1]),
        ("date", "20240305", DAYS[1]),
        ("decimal(5, 2)", "1.5", Decimal("1.50")),
        ("timestamptz", "2024-03-05 12%3A00%3A00", NOON),
    ],
)
def test_folder_values(catalog, put, hive, kind, folder, value):
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", {"id": "long", "p": kind}, partition_by="p")
    put(f"P={folder}/000000_0", {"id": [1]})
    table.add_files(hive)
    assert table.scan().to_arrow()["p"].to_pylist() == [value]


def test_drift_in_case_order_width_and_depth(catalog, put, hive):
    put("a.parquet", {"id": pa.array([1], pa.int32()), "s": [{"x": 1}], "note": pa.nulls(1)})
    put("b.parquet", {"S": [{"y": "b", "X": 2}], "ID": [2**40], "note": ["n"]})
    table = catalog.add_files("db.t", hive)
    expected = {
        "id": [1, 2**40],
        "s": [{"x": 1, "y": None}, {"x": 2, "y": "b"}],
        "note": [None, "n"],
    }
    assert_same_rows(table.scan().to_arrow(), expected)
    assert ids(table, "id = 1") == ids(table, "s.x = 1") == ([1], 1)


def test_later_files_may_use_old_names_and_bring_new_columns(catalog, put, hive):
    table = catalog.add_files("db.t", put("a.parquet", {"id": [1], "old": ["a"], "gone": [0]}))
    table.update_schema().rename_column("old", "new").delete_column("gone").commit()
    later = put("zone=kr/b.parquet", {"id": [2], "old": ["b"], "gone": [0], "more": [1.5]})
    with pytest.raises(fb.SchemaError, match=r"b.parquet: .* no column 'more'; pass evolve=True"):
        table.add_files(later)
    table.add_files(later, evolve=True)
    expected = {"id": [1, 2], "new": ["a", "b"], "more": [None, 1.5], "zone": [None, "kr"]}
    assert_same_rows(table.scan().to_arrow(), expected)
    table.update_schema().add_column("gone", "long").commit()
    with pytest.raises(fb.SchemaError, match="'gone' means an older column"):
        table.add_files(put("c.parquet", {"gone": [1]}))


def test_a_file_added_twice_is_refused_by_name(catalog, put, hive):
    first, second = put("a.parquet", {"id": [1]}), put("b.parquet", {"id": [2]})
    table = catalog.add_files("db.t", first)
    stale = catalog.load_table("db.t")
    for again in (first, first.as_uri(), hive, f"{hive}/../hive/*.parquet"):
        with pytest.raises(fb.InvalidArgumentError, match=r"a\.parquet is already in table 'db.t'"):
            table.add_files(again)
    with pytest.raises(fb.InvalidArgumentError, match=r"b\.parquet is given twice"):
        table.add_files([second, second])
    table.add_files(second)
    with pytest.raises(fb.FloebergError, match=r"b\.parquet is already in table"):
        stale.add_files(second)
    assert ids(table.refresh(), "true") == ([1, 2], 2)


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize(
    ("term", "one", "several"),
    [
        ("x", [1, 1], [1, 2]),
        ("x", [None, None], [1, None]),
        ("x", [float("nan")] * 2, [1.0, float("nan")]),
        ("x", ["a" * 5000] * 2, ["a" * 5000, "a" * 5000 + "b"]),
        ("day(x)", [NOON, NOON.replace(hour=23)], [NOON, NOON.replace(day=6)]),
        ("truncate(10, x)", [10, 19], [10, 20]),
        ("bucket(2, x)", [1, 2], [1, 3, 4]),
    ],
    ids=range(7),
)
def test_a_file_that_spans_partitions_is_refused_by_name(
    catalog, put, term, one, several, statistics
):
    kind = pa.array(several).type
    whole = put("whole.parquet", {"x": pa.array(one, kind)}, write_statistics=statistics)
    table = catalog.add_files("db.t", whole, partition_by=term)
    written = catalog.write("db.same", {"x": pa.array(one, kind)}, partition_by=term)
    [[adopted], [own]] = (pyiceberg_table(t).scan().plan_files() for t in (table, written))
    assert repr(adopted.file.partition) == repr(own.file.partition)
    with pytest.raises(fb.InvalidArgumentError, match=r"spans\.parquet spans several partitions"):
        table.add_files(
            put("spans.parquet", {"x": several}, write_statistics=statistics, row_group_size=1)
        )


def test_bounds_span_all_row_groups_in_the_tables_units(catalog, put):
    times = pa.array([NOON + dt.timedelta(days=n) for n in (1, 0, 2)], pa.timestamp("ms", "UTC"))
    table = catalog.add_files(
        "db.t", put("a.parquet", {"id": [5, 1, 9], "t": times}, row_group_size=1)
    )
    assert ids(table, "id = 1") == ids(table, "t = '2024-03-05 12:00'") == ([1], 1)
    assert ids(table, "id > 9") == ids(table, "t > '2024-03-07 12:00'") == ([], 0)


def test_int96_timestamps_prune_too(catalog, put, hive):
    for number in range(3):
        columns = {"id": [number], "t": [NOON + dt.timedelta(days=number)]}
        put(f"{number}.parquet", columns, use_deprecated_int96_timestamps=True)
    assert ids(catalog.add_files("db.t", hive), "t = '2024-03-06 12:00'") == ([1], 1)


def with_id(number):
    return pa.table(
        {"id": [1]}, pa.schema([pa.field("id", "int64", True, {"PARQUET:field_id": str(number)})])
    )


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("a.parquet", {"id": ["1"]}, "'id' is string, not long"),
        ("a.parquet", {"id": pa.array([1], pa.uint8())}, "'id' is uint8"),
        ("a.parquet", {"id": pa.array([1], pa.uint64())}, "'id' is uint64"),
        ("a.parquet", {"id": [1], "t": pa.array([1], pa.timestamp("ns"))}, "format-version=3"),
        ("a.parquet", {"id": [1, None]}, '"id" is required'),
        ("a.parquet", {"t": [NOON]}, "no column 'id', which is required"),
        ("a.parquet", with_id(7), "field id 7"),
        ("p=x/a.parquet", {"id": [1]}, 'the folder p="x" is no int'),
        ("p=1.5/a.parquet", {"id": [1]}, 'the folder p="1.5" is no int'),
        ("q=1/a.parquet", {"id": [1]}, "must be partitioned by that column"),
    ],
)
def test_what_engines_could_not_read_is_refused_by_name(catalog, put, name, columns, message):
    catalog.create_namespace("db")
    schema = {"id": "long not null", "t": "timestamptz", "p": "int", "q": "int"}
    table = catalog.create_table("db.t", schema, partition_by="p")
    good, bad = put("p=1/good.parquet", with_id(1)), put(name, columns)
    with pytest.raises(fb.FloebergError, match=rf"a\.parquet.*{message}"):
        table.add_files([good, bad])
    assert table.metadata_location == catalog.load_table("db.t").metadata_location
    assert good.exists()
    table.add_files(good)
    assert table.scan().count() == 1


def test_a_refused_import_leaves_no_table(catalog, warehouse, put, hive):
    good = put("a.parquet", {"id": [1]})
    (hive / "b.parquet").write_bytes(good.read_bytes()[:-5])
    with pytest.raises(fb.CorruptFileError, match=r"b\.parquet"):
        catalog.add_files("db.t", hive)
    with pytest.raises(fb.NoSuchFileError, match="nowhere"):
        catalog.add_files("db.t", hive / "nowhere")
    assert catalog.list_namespaces() == []
    assert not list(warehouse.rglob("*.json"))


def test_what_is_left_out_is_said(catalog, put, hive):
    table = catalog.write("db.t", {"id": [1]})
    put("zone=kr/a.parquet", {"id": [2]})
    (hive / "more.csv").write_text("id\n3\n")
    with pytest.warns(fb.FloebergWarning) as said:
        table.add_files(hive)
    with pytest.raises(fb.InvalidArgumentError, match=r"more\.csv is not Parquet"):
        table.add_files(hive / "more.csv")
    assert ["more.csv" in str(said[0].message), "zone=" in str(said[1].message)] == [True, True]


def test_only_what_is_named_like_data_is_adopted(catalog, put, hive):
    for number, name in enumerate(["a.parquet.gz", "000000_0", "b.parquet/part-0.c000"]):
        put(name, {"id": [number]})
    put("a.parquet.bak", {"id": [0]})
    (hive / "notes.ipynb").write_text("{}")
    with pytest.warns(fb.FloebergWarning, match="and 1 more"):
        assert ids(catalog.add_files("db.t", hive), "true") == ([0, 1, 2], 3)


def test_a_glob_takes_files_and_folders_but_no_litter(catalog, put, hive):
    for number, name in enumerate(["a.parquet", "b.parquet/part-0.parquet", "_tmp/c.parquet"]):
        put(name, {"id": [number]})
    (hive / "_committed_1").write_text("{}")
    for number, pattern in enumerate(["*", "*.parquet", "**/*.parquet"]):
        assert ids(catalog.add_files(f"db.t{number}", f"{hive}/{pattern}"), "true") == ([0, 1], 2)


def test_folder_names_may_drift_in_case(catalog, put, hive):
    put("Year=2023/a.parquet", {"id": [1]})
    put("year=2024/a.parquet", {"id": [2]})
    table = catalog.add_files("db.t", hive)
    assert_same_rows(rows(table), {"id": [1, 2], "Year": [2023, 2024]})


@pytest.mark.parametrize("verb", ["add_files", "write"])
def test_linked_folders_count_once(catalog, put, hive, verb):
    put("lake/p=1/a.parquet", {"id": [1]})
    put("other disk/a.parquet", {"id": [2]})
    for link, target in [("p=2", "../other disk"), ("latest", "p=1"), ("p=1/up", "..")]:
        (hive / "lake" / link).symlink_to(target, target_is_directory=True)
    table = getattr(catalog, verb)("db.t", hive / "lake")
    assert_same_rows(rows(table), {"id": [1, 2], "p": [1, 2]})


def test_a_file_that_contradicts_its_folder(catalog, put, hive):
    put("p=1/date=2024-03/a.parquet", {"p": [2], "date": [DAYS[1]]})
    with pytest.raises(fb.SchemaError, match=r"a\.parquet: .* holds 2, but its folder says 1"):
        catalog.add_files("db.t", hive)
    with pytest.warns(fb.FloebergWarning, match="kept its column 'p'"):
        assert rows(catalog.write("db.t", hive)).to_pylist() == [{"p": 2, "date": DAYS[1]}]


@pytest.mark.parametrize("verb", ["add_files", "write"])
@pytest.mark.parametrize("value", ["a/b +%é", -2, True, DAYS[0], NOON, NOON.replace(tzinfo=None)])
def test_lakes_of_other_libraries(catalog, hive, verb, value):
    data = pa.table({"id": [1, 2], "p": [value, None]})
    hive.mkdir()
    pq.write_to_dataset(data, hive / "arrow", partition_cols=["p"])
    duckdb.from_arrow(data).write_parquet(str(hive / "duckdb"), partition_by=["p"])
    pl.from_arrow(data).write_parquet(hive / "polars", partition_by="p")
    for lake in hive.iterdir():
        assert_same_rows(getattr(catalog, verb)(f"db.{lake.name}", lake).scan().to_arrow(), data)


def test_the_row_numbers_of_pandas_are_no_column(catalog, put):
    table = catalog.add_files("db.t", put("a.parquet", {"id": [1], "__index_level_0__": [7]}))
    assert rows(table).to_pylist() == [{"id": 1}]


def test_the_folder_of_a_table_is_refused(catalog):
    table = catalog.write("db.t", {"id": [1]})
    folder = table.location().removeprefix("file://")
    for source in (table.location(), f"{folder}/**/*.parquet"):
        with pytest.raises(fb.InvalidArgumentError, match="Iceberg table"):
            catalog.add_files("db.copy", source)


def test_an_abandoned_transaction_deletes_no_adopted_file(catalog, put):
    table, path = catalog.write("db.t", {"id": [1]}), put("a.parquet", {"id": [2]})
    change = table.transaction()
    change.add_files(path)
    assert change.scan().count() == 2
    change.abort()
    assert path.exists()
    for _ in range(2):
        table.add_files(path, idempotency_key="once")
    assert table.delete("id = 2") == 1
    assert path.exists()


def test_matching_names_takes_work_in_proportion_to_the_columns(catalog, put, monkeypatch):
    names = [f"c{number}" for number in range(300)]
    table = catalog.write("db.wide", {name: [0] for name in names})
    path = put("wide.parquet", {name.upper(): [1] for name in names})
    calls, fold = [], name_mapping.fold_name
    monkeypatch.setattr(name_mapping, "fold_name", lambda name: calls.append(name) or fold(name))
    table.add_files(path)
    assert table.scan("c299 = 1").count() == 1
    assert len(names) <= len(calls) <= 10 * len(names)
