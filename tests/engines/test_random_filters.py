"""Pushdown never changes an engine's answer: each is compared with itself on a native table."""

import datetime as dt
import math
import operator
import random
import uuid
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest
import sqlglot

import floeberg as fb
from floeberg.engines.duckdb.conditions import row_filter
from floeberg.filters import widened

HOUR = 3_600_000_000
MARCH = 1_709_596_800_000_000
INSTANTS = [-HOUR, -1, 0, MARCH - 1, MARCH, MARCH + 15 * HOUR, MARCH + 24 * HOUR]
NANOS = [-1001, -1000, -1, 0, 1, 999, 1000, 1500, MARCH * 1000 - 1, MARCH * 1000 + 1]
FLOATS = [math.nan, math.inf, -math.inf, 0.0, -0.0, 0.1, 5.0, -2.5]
UUIDS = [uuid.UUID(int=n) for n in (0, 1, 2**127 - 1, 2**127, 2**128 - 1)]
DECIMALS = [Decimal(text) for text in ("-5.00", "0.00", "0.05", "5.50")]
COLUMNS = {
    "i": (pa.int32(), [-(2**31), -1, 0, 1, 2, 7, 2**31 - 1]),
    "f": (pa.float32(), FLOATS),
    "x": (pa.float64(), FLOATS),
    "s": (pa.string(), ["", "a", "a%", "ab", "it's", "b\\", "한", "한글", "\U0001f600"]),
    "b": (pa.binary(), [b"", b"\x00", b"a", b"\xff"]),
    "u": (pa.uuid(), [value.bytes for value in UUIDS]),
    "m": (pa.decimal128(9, 2), DECIMALS),
    "big": (pa.decimal128(38, 2), DECIMALS),
    "o": (pa.bool_(), [True, False]),
    "d": (pa.date32(), [-1, 0, 19786, 19787, 19788]),
    "t": (pa.time64("us"), [0, 10 * HOUR, 24 * HOUR - 1]),
    "ts": (pa.timestamp("us"), INSTANTS),
    "tz": (pa.timestamp("us", "UTC"), INSTANTS),
    "ns": (pa.timestamp("ns"), NANOS),
    "nz": (pa.timestamp("ns", "UTC"), NANOS),
    'a."b': (pa.int64(), [1, 2, 3]),
}


def quoted(*texts):
    return ["'" + text.replace("'", "''") + "'" for text in texts]


