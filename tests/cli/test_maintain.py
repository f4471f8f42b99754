import json
import os
import random
import shlex

import pytest

from tests.support.saved_rows import ROWS

pytestmark = pytest.mark.servers


def data_files(warehouse):
    return sorted(warehouse.rglob("*.parquet"))


def test_changes(floeberg, sales):
    first = sales.history()[0].snapshot_id
    sales.delete("id = 1")

    def changed(*arguments):
        rows = json.loads(floeberg("changes", "shop.sales", *arguments, "-c", "id", "-f", "json"))
        return sorted((row["id"], row["_change_type"].lower()) for row in rows)

    assert changed() == [(1, "delete")]
    assert changed(first, sales.history()[1].snapshot_id) == [(2, "insert"), (3, "insert")]
    assert changed("--all", "--where", "id = 1") == [(1, "delete"), (1, "insert")]
    assert floeberg.on_terminal("changes", "shop.sales").split()[:2] == ["_change_type", "id"]


def test_compact_then_expire(floeberg, sales, warehouse):
    sales.append(ROWS)
    report = json.loads(floeberg("maintain", "shop.sales", "compact", "-f", "json"))
    assert (report["rewritten_files"], report["added_files"]) == (5, 2)
    expire = "maintain", "shop.sales", "expire", "--retain-last", "1"
    assert "expire 3 snapshots and delete" in floeberg.fails(*expire)
    assert "dry run" in floeberg(*expire, "--dry-run")
    assert len(data_files(warehouse)) == 7
    assert "[y/N]" in floeberg.on_terminal(*expire, typed="y\n")
    assert (len(data_files(warehouse)), sales.refresh().scan().count()) == (2, 6)


def test_cluster(floeberg, sales):
    compact = "maintain", "shop.sales", "compact"
    assert "with --cluster-by" in floeberg.fails(*compact, "--cluster")
    floeberg(*compact, "--cluster-by", "id,bucket(4, id)")
    described = json.loads(floeberg("describe", "shop.sales", "-f", "json"))
    assert described["cluster_by"] == ["id", "bucket(4, id)"]
    assert json.loads(floeberg(*compact, "--cluster", "-f", "json"))["rewritten_files"] == 0


def test_the_default_asks_only_if_it_would_delete(floeberg, sales):
    assert floeberg("maintain", "shop.sales").startswith("Health of shop.sales")
    sales.set_properties({"history.expire.max-snapshot-age-ms": 1})
    assert "--yes" in floeberg.fails("maintain", "shop.sales")
    report = json.loads(floeberg("maintain", "shop.sales", "--yes", "-f", "json"))
    assert report["expiry"]["expired_snapshots"]


def test_orphans(floeberg, sales, warehouse):
    orphan = data_files(warehouse)[0].with_name("orphan.parquet")
    orphan.write_text("left over")
    os.utime(orphan, (0, 0))
    assert "delete 1 file" in floeberg.fails("maintain", "shop.sales", "orphans")
    assert orphan.name in floeberg("maintain", "shop.sales", "orphans", "--older-than", "7d", "-y")
    assert (orphan.exists(), len(data_files(warehouse))) == (False, 3)


def test_an_option_of_another_step_is_refused(floeberg, sales):
    assert "expire" in floeberg.fails("maintain", "shop.sales", "--retain-last", "1", code=2)
    assert "7d" in floeberg.fails("maintain", "shop.sales", "expire", "--older-than", "7", code=2)


def test_verify(floeberg, sales, warehouse):
    assert "no problems" in floeberg("verify", sales.metadata_location, "--deep")
    lost = data_files(warehouse)[0]
    lost.unlink()
    code, out, err = floeberg.run("verify", "shop.sales", "-w", "lake", "-f", "json")
    assert (code, err) == (1, "error: shop.sales has 1 problem\n")
    [problem] = json.loads(out)["problems"]
    assert (problem["kind"], problem["location"].endswith(lost.name)) == ("missing", True)


def test_purge(floeberg, sales, catalog, warehouse):
    assert "delete its files" in floeberg.fails("drop", "shop.sales", "--purge")
    floeberg("drop", "shop.sales", "--purge", "--yes")
    assert (catalog.table_exists("shop.sales"), data_files(warehouse)) == (False, [])


def test_index(floeberg, sales):
    report = json.loads(floeberg("maintain", "shop.sales", "index", "-f", "json"))
    assert (report["written"], report["manifests"]) == (True, 2)
    assert "planning index supplied 2 of 2" in floeberg("scan", "shop.sales", "--explain")
    assert "belongs to the step index" in floeberg.fails("maintain", "shop.sales", "--drop", code=2)
    assert report["location"] in floeberg("maintain", "shop.sales", "index", "--drop")
    assert not os.path.exists(report["location"])


def test_statistics(floeberg, sales):
    step = ("maintain", "shop.sales", "statistics")
    first, column = sales.snapshots()[0].snapshot_id, sales.schema().column_names[0]
    chosen = ("--snapshot", str(first), "--columns", column, "--no-partitions", "-f", "json")
    report = json.loads(floeberg(*step, *chosen))
    distinct = len({*sales.scan(snapshot_id=first).to_arrow()[column].to_pylist()})
    assert (report["snapshot_id"], report["distinct_values"]) == (first, {column: distinct})
    assert report["partition_statistics_file"] is None
    assert "sketched_columns" in floeberg(*step, "--ref", "main", "--recompute", "-f", "csv")
    assert "belongs to the step statistics" in floeberg.fails(*step[:2], "--ref", "main", code=2)


def test_following_the_advice_on_a_layout_ends_it(floeberg, catalog):
    dice, name = random.Random(0), "db.it's"
    for _ in range(10):
        columns = {"a b": range(500), "the key": [dice.randbytes(8).hex() for _ in range(500)]}
        catalog.write(name, columns, properties={"write.target-file-size-bytes": 100_000})
    advice = json.loads(floeberg("describe", name, "--layout", "--format", "json"))["advice"]
    assert [each["kind"] for each in advice] == ["bloom filter", "clustering"]
    by_path = floeberg("describe", catalog.load_table(name).metadata_location, "--layout")
    assert "add a bloom filter." in by_path
    assert "$" not in by_path
    for command in (command for each in advice for command in each["commands"]):
        assert floeberg.run(*shlex.split(command)[1:])[0] == 0
    assert "$" not in floeberg("describe", name, "--layout")
    assert catalog.load_table(name).maintenance.layout().overlap["a b"] < 0.3
