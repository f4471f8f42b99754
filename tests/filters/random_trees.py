"""A table with a column of each type, and random filter objects for it."""

import datetime as dt
import math
import operator
import random
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

import floeberg as fb

MARCH = dt.datetime(2024, 3, 5)
MICROS = 1_709_596_800_000_000
UUIDS = [uuid.UUID(int=n) for n in (0, 1, 2**127, 2**128 - 1)]
FLOATS = [math.nan, math.inf, -math.inf, 0.0, -0.0, 0.1, 5.0, -2.5, 2.0**24, 2.0**53]
TEXTS = ["", "a", "a%", "a_b", "ab", "it's", "b\\", "한글", "a\0b"]
# This double lies halfway between two decimals of 17 digits, so its shortest form is a tie.
TIE = 1125899906842624.25
DECIMALS = [Decimal(text) for text in ("-5", "0", "0.1", "5.5", "1125899906842624.2", "1e35")]
INSTANTS = [-1, 0, MICROS - 1, MICROS, MICROS + 1]

NUMBERS = [
    *(-1, 0, 1, 5, 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 1, 2**63, -(2**63) - 1, 10**35, 10**50),
    *(0.1, -0.0, 5.0, 5.5, -2.5, 1e-320, 1e35, 2.0**63, TIE, math.inf, -math.inf),
    *DECIMALS,
    *(Decimal("5.500"), Decimal.from_float(0.1), Decimal("-Infinity"), Decimal("1e-50")),
    *(np.int8(5), np.uint64(2**63), np.float32(0.1), np.float64(0.1), pa.scalar(5), "5", " 0.1"),
]
TIMES = [
    *(MARCH, MARCH.date(), dt.date(1969, 12, 31), dt.date.min, dt.datetime.max),
    *(MARCH.replace(hour=9, tzinfo=ZoneInfo("Asia/Seoul")), MARCH.replace(microsecond=1)),
    *(pd.Timestamp(MICROS * 1000 + 1), pd.Timestamp(-1), pd.Timestamp(MICROS * 1000, tz="EST")),
    *(np.datetime64("2024-03-05"), np.datetime64(-1, "ns"), np.datetime64("2024-03", "M")),
    *(pa.scalar(MICROS * 1000 - 1, pa.timestamp("ns")), pa.scalar(0, pa.timestamp("s", "UTC"))),
    *("2024-03-05", "2024-03-05 00:00:00.000000001"),
]
CLOCK = [dt.time(0), dt.time(10, 30), dt.time.max]
BYTES = [b"", b"\0", b"ab", b"\xff\xff"]

COLUMNS = {
    # The type, the values in the table, and the values that filters compare them with.
    "i": (pa.int32(), [-(2**31), -1, 0, 1, 5, 2**31 - 1], NUMBERS),
    "l": (pa.int64(), [-(2**63), 0, 5, 2**53, 2**53 + 1, 2**63 - 1], NUMBERS),
    "f": (pa.float32(), FLOATS, NUMBERS),
    "x": (pa.float64(), FLOATS, NUMBERS),
    "m": (pa.decimal128(38, 2), DECIMALS, NUMBERS),
    "o": (pa.bool_(), [True, False], [True, False, np.True_, "true"]),
    "s": (pa.string(), TEXTS, [*TEXTS, np.str_("ab"), pa.scalar("a")]),
    "b": (pa.binary(), BYTES, [*BYTES, bytearray(b"ab"), "ab"]),
    "fixed": (pa.binary(2), BYTES[2:], [*BYTES, "ab"]),
    "u": (pa.uuid(), [u.bytes for u in UUIDS], [*UUIDS, str(UUIDS[1]), UUIDS[2].bytes]),
    "date": (pa.date32(), [-1, 0, 19786, 19787], TIMES),
    "time": (pa.time64("us"), CLOCK, [*CLOCK, "10:30", pa.scalar(0, pa.time32("s"))]),
    "ts": (pa.timestamp("us"), INSTANTS, TIMES),
    "tz": (pa.timestamp("us", "UTC"), INSTANTS, TIMES),
    "ns": (pa.timestamp("ns"), [-1, 0, *(MICROS * 1000 + n for n in (-1, 0, 1, 1000))], TIMES),
    'not "plain"': (pa.int64(), [0, 1, 5], NUMBERS),
}
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def write_table(catalog):
    """Each file has few values in each column, so statistics settle some terms and leave others."""
    rng, count = random.Random(3), 64
    columns = {"id": pa.array(range(count))}
    for name, (kind, values, _) in COLUMNS.items():
        runs = [rng.choices([*values, None], k=rng.choice([1, 3, 9])) for _ in range(count // 16)]
        columns[name] = pa.array([rng.choice(run) for run in runs for _ in range(16)], kind)
    options = {"partition_by": ["truncate(16, id)"], "properties": {"format-version": 3}}
    return catalog.write("db.t", pa.table(columns), **options)


def random_filter(rng, depth=2):
    if depth and rng.random() < 0.45:
        left, right = random_filter(rng, depth - 1), random_filter(rng, depth - 1)
        return rng.choice([left & right, left | right, left | str(right), ~left, ~(left | right)])
    name = rng.choice([*COLUMNS])
    column = fb.col(name)
    # Now and then the values are meant for another column, which must be refused.
    values = COLUMNS[rng.choice([*COLUMNS]) if rng.random() < 0.05 else name][2]
    match rng.randrange(10):
        case 0:
            tests = [column.is_null(), column.is_not_null(), fb.col("o")]
            return rng.choice([*tests, fb.col("f").is_nan(), fb.col("x").is_not_nan()])
        case 1:
            text = rng.choice([*TEXTS, "%b", "a_%"])
            return rng.choice([fb.col("s").like(text), fb.col("s").starts_with(text)])
        case 2:
            return column.between(rng.choice(values), rng.choice(values))
        case 3 | 4:
            return column.isin(rng.choices([*values, None], k=rng.choice([0, 1, 2, 4, 30])))
        case 5:
            return column.isin(_random_array(rng, name))
    return rng.choice(COMPARISONS)(column, rng.choice(values))


def _random_array(rng, name):
    """Values from the table, in this column's type or in that of another that it compares with."""
    similar = [column for column in COLUMNS.values() if column[2] is COLUMNS[name][2]]
    kind, values, _ = rng.choice(similar)
    return pa.array(rng.choices([v for v in [*values, None] if v == v], k=rng.randrange(5)), kind)
