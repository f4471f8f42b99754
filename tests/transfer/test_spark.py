"""Spark reads tables that were copied, relocated, published to, restored or erased from."""

import shutil

import pytest

import floeberg as fb
from tests.support.maintenance import NOW
from tests.support.tables import head, pairs
from tests.support.transfers import with_history

pytestmark = [pytest.mark.servers, pytest.mark.parametrize("version", [2, 3])]


def ids_by_ref(spark, table):
    """The ids that Spark reads on each branch and tag."""
    return {
        name: sorted(spark.rows(table, ref.snapshot_id)["id"].to_pylist())
        for name, ref in table.refs().items()
    }


def test_a_copy_that_was_then_moved(spark, catalog, warehouse, tmp_path, version):
    expected = {"main": [1, 3, 5, 6], "first": [1, 2, 3, 4], "side": [1, 3, 4, 9]}
    with_history(catalog, version)
    backup = fb.load_catalog(warehouse=tmp_path / "backup")
    catalog.copy_table("db.t", backup)
    shutil.rmtree(warehouse)
    assert ids_by_ref(spark, backup.load_table("db.t")) == expected

    moved = fb.load_catalog(warehouse=shutil.move(tmp_path / "backup", tmp_path / "moved"))
    moved.relocate()
    assert ids_by_ref(spark, moved.load_table("db.t")) == expected


def test_a_publication_a_restore_and_an_erasure(spark, catalog, version):
    table = with_history(catalog, version)
    before = head(table)
    table.manage_snapshots().create_branch(None, "audit").commit()
    table.delete("id = 5", branch="audit")
    table.append(pairs(7))
    table.publish("audit")
    assert ids_by_ref(spark, table)["main"] == [1, 3, 6, 7]

    table.restore(before)
    assert ids_by_ref(spark, table)["main"] == [1, 3, 5, 6]

    assert table.erase("id IN (2, 3)", orphans_older_than=NOW).ok
    expected = {"main": [1, 5, 6], "first": [1, 4], "side": [1, 4, 9], "audit": [1, 6, 7]}
    assert ids_by_ref(spark, table) == expected
