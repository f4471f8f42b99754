"""ORC files that Spark writes as a plain lake, with Apache ORC's Java library."""

import datetime as dt
from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.interop.test_spark_tables import assert_read_alike, create
from tests.support.oracles import assert_same_rows

pytestmark = pytest.mark.servers

VALUES = """
    id, if(id % 11 = 0, null, xxhash64(id) % 50 + if(id % 40 = 0, id * 100000, 0)) AS outliers,
    cast(id % 200 - 100 AS tinyint) AS byte, id % 3 = 0 AS flag, concat('k', id % 9) AS repeated,
    md5(string(id)) AS unique, cast(id / 8 - 50 AS decimal(9, 3)) AS small,
    cast(xxhash64(id) AS decimal(38, 10)) AS large, if(id % 5 = 0, double('NaN'), id) AS x,
    date_from_unix_date(int(id * 7 - 9000)) AS day,
    if(id % 4 = 0, null, named_struct('l', array(id, null), 'm', map(id % 3, 'v'))) AS nested
"""
TIMES = [
    "0001-01-01 00:00:00",
    "1500-03-01 12:00:00.5",
    "1582-10-04 23:59:59.999999",
    "1582-10-15 00:00:00",
    "1850-06-01 01:02:03",
    "1944-07-01 12:00:00.000001",
    "1969-12-30 23:59:58.25",
    "2024-01-15 08:00:00",
    "2024-07-15 08:00:00.123",
    "2500-07-01 00:00:00",
    "9999-12-31 23:59:59.999999",
]


@contextmanager
def time_zone(spark, name):
    """ORC's writer takes its zone from the JVM."""
    zones = spark.jvm.java.util.TimeZone
    zones.setDefault(zones.getTimeZone(name))
    spark.session.conf.set("spark.sql.session.timeZone", name)
    try:
        yield
    finally:
        zones.setDefault(zones.getTimeZone("UTC"))
        spark.session.conf.set("spark.sql.session.timeZone", "UTC")


@pytest.fixture(scope="module")
def frame(spark, tmp_path_factory):
    frame = spark.sql(f"SELECT {VALUES} FROM range(0, 3000, 1, 1)")
    folder = tmp_path_factory.mktemp("orc") / "parquet"
    frame.write.parquet(str(folder))
    return frame, pq.read_table(folder)


@pytest.mark.parametrize("codec", ["none", "zlib", "snappy", "lzo", "lz4", "zstd"])
def test_every_codec(frame, catalog, tmp_path, codec):
    source, expected = frame
    options = {"compression": codec, "orc.compress.size": "4096"}
    options |= {"orc.write.format": "0.11"} if codec == "zlib" else {}
    source.write.options(**options).orc(str(tmp_path / "orc"))
    assert_same_rows(catalog.add_files("db.t", tmp_path / "orc").scan().to_arrow(), expected)


@pytest.mark.parametrize(
    "zone", ["UTC", "America/Los_Angeles", "Australia/Sydney", "GMT+05:30", "EST"]
)
def test_dates_and_times_are_those_that_the_writer_saw(spark, catalog, tmp_path, zone):
    rows = ", ".join(f"(timestamp '{text}', date '{text[:10]}')" for text in TIMES)
    with time_zone(spark, zone):
        spark.sql(f"SELECT * FROM VALUES {rows} t(at, day)").coalesce(1).write.orc(
            f"{tmp_path}/orc"
        )
    times = [dt.datetime.fromisoformat(f"{t:0<26}" if "." in t else t) for t in TIMES]
    expected = [{"at": at, "day": at.date()} for at in times]
    table = catalog.add_files("db.t", tmp_path / "orc")
    assert table.scan().to_arrow().to_pylist() == expected
    for at in times:
        assert table.scan((fb.col("at") == at) & (fb.col("day") == at.date())).count() == 1
    assert catalog.write("db.loaded", tmp_path / "orc").scan().to_arrow().to_pylist() == expected


