"""DuckDB reads deletion vectors right, in whatever order the manifests list them."""

import random

import pytest

from tests.support.oracles import duckdb_rows
from tests.support.tables import ids_of, pairs, settings_of


def table_of(catalog, ids):
    properties = settings_of(3, "merge-on-read")
    return catalog.write(
        "db.t", pairs(*ids), partition_by="truncate(10, id)", properties=properties
    )


def duckdb_ids(table):
    return sorted(duckdb_rows(table)["id"].to_pylist())


def test_vectors_that_rewritten_manifests_list_in_another_order(catalog):
    table = table_of(catalog, [*range(120, 124), *range(110, 114), *range(20, 24)])
    table.delete("id in (22, 110, 122)")
    table.append(pairs(5000, 5001))
    table.delete("id = 5000")
    table.maintenance.rewrite_manifests()
    assert duckdb_ids(table) == ids_of(table) == [20, 21, 23, 111, 112, 113, 120, 121, 123, 5001]


@pytest.mark.parametrize("seed", range(20))
def test_random_deletes_and_rewrites(catalog, seed):
    dice = random.Random(seed)
    live = {start * 10 + n for start in dice.sample(range(200), 5) for n in range(6)}
    table = table_of(catalog, live)
    for _ in range(3):
        gone = dice.sample(sorted(live), 4)
        table.delete(f"id in {tuple(gone)}")
        live -= {*gone}
        table.maintenance.rewrite_manifests()
        assert duckdb_ids(table) == sorted(live)
