"""Spark reads floeberg's statistics files, and its own are the same."""

import pyarrow as pa
import pytest

from tests.support.sample_tables import TYPES, changed_in_every_way, filled
from tests.support.statistics import hashes_in, hashes_of, partition_rows, sketches_in
from tests.support.tables import MODES, head

pytestmark = pytest.mark.servers


def call(spark, procedure, table):
    return spark.sql(f"CALL system.{procedure}('{'.'.join(table.name())}')").first()[0]


def scanned_by_java(spark, table, snapshot_id):
    scan = spark.java_table(".".join(table.name())).newPartitionStatisticsScan()
    found = scan.useSnapshot(snapshot_id).scan().iterator()
    while found.hasNext():
        yield found.next()


def read_by_java(spark, table, snapshot_id):
    """The rows of a snapshot's partition statistics, but for empty partitions."""
    rows, anything = [], spark.jvm.java.lang.Class.forName("java.lang.Object")
    for row in scanned_by_java(spark, table, snapshot_id):
        partition = row.partition()
        values = tuple(str(partition.get(at, anything)) for at in range(partition.size()))
        if row.dataFileCount():
            rows.append((values, *(row.get(at, anything) for at in range(1, 12)), row.dvCount()))
    return rows


def test_sketches_of_every_type_equal_sparks(spark):
    # Spark has no type for times, and its scans of them fail.
    types = {name: kind for name, kind in TYPES.items() if name != "time" and name.isalpha()}
    table = spark.catalog.create_table(spark.new_name(), types)
    rows = filled(table)
    ours = hashes_in(table.maintenance.compute_statistics().statistics_file)
    theirs = hashes_in(call(spark, "compute_table_stats", table))
    # Spark hashes the text of a UUID, where the spec asks for its 16 bytes.
    at, uuids = table.schema().find_field("uuid").field_id, rows["uuid"].drop_null().to_pylist()
    assert theirs.pop(at) == hashes_of(str(value).encode() for value in uuids)
    assert ours.pop(at) == hashes_of(value.bytes for value in uuids)
    assert (ours, len(ours)) == (theirs, 13)
    again = table.maintenance.compute_statistics(["long", "struct.a"])
    assert again.sketched_columns == ("struct.a",)
    assert hashes_in(again.statistics_file).items() >= theirs.items()


def test_spark_plans_with_the_sketches_and_can_merge_them(spark):
    name, count = spark.new_name(), 20_000
    columns = {"id": range(count), "few": [n % 7 for n in range(count)], "one": ["x"] * count}
    table = spark.catalog.write(name, pa.table(columns | {"none": pa.nulls(count, pa.int64())}))
    report = table.maintenance.compute_statistics()
    spark.session.conf.set("spark.sql.cbo.enabled", "true")
    try:
        plan = spark.sql(f"SELECT * FROM {name}")._jdf.queryExecution().optimizedPlan()
        known = plan.stats().attributeStats()
        attributes = (plan.output().apply(at) for at in range(4))
        found = {a.name(): int(str(known.apply(a).distinctCount().get())) for a in attributes}
    finally:
        spark.session.conf.unset("spark.sql.cbo.enabled")
    assert found == report.distinct_values

    iceberg, java = spark.jvm.org.apache.iceberg, spark.java_table(name)
    reader = iceberg.puffin.Puffin.read(java.io().newInputFile(report.statistics_file)).build()
    blobs = reader.readAll(reader.fileMetadata().blobs()).iterator()
    read = [bytes(iceberg.util.ByteBuffers.toByteArray(pair.second())) for pair in blobs]
    reader.close()
    ours = sketches_in(report.statistics_file)
    assert read == [*ours.values()]

    theirs = sketches_in(call(spark, "compute_table_stats", table))
    for (column, estimate), at in zip(found.items(), ours, strict=True):
        both = f"theta_union(X'{ours[at].hex()}', X'{theirs[at].hex()}')"
        merged = spark.sql(f"SELECT theta_sketch_estimate({both})").first()[0]
        assert merged == pytest.approx(estimate, rel=0.02), column


@pytest.mark.parametrize(("version", "mode"), [(1, MODES[0]), (2, MODES[1]), (3, MODES[1])])
def test_partition_statistics_equal_sparks(spark, version, mode):
    steps = changed_in_every_way(spark.catalog, spark.new_name(), version, mode)
    (table, _), _ = next(steps), next(steps)
    first, name = head(table), ".".join(table.name())
    table.append(table.scan().to_arrow())

    def with_successor():
        """The rows for `first`, and those that Spark derives from them for the next snapshot."""
        call(spark, "compute_partition_stats", table)
        return read_by_java(spark, table, first), read_by_java(spark, table, head(table))

    path = table.maintenance.compute_statistics([], snapshot_id=first).partition_statistics_file
    ours = with_successor()
    assert len(ours[0]) == len(partition_rows(path)) > 1
    forget = {"action": "remove-partition-statistics"}
    updates = [forget | {"snapshot-id": each} for each in (first, head(table))]
    table.catalog.commit_table(table.refresh(), [], updates)
    assert spark.sql(f"CALL system.compute_partition_stats('{name}', {first}L)").first()[0] != path
    assert ours == with_successor()


def test_java_reads_partition_values_of_every_type(spark):
    types = {name: kind for name, kind in TYPES.items() if name.isalpha() and "<" not in kind}
    table = spark.catalog.create_table(spark.new_name(), types, partition_by=[*types])
    filled(table)
    path = table.maintenance.compute_statistics([]).partition_statistics_file
    rows = scanned_by_java(spark, table, head(table))
    assert [row.dataRecordCount() for row in rows] == [1, 1, 1]
    expected = table.inspect.partitions()["partition"].to_pylist()
    assert str([row["partition"] for row in partition_rows(path)]) == str(expected)
