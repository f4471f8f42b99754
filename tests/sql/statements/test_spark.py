"""Spark reads what the statements wrote, and gives its own statements the same meaning."""

from datetime import timedelta

import pytest

from tests.sql.statements.random_scripts import assert_same_rows, compare
from tests.support.racing import unique

pytestmark = pytest.mark.servers


@pytest.mark.parametrize("seed", range(6, 12))
def test_spark_reads_the_results_of_random_statements(spark, seed):
    namespace = unique("random")
    with spark.catalog as catalog, compare(catalog, seed, 12, namespace) as duckdb:
        for name in "tu":
            assert_same_rows(spark.rows(f"{namespace}.{name}"), duckdb, name)


_SCRIPT = """
CREATE TABLE {t} (id INT NOT NULL COMMENT 'key', city STRING, ts TIMESTAMP_NTZ, p STRUCT<a: INT, l: ARRAY<INT>>) USING iceberg PARTITIONED BY (city, days(ts)) TBLPROPERTIES ('format-version' = '{version}')
ALTER TABLE {t} CREATE BRANCH empty
INSERT INTO {t} (id, city, ts, p) VALUES (1, 'Oslo', NULL, NULL), (2, 'Rome', NULL, NULL), (3, NULL, NULL, NULL)
INSERT OVERWRITE {t} PARTITION (city = 'Oslo') SELECT 4, NULL, NULL
SET spark.sql.sources.partitionOverwriteMode = dynamic; INSERT OVERWRITE {t} SELECT 5, 'Rome', NULL, NULL; SET spark.sql.sources.partitionOverwriteMode = static
ALTER TABLE {t} ADD COLUMNS (n FLOAT AFTER id, p.b MAP<STRING, INT> FIRST)
ALTER TABLE {t} ALTER COLUMN n TYPE DOUBLE
ALTER TABLE {t} RENAME COLUMN p.a TO z
ALTER TABLE {t} ADD PARTITION FIELD bucket(4, id) AS shard
ALTER TABLE {t} REPLACE PARTITION FIELD ts_day WITH hours(ts)
ALTER TABLE {t} WRITE ORDERED BY n DESC, id NULLS LAST
ALTER TABLE {t} SET IDENTIFIER FIELDS id
ALTER TABLE {t} CREATE BRANCH audit RETAIN 7 DAYS WITH SNAPSHOT RETENTION 2 SNAPSHOTS 3 HOURS
ALTER TABLE {t} CREATE OR REPLACE TAG v1 RETAIN 30 MINUTES
INSERT INTO {t}.branch_audit SELECT 6, 1.5, 'Oslo', NULL, NULL
CALL system.fast_forward('{t}', 'main', 'audit')
CALL system.rewrite_data_files(table => '{t}', options => map('rewrite-all', 'true'))
CALL system.ancestors_of('{t}')
CALL system.rewrite_manifests('{t}')
CALL system.expire_snapshots(table => '{t}', retain_last => 1)
CALL system.remove_orphan_files(table => '{t}', dry_run => true)
CALL system.set_current_snapshot(table => '{t}', ref => 'v1')
ALTER TABLE {t} WRITE DISTRIBUTED BY PARTITION LOCALLY ORDERED BY city
CREATE OR REPLACE TABLE {t} USING iceberg PARTITIONED BY (fresh, city) AS SELECT id + 1 AS fresh, city, p, CAST(id AS STRING) AS n, id * 2 AS id, ts FROM {t}
"""  # noqa: E501


def described(table):
    """What both engines must agree on. Snapshot ids and the ids of schemas and specs may differ."""
    limits = ("type", "max_ref_age_ms", "max_snapshot_age_ms", "min_snapshots_to_keep")
    return {
        "columns": table.schema().fields,
        "key": table.schema().identifier_field_ids,
        "partitioning": table.spec().fields,
        "order": table.sort_order().fields,
        "distribution": table.properties.get("write.distribution-mode"),
        "refs": {name: [getattr(ref, key) for key in limits] for name, ref in table.refs().items()},
        "rows": sorted(map(repr, table.scan().to_arrow().to_pylist())),
    }


@pytest.mark.parametrize("version", [1, 2])
def test_sparks_statements_mean_the_same(spark, version):
    ours, theirs = spark.new_name(), spark.new_name()
    with spark.catalog as catalog:
        for line in _SCRIPT.strip().splitlines():
            result = catalog.execute(line.format(t=ours, version=version))
            expected = spark.sql(*line.format(t=theirs, version=version).split(";"))
            assert described(catalog.load_table(ours)) == described(catalog.load_table(theirs)), (
                line
            )
            if line.startswith("CALL"):
                wanted = expected.toArrow()
                assert (result.column_names, result.schema.types, len(result)) == (
                    *(wanted.column_names, wanted.schema.types, len(wanted)),
                ), line
    assert sorted(map(repr, spark.rows(ours).to_pylist())) == sorted(
        map(repr, spark.rows(theirs).to_pylist())
    )
    assert spark.query(f"SELECT * FROM {ours} VERSION AS OF 'v1'").num_rows == 3


def test_the_history_of_a_table_whose_partition_column_spark_retyped(spark):
    name = spark.new_name()
    spark.sql(
        f"CREATE TABLE {name} USING iceberg PARTITIONED BY (k) AS SELECT 'a' AS k, 1 AS id",
        f"ALTER TABLE {name} CREATE TAG old",
        f"REPLACE TABLE {name} USING iceberg PARTITIONED BY (k) AS SELECT 7 AS k, 'x' AS id",
    )
    with spark.catalog as catalog:
        table = catalog.load_table(name)
        assert table.scan("k = 7").to_arrow().to_pylist() == [{"k": 7, "id": "x"}]
        old = table.scan("k = 'a' AND id = 1", ref="old")
        assert old.to_arrow().to_pylist() == [{"k": "a", "id": 1}]
        assert table.maintenance.verify(deep=True).ok
        assert table.maintenance.remove_orphans(timedelta(0)).paths == ()
        table.manage_snapshots().remove_tag("old").commit()
        assert table.maintenance.expire_snapshots(timedelta(0)).data_files == 1
