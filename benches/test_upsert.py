"""An upsert by an integer and a string, half of whose keys are in the table."""

import itertools
import random

import polars as pl
import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import floeberg as fb
from benches.harness import Faster, Job

UPSERT = Job(
    "Upsert 100,000 two-column keys into 200,000 rows",
    Faster("floeberg", than="Polars MERGE INTO", times=1.5),
)
MERGE = """
    MERGE INTO lake.db.{name} AS t USING changes AS s ON t.store = s.store AND t.item = s.item
    WHEN MATCHED THEN UPDATE SET price = s.price, stock = s.stock
    WHEN NOT MATCHED THEN INSERT (store, item, price, stock)
        VALUES (s.store, s.item, s.price, s.stock)
"""


def rows(numbers, chance):
    return pa.table(
        {
            "store": [number % 500 for number in numbers],
            "item": [f"item-{number // 500}" for number in numbers],
            "price": [chance.randrange(10_000) / 100 for _ in numbers],
            "stock": [chance.randrange(1_000_000) for _ in numbers],
        }
    )


def by_key(table):
    return table.sort_by([("store", "ascending"), ("item", "ascending")])


@pytest.fixture(scope="module")
def data():
    """The stored rows, the changes, and what must come of them."""
    chance = random.Random(0)
    numbers = chance.sample(range(250_000), 250_000)
    stored = rows(numbers[:200_000], chance)
    changes = rows(chance.sample(numbers[150_000:], 100_000), chance)
    expected = by_key(pa.concat_tables([stored.slice(0, 150_000), changes]))
    return stored, changes, expected


@pytest.fixture
def peer(tmp_path):
    """PyIceberg's view of the catalog: Polars writes through it, and it checks every result."""
    catalog = SqlCatalog("default", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=str(tmp_path))
    catalog.create_namespace("db")
    return catalog


def time_upsert(measure, contender, peer, data, upsert):
    stored, _, expected = data
    numbers = itertools.count()

    def setup():
        name = f"t{next(numbers)}"
        peer.create_table(f"db.{name}", stored.schema).append(stored)
        return (name,)

    def run(name):
        upsert(name)
        return name

    def check(name):
        found = peer.load_table(f"db.{name}").scan().to_arrow()
        return by_key(found.cast(expected.schema)).equals(expected)

    measure(UPSERT, contender, run, setup=setup, check=check, rounds=7, warmup=1)


def test_floeberg_upserts(measure, peer, data, tmp_path):
    catalog = fb.load_catalog(warehouse=tmp_path)

    def upsert(name):
        catalog.load_table(f"db.{name}").upsert(data[1], ["store", "item"])

    time_upsert(measure, "floeberg", peer, data, upsert)


def test_polars_merges(measure, peer, data):
    context = pl.SQLContext(changes=pl.from_arrow(data[1])).register_catalog("lake", peer)

    def merge(name):
        context.execute(MERGE.format(name=name), eager=True)

    time_upsert(measure, "Polars MERGE INTO", peer, data, merge)
