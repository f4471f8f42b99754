"""A filter object means what its text means, and stays a tree on its way to the core and back."""

import copy
import datetime as dt
import functools
import operator
import pickle
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import floeberg as fb
from floeberg import col, filters
from floeberg.filters import And, Comparison, Date, In, IsNan, IsNull, Not, Opaque, Or, Text
from tests.filters.random_trees import random_filter, write_table


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    with fb.load_catalog(warehouse=tmp_path_factory.mktemp("trees")) as catalog:
        yield write_table(catalog)


def ids(table, where):
    return sorted(table.scan(where, ["id"]).to_arrow()["id"].to_pylist())


def outcome(table, where):
    try:
        return ids(table, where)
    except fb.FilterError as error:
        return f"refused for the column {error.column}"


def test_a_tree_its_text_and_its_pickle_select_the_same_rows(table):
    rng, outcomes = random.Random(1), []
    for _ in range(600):
        tree = random_filter(rng)
        outcomes.append(outcome(table, tree))
        assert outcomes[-1] == outcome(table, str(tree)), str(tree)
        assert str(pickle.loads(pickle.dumps(tree))) == str(tree)
    sizes = [len(rows) for rows in outcomes if isinstance(rows, list)]
    assert 550 < len(sizes) < len(outcomes)
    assert len(set(sizes)) > 45


def test_a_residual_is_a_tree_that_selects_the_rows_of_its_file(table):
    rng, checked = random.Random(2), 0
    for _ in range(150):
        if isinstance(expected := outcome(table, tree := random_filter(rng)), str):
            continue
        parts = []
        for task in pickle.loads(pickle.dumps([*table.scan(tree).plan_files()])):
            assert not any(isinstance(node, Text) for node in filters.walk(task.residual))
            [first] = task.file.partition.values()
            parts.append(col("id").between(first, first + 15) & task.residual)
            checked += str(task.residual) != "TRUE"
        union = filters.any_of(parts)
        assert ids(table, union) == ids(table, str(union)) == expected, str(tree)
    assert checked > 150


def test_a_residual_has_values_of_its_columns_types(make):
    made = make({"day": "date", "price": "decimal(9, 2)", "f": "float"})
    rows = {"day": [0, 9], "price": [Decimal(1), Decimal(9)], "f": [0.0, 9.0]}
    made.append(rows)
    [task] = made.open().scan("day > '1970-01-03' AND price IN (2, 3.5) AND f < 0.1").plan_files()
    day, price, small = task.residual.parts
    assert (day.path, day.operator, day.value) == (("day",), ">", Date(2))
    assert price.values.to_pylist() == [Decimal(2), Decimal("3.5")]
    assert str(small) == "f < 0.1"


def test_nodes_can_be_matched_and_walked():
    tree = (col("a.b") >= dt.date(1970, 1, 2)) & ~col("c").isin([1]) & "d = 1"
    match tree:
        case And([Comparison(("a", "b"), ">=", Date(1)), Not(In(("c",), values)), Text("d = 1")]):
            assert values == pa.array([1])
        case _:
            pytest.fail(repr(tree))
    assert [*map(type, filters.walk(tree))] == [And, Comparison, Not, In, Text]
    assert filters.fold(tree, lambda _, heights: 1 + max(heights, default=0)) == 3


def test_combining_a_filter_does_not_change_it():
    both = (col("a") == 1) & (col("b") == 2)
    assert str(both & col("c")) == "a = 1 AND b = 2 AND c"
    assert str(col("d") & both) == "d AND a = 1 AND b = 2"
    assert str(both) == "a = 1 AND b = 2"


def test_widening_keeps_every_row_that_an_opaque_part_may_keep():
    known = IsNull(("a",))
    assert filters.widened(exact := known | IsNan(("b",))) is exact
    tree = Or([And([known, Opaque()]), Not(Or([Opaque(), known]))])
    assert str(filters.widened(tree)) == "(a IS NULL AND TRUE) OR NOT (FALSE OR a IS NULL)"


