"""Random Iceberg expressions, a table to try them on, and a plain model of their meaning."""

import datetime as dt
import math
import operator
from decimal import Decimal

import pyarrow.parquet as pq

COLUMNS = {
    "n": ("int", [-3, 0, 1, 2, 40]),
    "x": ("double", [-1.5, 0.5, 2.0, 1e9]),
    "s": ("string", ["", "a", "ab", "b", "서울"]),
    "d": ("date", [dt.date(1969, 12, 31), dt.date(2024, 3, 5), dt.date(2024, 4, 1)]),
    "ts": ("timestamp", [dt.datetime(1969, 12, 31, 23), dt.datetime(2024, 3, 5, 1, 2, 3, 4)]),
    "p": ("decimal(9, 2)", [Decimal("-0.01"), Decimal("12.30")]),
    "b": ("binary", [b"\x00", b"\xff\x01"]),
}
LAYOUTS = [
    [],
    ["n", "day(ts)"],
    ["bucket(2, n)", "truncate(1, s)"],
    ["s", "p", "month(d)"],
    ["b", "ts", "d"],
]
_COMPARISONS = {"lt": operator.lt, "lt-eq": operator.le, "gt": operator.gt, "gt-eq": operator.ge}
_COMPARISONS |= {"eq": operator.eq, "starts-with": str.startswith}
_NEGATIONS = {"not-eq": "eq", "not-in": "in", "not-null": "is-null", "not-nan": "is-nan"}
_NEGATIONS["not-starts-with"] = "starts-with"


def random_table(catalog, name, dice, layout):
    """Returns the table, and the rows of each file. Many columns of a file hold one value."""
    schema = {column: kind for column, (kind, _) in COLUMNS.items()}
    table = catalog.create_table(name, schema, partition_by=layout)
    with table.transaction() as transaction:
        for _ in range(12):
            pools = {
                column: dice.sample(
                    [*values, None, *[math.nan] * (column == "x")], dice.choice([1, 2])
                )
                for column, (_, values) in COLUMNS.items()
            }
            transaction.append(
                [{c: dice.choice(pool) for c, pool in pools.items()} for _ in range(3)]
            )
    paths = [task.file.file_path for task in table.scan().plan_files()]
    return table, {path: pq.ParquetFile(path).read().to_pylist() for path in paths}


def random_expression(dice, joins=("and", "or", "not"), depth=2):
    if depth and dice.random() < 0.6:
        kind = dice.choice(joins)
        sides = ["child"] if kind == "not" else ["left", "right"]
        return {"type": kind} | {side: random_expression(dice, joins, depth - 1) for side in sides}
    column = dice.choice([*COLUMNS])
    kinds = [*[*_COMPARISONS][:5], "not-eq", "in", "not-in", "is-null", "not-null"]
    kinds += {"x": ["is-nan", "not-nan"], "s": ["starts-with", "not-starts-with"]}.get(column, [])
    test, values = {"type": dice.choice(kinds), "term": column}, [*map(_json, COLUMNS[column][1])]
    if test["type"].endswith("in"):
        return test | {"values": dice.sample(values, 2)}
    return test if test["type"].endswith(("null", "nan")) else test | {"value": dice.choice(values)}


def holds(expression, row):
    match expression:
        case bool():
            return expression
        case {"type": "and" | "or" as kind, "left": left, "right": right}:
            return (all if kind == "and" else any)(holds(side, row) for side in (left, right))
        case {"type": "not", "child": child}:
            return not holds(child, row)
        case {"type": kind} if kind in _NEGATIONS:
            return not holds(expression | {"type": _NEGATIONS[kind]}, row)
    kind, value = expression["type"], row[expression["term"]]
    if value is None or kind == "is-null":
        return value is None and kind == "is-null"
    if kind == "is-nan":
        return math.isnan(value)
    literals = {_json(literal): literal for literal in COLUMNS[expression["term"]][1]}
    if kind == "in":
        return value in map(literals.get, expression["values"])
    return _COMPARISONS[kind](value, literals[expression["value"]])


def _json(value):
    if isinstance(value, bytes):
        return value.hex().upper()
    if isinstance(value, dt.date):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal) else value
