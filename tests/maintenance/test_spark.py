"""Spark reads tables that floeberg has maintained, and floeberg maintains Spark's tables."""

import os

import pytest

import floeberg as fb
from tests.support.maintenance import NOW, stray
from tests.support.oracles import assert_same_rows
from tests.support.plans import assert_same_plans
from tests.support.sample_tables import changed_in_every_way
from tests.support.tables import MODES, files_under, head, lineage_of, pairs

pytestmark = pytest.mark.servers


def sparks_orphans(spark, table):
    # The procedure refuses a cutoff within the last day.
    for path in files_under(table.location()):
        os.utime(path, (0, 0))
    call = f"CALL system.remove_orphan_files(table => '{'.'.join(table.name())}', dry_run => true)"
    return [row[0].removeprefix("file:") for row in spark.sql(call).collect()]


@pytest.mark.parametrize(("version", "mode"), [(1, MODES[0]), (2, MODES[1]), (3, MODES[1])])
def test_spark_reads_the_results(spark, version, mode):
    *_, (table, rows) = changed_in_every_way(spark.catalog, spark.new_name(), version, mode)
    lineage = lineage_of(table)
    table.maintenance.rewrite_manifests()
    assert_same_rows(spark.rows(table), rows)
    table.maintenance.compact(strategy="sort")
    table.maintenance.expire_snapshots(retain_last=1)
    table.maintenance.remove_orphans(NOW)
    assert_same_rows(spark.rows(table), rows)
    if version == 3:
        found = spark.rows(table, columns=["id", "_row_id", "_last_updated_sequence_number"])
        assert {key: tuple(rest) for key, *rest in map(dict.values, found.to_pylist())} == lineage


def test_sparks_orphan_search_finds_what_ours_does_and_nothing_after_it(spark):
    properties = {"write.metadata.previous-versions-max": 2}
    *_, (table, rows) = changed_in_every_way(spark.catalog, spark.new_name(), 3, MODES[1])
    table.set_properties(properties).maintenance.compact()
    table.maintenance.expire_snapshots(retain_last=2)
    for name in "data/a.parquet", "data/x=1/b.puffin", "metadata/c.avro", "data/_SUCCESS":
        stray(f"{table.location()}/{name}")
    theirs = sparks_orphans(spark, table)
    assert sorted(theirs) == [*table.maintenance.remove_orphans(NOW).paths]
    assert len(theirs) > 3
    assert sparks_orphans(spark, table) == []
    assert_same_rows(spark.rows(table), rows)


def test_a_table_of_sparks_is_followed_and_maintained(spark):
    name = spark.new_name()
    spark.sql(
        f"CREATE TABLE {name} (id bigint, v string) USING iceberg PARTITIONED BY (bucket(2, id)) "
        "TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')",
        f"INSERT INTO {name} SELECT id, 'old' FROM range(8)",
        f"DELETE FROM {name} WHERE id = 1",
        f"UPDATE {name} SET v = 'new' WHERE id = 2",
    )
    spark.java_delete_keys(name, pairs(1, 3).select(["id"]))
    table = spark.catalog.load_table(name)
    changes = table.changes(table.snapshots()[0].snapshot_id, head(table)).to_arrow()
    assert [(row["_change_type"], row["id"], row["v"]) for row in changes.to_pylist()] == [
        ("delete", 1, "old"),
        ("delete", 2, "old"),
        ("insert", 2, "new"),
        ("delete", 3, "old"),
    ]
    rows = spark.rows(name)
    assert table.maintenance.verify(deep=True).problems == ()
    assert table.maintenance.compact().removed_delete_files > 0
    assert table.maintenance.expire_snapshots(retain_last=1).delete_files > 0
    assert table.maintenance.remove_orphans(NOW).paths == ()
    assert_same_rows(spark.rows(name), rows)
    spark.sql(f"INSERT INTO {name} VALUES (9, 'old')")
    assert table.refresh().scan().count() == rows.num_rows + 1


def test_spark_leaves_the_planning_index_alone_and_its_commits_keep_it_right(spark):
    name = spark.new_name()
    spark.sql(
        f"CREATE TABLE {name} (id bigint, v string) USING iceberg PARTITIONED BY (bucket(2, id)) "
        "TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')",
        f"INSERT INTO {name} SELECT id, 'old' FROM range(8)",
        f"INSERT INTO {name} VALUES (20, 'old')",
        f"DELETE FROM {name} WHERE id = 1",
    )
    table = spark.catalog.load_table(name)
    table.maintenance.build_index()
    assert sparks_orphans(spark, table) == []
    spark.sql(f"REFRESH TABLE {name}", f"UPDATE {name} SET v = 'new' WHERE id = 2")
    assert_same_plans(table.refresh(), [None, "id = 2", "v = 'new'", "id > 9"])
    fb.clear_cache()
    report = table.scan().explain()
    assert 0 < report.manifests_from_index < report.manifests
    assert_same_rows(table.scan().to_arrow(), spark.rows(name))
