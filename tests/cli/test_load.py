import json
import re
import shutil
import sys
import warnings

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from floeberg.cli import main
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.saved_rows import (
    CSV,
    CSV_FORMS,
    CSV_REFUSALS,
    JSON_FORMS,
    JSON_REFUSALS,
    JSONL,
    ROWS,
)
from tests.support.sources import Hudi

CLEAN = pa.Table.from_pylist(ROWS)


def by_name(**suffixes):
    return [
        pytest.param(f"sales.{suffix}", content, id=f"{suffix} {form}")
        for suffix, forms in suffixes.items()
        for form, content in forms.items()
    ]


@pytest.fixture
def load(tmp_path, warehouse, monkeypatch, capsys):
    """`floeberg load` in this process, because there are many forms."""

    def load(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = ["floeberg", "load", "shop.sales", str(path), "--warehouse", str(warehouse)]
        monkeypatch.setattr(sys, "argv", arguments)
        with warnings.catch_warnings(), pytest.raises(SystemExit) as end:
            main()
        return end.value.code, capsys.readouterr().err

    return load


@pytest.mark.parametrize(("name", "content"), by_name(csv=CSV_FORMS, jsonl=JSON_FORMS))
def test_every_form_loads_the_clean_rows(load, catalog, name, content):
    assert load(name, content)[0] == 0
    assert_same_rows(catalog.load_table("shop.sales").scan().to_arrow(), CLEAN)


@pytest.mark.parametrize(("name", "case"), by_name(csv=CSV_REFUSALS, jsonl=JSON_REFUSALS))
def test_a_refused_load_leaves_nothing_behind(load, catalog, warehouse, name, case):
    code, said = load(name, case[0])
    assert (code, said.count("\n"), name in said) == (1, 1, True)
    assert "=" not in said.partition("pass ")[2].replace("COLUMN=TYPE", "")
    assert catalog.list_namespaces() == []
    assert [path for path in warehouse.iterdir() if not path.name.startswith("catalog.db")] == []


def test_load_makes_the_warehouse_and_the_table(floeberg, tmp_path):
    (tmp_path / "a.csv").write_text(CSV, "utf-8")
    layout = ["--partition-by", "month(day),bucket(1, id)", "--property", "format-version=3"]
    said = floeberg("load", "shop.sales", "a.csv", *layout, "--type", "price=decimal(6, 2)")
    assert said == "Loaded 3 rows in 2 files into the new table shop.sales.\n"
    facts = json.loads(floeberg("describe", "shop.sales", "--format", "json"))
    assert facts["partition_by"] == ["month(day)", "bucket(1, id)"]
    assert (facts["format_version"], facts["columns"][3]["type"]) == (3, "decimal(6, 2)")


def test_load_from_standard_input_with_evolve_and_overwrite(floeberg, catalog):
    table = catalog.write("shop.sales", [{"id": 0}])
    said = floeberg("load", "shop.sales", "-", "--evolve", "--format", "json", stdin=JSONL)
    assert json.loads(said)["added_columns"] == CLEAN.column_names[1:]
    assert "pass --yes" in floeberg.fails("load", "shop.sales", "-", "--overwrite")
    floeberg("load", "shop.sales", "/dev/stdin", "--overwrite", "--yes", stdin=CSV)
    assert_same_rows(duckdb_rows(table.refresh()), CLEAN)


def test_advice_is_in_flags_that_work(floeberg, catalog, tmp_path):
    (tmp_path / "a.csv").write_text("day\n01/02/2024\n")
    assert "pass --date-order dmy or --date-order mdy" in floeberg.fails("load", "db.t", "a.csv")
    floeberg("load", "db.t", "a.csv", "--date-order", "dmy")
    assert catalog.load_table("db.t").scan("day = '2024-02-01'").count() == 1


def test_import(floeberg, catalog, tmp_path):
    pq.write_to_dataset(CLEAN, tmp_path / "hive", partition_cols=["day"])
    assert floeberg("import", "shop.sales", "hive").startswith("Imported 3 rows in 3 files into")
    table = catalog.load_table("shop.sales")
    assert len(table.scan("day = '2024-03-25'").plan_files()) == 1
    assert_same_rows(duckdb_rows(table).select(CLEAN.column_names), CLEAN)
    assert floeberg("import", "shop.sales", "hive") == "shop.sales is up to date with its source.\n"
    again = floeberg.fails("import", "shop.sales", "hive/day=2024-03-25")
    assert "is already in table 'shop.sales'" in again


@pytest.mark.servers
def test_import_of_a_hudi_table(floeberg, tmp_path):
    source = Hudi(tmp_path / "hudi")
    source.write({("a", "f1"): {"id": [1, 2]}})
    code, out, err = floeberg.run("import", "old.t", "hudi", "--warehouse", "lake")
    assert (code, out) == (0, "Imported 2 rows in 1 file into the new table old.t.\n")
    assert "Hudi's cleaner can delete" in err
    source.write({("a", "f1"): {"id": [1], "n": [2]}})
    assert floeberg("import", "old.t", "hudi") == (
        "old.t has caught up: 1 file added, 1 removed, with the new columns n. It has 1 row.\n"
    )
    floeberg(*re.search("`floeberg (.*)`", err)[1].replace("TABLE", "old.t").split())
    shutil.rmtree(source.folder)
    assert floeberg("scan", "old.t", "--format", "jsonl").count("\n") == 1


@pytest.mark.servers
def test_import_of_files_in_the_folder_that_the_table_gets(floeberg, tmp_path):
    pq.write_to_dataset(CLEAN, tmp_path / "lake/shop/sales/data")
    assert floeberg("import", "shop.sales", "lake/shop/sales/data").startswith("Imported 3 rows")


@pytest.mark.parametrize(("command", "stage"), [("load", "Loading"), ("import", "Reading footers")])
def test_progress_shows_on_a_terminal(floeberg, tmp_path, command, stage):
    pq.write_table(CLEAN, tmp_path / "a.parquet")
    sent = floeberg.on_terminal(command, "shop.sales", "a.parquet", styles=True)
    assert stage in sent
    assert sent.endswith("into the new table shop.sales.\n")
