"""The fast paths for quotes and for plain numbers and dates agree with the general ones."""

import re
import warnings
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import floeberg as fb
from floeberg.load import encoding, inference
from floeberg.load.characters import quotes_enclose_fields
from floeberg.load.plain import parse_plain
from tests.support.inputs import read

USUAL = [
    st.integers(-(10**17), 10**17).map(str),
    st.integers(-1000, 1000).map(str),
    st.from_regex(r"-?(0|[1-9][0-9]{0,3})\.[0-9]{1,4}", fullmatch=True),
    st.from_regex(r"-?[1-9][0-9]{0,20}\.[0-9]{1,20}", fullmatch=True),
    st.dates().map(str),
    st.datetimes().map(str),
    st.datetimes().map(lambda time: f"{time.isoformat()}+09:00"),
]
ODD = st.one_of(
    st.text("-+./,019exE ", max_size=5),
    st.sampled_from(["NA", "NaN", "inf", '""', "2024-02-30", "2024-03-05T10", "9" * 400]),
    *USUAL,
)
COLUMNS = st.sampled_from(USUAL).flatmap(
    lambda usual: st.tuples(st.lists(usual, max_size=12), st.lists(ODD, max_size=2)).flatmap(
        lambda parts: st.permutations(parts[0] + parts[1])
    )
)
OPTIONS = [{}, {"decimal": "."}, {"decimal": ","}, {"null_values": ["0", "NA"]}]


def outcome(path, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fb.FloebergWarning)
        try:
            column = read(path, **options)["x"]
            result = column.type, column.cast(pa.string()).to_pylist()
        except fb.FloebergError as error:
            result = repr(error)
    return result, [str(each.message) for each in caught if each.category is fb.FloebergWarning]


@settings(max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
@given(COLUMNS, st.sampled_from(OPTIONS), st.sampled_from([32, 4096]))
def test_types_values_warnings_and_errors_are_the_same(save, values, options, block_bytes):
    path = save("id;x\n" + "".join(f"a;{value}\n" for value in values), "a.csv")
    options = {"delimiter": ";", "skip_rows": 0, **options}
    with patch.object(encoding, "BLOCK_BYTES", block_bytes):
        fast = outcome(path, options)
        with patch.object(inference, "parse_plain", lambda *_: None):
            assert fast == outcome(path, options)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["0", "-12", None, "NA"], "int64"),
        (["NA", "-0.5", "12"], "double"),
        (["2024-03-05", ""], "date32[day]"),
        (["2024-03-05 10:00:00"], "timestamp[us]"),
    ],
)
def test_the_usual_forms_take_the_fast_path(values, kind):
    text = pa.array(["cut off", *values, "cut off"])[1:-1]
    assert str(parse_plain(text, None).values.type) == kind


@settings(max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(['"', '""', '"a"', '"a,\n"', ",", ",", "\n", "\r", "a", " "])))
def test_the_quick_check_of_quotes_accepts_only_correct_quoting(pieces):
    text = "".join(pieces) + "\n"
    if quotes_enclose_fields(text.encode(), ",", '"'):
        assert re.fullmatch(r'(?:(?:"(?:[^"]|"")*"|[^",\r\n]*)[,\r\n])*', text)


@pytest.mark.parametrize("text", [b'"a",1\n', b'1,"a ""b"",\nc"\r\n"",2\n'])
def test_the_usual_quoting_passes_the_quick_check(text):
    assert quotes_enclose_fields(text, ",", '"')
