import datetime as dt
import json
from decimal import Decimal

import pytest

from floeberg import FloebergError, SchemaError
from floeberg.load import json_file, open_input
from tests.support.inputs import read, schema_of, types_of
from tests.support.saved_rows import JSON_FORMS, JSON_REFUSALS, ROWS, TYPES

pytestmark = pytest.mark.filterwarnings("ignore::floeberg.FloebergWarning")


@pytest.mark.parametrize("existing", [False, True], ids=["new", "existing"])
@pytest.mark.parametrize("form", JSON_FORMS)
def test_every_form_gives_the_clean_rows(save, form, existing):
    table = read(save(JSON_FORMS[form], "a.json"), schema_of(**TYPES) if existing else None)
    assert types_of(table) == TYPES
    assert table.to_pylist() == ROWS


@pytest.mark.parametrize("form", JSON_REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(save, form):
    content, message = JSON_REFUSALS[form]
    with pytest.raises(FloebergError, match=rf"a\.jsonl.*{message}"):
        read(save(content, "a.jsonl"))


@pytest.fixture(params=["lines", "array"])
def column(request, save, small_blocks, monkeypatch):
    """Values, spelled as JSON, through each of the two readers."""
    monkeypatch.setattr(json_file, "_ROWS", 40)

    def column(*values, to=None):
        rows = [f'{{"x": {value}}}' for value in values]
        content = "\n".join(rows) if request.param == "lines" else f"[{', '.join(rows)}]"
        table = read(save(content, "a.json"), to and schema_of(x=to))
        return types_of(table)["x"], table["x"].to_pylist()

    return column


@pytest.mark.parametrize(
    ("early", "late", "kind", "expected"),
    [
        ("1", "2.5", "double", [1, 2.5]),
        ("null", "[1]", "list<long>", [None, [1]]),
        ("[]", '[{"a": 1}]', "list<struct<a: long>>", [[], [{"a": 1}]]),
        ("1.50", '"abc"', "string", ["1.50", "abc"]),
        ('"NA"', "1", "long", [None, 1]),
        ('"2024-03-05"', '"soon"', "string", ["2024-03-05", "soon"]),
        ('{"a": 1.0}', "true", "string", ['{"a":1.0}', "true"]),
        ("{}", "{}", "string", ["{}", "{}"]),
        ('"12"', '"13"', "string", ["12", "13"]),
        ("1", "1" * 25, "decimal(38, 0)", [1, int("1" * 25)]),
        ("1", str(2**64 - 1), "decimal(38, 0)", [1, 2**64 - 1]),
        (
            '{"a": 1}',
            '{"b": "2024-03-05"}',
            "struct<a: long, b: date>",
            [{"a": 1, "b": None}, {"a": None, "b": dt.date(2024, 3, 5)}],
        ),
    ],
)
def test_a_late_value_widens_the_type(column, early, late, kind, expected):
    assert column(*[early] * 100, late) == (kind, [expected[0]] * 100 + expected[1:])


def test_a_long_integer_beside_fractions_keeps_its_digits(column):
    _, values = column(*[str(2**53 + 1)] * 100, "0.5")
    assert [Decimal(value) for value in values[-2:]] == [2**53 + 1, Decimal("0.5")]


def test_offsets_make_instants(column):
    noon = dt.datetime(2024, 3, 5, 12, tzinfo=dt.timezone.utc)
    values = '"2024-03-05T12:00:00Z"', '"2024-03-05T21:00:00+09:00"'
    assert column(*values) == ("timestamptz", [noon, noon])


def test_the_types_of_an_existing_table_rule(column):
    exact = "12345678901234567.89"
    assert column(exact, "1.234", to="decimal(38, 3)")[1] == [Decimal(exact), Decimal("1.234")]
    assert column("1.0", '"2"', to="int")[1] == [1, 2]
    assert column("1.50", "2", to="string")[1] == ["1.50", "2"]
    assert column('{"1": null}', "{}", "null", to="map<int, int>")[1] == [[(1, None)], [], None]
    with pytest.raises(SchemaError, match=r"a.json: column 'x', row 101: cannot store 1.5 as long"):
        column(*["1"] * 100, "1.5", to="long")


def test_a_late_key_is_offered_to_a_table_that_lacks_it(save, small_blocks):
    rows = [{"s": {"a": 1}}] * 100 + [{"s": {"b": 1.5}, "late": True}]
    path = save("\n".join(map(json.dumps, rows)), "a.jsonl")
    reader = open_input(path, schema=schema_of(s="struct<a: int>"))
    assert types_of(reader.read_all()) == {"s": "struct<a: int, b: double>", "late": "boolean"}


def test_an_empty_array_has_no_rows_for_an_existing_table(save):
    assert read(save("[]", "a.json"), schema_of(a="long not null")).num_rows == 0
    with pytest.raises(FloebergError, match="no columns and no rows"):
        read(save("", "a.json"), schema_of(a="long"))


def test_keys_that_are_data_need_a_map(save):
    rows = [{"m": {f"k{number}": number}} for number in range(1500)]
    path = save("\n".join(map(json.dumps, rows)), "a.jsonl")
    with pytest.raises(SchemaError, match=r"'m' has more than 1,000 different keys.*column_types"):
        read(path)
    assert read(path, column_types={"m": "map<string, int>"})["m"][-1].as_py() == [("k1499", 1499)]
