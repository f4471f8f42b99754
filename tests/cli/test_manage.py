import csv
import json
import os
import pty
import subprocess

import pytest
from rich.cells import cell_len

pytestmark = pytest.mark.servers


def test_ls_lists_views_on_request(floeberg, sales, catalog):
    catalog.create_view("shop.all", "FROM sales")
    assert floeberg("ls").split() == ["table", "shop.sales"]
    assert floeberg("ls", "--views").split() == ["view", "shop.all"]


def test_ls(floeberg, sales, catalog):
    catalog.write("shop.old.매출", [{"id": 1}])
    catalog.write("zoo.animals", [{"id": 1}])
    assert floeberg("ls").split() == ["table", "shop.old.매출", "shop.sales", "zoo.animals"]
    assert json.loads(floeberg("ls", "zoo", "-f", "json")) == [{"table": "zoo.animals"}]
    assert "did you mean 'shop'?" in floeberg.fails("ls", "shops")


def test_describe(floeberg, sales):
    lines = floeberg.on_terminal("describe", "shop.sales").splitlines()
    words = [" ".join(line.split()) for line in lines]
    assert words[0] == "shop.sales"
    assert words[1].startswith("Holds 3 records, 3 data files, ")
    assert {"Partitioned by month(day)", "price double"} <= set(words)
    assert max(map(cell_len, lines)) <= 80


def test_history(floeberg, sales):
    newest, oldest = json.loads(floeberg("history", "shop.sales", "-f", "json"))
    assert newest["snapshot_id"] == sales.current_snapshot().snapshot_id
    assert (newest["refs"], newest["added_records"], newest["total_records"]) == (["main"], 2, 3)
    assert newest["parent_id"] == oldest["snapshot_id"]
    shown = floeberg.on_terminal("history", "shop.sales").splitlines()[2].split()
    assert [shown[0], *shown[3:]] == [str(newest["snapshot_id"]), "append", "3", "main"]


def test_files(floeberg, sales):
    [row] = csv.DictReader(floeberg("files", "shop.sales", "--where", "id = 3").splitlines())
    [task] = sales.scan("id = 3").plan_files()
    assert (row["file_path"], row["record_count"]) == (task.file.file_path, "1")


def test_files_on_a_terminal_show_partition_values(floeberg, catalog):
    catalog.write("db.t", [{"도시": "서울"}], partition_by="도시")
    assert "data/도시=서울/" in floeberg.on_terminal("files", "db.t")


def test_alter_is_one_commit(floeberg, sales):
    commits = len(sales.metadata.metadata_log)
    floeberg(
        *("alter", "shop.sales", "--add-column", "to=struct<town: string>"),
        *("--add-column", "region=string", "--rename-column", "zip=code"),
        *("--drop-partition", "month(day)", "--drop-column", "day", "--yes"),
        *("--add-partition", "region", "--set", "owner=a=b"),
    )
    sales.refresh()
    assert sales.schema().column_names == ["id", "name", "code", "price", "paid", "to", "region"]
    assert [field.name for field in sales.spec().fields] == ["region"]
    assert (sales.properties["owner"], len(sales.metadata.metadata_log)) == ("a=b", commits + 1)
    floeberg(
        "alter",
        "shop.sales",
        "--add-column",
        "to.n=int",
        "--set-type",
        "to.n=long",
        "--unset",
        "owner",
    )
    assert sales.refresh().schema().find_field("to.n").field_type == "long"
    assert "owner" not in sales.properties


def test_a_refused_alter_changes_nothing(floeberg, sales):
    before = sales.metadata_location
    assert "--yes" in floeberg.fails("alter", "shop.sales", "--set", "a=b", "--drop-column", "zip")
    assert "did you mean 'zip'" in floeberg.fails("alter", "shop.sales", "--rename-column", "zp=z")
    assert "only through its catalog" in floeberg.fails("alter", before, "--set", "a=b")
    assert sales.refresh().metadata_location == before


def test_tag(floeberg, sales):
    first = sales.history()[0].snapshot_id
    floeberg("tag", "shop.sales", "v1", "--at", first)
    [listed] = json.loads(floeberg("tag", "shop.sales", "-f", "json"))
    assert (listed["name"], listed["snapshot_id"]) == ("v1", first)
    assert "did you mean 'v1'?" in floeberg.fails("tag", "shop.sales", "v11", "--delete")
    floeberg("tag", "shop.sales", "v1", "--delete", "--yes")
    assert list(sales.refresh().refs()) == ["main"]


