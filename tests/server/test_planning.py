"""Plans that the server makes, and floeberg's client reading them."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pytest

import floeberg as fb
from floeberg.server import planning
from tests.support.expressions import COLUMNS, LAYOUTS, holds, random_expression, random_table
from tests.support.oracles import assert_same_rows
from tests.support.tables import every_kind, ids_of, pairs, settings_of

ON_SERVER = {"scan-planning-mode": "server"}


def tasks_of(server, request, table="t"):
    page = server.ask(f"POST namespaces/db/tables/{table}/plan", request).raise_for_status().json()
    tasks = page["file-scan-tasks"]
    while tokens := page.get("plan-tasks"):
        reply = server.ask(f"POST namespaces/db/tables/{table}/tasks", {"plan-task": tokens[0]})
        page = reply.raise_for_status().json()
        tasks += page["file-scan-tasks"]
    return {task["data-file"]["file-path"]: task for task in tasks}


def needed(files, expression):
    return {path for path, rows in files.items() if any(holds(expression, row) for row in rows)}


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_the_planned_files_and_residuals_select_the_matching_rows(server, catalog, layout):
    dice, pruned = random.Random(str(layout)), 0
    catalog.create_namespace("db")
    _, files = random_table(catalog, "db.t", dice, layout)
    for _ in range(100):
        tasks = tasks_of(server, {"filter": (expression := random_expression(dice))})
        for path, rows in files.items():
            residual = tasks[path]["residual-filter"] if path in tasks else False
            assert [holds(residual, r) for r in rows] == [holds(expression, r) for r in rows], (
                expression
            )
        pruned += len(files) - len(tasks)
    assert pruned > 20 * len(files)


@pytest.mark.servers
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_no_more_files_are_planned_than_iceberg_java_plans(web_server, spark, layout):
    """Java turns `not lt` into `gt-eq`, which loses the nulls. So `not` is left out here."""
    dice, name, server = (
        random.Random(str(layout)),
        spark.new_name(),
        web_server.serve(spark.catalog),
    )
    _, files = random_table(spark.catalog, name, dice, layout)
    java, iceberg = spark.java_table(name), spark.jvm.org.apache.iceberg
    for _ in range(40):
        expression = random_expression(dice, ("and", "or"))
        parsed = iceberg.expressions.ExpressionParser.fromJson(
            json.dumps(expression), java.schema()
        )
        planned = iceberg.relocated.com.google.common.collect.Lists.newArrayList(
            java.newScan().filter(parsed).planFiles().iterator()
        )
        theirs = {task.file().location() for task in planned}
        ours = tasks_of(server, {"filter": expression}, name[3:]).keys()
        assert needed(files, expression) <= ours <= theirs | needed(files, expression), expression


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ({"type": "eq", "term": "order_date", "value": 19787}, 1),
        ({"type": "gt-eq", "term": "ts", "value": 1709683200_000000}, 2),
        ({"type": "gt", "left": 4, "right": {"type": "reference", "name": "ID"}}, 1),
        (
            {
                "type": "in",
                "child": {"type": "reference", "id": 1},
                "values": [{"type": "literal", "value": 0}],
            },
            1,
        ),
        ({"type": "eq", "term": "key", "value": "00000000-0000-0000-0000-000000000002"}, 1),
        (
            {
                "type": "not",
                "child": {
                    "type": "eq",
                    "term": {"type": "transform", "transform": "day", "term": "ts"},
                    "value": 1,
                },
            },
            5,
        ),
        ({"type": "false"}, 0),
    ],
    ids=range(7),
)
def test_every_spelling_of_an_expression(server, catalog, sales, expression, days):
    catalog.create_namespace("db")
    catalog.rename_table("shop.sales", "db.t")
    assert len(tasks_of(server, {"filter": expression, "case-sensitive": False})) == days


def test_a_zero_is_not_pruned_by_its_sign(server, catalog):
    catalog.write("db.t", {"x": [-0.0]})
    for kind in "lt", "eq", "not-eq":
        test = {"type": kind, "term": "x", "value": 0.0}
        assert [
            task["residual-filter"] for task in tasks_of(server, {"filter": test}).values()
        ] == [test]


def test_statistics_are_sent_if_asked_for(server, table):
    [task] = tasks_of(server, {"stats-fields": ["id"]}).values()
    assert task["data-file"]["upper-bounds"] == {"keys": [1], "values": ["0300000000000000"]}
    assert task["data-file"]["null-value-counts"] == {"keys": [1], "values": [0]}


def test_pages_stay_with_their_snapshot_on_any_copy(server, catalog, table, monkeypatch):
    monkeypatch.setattr(planning, "PAGE_BYTES", 1)
    table.append(pairs(4))
    files = {task.file.file_path for task in table.scan().plan_files()}
    first = server.ask("POST namespaces/db/tables/t/plan", {}).json()
    table.overwrite(pairs(5))
    fetch = "POST namespaces/db/tables/t/tasks", {"plan-task": first["plan-tasks"][0]}
    second = server.serve(catalog).ask(*fetch).json()
    assert {p["file-scan-tasks"][0]["data-file"]["file-path"] for p in (first, second)} == files
    by_id = server.ask(f"GET namespaces/db/tables/t/plan/{first['plan-id']}").json()
    assert by_id["file-scan-tasks"] == first["file-scan-tasks"]
    table.maintenance.expire_snapshots(retain_last=1)
    assert server.serve(catalog).ask(*fetch).json()["error"]["type"] == "NoSuchPlanTaskException"


@every_kind
def test_the_client_reads_the_same_rows_by_the_servers_plan(
    server, catalog, monkeypatch, version, mode
):
    monkeypatch.setattr(planning, "PAGE_BYTES", 1000)
    how = {"partition_by": "bucket(2, id)", "properties": settings_of(version, mode)}
    table = catalog.write("db.t", pairs(*range(10)), **how)
    first = table.current_snapshot().snapshot_id
    table.update_schema().rename_column("v", "w").commit()
    remote = server.client(**ON_SERVER).load_table("db.t")
    remote.append({"id": [20, 21]})
    remote.delete("id IN (1, 2, 20)")
    with remote.transaction() as transaction:
        transaction.append({"id": [30]})
        assert transaction.scan("id = 30").count() == 1
    table.refresh()
    scans = [
        lambda t: t.scan("id != 3 AND (w IS NULL OR w LIKE 'o_d')"),
        lambda t: t.scan("v = 'old'", snapshot_id=first),
        lambda t: t.incremental_append_scan(from_snapshot_id_exclusive=first),
    ]
    for scan in scans:
        assert_same_rows(scan(remote).to_arrow(), scan(table).to_arrow())
    assert 'operation="plan_scan",status="200"} 3.0' in server.ask(f"GET {server.uri}/metrics").text


@pytest.mark.parametrize("layout", [*LAYOUTS[1:], ["x"]], ids=str)
def test_the_clients_filters_keep_their_meaning(server, catalog, layout):
    dice = random.Random(str(layout))
    catalog.create_namespace("db")
    table, _ = random_table(catalog, "db.t", dice, layout)
    remote = server.client(**ON_SERVER).load_table("db.t")
    for _ in range(30):
        column, (_, values) = dice.choice([*COLUMNS.items()])
        column, value = fb.col(column), dice.choice(values)
        tests = (
            column < value,
            column >= value,
            column == value,
            column.isin(values[:2]),
            column.is_null(),
        )
        wanted = dice.choice([*tests, *(~test for test in tests)])
        assert_same_rows(remote.scan(wanted).to_arrow(), table.scan(wanted).to_arrow())
        assert len(remote.scan(wanted).plan_files()) >= len(table.scan(wanted).plan_files())


def test_sequence_numbers_are_right_although_plans_lack_them(server, catalog):
    catalog.write("db.t", pairs(1), properties={"format-version": 3}).append(pairs(2))
    remote = server.client(**ON_SERVER).load_table("db.t")
    assert sorted(remote.scan(selected_fields=["_row_id"]).to_arrow()[0].to_pylist()) == [0, 1]
    assert ids_of(remote, "_last_updated_sequence_number = 2") == [2]


def test_the_server_takes_no_name_for_another_column(server, catalog):
    table = catalog.write("db.t", pa.table({"x": [1], "y": [10], "a.b": [1], "a": [{"b": 2}]}))
    remote = server.client(**ON_SERVER).load_table("db.t")
    table.update_schema().rename_column("x", "old").commit()
    table.update_schema().rename_column("y", "x").commit()
    assert [remote.scan(wanted).count() for wanted in ("x = 1", "a.b = 2", '"a.b" = 1')] == [
        1,
        1,
        1,
    ]
    assert remote.incremental_append_scan(row_filter="x = 1").count() == 1
    assert [len(remote.refresh().scan(f"x = {n}").plan_files()) for n in (1, 10)] == [0, 1]


def test_the_server_plans_from_the_index(server, table):
    table.append(pairs(4))
    table.maintenance.build_index()
    for manifest in table.inspect.manifests()["path"].to_pylist():
        Path(manifest).write_bytes(bytes(Path(manifest).stat().st_size))
    fb.clear_cache()
    assert len(tasks_of(server, {"filter": {"type": "eq", "term": "id", "value": 4}})) == 1
