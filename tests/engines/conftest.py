import datetime as dt
import os
import uuid
from decimal import Decimal

import pytest

UTC = dt.timezone.utc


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
