"""What a pipeline relies on: write modes, the results of writes, and reading a folder."""

import os
from dataclasses import astuple
from pathlib import Path

import polars as pl
import pytest

import floeberg as fb
from tests.support.maintenance import before_commit
from tests.support.oracles import duckdb_connection
from tests.support.racing import ids, race, rows
from tests.support.tables import pairs

AFTER_TWO_RUNS = {
    "append": [1, 2, 2, 3],
    "overwrite": [2, 3],
    "upsert": [1, 2, 3],
    "replace": [2, 3],
}


@pytest.mark.parametrize("is_race", [False, True])
@pytest.mark.parametrize("mode", AFTER_TWO_RUNS)
def test_the_first_run_and_later_ones_are_the_same_call(catalog, monkeypatch, mode, is_race):
    def run(*keys, **more):
        return catalog.write("db.t", pairs(*keys), mode=mode, identifier_fields="id", **more)

    before_commit(monkeypatch, catalog, lambda: run(1, 2)) if is_race else run(1, 2)
    run(2, 3, idempotency_key="second")
    table = run(7, idempotency_key="second")
    assert (ids(table), table.schema().identifier_field_names()) == (AFTER_TWO_RUNS[mode], {"id"})


def test_replace_changes_the_columns_and_keeps_the_history(catalog):
    old = catalog.write("db.t", pairs(1), partition_by="v", properties={"team": "a"})
    table = catalog.write("db.t", {"id": ["x"], "n": [1.5]}, mode="replace")
    assert table.scan().to_arrow().to_pylist() == [{"id": "x", "n": 1.5}]
    assert (table.spec().fields, table.properties["team"]) == ((), "a")
    assert table.scan(snapshot_id=old.current_snapshot().snapshot_id).count() == 1


def test_mistakes_in_a_mode_change_nothing(catalog):
    for arguments, words in [
        ({"mode": "merge"}, "append, overwrite"),
        ({"mode": "upsert"}, "identifier_fields"),
        ({"mode": "upsert", "identifier_fields": "id"}, "more than once|duplicate|same key"),
    ]:
        with pytest.raises(fb.FloebergError, match=words):
            catalog.write("db.t", rows(1, 1), **arguments)
    assert catalog.list_namespaces() == []
    catalog.write("db.t", pairs(1), identifier_fields="id")
    with pytest.raises(fb.InvalidArgumentError, match=r"identifier fields \['id'\]"):
        catalog.write("db.t", pairs(2), mode="upsert", identifier_fields="v")


def test_writes_report_what_they_did(catalog, monkeypatch):
    table = catalog.write("db.t", rows(1, 2, 3))
    before_commit(monkeypatch, catalog, lambda: catalog.write("db.t", rows(9)))
    first = table.append(rows(4, 5), idempotency_key="k")
    assert astuple(first) == (table.current_snapshot().snapshot_id, 2, 0, 1, 0, 1, False)
    assert astuple(table.overwrite(rows(1), "id <= 2"))[1:] == (1, 2, 2, 1, 0, False)
    assert astuple(table.append(rows(4), idempotency_key="k")) == (
        first.snapshot_id,
        *[0] * 5,
        True,
    )
    assert astuple(table.append(rows())) == (None, *[0] * 5, False)
    files = table.file_writer().write(rows(6))
    assert [table.append_files(files).is_repeat for _ in range(2)] == [False, True]
    theirs = catalog.load_table("db.t").append(rows(7), idempotency_key="raced")
    ours = table.append(rows(7), idempotency_key="raced")
    assert (ours.is_repeat, ours.snapshot_id, ours.rows_added) == (True, theirs.snapshot_id, 0)
    with table.transaction() as change:
        staged = change.append(rows(8))
    assert (staged.snapshot_id, staged.rows_added) == (table.current_snapshot().snapshot_id, 1)


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_other_engines_read_the_folder_after_racing_writers(catalog, codec):
    table = catalog.write("db.t", rows(), properties={"write.metadata.compression-codec": codec})
    race(lambda n: [catalog.write("db.t", rows(4 * n + k)) for k in range(4)], 4)
    with catalog.transaction() as change:
        change.table("db.t").append(rows(16))
    query = f"SELECT id FROM iceberg_scan('{table.location()}') ORDER BY id"
    assert [key for (key,) in duckdb_connection().sql(query).fetchall()] == [*range(17)]
    assert sorted(pl.scan_iceberg(table.location()).collect()["id"]) == [*range(17)]
    assert not [*Path(table.location()).rglob("*.hint")]


def test_a_slow_writer_leaves_no_old_hint(catalog, monkeypatch):
    table, replace = catalog.write("db.t", rows(1)), os.replace

    def slowly(*paths):
        monkeypatch.undo()
        catalog.write("db.t", rows(3))
        replace(*paths)

    monkeypatch.setattr(os, "replace", slowly)
    table.append(rows(2))
    hint = Path(table.location(), "metadata/version-hint.text").read_text()
    assert table.refresh().metadata_location.endswith(f"/{hint}.metadata.json")


def test_a_folder_is_opened_and_registered_beyond_a_hint_that_lags(catalog):
    table = catalog.write("db.t", rows(1))
    table.to_pyiceberg().append(rows(2))
    assert ids(fb.open_table(table.location())) == [1, 2]
    with pytest.raises(fb.InvalidArgumentError, match=r"is the table 'db\.t'"):
        catalog.register_table("db.twice", table.location())
    catalog.drop_table("db.t")
    assert ids(catalog.register_table("db.t", table.location())) == [1, 2]
    with pytest.raises(fb.NoSuchTableError, match="no table at"):
        catalog.register_table("db.u", f"{table.location()}/data")
