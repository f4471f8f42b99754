"""However a table is partitioned and whatever statistics it has, a scan selects what SQL would.

Values come from small pools that crowd around the edges of partitions, so that rows, bounds and
literals collide often.
"""

import math
import random
import tempfile
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from tests.support import model
from tests.support.datafiles import STATISTICS
from tests.support.handmade import Handmade
from tests.support.values import DAY

DAYS = [-731, -366, -365, -32, -31, -2, -1, 0, 1, 30, 31, 364, 365, 19782, 19783]
HOUR = DAY // 24
MICROS = [
    edge + offset
    for edge in (-365 * DAY, -31 * DAY, -DAY, -HOUR, 0, HOUR, DAY, 31 * DAY, 19783 * DAY)
    for offset in (-1, 0, 1)
]
NANOS = [1000 * edge + offset for edge in MICROS[1::3] for offset in (-1001, -1, 0, 1, 999)]
WHOLE = [-21, -20, -11, -10, -9, -1, 0, 1, 9, 10, 11, 19, 20]
FLOATS = [-(2.0**100), -2.5, -1.0, -0.0, 0.0, 2.0**-140, 0.5, 1.0, 3.0]
NOT_LITERALS = [math.nan, math.nan, math.inf, -math.inf]
TEXT = [
    "",
    "a",
    "ab",
    "ab'",
    "abc",
    "abcd",
    "abd",
    "ac",
    "b",
    "é",
    "한글",
    "\uffff",
    "😀",
    "😀😀😀",
]
BYTES = [b"", b"\0", b"\0\0", b"a", b"ab", b"abc", b"\x7f", b"\x80", b"\xff", b"\xff\xff\xff"]
CALENDAR = ["identity", "bucket[3]", "year", "month", "day"]

# For each type: the values that rows hold, and its transforms.
POOLS = {
    "int": ([*WHOLE, 2**31 - 1, 8 - 2**31], ["identity", "bucket[3]", "truncate[10]"]),
    "long": ([*WHOLE, 2**53 + 1, 2**63 - 1, 8 - 2**63], ["identity", "bucket[3]", "truncate[10]"]),
    "float": (FLOATS, ["identity"]),
    "double": ([*FLOATS, 0.1, 1e300], ["identity"]),
    "decimal(5, 2)": (
        [Decimal(n).scaleb(-2) for n in [*WHOLE, -99990, -129, -128, 127, 128, 99999]],
        ["identity", "bucket[3]", "truncate[10]"],
    ),
    "decimal(24, 1)": (
        [Decimal(n).scaleb(-1) for n in [*WHOLE, -(10**23), 2**64, 10**24 - 1]],
        ["identity", "bucket[3]", "truncate[10]"],
    ),
    "boolean": ([False, True], ["identity"]),
    "string": (TEXT, ["identity", "bucket[3]", "truncate[1]", "truncate[2]"]),
    "binary": (BYTES, ["identity", "bucket[3]", "truncate[2]"]),
    "fixed[2]": ([b"\0\0", b"ab", b"\x7f\xff", b"\x80\0", b"\xff\xff"], ["identity", "bucket[3]"]),
    "uuid": ([bytes([n]) * 16 for n in (0, 1, 127, 128, 255)], ["identity", "bucket[3]"]),
    "date": (DAYS, CALENDAR),
    "time": ([0, 1, HOUR, DAY - 1], ["identity", "bucket[3]"]),
    "timestamp": (MICROS, [*CALENDAR, "hour"]),
    "timestamptz": (MICROS, [*CALENDAR, "hour"]),
    "timestamp_ns": (NANOS, [*CALENDAR, "hour"]),
}
# Literals that no row of an exact number type can equal.
BETWEEN_VALUES = [Decimal(n) for n in ("-10.005", "-0.105", "0.001", "9.999", "1e30", "-1e30")]
OPERATORS = [*model.COMPARISONS, "IN", "NOT IN", "BETWEEN", "NOT BETWEEN", "IS NULL", "IS NOT NULL"]


