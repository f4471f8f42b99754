"""Joins prune by other tables' keys, and may let DuckDB read files. Neither changes a result."""

import datetime as dt
import math
import random
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from floeberg.engines.duckdb import files

SIZES = {"big": 400, "mid": 60, "small": 9}
JOINS = ["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "SEMI JOIN", "ANTI JOIN"]
JOIN = "SELECT sum(big.id) FROM big JOIN small USING (k)"


def rows(dice, count):
    def column(make):
        return [None if dice.random() < 0.1 else make(n * 40 // count) for n in range(count)]

    return pa.table(
        {
            "id": range(count),
            "k": column(lambda n: n),
            "s": column(lambda n: f"{n:02}"),
            "d": column(lambda n: dt.date(2024, 1, 1) + dt.timedelta(n)),
            "x": column(lambda n: math.nan if n % 7 == 0 else n / 2),
        }
    )


@pytest.fixture
def native(catalog):
    """Writes the tables, and returns DuckDB's own copy of them."""
    dice, connection = random.Random(0), duckdb.connect()
    for name, count in SIZES.items():
        catalog.write(f"db.{name}", frame := rows(dice, count), partition_by="truncate(10, k)")
        connection.from_arrow(frame).create(name)
    return connection


@pytest.fixture
def handed_over(monkeypatch):
    """Makes small tables worth handing over, and lists the SQL that reads their files."""
    found, query = [], files._Listing.query
    monkeypatch.setattr(files, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(files, "_FEWEST_ROWS_PER_FILE", 1)
    monkeypatch.setattr(files._Listing, "query", lambda self: found.append(1) or query(self))
    return found


def condition(dice, alias):
    n = dice.randrange(40)
    return dice.choice(
        [
            f"{alias}.k {dice.choice(['<', '>', '=', '<>'])} {n}",
            f"{alias}.s IN ('{n:02}', '{n // 2:02}')",
            f"{alias}.d >= DATE '2024-01-01' + {n}",
            f"{alias}.x {dice.choice(['<', '>', '>='])} {n / 2}",
            f"{alias}.k IS {dice.choice(['', 'NOT'])} NULL",
            f"NOT ({alias}.id BETWEEN {n} AND {n * 9})",
        ]
    )


def random_query(dice):
    visible, text = ["t0"], f"{dice.choice([*SIZES])} t0"
    for number in range(1, dice.choice([2, 2, 3])):
        alias, join, key = f"t{number}", dice.choice(JOINS), dice.choice("ksd")
        sign = dice.choice(["=", "=", "=", "IS NOT DISTINCT FROM"])
        on = f"ON {dice.choice(visible)}.{key} {sign} {alias}.{key}"
        if dice.random() < 0.4:
            on += f" {dice.choice(['AND', 'AND', 'OR'])} "
            on += condition(dice, dice.choice([*visible, alias]))
        elif number == 1 and dice.random() < 0.3:
            on = f"USING ({key})"
        text += f" {join} {dice.choice([*SIZES])} {alias} {on}"
        visible += [] if join in ("SEMI JOIN", "ANTI JOIN") else [alias]
    where = [condition(dice, dice.choice(visible)) for _ in range(dice.randrange(3))]
    if dice.random() < 0.3:
        inner = f"SELECT k FROM {dice.choice([*SIZES])} i WHERE {condition(dice, 'i')}"
        where.append(f"{dice.choice(visible)}.k {dice.choice(['', 'NOT'])} IN ({inner})")
    sums = ", ".join(f"sum({alias}.id) AS {alias}" for alias in visible)
    return f"SELECT count(*) AS n, {sums} FROM {text} WHERE {' AND '.join(where) or 'true'}"


@pytest.mark.parametrize("hands_over", [False, True])
def test_random_joins_equal_those_of_duckdbs_own_tables(request, catalog, native, hands_over):
    dice, found = random.Random(hands_over), hands_over and request.getfixturevalue("handed_over")
    for query in (random_query(dice) for _ in range(100)):
        expected = native.execute(query).to_arrow_table().to_pylist()
        assert catalog.sql(query, namespace="db").to_pylist() == expected, query
    assert bool(found) == hands_over


def swap_names(table):
    for old, new in [("id", "was_id"), ("k", "id"), ("was_id", "k")]:
        table.update_schema().rename_column(old, new).commit()


def add_again(table):
    table.update_schema().delete_column("id").commit()
    table.update_schema().add_column("id", "long").commit()


def mark_deleted(table):
    table.set_properties({"write.delete.mode": "merge-on-read"}).delete("x > 3 AND x < 17")


def adopt_without_ids(table):
    pq.write_table(pa.table({"k": [4], "id": [1000]}), path := f"{table.location()}/other.parquet")
    table.add_files([path])


@pytest.mark.parametrize("change", [swap_names, add_again, mark_deleted, adopt_without_ids])
def test_files_that_duckdb_would_misread_are_not_handed_over(catalog, native, handed_over, change):
    assert catalog.sql(JOIN)[0].to_pylist() == [native.execute(JOIN).fetchone()[0]]
    assert len(handed_over) == 2
    change(big := catalog.load_table("db.big"))
    native.execute("DROP TABLE big").from_arrow(big.scan().to_arrow()).create("big")
    assert catalog.sql(JOIN)[0].to_pylist() == [native.execute(JOIN).fetchone()[0]]
    assert len(handed_over) == 2


def test_a_damaged_page_is_found_before_duckdb_reads_it(catalog, native, handed_over):
    catalog.sql(JOIN)
    path = Path(catalog.load_table("db.big").scan("k = 4").plan_files()[0].file.file_path)
    path = Path(str(path).removeprefix("file:"))
    chunk, content = pq.read_metadata(path).row_group(0).column(0), bytearray(path.read_bytes())
    content[(chunk.dictionary_page_offset or chunk.data_page_offset) + 60] ^= 1
    path.write_bytes(content)
    with pytest.raises(fb.CorruptFileError, match=path.name):
        catalog.sql(JOIN)


@pytest.mark.parametrize("folder", ["it's", "a*", "k=7", "[a]"])
def test_a_path_stays_a_path(tmp_path, handed_over, folder):
    with fb.load_catalog(warehouse=tmp_path / folder) as catalog:
        catalog.write("db.big", {"id": [1, 2, 4], "k": [1, 2, 3]})
        catalog.write("db.small", {"k": [1, 3]})
        assert catalog.sql(JOIN)[0].to_pylist() == [5]
