"""How filters are spelled, as text and as objects, and what a wrong one is told."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pytest

import floeberg as fb
from floeberg import col
from tests.support.handmade import Handmade
from tests.support.scans import selected

UUID = uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")
HOSTILE = "x' OR '1' = '1 \\ -- \" %"
COLUMNS = {
    "id": ("int", [0, 1, 2, 3]),
    "s": ("string", ["it's", "50%", HOSTILE, None]),
    "ok": ("boolean", [True, False, True, None]),
    "x": ("double", [0.5, float("nan"), float("inf"), None]),
    "price": ("decimal(9, 2)", [Decimal("0.10"), Decimal("2.00"), Decimal("-3.50"), None]),
    "day": ("date", [dt.date(2024, 3, n) for n in (1, 2, 3, 4)]),
    "ts": ("timestamp", [dt.datetime(2024, 3, 1, hour) for hour in (0, 6, 12, 18)]),
    "at": ("time", [dt.time(hour, 30) for hour in (0, 6, 12, 18)]),
    "u": ("uuid", [UUID.bytes, bytes(16), None, None]),
    "raw": ("binary", [b"\x00\xff", b"", b"a", None]),
    "a": ({"b": {"c": "int"}}, [{"b": {"c": 7}}, {"b": {"c": None}}, {"b": None}, None]),
    "tags": (["string"], [["a"], [], None, None]),
    "two words": ("int", [1, 0, 0, 0]),
    "dotted.name": ("int", [0, 1, 0, 0]),
    'say "hi"': ("int", [0, 0, 1, 0]),
    "select": ("int", [0, 0, 0, 1]),
    "이름": ("int", [1, 1, 0, 0]),
    "Twin": ("int", [1, 0, 0, 0]),
    "twin": ("int", [0, 1, 0, 0]),
    **dict.fromkeys(["date", "timestamp", "user", "value", "order", "key"], ("int", [0, 1, 0, 1])),
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    made = Handmade(tmp_path_factory.mktemp("t"), {n: kind for n, (kind, _) in COLUMNS.items()})
    made.append({name: values for name, (_, values) in COLUMNS.items()})
    return made.open()


TEXTS = {
    "id = 1": [1],
    "id == 1": [1],
    "id <> 1": [0, 2, 3],
    "2 > id": [0, 1],
    "2 <= id": [2, 3],
    "id>-1 and id<+1": [0],
    "\n\tid\n=\t1 ": [1],
    "id = 0 OR id = 1 AND id = 2": [0],
    "(id = 0 OR id = 1) AND id > 0": [1],
    "NOT id = 1 AND id < 3": [0, 2],
    "not not id = 1": [1],
    "id in (3, 1, 1)": [1, 3],
    "id BETWEEN 1 AND 2 AND ok": [2],
    "id NOT BETWEEN 1 AND 2": [0, 3],
    "id BETWEEN 2 AND 1": [],
    "true": [0, 1, 2, 3],
    "FALSE OR id = 1": [1],
    "ok": [0, 2],
    "NOT ok": [1],
    "ok = false": [1],
    "ok IS NULL": [3],
    "s = 'it''s'": [0],
    "s LIKE '%0%'": [1],
    "s LIKE 'it_s'": [0],
    "s LIKE 'IT%'": [],
    "s LIKE '.*'": [],
    "s LIKE '%!%' ESCAPE '!'": [1, 2],
    "s LIKE '5!%%' ESCAPE '!'": [],
    "s = 'id IS NAN'": [],
    "x is nan": [1],
    "x = .5": [0],
    "x > 1E308": [2],
    "price = -3.5": [2],
    "day = '2024-03-02'": [1],
    "day >= DATE '2024-03-03'": [2, 3],
    "ts = DATE '2024-03-01'": [0],
    "ts > TIMESTAMP '2024-03-01 06:00:00'": [2, 3],
    "at < '12:30:00'": [0, 1],
    f"u = '{UUID}'": [0],
    f"u = '{str(UUID).upper()}'": [0],
    "raw = X'00ff'": [0],
    "a.b.c = 7": [0],
    "A.B.C IS NULL": [1, 2, 3],
    '"a"."b" IS NULL': [2, 3],
    '"two words" = 1': [0],
    "`two words` = 1": [0],
    '"dotted.name" = 1': [1],
    '"say ""hi""" = 1': [2],
    '"select" = 1': [3],
    "이름 = 1": [0, 1],
    "ID = 1": [1],
    "Twin = 1": [0],
    "twin = 1": [1],
    "date = 1 AND timestamp = 1": [1, 3],
    "user = 1 AND value = 1 AND order = 1 AND key = 1": [1, 3],
}


