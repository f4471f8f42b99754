import json
from pathlib import Path

import pytest

from tests.support.maintenance import stray
from tests.support.traces import traces_of

pytestmark = pytest.mark.servers


def test_erase_asks_first_and_leaves_no_trace(floeberg, catalog):
    table = catalog.write("shop.people", {"id": [1, 2], "email": ["a@x.io", "zz@secret.io"]})
    erase = "erase", "shop.people", "--where", "id = 2"
    assert "erase 1 row and expire 1 snapshot" in floeberg.fails(*erase)
    assert "dry run" in floeberg(*erase, "--dry-run", "--format", "table")
    assert traces_of("zz@secret.io", table.location())
    report = json.loads(floeberg(*erase, "--yes", "--format", "json"))
    assert report["ok"]
    assert report["rows"] == {"main": 1}
    assert traces_of("zz@secret.io", table.location()) == []


def test_no_command_hides_a_large_folder(floeberg, catalog, sales):
    stray(Path(sales.location(), "data", "lost.parquet"), content=b"x" * 3_000_000)
    catalog.write("hr.staff", {"id": [1]})
    catalog.write("hr.dropped", {"id": [1]})
    catalog.drop_table("hr.dropped")
    assert "3.0 MB with history and orphans" in floeberg.on_terminal("describe", "shop.sales")
    for command in "maintain", "du":
        assert "3.0 MB  floeberg maintain shop.sales orphans" in floeberg.on_terminal(
            command, "shop.sales"
        )
    assert json.loads(floeberg("du", "hr", "--format", "json"))["orphan_bytes"] == 0
    whole = json.loads(floeberg("du", "--format", "json"))
    assert [each["table"] for each in whole["tables"]] == ["shop.sales", "hr.staff"]
    files = [path for path in (floeberg.folder / "lake").rglob("*") if path.is_file()]
    on_disk = sum(path.stat().st_size for path in files)
    assert whole["total_bytes"] + whole["unlisted_bytes"] == on_disk
