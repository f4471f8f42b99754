import json
import os

from tests.support.saved_rows import ROWS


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
