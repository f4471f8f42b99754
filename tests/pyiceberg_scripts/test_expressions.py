"""PyIceberg's expression objects, with PyIceberg as the oracle of which rows they select."""

import datetime as dt
import pickle
import random
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg import expressions as e
from pyiceberg.expressions.visitors import bind

import floeberg as fb
from tests.support.racing import ids

UTC = dt.timezone.utc
NOON = dt.datetime(2024, 3, 5, 12)
# For each column: its type, its values, and more literals that PyIceberg converts to that type.
COLUMNS = {
    "i": (pa.int32(), [-1, 0, 2, 3], ["2", "2.5", Decimal("2.5"), Decimal("2.6")]),
    "l": (pa.int64(), [-(2**40), 0, 7], ["7", Decimal("6.7")]),
    "f": (pa.float32(), [-0.5, 0.1, 2.0], [2, "0.1", Decimal("0.1")]),
    "d": (pa.float64(), [-0.5, 0.1, 2.0], [2, "0.1"]),
    "m": (pa.decimal128(9, 2), [Decimal("1.25"), Decimal("2.00")], [1.254, 1.245, 2, "1.25"]),
    "s": (pa.string(), ["", "a%", "ab", "b'"], ["a"]),
    "b": (pa.bool_(), [True, False], ["TRUE", "false"]),
    "day": (pa.date32(), [NOON.date(), dt.date(1969, 1, 1)], [19787, "2024-03-05", NOON]),
    "t": (pa.time64("us"), [dt.time(0), dt.time(12, 30)], [45_000_000_000, "12:30:00"]),
    "ts": (
        pa.timestamp("us"),
        [NOON, dt.datetime(1969, 1, 1)],
        [1709640000000000, NOON.isoformat()],
    ),
    "tz": (pa.timestamp("us", "UTC"), [NOON.replace(tzinfo=UTC)], ["2024-03-05T21:00:00+09:00", 0]),
    "x": (pa.binary(), [b"", b"\x00\xff"], [b"\x00"]),
}
COMPARISONS = [e.EqualTo, e.NotEqualTo, e.LessThan, e.LessThanOrEqual, e.GreaterThan]
COMPARISONS += [e.GreaterThanOrEqual]


@pytest.fixture
def table(catalog):
    dice = random.Random(0)
    for first in (0, 30):
        columns = {
            name: pa.array(dice.choices([None, *values], k=30), kind)
            for name, (kind, values, _) in COLUMNS.items()
        }
        columns["in"] = [{"side": each} for each in dice.choices([None, 1, 2], k=30)]
        table = catalog.write("db.t", pa.table({"id": range(first, first + 30), **columns}))
    return table


def random_expression(dice, depth):
    if depth and dice.random() < 0.7:
        parts = [random_expression(dice, depth - 1) for _ in range(2)]
        return dice.choice([e.And(*parts), e.Or(*parts), e.Not(parts[0])])
    name = dice.choice([*COLUMNS])
    _, values, converted = COLUMNS[name]
    choices = [
        dice.choice(COMPARISONS)(name, dice.choice(values + converted)),
        dice.choice(COMPARISONS)(name, dice.choice(converted)),
        dice.choice([e.In, e.NotIn])(name, dice.choices(values, k=3)),
        dice.choice([e.IsNull, e.NotNull, e.IsNaN, e.NotNaN])(name),
        dice.choice([e.StartsWith, e.NotStartsWith])("s", dice.choice(["", "a", "a%"])),
        dice.choice(COMPARISONS)("i", dice.choice([2**31, -(2**31) - 1])),
        dice.choice([e.AlwaysTrue(), e.AlwaysFalse(), e.NotIn("in.side", [1, 5])]),
    ]
    return dice.choices(choices, [4, 4, 5, 2, 1, 1, 1])[0]


def selected(table, expression):
    return sorted(table.scan(expression, ("id",)).to_arrow()["id"].to_pylist())


def test_random_expressions_select_the_rows_that_pyiceberg_selects(table):
    theirs, dice, sizes = table.to_pyiceberg(), random.Random(1), set()
    for _ in range(100):
        expression = random_expression(dice, 2)
        expected = selected(theirs, expression)
        assert selected(table, expression) == expected, expression
        assert selected(table, bind(theirs.schema(), expression, True)) == expected, expression
        sizes.add(len(expected))
    assert len(sizes) > 20


def test_they_work_wherever_a_filter_does(table):
    expression = e.NotIn("l", [0, 7])
    wanted = selected(table, "l IS NULL OR l < 0")
    parts = pickle.loads(pickle.dumps(table.scan(expression).split(2)))
    found = {
        "filter": table.scan().filter(expression).to_arrow(),
        "mixed": table.scan((fb.col("id") >= 0) & expression).to_arrow(),
        "split": pa.concat_tables(part.to_arrow() for part in parts),
        "changes": table.changes(row_filter=expression).to_arrow(),
        "incremental": table.incremental_append_scan(row_filter=expression).to_arrow(),
        "polars": table.scan(expression).to_polars(lazy=True).collect().to_arrow(),
        "duckdb": table.scan(expression).to_duckdb("t").sql("SELECT id FROM t").to_arrow_table(),
    }
    assert {k: sorted(v["id"].to_pylist()) for k, v in found.items()} == dict.fromkeys(
        found, wanted
    )
    assert len(table.inspect.partitions(row_filter=e.AlwaysFalse())) == 0
    assert table.maintenance.compact(e.GreaterThan("id", 99)).rewritten_files == 0
    assert table.update({"s": "new"}, e.EqualTo("id", 3)) == 1


@pytest.mark.parametrize(
    "expression", [e.NotIn("l", [0, 7]), e.Not(e.In("l", [0, 7])), e.NotEqualTo("s", "ab")], ids=str
)
def test_a_delete_keeps_the_nulls_that_pyiceberg_keeps(catalog, table, expression):
    theirs = catalog.write("db.theirs", table.scan()).to_pyiceberg()
    theirs.delete(expression)
    table.delete(expression)
    assert 0 < len(ids(table)) < 60
    assert ids(table) == ids(theirs)


def test_a_long_chain_needs_no_recursion(table):
    expression = e.Or(*(e.EqualTo("id", number) for number in range(0, 4000, 2)))
    assert selected(table, expression) == [*range(0, 60, 2)]


def test_mistakes_name_the_column(table):
    for expression in (e.IsNull("absent"), e.EqualTo("i", "many"), e.EqualTo("day", "soon")):
        with pytest.raises(fb.FilterError) as caught:
            selected(table, expression)
        assert caught.value.column == expression.term.name
    assert table.scan(e.IsNull("ID")).count() == 0
    with pytest.raises(fb.FilterError, match="ID"):
        table.scan(e.IsNull("ID")).with_case_sensitive().count()


def test_a_split_is_read_without_importing_pyiceberg(table):
    program = "import pickle, sys; rows = pickle.load(sys.stdin.buffer).to_arrow()\n"
    program += "print(len(rows), 'pyiceberg' in sys.modules)"
    [split] = table.scan(e.LessThan("id", 3)).split(1)
    done = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(split), stdout=-1)
    assert done.stdout.split() == [b"3", b"False"]
