"""The manual's recipe for replicating PostgreSQL, as it is printed there, on the real server."""

import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.racing import unique

pytestmark = pytest.mark.servers

PAGE = Path(__file__).parents[2] / "docs" / "live-tables.md"
COLUMNS = {
    "id": ("bigint PRIMARY KEY", "long not null"),
    "Order Note": ("text", "string"),
    "body": ("text", "string"),
    "price": ("numeric(9, 2)", "decimal(9, 2)"),
    "weight": ("double precision", "double"),
    "paid": ("boolean", "boolean"),
    "day": ("date", "date"),
    "at": ("timestamptz", "timestamptz"),
}
NOTES = ["", "null", "it's", "a b[text]:'c' new-tuple: d", "two\nlines", "서울", None]


@pytest.fixture
def replicate():
    code = re.search(r"## Replicating PostgreSQL.*?```python\n(.*?)```", PAGE.read_text(), re.S)[1]
    names = {}
    exec(code, names)
    return names["replicate"]


@pytest.fixture
def db(postgres_uri):
    import psycopg

    name = unique("source")
    with psycopg.connect(postgres_uri, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    uri = f"{postgres_uri.rpartition('/')[0]}/{name}"
    with psycopg.connect(uri, autocommit=True) as connection:
        columns = ", ".join(f'"{name}" {kind}' for name, (kind, _) in COLUMNS.items())
        connection.execute(f"CREATE TABLE orders ({columns}); CREATE TABLE other (id int)")
        connection.execute("ALTER TABLE orders REPLICA IDENTITY FULL")
        connection.execute("ALTER TABLE orders ALTER body SET STORAGE EXTERNAL")
        yield connection, uri


def change_at_random(connection, dice, transactions):
    for _ in range(transactions):
        with connection.transaction(force_rollback=dice.random() < 0.1):
            for _ in range(dice.randint(1, 5)):
                key, note = dice.randrange(40), dice.choice(NOTES)
                statement, values = dice.choice(
                    [
                        (
                            "INSERT INTO orders VALUES (%s, %s, %s, 12.5, %s, true, '2024-03-05', "
                            "now()) ON CONFLICT DO NOTHING",
                            [key, note, dice.randbytes(4000).hex(), dice.random()],
                        ),
                        ('UPDATE orders SET "Order Note" = %s WHERE id %% 7 = %s', [note, key % 7]),
                        ("UPDATE orders SET price = -price, paid = NULL WHERE id = %s", [key]),
                        (
                            "UPDATE orders SET id = (SELECT max(id)+40 FROM orders) WHERE id = %s",
                            [key],
                        ),
                        ("DELETE FROM orders WHERE id = %s", [key]),
                        ("INSERT INTO other VALUES (%s)", [key]),
                    ]
                )
                connection.execute(statement, values)


def test_the_table_equals_its_source_across_restarts(replicate, db, create):
    (connection, uri), dice, slot = db, random.Random(0), unique("slot")
    table = create({name: kind for name, (_, kind) in COLUMNS.items()})

    def is_equal():
        found = sorted(table.scan().to_arrow().to_pylist(), key=lambda row: row["id"])
        source = connection.execute("SELECT * FROM orders ORDER BY id").fetchall()
        return [tuple(row.values()) for row in found] == source

    for _ in range(3):
        change_at_random(connection, dice, 40)
        stop = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(replicate, uri, table, slot=slot, should_stop=stop.is_set)
            try:
                change_at_random(connection, dice, 150)
                deadline = time.monotonic() + 60
                while not (is_equal() or running.done() or time.monotonic() > deadline):
                    time.sleep(0.1)
            finally:
                stop.set()
            running.result()
        assert is_equal()
    assert table.scan().count() > 10