def test_branch(floeberg, sales):
    floeberg("branch", "shop.sales", "audit")
    floeberg("load", "shop.sales", "-", "--branch", "audit", stdin="id\n4\n")
    assert sales.refresh().scan().count() == 3
    floeberg("branch", "shop.sales", "main", "--fast-forward", "audit")
    floeberg("branch", "shop.sales", "audit", "-d", "-y")
    assert (sales.refresh().scan().count(), list(sales.refs())) == (4, ["main"])


def test_rollback_asks_and_can_be_undone(floeberg, sales):
    last = sales.current_snapshot().snapshot_id
    assert "nothing was changed" in floeberg.on_terminal("rollback", "shop.sales", typed="n\n")
    assert sales.refresh().scan().count() == 3
    assert "undoing 1 commit? [y/N]" in floeberg.on_terminal("rollback", "shop.sales", typed="y\n")
    assert sales.refresh().scan().count() == 1
    assert "nothing as old as" in floeberg.fails("rollback", "shop.sales", "2001-01-01", "--yes")
    floeberg("rollback", "shop.sales", last, "--yes")
    assert sales.refresh().scan().count() == 3


def test_drop(floeberg, sales, catalog):
    assert "pass --yes" in floeberg.fails("drop", "shop.sales")
    assert catalog.table_exists("shop.sales")
    location = json.loads(floeberg("drop", "shop.sales", "--yes", "-f", "json"))[
        "metadata_location"
    ]
    assert not catalog.table_exists("shop.sales")
    assert catalog.register_table("shop.back", location).scan().count() == 3


def test_tree_marks_what_each_level_skips(floeberg, catalog):
    table = catalog.write("db.t", {"도시": ["부산"], "n": [1]}, partition_by="도시")
    table.append({"도시": ["대구", "서울", "인천"], "n": [2, 3, 9]})
    where = ("--where", "도시 >= '서울' AND n < 5")
    sent = floeberg.on_terminal("tree", "db.t", *where)
    assert max(map(cell_len, sent.splitlines())) <= 80
    for line in (
        "✓ file 도시=서울/…  1 row",
        "✗ file 도시=인천/…  skipped by statistics",
        "✗ file 도시=대구/…  skipped by partition",
        "1 file, not opened",
        "Opens 1 of 2 data manifests, and reads 1 of 4 data files.",
    ):
        assert line in sent
    rows = csv.DictReader(floeberg("tree", "db.t", *where, "-f", "csv").splitlines())
    read = [row["path"] for row in rows if row["fate"] == "read"]
    assert read == [task.file.file_path for task in table.scan(where[1]).plan_files()]


def test_rollback_spares_a_commit_made_while_it_asks(floeberg, sales):
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stderr": subprocess.PIPE}
    with floeberg.start("rollback", "shop.sales", "-w", "lake", **streams) as process:
        assert process.stderr.read(4) == b"Take"
        sales.delete("id = 1")
        os.write(ours, b"y\n")
        assert b"has moved meanwhile" in process.stderr.read()
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 1
    assert sorted(sales.refresh().scan().to_arrow()["id"].to_pylist()) == [2, 3]


@pytest.mark.parametrize(
    "command", ["drop -y", "rollback -y", "alter --set a=b", "tag v1", "branch b", "load a.csv"]
)
def test_a_refused_format_changes_nothing(floeberg, sales, tmp_path, command):
    (tmp_path / "a.csv").write_text("id\n9\n")
    verb, *rest = command.split()
    before = sales.metadata_location
    assert "not for a terminal" in floeberg.on_terminal(verb, "shop.sales", *rest, "-f", "parquet")
    assert sales.refresh().metadata_location == before


def test_a_point_without_a_name_is_refused(floeberg, sales):
    assert "name the tag" in floeberg.fails("tag", "shop.sales", "--at", "2024-03-05", code=2)


def test_one_commit_is_a_whole_transaction(floeberg, catalog):
    table = catalog.write("db.t", {"id": [1]})
    with table.transaction() as changes:
        changes.delete()
        changes.append({"id": [2]})
    changed = [line.split(",")[:2] for line in floeberg("changes", "db.t").splitlines()[1:]]
    assert changed == [["1", "delete"], ["2", "insert"]]
    floeberg("rollback", "db.t", "--yes")
    assert floeberg("scan", "db.t") == "id\n1\n"


def test_restore_and_publish(floeberg, sales):
    sales.manage_snapshots().create_branch(None, "audit").commit()
    sales.delete(branch="audit")
    assert "Published audit" in floeberg("publish", "shop.sales", "audit")
    floeberg("restore", "shop.sales", sales.history()[0].snapshot_id, "--yes")
    assert (sales.refresh().scan().count(), sales.scan(ref="audit").count()) == (1, 0)
    floeberg("restore", "shop.sales", "0s", "--yes")
    assert sales.refresh().scan().count() == 1
