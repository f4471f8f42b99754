"""Fixtures that the tests of several packages use. `tests/conftest.py` makes them available."""

import datetime as dt
import itertools
import os
import uuid
from decimal import Decimal

import pytest

import floeberg as fb
from floeberg.load import encoding
from tests.support.handmade import Handmade
from tests.support.tables import pairs

UTC = dt.timezone.utc


@pytest.fixture
def warehouse(tmp_path):
    folder = tmp_path / "lake"
    folder.mkdir()
    return folder


@pytest.fixture
def catalog(warehouse):
    """An empty embedded catalog, without namespaces."""
    with fb.load_catalog(warehouse=warehouse) as embedded:
        yield embedded


@pytest.fixture
def create(catalog):
    """Makes empty tables, each under a new name."""
    catalog.create_namespace_if_not_exists("db")
    numbers = itertools.count()
    return lambda schema, **more: catalog.create_table(f"db.t{next(numbers)}", schema, **more)


@pytest.fixture
def table(catalog):
    """Ids 1 to 3 in one file, all with the value "old"."""
    return catalog.write("db.t", pairs(1, 2, 3))


@pytest.fixture
def rival(catalog, table):
    """Another writer's view of `table`."""
    return catalog.load_table("db.t")


@pytest.fixture
def make(tmp_path):
    """Start a `Handmade` table in a new folder."""
    numbers = itertools.count()
    return lambda *args, **options: Handmade(tmp_path / f"t{next(numbers)}", *args, **options)


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few hundred rows span many blocks."""
    monkeypatch.setattr(encoding, "BLOCK_BYTES", 512)


@pytest.fixture
def sales(catalog):
    """Five days of four rows each, in a file for each day."""
    rows = [
        {
            "id": n,
            "key": uuid.UUID(int=n // 4),
            "order_date": dt.date(2024, 3, 3 + n // 4),
            "ts": dt.datetime(2024, 3, 3 + n // 4, n % 4 * 7, tzinfo=UTC),
            "city": ["서울", "Lima", "Oslo", None][n % 4],
            "price": Decimal(n).quantize(Decimal("0.01")),
        }
        for n in range(20)
    ]
    types = {"id": "long", "key": "uuid", "order_date": "date", "ts": "timestamptz"}
    types |= {"city": "string", "price": "decimal(9, 2)"}
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.sales", types, partition_by="day(ts)")
    table.append(rows)
    return table


@pytest.fixture
def one_day(sales):
    """`sales` with only the file of 5 March left, which holds the ids 8 to 11."""
    hidden = [task.file for task in sales.scan().plan_files()]
    hidden = [file for file in hidden if "2024-03-05" not in file.file_path]
    assert len(hidden) == 4
    for file in hidden:
        os.unlink(file.file_path.removeprefix("file://"))
    return sales