@pytest.mark.parametrize(
    ("text", "position"), [("l = 1 AND nope = 2", 11), ("l = 'one'", 5), ("l = 1 AND AND", 11)]
)
def test_a_position_counts_from_the_start_of_the_text_that_is_wrong(table, text, position):
    scans = [
        table.scan(text),
        table.scan(text).filter(col("i") == 2),
        table.scan("i > 1").filter(~(col("o") | text)),
    ]
    for scan in scans:
        with pytest.raises(fb.FilterError, match=f"position {position} ") as raised:
            scan.count()
        assert raised.value.position == position


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: col("nope") == 1, 'no column "nope"'),
        (lambda: col("l") == dt.date(2024, 3, 5), 'long column "l" with "2024-03-05"'),
        (lambda: col("l").isin([b"\xff"]), 'long column "l" with "FF"'),
        (lambda: col("l").starts_with("1"), "LIKE needs a string"),
        (lambda: col("l") == None, "use is_null"),  # noqa: E711
        (lambda: col("x") < float("nan"), "use is_nan"),
        (lambda: col("m") < Decimal("sNaN"), "use is_nan"),
        (lambda: col("l") == col("i"), "with a value only"),
        (lambda: col("l") == [1], "of type list"),
        (lambda: col("l") == 10**5000, "too many digits"),
        (lambda: col("time") == dt.time(1, tzinfo=dt.timezone.utc), "no time zone"),
        (lambda: col("ns") == np.datetime64(1, "ps"), "whole nanoseconds"),
        (lambda: col("s").like(1), "a pattern is text"),
        (lambda: col("s") == "\ud800", "not valid Unicode"),
        (lambda: col("s").isin(["\ud800"]), "not valid Unicode"),
        (lambda: col("\ud800") == 1, "not valid Unicode"),
        (lambda: col("a", 0), "takes names"),
        (lambda: col("o") & 1, "builtins.int"),
    ],
)
def test_a_wrong_object_is_told_why(table, build, message):
    with pytest.raises(fb.FilterError, match=message):
        table.scan(build()).count()


def test_years_that_python_lacks(table):
    for year, text in (12000, "+12000"), (-1, "-0001"):
        where = col("ts") < np.datetime64(f"{year}-02-01")
        assert str(where) == f"ts < TIMESTAMP '{text}-02-01T00:00:00'"
        expected = ids(table, "ts IS NOT NULL") if year > 0 else []
        assert ids(table, where) == ids(table, str(where)) == expected


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_long_chain_is_flat(table, side):
    terms = [col("id") != n for n in range(2, 10_000)]
    join = operator.and_ if side == "left" else lambda chain, term: term & chain
    chain = functools.reduce(join, terms)
    for same in chain, pickle.loads(pickle.dumps(chain)), str(chain):
        assert ids(table, same) == [0, 1]
    assert len(chain.parts) == len(terms)


def test_a_chain_that_was_never_flattened_is_freed_without_overflowing_the_stack():
    term = col("id") == 1
    references = sys.getrefcount(term)
    functools.reduce(operator.or_, [term] * 100_000)
    assert sys.getrefcount(term) == references


def test_narrowing_a_scan_many_times_is_not_nesting(table):
    scan = functools.reduce(lambda s, n: s.filter(f"id != {n}"), range(1, 1000), table.scan())
    assert scan.to_arrow()["id"].to_pylist() == [0]


def test_repeated_negation_is_not_nesting(table):
    assert ids(table, functools.reduce(lambda e, _: ~e, range(5001), col("id") > 0)) == [0]
    assert ids(table, functools.reduce(lambda e, _: Not(e), range(5001), col("id") > 0)) == [0]


def nested(levels, innermost):
    """A filter for id 1 whose text has this many parentheses around `innermost`."""
    tree = innermost
    for level in range(levels + 1):
        tree = ~(col("id").isin([7, 9]) | ~tree) if level % 2 else tree & (col("id") < 9)
    return tree


def test_objects_and_their_text_have_the_same_limit_of_depth(table):
    def check():
        for leaf, levels in (col("id") == 1, 499), (Text("(id = 1)"), 497):
            deepest = nested(levels, leaf)
            too_deep = deepest & col("o") | col("o")
            assert ids(table, deepest) == ids(table, str(deepest)) == [1]
            assert ids(table, copy.deepcopy(deepest)) == [1]
            [task] = table.scan(deepest).plan_files()
            assert "id = 1" in str(task.residual)
            for where in too_deep, str(too_deep), pickle.loads(pickle.dumps(nested(5000, leaf))):
                with pytest.raises(fb.FilterError, match="500 levels"):
                    ids(table, where)

    previous = threading.stack_size(512 * 1024)
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(check).result()
    finally:
        threading.stack_size(previous)


def test_a_split_carries_its_filter(table):
    scan = table.scan("id > 3", ["id"]).filter(col("id").isin(np.arange(0, 64, 20)))
    splits = pickle.loads(pickle.dumps(scan.split(3)))
    found = [n for split in splits for n in split.to_arrow()["id"].to_pylist()]
    assert sorted(found) == [20, 40, 60]