def test_early_days_are_filtered_rightly_in_a_file_that_spark_adopted(spark, tmp_path):
    """The bounds in the manifest are then in the Julian calendar."""
    name, days = spark.new_name(), ["0001-01-01", "1500-06-01"]
    for day in days:
        spark.sql(f"SELECT date'{day}' AS day").write.mode("append").orc(str(tmp_path / "lake"))
    spark.sql(f"CREATE TABLE {name} (day date) USING iceberg")
    spark.sql(f"CALL system.add_files('{name}', '`orc`.`{tmp_path}/lake`')")
    table = spark.catalog.load_table(name)
    assert [table.scan(f"day = '{day}'").count() for day in days] == [1, 1]
    table.delete("day < '0001-01-01' OR day >= '1500-06-05'")
    assert table.scan().count() == 2


def test_sparks_own_form_of_local_times_is_loaded_but_not_adopted(spark, catalog, tmp_path):
    spark.sql("SELECT timestamp_ntz '2024-03-05 10:00:00' AS at").write.orc(f"{tmp_path}/orc")
    with pytest.raises(fb.SchemaError, match="load the files instead"):
        catalog.add_files("db.t", tmp_path / "orc")
    rows = catalog.write("db.t", tmp_path / "orc").scan().to_arrow()
    assert rows["at"].to_pylist() == [dt.datetime(2024, 3, 5, 10)]


def test_spark_reads_a_lake_that_was_adopted_and_changed(spark, frame, tmp_path):
    frame[0].write.partitionBy("flag").orc(str(tmp_path / "orc"))
    name, properties = spark.new_name(), {"write.delete.mode": "merge-on-read"}
    table = spark.catalog.add_files(name, tmp_path / "orc", properties=properties)
    table.delete("repeated = 'k3'")
    assert_read_alike(spark, name, 2, ["small < -49 AND day < DATE '1970-01-01'", "unique < '01'"])


def test_padded_text_is_read_as_iceberg_java_reads_it(spark, tmp_path):
    """Spark has no writer for ORC's `char`, so the file comes from ORC's own."""
    from py4j.java_gateway import get_field, set_field

    orc, hadoop = spark.jvm.org.apache.orc, spark.jvm.org.apache.hadoop
    schema = orc.TypeDescription.fromString("struct<c:char(4),v:varchar(4)>")
    options = orc.OrcFile.writerOptions(hadoop.conf.Configuration()).setSchema(schema)
    writer = orc.OrcFile.createWriter(hadoop.fs.Path(f"{tmp_path}/a.orc"), options)
    batch = schema.createRowBatch()
    for column in get_field(batch, "cols"):
        column.setVal(0, bytearray(b" a "))
    set_field(batch, "size", 1)
    writer.addRowBatch(batch)
    writer.close()
    table = spark.catalog.add_files(spark.new_name(), tmp_path / "a.orc")
    assert table.scan("c = ' a'").to_arrow().to_pylist() == [{"c": " a", "v": " a "}]
    assert_same_rows(table.scan().to_arrow(), spark.rows(table))


def test_an_iceberg_table_keeps_early_dates_in_many_stripes(spark):
    properties = {"write.format.default": "orc", "write.orc.stripe-size-bytes": 1024}
    name = create(
        spark, "id long, day date, at timestamp, local timestamp_ntz, s string", **properties
    )
    at = "timestamp_micros(-62135596800000000 + id * 9876543210987)"
    spark.sql(
        f"INSERT INTO {name} SELECT id, date({at}), {at}, cast({at} AS timestamp_ntz),"
        " md5(string(id)) FROM range(0, 12000, 1, 1)"
    )
    filters = ["day < DATE '0003-01-01'", "at > TIMESTAMP '3750-01-01 00:00:00'", "id = 6000"]
    table = assert_read_alike(spark, name, 1, filters)
    assert len(table.inspect.files()["split_offsets"][0]) > 1