def random_filter(rng, types, depth):
    if depth and rng.random() < 0.7:
        word = rng.choice(["and", "or", "not"])
        return (word, *(random_filter(rng, types, depth - 1) for _ in range(1 + (word != "not"))))
    column = rng.choice("aab")
    kind, pool, words = types[column], POOLS[types[column]][0], OPERATORS
    if kind in ("float", "double"):
        words = [*words, "IS NAN", "IS NOT NAN"]
    elif kind == "string":
        words = words + ["LIKE", "NOT LIKE"] * 3
    elif kind.startswith(("int", "long", "decimal")):
        pool = pool + BETWEEN_VALUES
    word = rng.choice(words)
    if word.endswith("LIKE"):
        return (
            word,
            column,
            rng.choice(["", "", "", "%", "_"])
            + rng.choice(pool)
            + rng.choice(["%", "%", "%", "_", "%c", ""]),
        )
    if word.endswith("IN"):
        return word, column, *rng.choices([*pool, None], k=rng.choice([1, 2, 3, 20]))
    return word, column, *rng.choices(pool, k=2 if "BETWEEN" in word else int("IS " not in word))


def random_values(rng, kind, count):
    """Runs of a few values, so that whole files, row groups and pages are null, NaN or constant."""
    pool = POOLS[kind][0] + (NOT_LITERALS if kind in ("float", "double") else [])
    few = rng.choices(pool + [None] * (len(pool) // 3 + 1), k=rng.randint(1, 4))
    return [few[number] for number in sorted(rng.choices(range(len(few)), k=count))]


def random_layout(rng):
    stats = [name for name in STATISTICS if rng.random() < 0.8]
    if rng.random() < 0.1:
        return {"format": "avro", "stats": stats}
    if rng.random() < 0.15:
        return {"format": "orc", "stats": stats, "stripe_rows": rng.choice([2, 5, 100])}
    return {
        "stats": stats,
        "cut": rng.choice([None, 1, 2]),
        "row_group_size": rng.choice([2, 5, 100]),
        "write_batch_size": rng.choice([1, 2, 100]),
        "data_page_size": 1,
        "write_page_index": rng.random() < 0.7,
        "use_dictionary": rng.random() < 0.5,
        "write_statistics": rng.random() < 0.9,
        "store_decimal_as_integer": rng.random() < 0.5,
    }


def random_table(rng, folder, types):
    """The table and its live rows. Each append may use a new spec, and may delete rows."""
    version = 3 if "timestamp_ns" in types.values() else rng.choice([1, 2, 2, 3])
    table, rows = Handmade(folder, {"id": "int", **types}, version=version), {}
    transforms = [(t, name) for name, kind in types.items() for t in [*POOLS[kind][1], "void"]]
    for first in range(0, rng.randint(1, 4) * 100, 100):
        if rng.random() < 0.7:
            table.repartition(*rng.sample(transforms, rng.randint(0, 2)))
        ids = list(range(first, first + rng.randint(1, 12)))
        columns = {"id": ids} | {n: random_values(rng, kind, len(ids)) for n, kind in types.items()}
        rows |= {i: {name: columns[name][i - first] for name in types} for i in ids}
        files = table.append(columns, **random_layout(rng))
        if version > 1 and rng.random() < 0.3:
            doomed = {files[0]: [0]}
            deletes = (
                table.deletion_vectors(doomed) if version == 3 else [table.position_deletes(doomed)]
            )
            table.commit(*deletes)
            del rows[first]
    return table, rows


@pytest.mark.parametrize("kind", POOLS)
@settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 2**32))
def test_a_scan_selects_what_the_model_selects(kind, seed):
    rng = random.Random(f"{kind} {seed}")
    types = {"a": kind, "b": rng.choice(list(POOLS))}
    with tempfile.TemporaryDirectory() as folder:
        made, rows = random_table(rng, Path(folder), types)
        note(f"types {types}\nspecs {made.metadata['partition-specs']}\nrows {rows}")
        table = made.open()
        for _ in range(25):
            expression = random_filter(rng, types, rng.choice([0, 0, 1, 3]))
            where, limit = model.text(expression, types), rng.randint(0, 6)
            wanted = [i for i, row in rows.items() if model.truth(expression, row)]
            scan = table.scan(where, selected_fields=rng.choice([["id"], ["b", "a", "id"]]))
            assert sorted(scan.to_arrow()["id"].to_pylist()) == wanted, where
            assert scan.count() == len(wanted), where
            some = table.scan(where, limit=limit).to_arrow()["id"].to_pylist()
            assert len(some) == len(set(some) & set(wanted)) == min(limit, len(wanted)), where