@pytest.mark.parametrize("where", TEXTS)
def test_text(table, where):
    assert selected(table, where) == TEXTS[where]


OBJECTS = [
    (lambda: (col("id") > 0) & (col("id") <= 2), [1, 2]),
    (lambda: (col("id") == 0) | ~(col("id") < 3), [0, 3]),
    (lambda: ~((col("id") == 0) | (col("id") == 1)) & (col("id") != 3), [2]),
    (lambda: col("id").between(1, 2), [1, 2]),
    (lambda: col("s").like("it_s%"), [0]),
    (lambda: col("id").isin([1, 3, 9]), [1, 3]),
    (lambda: col("id").isin(np.array([1, 3])), [1, 3]),
    (lambda: col("id").isin([]), []),
    (lambda: ~col("id").isin([]), [0, 1, 2, 3]),
    (lambda: col("id") == np.int8(2), [2]),
    (lambda: col("id") < 1.5, [0, 1]),
    (lambda: col("id") < float("inf"), [0, 1, 2, 3]),
    (lambda: col("ok") == np.True_, [0, 2]),
    (lambda: col("s") == HOSTILE, [2]),
    (lambda: col("s").isin([HOSTILE, "it's"]), [0, 2]),
    (lambda: col("s").is_null(), [3]),
    (lambda: col("x").is_nan(), [1]),
    (lambda: col("x") == float("inf"), [2]),
    (lambda: col("x") == np.float32(0.5), [0]),
    (lambda: col("price") == Decimal("-3.5"), [2]),
    (lambda: col("price") == 0.1, [0]),
    (lambda: col("day") == dt.date(2024, 3, 2), [1]),
    (lambda: col("at") == dt.time(6, 30), [1]),
    (lambda: col("u") == UUID, [0]),
    (lambda: col("raw") == b"\x00\xff", [0]),
    (lambda: col("a.b.c") == 7, [0]),
    (lambda: col("two words") == 1, [0]),
    (lambda: col("dotted.name") == 1, [1]),
    (lambda: col('say "hi"') == 1, [2]),
]


@pytest.mark.parametrize(("build", "ids"), OBJECTS)
def test_objects(table, build, ids):
    assert selected(table, build()) == ids


def test_pythons_own_and_is_refused_rather_than_dropping_a_term():
    with pytest.raises((fb.FilterError, TypeError), match="&"):
        (col("id") > 0) and (col("id") < 2)


# Each wrong filter, with a word that its error must hold.
WRONG = {
    "nope = 1": "nope",
    "a.b.nope = 1": "nope",
    "id.part = 1": "part",
    "TWIN = 1": "Twin",
    "id = 'one'": "id",
    "id = true": "id",
    "s = 1": "s",
    "id": "id",
    "id LIKE '1%'": "id",
    "s IS NAN": "s",
    "tags = 'a'": "tags",
    "a = 1": "a",
    "day = '2024-02-30'": "2024-02-30",
    "ts = '2024-03-01 25:00:00'": "25:00",
    "u = 'not a uuid'": "not a uuid",
    "id = twin": "twin",
    "lower(s) = 'a'": "lower",
    "id + 1 = 2": "+",
    "id = 1 id = 2": "id",
    "id = 1; DROP TABLE t": ";",
    "id = 1 AND": "",
    "(id = 1": ")",
    "id = 1)": ")",
    "s = 'open": "",
    "id IN 1": "",
    "id = \0": "",
}


@pytest.mark.parametrize("where", WRONG)
def test_a_wrong_filter_is_told_why(table, where):
    with pytest.raises(fb.FilterError) as raised:
        table.scan(where).to_arrow()
    assert WRONG[where] in str(raised.value)


def test_a_syntax_error_gives_its_position(table):
    with pytest.raises(fb.FilterError, match=r"\b1[5-8]\b"):
        table.scan("id = 1 AND id = ) OR id = 2").to_arrow()


def test_a_wrong_filter_is_refused_on_an_empty_table_too(make):
    with pytest.raises(fb.FilterError, match="nope"):
        make({"id": "int"}).open().scan("nope = 1").count()


@pytest.mark.parametrize("text", ["a = 2) OR (a = 3", "(a = 2", "s = 'x", '"a = 2'])
def test_joined_text_cannot_escape_the_filter_that_it_narrows(text):
    with pytest.raises(fb.FilterError, match="unmatched"):
        (fb.col("a") == 1) & text


def test_joined_text_may_quote_parentheses():
    text = """s = ')''(' OR ("(" = 1 AND `)` = 2)"""
    assert str(fb.col("ok") & text) == f"ok AND ({text})"