SQL_FLOATS = [*quoted("nan", "inf", "-inf", "-0.0"), "0", "0.1", "5", "1e0"]
SQL_TIMES = quoted(
    *("2024-03-05", "2024-03-05 15:00:00", "2024-03-06 00:00:00+09", "1970-01-01"),
    *("1969-12-31 23:59:59.999999", "1970-01-01 00:00:00.000001"),
)
SQL_FAR = quoted("infinity", "-infinity", "12000-01-01", "0001-01-01 (BC)")
SQL_DAYS = quoted("2024-03-04", "2024-03-05", "2024-03-06", "1969-12-31", "1970-01-01")
SQL_DECIMALS = ["-5", "0", "0.05", "0.051", "5.5"]
SQL_VALUES = {
    "i": ["-1", "0", "1", "1.5", "7", "2147483647", "3000000000"],
    "f": SQL_FLOATS,
    "x": SQL_FLOATS,
    "st.x": SQL_FLOATS,
    "s": quoted(*COLUMNS["s"][1]),
    "b": [rf"'{text}'::blob" for text in ("", r"\x00", "a", r"\xff")],
    "u": quoted(*map(str, UUIDS)),
    "m": SQL_DECIMALS,
    "big": SQL_DECIMALS,
    "o": ["true", "false"],
    "d": SQL_DAYS + SQL_FAR,
    "t": quoted("00:00:00", "10:00:00", "24:00:00"),
    "ts": SQL_TIMES + SQL_FAR,
    "tz": SQL_TIMES + SQL_FAR,
    "ts::date": SQL_DAYS,
    "tz::date": SQL_DAYS,
    "nz::date": SQL_DAYS,
    "ns": SQL_TIMES + quoted("1970-01-01 00:00:00.000000001", "1969-12-31 23:59:59.999998999"),
    "nz": SQL_TIMES,
    '"a.""b"': ["1", "2", "3"],
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """The catalog, its table, and the same rows in memory. Small files make statistics prune."""
    rng, count = random.Random(8), 160
    columns = {"id": pa.array(range(count))}
    for name, (kind, values) in COLUMNS.items():
        runs = [rng.sample([*values, None], rng.randint(1, 2)) for _ in range(count // 8)]
        columns[name] = pa.array([rng.choice(run) for run in runs for _ in range(8)], kind)
    missing = pa.array([rng.random() < 0.2 for _ in range(count)])
    inner = pa.array(
        [None if m else v for m, v in zip(missing.tolist(), columns["f"].tolist(), strict=True)]
    )
    columns["st"] = pa.StructArray.from_arrays([inner], ["x"], mask=missing)
    rows = pa.table(columns)
    with fb.load_catalog(warehouse=tmp_path_factory.mktemp("random")) as catalog:
        table = catalog.write(
            "db.t",
            rows,
            partition_by=["truncate(8, id)", "day(tz)"],
            properties={"format-version": 3},
        )
        yield catalog, table, rows


def sql_filter(rng, depth=2):
    if depth and rng.random() < 0.45:
        left, right = sql_filter(rng, depth - 1), sql_filter(rng, depth - 1)
        return rng.choice([f"({left} AND {right})"] * 2 + [f"({left} OR {right})", f"NOT ({left})"])
    name = rng.choice([*SQL_VALUES])
    a, b, c = (rng.choice(SQL_VALUES[name]) for _ in range(3))
    sign, other = (rng.choice(["=", "!=", "<", "<=", ">", ">="]) for _ in range(2))
    # DuckDB fails to push down a list that holds a value which Python does not have.
    listed = ", ".join(v for v in (a, b, c) if v not in [*SQL_FAR[2:], "'24:00:00'"]) or "NULL"
    forms = [f"{name} {sign} {a}"] * 4 + [
        f"{a} {sign} {name}",
        f"({name} {sign} {a} OR {name} {other} {b})",
        f"{name} IN ({listed})",
        f"{name} NOT IN ({a}, {b})",
        f"{name} BETWEEN {a} AND {b}",
        f"{name} IS {rng.choice(['', 'NOT '])}NULL",
        f"{name} IN (SELECT {name} FROM native WHERE id % 50 = {rng.randrange(50)})",
        f"s LIKE {rng.choice(quoted('a%', '한%', '%b', 'a_'))}",
    ]
    return rng.choice(forms)


def ids(result):
    return sorted(result["id"].to_pylist())


def native_connection(rows, zone):
    connection = duckdb.connect()
    connection.execute("SET TimeZone = ?", [zone])
    connection.from_arrow(rows).create("native")
    return connection


@pytest.mark.parametrize(
    ("zone", "limit", "rounds"), [("Asia/Seoul", None, 400), ("America/Lima", 1000, 120)]
)
def test_duckdb(lake, zone, limit, rounds):
    """With a limit the scan can apply no filter, so that all of each is evaluated after it."""
    _, table, rows = lake
    connection = table.scan(limit=limit).to_duckdb("ours", native_connection(rows, zone))
    rng, sizes, refused = random.Random(zone), set(), 0
    for _ in range(rounds):
        where = sql_filter(rng)
        expected = connection.execute(f"SELECT id FROM native WHERE {where}").to_arrow_table()
        try:
            actual = connection.execute(f"SELECT id FROM ours WHERE {where}").to_arrow_table()
        except duckdb.Error as error:
            if "does not say which column" not in str(error):
                raise AssertionError(where) from error
            refused += 1
            continue
        assert ids(actual) == ids(expected), where
        sizes.add(len(actual))
    assert len(sizes) > 30
    assert refused <= rounds // 50


def test_catalog_sql(lake):
    catalog, table, rows = lake
    connection, rng = native_connection(rows, "UTC"), random.Random(1)
    unpushable = ["x <= 'nan' AND f != 5", "d IN ('12000-01-01', '2024-03-05')"]
    for where in [*unpushable, *(sql_filter(rng) for _ in range(120))]:
        expected = connection.execute(f"SELECT id FROM native WHERE {where}").to_arrow_table()
        actual = catalog.sql(f"SELECT id FROM db.t WHERE {where}", tables={"native": table})
        assert ids(actual) == ids(expected), where


def test_a_translated_condition_keeps_every_row_that_duckdb_keeps(lake):
    _, table, rows = lake
    connection, rng, narrowed = native_connection(rows, "UTC"), random.Random(3), 0
    values = {
        name: [*rows[name].cast(pa.timestamp("us", kind.tz), safe=False).to_pylist(), "1970-01-01"]
        if pa.types.is_timestamp(kind)
        else rows[name].to_pylist() + [0.1, Decimal("0.1"), 1, "1"] * 9 * (name in "ifxm")
        for name, (kind, _) in COLUMNS.items()
        if name.isalpha()
    }
    for number in range(700):
        where, parameters = sql_filter(rng), None
        if number % 3 == 0:
            name, sign = rng.choice([*values]), rng.choice(["=", "!=", "<", "<=", ">", ">="])
            where = f"{rng.choice(['', 'NOT'])} native.{name.upper()} {sign} $1"
            parameters = [rng.choice(values[name])]
        expected = connection.execute(f"SELECT id FROM native WHERE {where}", parameters)
        condition = sqlglot.parse_one(where, "duckdb")
        found = row_filter(condition, "native", rows.schema, parameters, other_aliases=[])
        kept = ids(table.scan(widened(found), ["id"]).to_arrow())
        assert {*ids(expected.to_arrow_table())} <= {*kept}, (where, parameters)
        narrowed += len(kept) < len(rows)
    assert narrowed > 350


@pytest.mark.parametrize("name", [name for name in COLUMNS if name.isalpha()])
def test_a_join_on_each_type(lake, name):
    catalog, _, rows = lake
    query = f"SELECT a.id FROM {{0}} a JOIN {{0}} b ON a.{name} = b.{name} WHERE b.id % 30 = 1"
    expected = native_connection(rows, "UTC").execute(query.format("native")).to_arrow_table()
    assert ids(catalog.sql(query.format("db.t"))) == ids(expected)


def polars_values(name, rows):
    if name in ("ts", "tz", "ns", "nz"):
        naive = [dt.datetime(1970, 1, 1) + dt.timedelta(microseconds=n) for n in [*INSTANTS, 1]]
        if name in ("ts", "ns"):
            return naive
        return [n.replace(tzinfo=dt.timezone.utc) for n in naive]
    own = pl.Series(rows[name]).drop_nulls().unique(maintain_order=True).to_list()
    extra = {"i": [1.5, 2**40], "x": [0], "f": [0.1], "m": [Decimal("0.051"), 0, 0.05]}
    return own + extra.get(name, [])


def polars_filter(rng, values, depth=2):
    if depth and rng.random() < 0.5:
        left, right = polars_filter(rng, values, depth - 1), polars_filter(rng, values, depth - 1)
        return rng.choice([left & right, left | right, ~left, ~(left & right), left ^ right])
    name = rng.choice([*values, "x", "f", "tz", "u"])
    column = pl.col("st").struct.field("x") if name == "x" and rng.random() < 0.3 else pl.col(name)
    if name in ("ts", "tz", "ns", "nz") and rng.random() < 0.3:
        zoned = column.dt.convert_time_zone("Asia/Seoul").dt.date()
        column, name = rng.choice([column.dt.date(), column.cast(pl.Date), zoned]), "d"
    a, b = rng.choice(values[name]), rng.choice(values[name])
    signs = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
    closed = rng.choice(["both", "left", "right", "none"])
    forms = [rng.choice(signs)(column, pl.lit(a))] * 5 + [
        rng.choice(signs)(pl.lit(a), column),
        column.is_between(pl.lit(a), pl.lit(b), closed),
        column.is_in(
            pl.Series([a, b if type(a) is type(b) else a, None], strict=False).implode(),
            nulls_equal=rng.random() < 0.3,
        ),
        column.is_in(pl.Series([a], strict=False).implode()),
        column.ne_missing(pl.lit(a)),
        rng.choice([column.is_null(), column.is_not_null(), pl.col("st").is_null(), pl.col("o")]),
        rng.choice([pl.col("x").is_nan(), pl.col("f").is_not_nan()]),
        pl.col("s").str.starts_with(rng.choice(values["s"])),
    ]
    return rng.choice(forms)


def test_polars(lake):
    _, table, rows = lake
    native, ours, rng = pl.DataFrame(rows).lazy(), table.to_polars(), random.Random(2)
    values, sizes = {name: polars_values(name, rows) for name in COLUMNS}, []
    for _ in range(500):
        predicate = polars_filter(rng, values)
        try:
            expected = native.filter(predicate).select("id").collect()["id"].to_list()
        except pl.exceptions.PolarsError:  # types that Polars does not compare
            continue
        actual = ours.filter(predicate).select("id").collect()["id"].to_list()
        assert sorted(actual) == expected, str(predicate)
        sizes.append(len(actual))
    assert len(sizes) > 400
    assert len(set(sizes)) > 30


def test_polars_keeps_the_order_of_limits_and_filters(lake):
    _, table, _ = lake
    native, odd = table.scan().to_polars().lazy(), pl.col("id") > 20
    for query in (
        lambda frame: frame.head(30).filter(odd),
        lambda frame: frame.filter(odd).head(30),
        lambda frame: frame.slice(10, 30).select("s", "id"),
        lambda frame: frame.filter(pl.col("id") < 0),
        lambda frame: frame.head(0),
        lambda frame: frame.select(pl.len()),
        lambda frame: frame.filter(odd).select(pl.len()),
        lambda frame: frame.filter(pl.col("id") > pl.col("id").mean()),
    ):
        for engine in ("in-memory", "streaming"):
            assert query(table.to_polars()).collect(engine=engine).equals(query(native).collect())
