"""The commands `relocate` and `copy`."""

import json
import shutil

import pytest

import floeberg as fb
from tests.support.tables import ids_of, pairs


@pytest.mark.servers
def test_relocate(floeberg, tmp_path):
    fb.load_catalog(warehouse=tmp_path / "old").write("shop.sales", pairs(1))
    moved = shutil.move(tmp_path / "old", tmp_path / "lake")
    assert floeberg("relocate") == "Relocated 1 table.\n"
    assert ids_of(fb.load_catalog(warehouse=moved).write("shop.sales", pairs(2))) == [1, 2]


@pytest.mark.servers
def test_copy_a_table_a_namespace_and_everything(floeberg, catalog, tmp_path):
    catalog.create_namespace("shop", {"owner": "me", "location": str(tmp_path / "lake" / "s")})
    for name in ("shop.sales", "shop.eu.sales", "web.visits"):
        catalog.write(name, pairs(1))
    catalog.create_view("shop.all", "SELECT id FROM shop.sales")
    backup = fb.load_catalog(warehouse=tmp_path / "backup")
    said = floeberg("copy", "web.visits", "--to", "backup", "--name", "web.once", "--no-history")
    assert said.startswith("Copied web.visits: 1 snapshot, 3 files, ")
    report = json.loads(floeberg("copy", "shop", "--to", "backup", "-f", "json"))
    assert [table["target"] for table in report["tables"]] == ["shop.sales", "shop.eu.sales"]
    assert backup.load_namespace_properties("shop") == {"owner": "me"}

    catalog.create_view("shop.all", "SELECT id + 1 AS next FROM shop.sales", replace=True)
    backup.write("shop.sales", pairs(5))
    code, out, err = floeberg.run("copy", "--to", "backup", "-w", "lake")
    assert (code, err.count("\n")) == (1, 1)
    assert "'shop.sales' has commits of its own" in err
    assert "The copy of shop.eu.sales is up to date." in out
    assert ids_of(backup.load_table("web.visits")) == [1]
    assert backup.load_view("shop.all").schema().column_names == ["next"]
    assert "--to" in floeberg.fails("copy")
    assert "did you mean 'shop.sales'" in floeberg.fails("copy", "shop.sale", "--to", "backup")
