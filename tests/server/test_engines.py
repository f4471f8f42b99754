"""The manual's recipes, and other engines as the server's clients."""

import importlib.resources
import os
import re
import subprocess
from pathlib import Path

import duckdb
import pytest

from tests.servers.environments import python_with, without_this_environment
from tests.support.oracles import assert_same_rows, duckdb_connection
from tests.support.tables import pairs, settings_of, values_of

PAGE = (Path(__file__).parents[2] / "docs" / "server.md").read_text()


def blocks(heading):
    section = re.search(rf"^### {heading}\n(.*?)^##", PAGE, re.DOTALL | re.MULTILINE)[1]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.DOTALL | re.MULTILINE)


def extension(name):
    folder = importlib.resources.files(f"duckdb_extension_{name}") / "extensions"
    return str(folder / f"v{duckdb.__version__}" / f"{name}.duckdb_extension")


def prices(catalog, name):
    return sorted(
        tuple(row.values()) for row in catalog.load_table(name).scan().to_arrow().to_pylist()
    )


@pytest.fixture
def given(server, catalog, access, grant):
    """The variables of the recipes, once floeberg's has created `shop.sales`."""
    given = {"secret": grant("etl", {"shop": "admin", "web": "admin"}), "uri": server.uri}
    server.serve(catalog, access=access)
    exec(blocks("floeberg")[0], {**given})
    return given


def test_duckdb(catalog, given):
    db = duckdb_connection()
    db.load_extension(extension("httpfs"))
    exec(blocks("DuckDB")[0], given | {"db": db})
    assert prices(catalog, "shop.prices") == [(1, 8), (2, 4), (3, 1), (4, 2)]


def test_pyiceberg_and_polars(catalog, given):
    exec(blocks("PyIceberg and Polars")[0], given)
    assert prices(catalog, "shop.sales") == [(1, 9.5), (11, 9.5)]


@pytest.mark.servers
def test_spark(catalog, given, spark):
    exec(blocks("Spark")[0], given | {"spark": spark.session})
    assert prices(catalog, "shop.cheap") == [(2, 4)]


@pytest.mark.servers
@pytest.mark.parametrize(("planner", "version"), [("client", 2), ("server", 2), ("server", 3)])
def test_spark_reads_and_changes_rows(server, catalog, spark, planner, version):
    how = {"partition_by": "truncate(4, id)", "properties": settings_of(version, "merge-on-read")}
    table, name = catalog.write("db.t", pairs(*range(8)), **how), f"{planner}{version}"
    table.delete("id = 0")
    spark.add_catalog(name, type="rest", uri=server.uri, **{"scan-planning-mode": planner})
    spark.sql(
        f"INSERT INTO {name}.db.t VALUES (8, NULL)",
        f"UPDATE {name}.db.t SET v = 'new' WHERE id IN (1, 5)",
        f"DELETE FROM {name}.db.t WHERE id > 5 AND v != 'new'",
    )
    assert values_of(table.refresh()) == {1: "new", 2: "old", 3: "old", 4: "old", 5: "new", 8: None}
    assert_same_rows(spark.query(f"SELECT * FROM {name}.db.t"), table.scan().to_arrow())
    assert spark.query(f"SELECT max(id) FROM {name}.db.t")[0].to_pylist() == [8]
    assert ("plan_scan" in server.ask(f"GET {server.uri}/metrics").text) == (planner == "server")
    assert table.maintenance.verify().ok


@pytest.fixture(scope="module")
def tools():
    wanted = [
        "dlt[pyiceberg]",
        "pyiceberg[pyiceberg-core]",
        "dbt-duckdb",
        "dbt-core<1.12",  # Installing later ones downloads a program from outside the registry.
        f"duckdb=={duckdb.__version__}",
    ]
    return python_with("pipelines", wanted).parent


def run_offline(command, folder, **variables):
    quiet = {"HOME": str(folder), "DO_NOT_TRACK": "1", "RUNTIME__DLTHUB_TELEMETRY": "false"}
    environment = without_this_environment() | quiet | {"DLT_DATA_DIR": str(folder)} | variables
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.servers
def test_dlt(catalog, given, tools, warehouse, tmp_path):
    start = "import os; uri, secret, warehouse = map(os.getenv, ['uri', 'secret', 'warehouse'])\n"
    run_offline(
        [tools / "python", "-c", start + blocks("dlt")[0]],
        tmp_path,
        **given,
        warehouse=os.fspath(warehouse),
    )
    assert sorted(catalog.load_table("web.visits").scan().to_arrow()["id"].to_pylist()) == [1, 2]


@pytest.mark.servers
def test_dbt(catalog, given, tools, save, tmp_path):
    db = duckdb.connect(config={"extension_directory": str(tmp_path / ".duckdb" / "extensions")})
    for name in "avro", "httpfs", "iceberg":
        db.install_extension(extension(name))
    profile, model = blocks("dbt")
    save(profile, "profiles.yml")
    save(model, "models/totals.sql")
    save("name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}", "dbt_project.yml")
    run_offline(
        [tools / "dbt", "run"], tmp_path, LAKE_URI=given["uri"], DBT_ENV_SECRET_LAKE=given["secret"]
    )
    assert prices(catalog, "shop.totals") == [(2, 13.5)]
