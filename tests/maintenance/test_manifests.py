"""Rewriting manifests."""

import random

import pytest

from tests.support.handmade import Handmade
from tests.support.maintenance import assert_exact, manifests_of, registered
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.sample_tables import changed_in_every_way
from tests.support.tables import every_kind, files_under, head, ids_of, lineage_of


def live_entries(table):
    entries = [entry for entry in table.inspect.entries().to_pylist() if entry["status"] != 2]
    return sorted(repr(entry | {"status": None}) for entry in entries)


@every_kind
def test_entries_keep_all_that_they_said(catalog, version, mode):
    for table, rows in changed_in_every_way(catalog, "db.t", version, mode):
        entries, lineage = live_entries(table), lineage_of(table)
        table.maintenance.rewrite_manifests()
        assert (live_entries(table), lineage_of(table)) == (entries, lineage)
        assert_same_rows(duckdb_rows(table), rows)
        assert table.maintenance.verify().problems == ()


def test_plans_skip_more_afterwards(create):
    table, keys = create({"id": "int"}, partition_by="id"), [*range(-200, 184)]
    random.Random(3).shuffle(keys)
    for start in range(3):
        table.append({"id": keys[start::3]})
    assert table.scan("id = 0").explain().manifests_skipped == 0
    assert table.maintenance.rewrite_manifests(target_size_bytes=500).added_files == 3
    assert table.scan("id = 0").explain().manifests_skipped == 2
    assert ids_of(table) == sorted(keys)
    assert table.maintenance.rewrite_manifests(target_size_bytes=500).snapshot_id is None


def test_the_report_and_its_dry_run(table, warehouse):
    sizes, files = table.inspect.manifests()["length"].to_pylist(), files_under(warehouse)
    dry = table.maintenance.rewrite_manifests(dry_run=True)
    assert files_under(warehouse) == files
    report = table.maintenance.rewrite_manifests()
    for found in dry, report:
        assert (found.rewritten_files, found.rewritten_bytes) == (4, sum(sizes))
        assert [found.added_bytes] == table.inspect.manifests()["length"].to_pylist()
    assert (dry.snapshot_id, report.snapshot_id) == (None, head(table))
    assert table.current_snapshot().summary["total-records"] == "4"
    assert table.maintenance.rewrite_manifests().snapshot_id is None
    assert_exact(table)


@pytest.mark.parametrize("version", [2, 3])
def test_equality_deletes_reach_the_same_rows(catalog, tmp_path, version):
    made = Handmade(tmp_path / "made", {"id": "long"}, version=version)
    for key in 1, 2:
        made.append({"id": [1, 2, 3]})
        made.commit(made.equality_deletes({"id": [key]}), made.data_file({"id": [key]}))
    table = registered(catalog, made)
    table.maintenance.rewrite_manifests()
    assert (len(manifests_of(table)), ids_of(table)) == (2, [1, 1, 2, 3, 3])


def test_an_empty_table_has_nothing_to_rewrite(create):
    assert create({"id": "int"}).maintenance.rewrite_manifests().rewritten_files == 0
