import bz2
import csv
import datetime as dt
import gzip
import io
from decimal import Decimal
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from floeberg import CorruptFileError, FloebergError, FloebergWarning, SchemaError
from floeberg.load import combine
from tests.support.inputs import read, schema_of, types_of
from tests.support.saved_rows import CSV, CSV_FORMS, CSV_REFUSALS, ROWS, TYPES

pytestmark = pytest.mark.filterwarnings("ignore::floeberg.FloebergWarning")
UTC = dt.timezone.utc


@pytest.mark.parametrize("existing", [False, True], ids=["new", "existing"])
@pytest.mark.parametrize("form", CSV_FORMS)
def test_every_form_gives_the_clean_rows(save, form, existing):
    table = read(save(CSV_FORMS[form]), schema_of(**TYPES) if existing else None)
    assert types_of(table) == TYPES
    assert table.to_pylist() == ROWS


@pytest.mark.parametrize("form", CSV_REFUSALS)
def test_a_refusal_names_the_file_the_cause_and_a_way_out(save, form):
    content, message, options = CSV_REFUSALS[form]
    path = save(content)
    with pytest.raises(FloebergError, match=message) as refusal:
        read(path)
    assert path.name in str(refusal.value)
    if options:
        assert read(path, **options).to_pylist() == ROWS


def column(save, *values, to=None, delimiter=";", **options):
    path = save("".join(f"{n}{delimiter}{v}\n" for n, v in [("n", "x"), *enumerate(values)]))
    table = read(path, to and schema_of(n="long", x=to), **options)
    return types_of(table)["x"], table["x"].to_pylist()


@pytest.mark.parametrize(
    "values",
    [
        ("01234", "90210"),
        ("-01", "2"),
        ("01.5", "2.5"),
        ("+821012345678", "+821087654321"),
        ("12E3", "45E6"),
        ("192.168.100.200", "10.100.200.100"),
        ("NA", "DE"),
        ("NA", "NA"),
        ("Nan", "Inf"),
        ("0x10", "12"),
        ("2024-02-30", "2024-02-01"),
        ("1.2.3", "1.10"),
        ("1" * 40, "2"),
        (" padded ", "x"),
    ],
)
def test_what_only_looks_like_something_else_stays_text(save, values):
    assert column(save, *values) == ("string", list(values))


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (("1", "NA", "n/a", "", "NULL"), "long", [1, None, None, None, None]),
        (("1", "2.5e3", "-inf"), "double", [1, 2500, float("-inf")]),
        (("1,5", "(2,25)", "3,5-", "\u22124"), "double", [1.5, -2.25, -3.5, -4]),
        (("1.234", "1.234,5"), "double", [1234, 1234.5]),
        (("1,234", "12,34,567"), "long", [1234, 1234567]),
        (("1'234.5", "1\u00a0000"), "double", [1234.5, 1000]),
        (("1", "9" * 20), "decimal(38, 0)", [1, 10**20 - 1]),
        (("0.5", str(2**53 + 1)), "decimal(38, 1)", [Decimal("0.5"), 2**53 + 1]),
        (("1234567890123456789.01",), "decimal(38, 2)", [Decimal("1234567890123456789.01")]),
        (("0.30000000000000004",), "double", [0.1 + 0.2]),
        (("TRUE", "false", "NA"), "boolean", [True, False, None]),
        (("01/01/2024",), "date", [dt.date(2024, 1, 1)]),
        (
            ("2024-03-05", "2024-03-05 1:02"),
            "timestamp",
            [dt.datetime(2024, 3, 5), dt.datetime(2024, 3, 5, 1, 2)],
        ),
    ],
)
def test_types_of_a_new_table(save, values, kind, expected):
    assert column(save, *values) == (kind, expected)


@pytest.mark.parametrize(
    "text",
    [
        "2024/3/25 13:05", "2024.03.25 13:05:00", "2024. 3. 25. 오후 1:05", "2024년 3월 25일 13:05",
        "25.03.2024 13:05", "3/25/2024 1:05 PM", "25-Mar-24 13:05", "March 25th, 2024 1:05pm",
        "2024-03-25T13:05:00.000000000", "2024-03-25t13:05:00,0",
    ],
)  # fmt: skip
def test_spellings_of_a_time(save, text):
    assert column(save, text) == ("timestamp", [dt.datetime(2024, 3, 25, 13, 5)])


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25T00:05:00Z", "2024-03-25 05:35+05:30", "2024-03-24 19:05:00 -0500",
        "2024-03-25 00:05:00 UTC", "Mon, 25 Mar 2024 00:05:00 GMT", "3/25/2024 12:05 AM +00",
    ],
)  # fmt: skip
def test_spellings_of_an_instant(save, text):
    assert column(save, text) == ("timestamptz", [dt.datetime(2024, 3, 25, 0, 5, tzinfo=UTC)])


@pytest.mark.parametrize("spelling", ["%d %b %Y", "%B %d, %Y", "%a, %d-%b-%y", "%d/%m/%Y"])
def test_every_day_of_a_year(save, spelling):
    days = [dt.date(2024, 1, 1) + dt.timedelta(number) for number in range(366)]
    assert column(save, *(day.strftime(spelling) for day in days)) == ("date", days)


def test_the_types_of_an_existing_table_rule(save):
    assert column(save, "12", "1.50", "NA", to="string")[1] == ["12", "1.50", "NA"]
    assert column(save, "007", "12.0", "1e3", "NaN", to="int")[1] == [7, 12, 1000, None]
    assert column(save, "Y", "no", "1", to="boolean")[1] == [True, False, True]
    assert column(save, "WAHR", "FALSCH", to="boolean")[1] == [True, False]
    assert column(save, "20240305130500", to="timestamp")[1] == [dt.datetime(2024, 3, 5, 13, 5)]
    assert column(save, "20240305", to="date")[1] == [dt.date(2024, 3, 5)]
    assert column(save, "1.234,50", to="decimal(6, 2)")[1] == [Decimal("1234.50")]
    with pytest.raises(SchemaError, match=r"data.csv: column 'x', row 2: cannot store '#DIV/0!'"):
        column(save, "1", "#DIV/0!", to="double")
    with pytest.raises(SchemaError, match=r"row 2: .* decimal mark of this column is ','"):
        column(save, "1,5", "2.5", to="double")
    with pytest.raises(SchemaError, match="would be rounded"):
        column(save, str(2**53 + 1), to="double")


def test_null_values_replace_the_usual_ones(save):
    assert column(save, "NA", "x", "", null_values=["NA"]) == ("string", [None, "x", ""])
    assert column(save, "1", "-999", "", null_values=["-999"]) == ("long", [1, None, None])
    assert column(save, "1", "NA", null_values=[]) == ("string", ["1", "NA"])


def test_quotes_tell_the_empty_string_from_null(save):
    assert column(save, '""', "", "x")[1] == ["", None, "x"]


def test_column_types(save):
    kind = "decimal(4, 2)"
    assert column(save, "1,5", column_types={"X": kind}) == (kind, [Decimal("1.5")])
    with pytest.raises(SchemaError, match="column_types names 'y'"):
        column(save, "1", column_types={"y": "int"})


def test_years_of_two_digits_need_the_order(save):
    with pytest.warns(FloebergWarning, match="date_order"):
        assert column(save, "24/03/05") == ("string", ["24/03/05"])
    assert column(save, "24/03/05", date_order="ymd") == ("date", [dt.date(2024, 3, 5)])
    with pytest.raises(SchemaError, match="date_order"):
        column(save, "24/03/05", to="date")


def test_nanoseconds(save):
    path = save("t\n2024-03-05 00:00:00.000000001\n")
    assert read(path, version=3)["t"][0].value % 1000 == 1
    with pytest.raises(SchemaError, match=r"'t'.*truncate_nanoseconds=True"):
        read(path)
    for schema in (None, schema_of(t="timestamp")):
        table = read(path, schema, truncate_nanoseconds=True)
        assert table["t"].to_pylist() == [dt.datetime(2024, 3, 5)]


@pytest.mark.usefixtures("small_blocks")
class TestLateValues:
    @pytest.mark.parametrize(
        ("early", "late", "kind", "expected"),
        [
            ("1", "2.5", "double", [1.0, 2.5]),
            ("", "2", "long", [None, 2]),
            ("1.50", "abc", "string", ["1.50", "abc"]),
            ("NA", "DE", "string", ["NA", "DE"]),
            ("123", "007", "string", ["123", "007"]),
            ("true", "2", "string", ["true", "2"]),
            ("1.200", "1,5", "double", [1200, 1.5]),
            (str(2**53 + 1), "0.5", "decimal(38, 1)", [2**53 + 1, Decimal("0.5")]),
            ("01/02/2024", "01/13/2024", "date", [dt.date(2024, 1, 2), dt.date(2024, 1, 13)]),
            ("01/02/2024", "soon", "string", ["01/02/2024", "soon"]),
        ],
    )
    def test_widen_the_type_or_settle_the_spelling(self, save, early, late, kind, expected):
        assert column(save, *[early] * 300, late) == (kind, [expected[0]] * 300 + expected[1:])

    def test_nan_alone_in_a_block_is_still_nan(self, save):
        kind, values = column(save, *["NaN"] * 300, *["1"] * 300)
        assert (kind, str(values[0])) == ("double", "nan")

    def test_settle_the_order_for_an_existing_table(self, save):
        _, dates = column(save, *["01/02/2024"] * 300, "13/01/2024", to="date")
        assert dates[0] == dt.date(2024, 2, 1)

    def test_are_named_when_they_make_text(self, save):
        with pytest.warns(FloebergWarning, match=r"'x' is stored as text, .* row 301 holds '\?'"):
            column(save, *["1"] * 300, "?")

    def test_are_refused_by_line(self, save):
        with pytest.raises(FloebergError, match="line 302 has 3 fields"):
            column(save, *["1"] * 300, "1;2", "3")
        with pytest.raises(FloebergError, match="line 302 has a quote that is not closed"):
            column(save, *["1"] * 300, '"a', *["1"] * 300)

    def test_a_late_byte_decides_the_encoding(self, save):
        content = "n,x\n" + "1,a\n" * 300 + "2,Müller\n"
        assert read(save(content.encode("cp1252")))["x"][-1].as_py() == "Müller"
        with pytest.raises(FloebergError, match=r"not UTF-8 text \(line 303"):
            read(save("n,x\n0,é\n".encode() + content[4:].encode("cp1252")))

    def test_a_footer_across_blocks(self, save):
        for rows in range(120, 130):
            path = save("n,x\n" + "1,2\n" * rows + "end of report\nprinted today\n\n")
            assert len(read(path, skip_footer=2)) == rows

    @settings(
        derandomize=True,
        deadline=None,
        max_examples=60,
        suppress_health_check=[HealthCheck.function_scoped_fixture],
    )
    @given(
        st.lists(st.text('ab한 ,;\t"\n\r', max_size=40).map("x{}".format), min_size=1, max_size=60),
        st.sampled_from(",;\t|"),
        st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    )
    def test_whatever_the_csv_module_writes_comes_back(self, save, texts, delimiter, encoding):
        out = io.StringIO()
        csv.writer(out, delimiter=delimiter).writerows([("n", "x"), *enumerate(texts)])
        table = read(save(out.getvalue().encode(encoding)))
        assert table.to_pydict() == {"n": list(range(len(texts))), "x": texts}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("price\n1,5\n2,25\n", {"price": [1.5, 2.25]}),
        ("name\nLee, Ann\nKim, Bo\n", {"name": ["Lee, Ann", "Kim, Bo"]}),
        (",a\n0,x\n1,y\n", {"column_1": [0, 1], "a": ["x", "y"]}),
        ("a,,c\nx,y,z\nu,v,w\n", {"a": ["x", "u"], "column_2": ["y", "v"], "c": ["z", "w"]}),
        ("land,2019,2020\nKR,1,2\n", {"land": ["KR"], "2019": [1], "2020": [2]}),
        ("Staff\nname,town\nAnn,Rome\n", {"name": ["Ann"], "town": ["Rome"]}),
        ("Exported,2024-01-01\na,b\n1,2\n", {"a": [1], "b": [2]}),
        ("Title\n\na\n1\n", {"a": [1]}),
        ("a,b\n", {"a": [], "b": []}),
        ('a,b\n1,"say \\"hi\\", ok"\n', {"a": [1], "b": ['say "hi", ok']}),
        ('a,b\n1,"C:\\"\n2,5" pipe\n', {"a": [1, 2], "b": ["C:\\", '5" pipe']}),
        ('a\tb\n1\t"Weird Al" sang\n', {"a": [1], "b": ['"Weird Al" sang']}),
        ('a, b\n1, "x ""y"""\n', {"a": [1], "b": ['x "y"']}),
        ("a,b\n1," + "x" * 200_000 + "\n", {"a": [1], "b": ["x" * 200_000]}),
        ('a,b,c\n1,"5\\" pipe",C:\\dir\\\n', {"a": [1], "b": ['5" pipe'], "c": ["C:\\dir\\"]}),
        ('a,b\n1,"x\\\\y \\"z\\""\n2,\\N\n', {"a": [1, 2], "b": ['x\\y "z"', None]}),
        ('a,b\n1,"{""k"": ""x\\""y""}"\n', {"a": [1], "b": ['{"k": "x\\"y"}']}),
        ("a\x01b\n1\x01\\N\n2\x01x,y\n", {"a": [1, 2], "b": [None, "x,y"]}),
        ('a\n1\n""\n2\n', {"a": [1, None, 2]}),
        ("tags\na|b\nc|d\n", {"tags": ["a|b", "c|d"]}),
        ("# name,town\nAnn,Rome\n", {"# name": ["Ann"], "town": ["Rome"]}),
        (
            "Name, Vorname;EUR, netto\nLee, Ann;1,5\n",
            {"Name, Vorname": ["Lee, Ann"], "EUR, netto": [1.5]},
        ),
        ('a,"b;c"\n1,"x;y"\n', {"a": [1], "b;c": ["x;y"]}),
    ],
    ids=count(),
)
def test_odd_shapes(save, content, expected):
    assert read(save(content)).to_pydict() == expected


def test_an_escape_without_quotes(save):
    table = read(save("a,b\nx\\,y,\\N\nC:\\dir,z\n"), quote="", escape="\\")
    assert table.to_pydict() == {"a": ["x,y", "C:\\dir"], "b": [None, "z"]}


@pytest.mark.parametrize("value", ["true", "ann@example.com", "13:05:00", "file:///a"])
def test_a_first_row_of_values_is_no_header(save, value):
    with pytest.raises(FloebergError, match="looks like data"):
        read(save(f"a,{value}\nb,{value}\n"))


def test_nor_is_one_as_wide_as_the_table_with_none_of_its_names(save):
    with pytest.raises(FloebergError, match="column_names"):
        read(save("Ann,Rome\nBob,Oslo\n"), schema_of(name="string", town="string"))


def test_a_point_that_may_separate_thousands_is_mentioned(save):
    with pytest.warns(FloebergWarning, match='pass decimal=","'):
        assert column(save, "1.200", delimiter="\t") == ("double", [1.2])


def test_the_last_moment_of_sql_server(save):
    text = "9999-12-31 23:59:59.9999999"
    with pytest.raises(SchemaError, match="truncate_nanoseconds=True"):
        column(save, text)
    assert column(save, text, truncate_nanoseconds=True) == ("timestamp", [dt.datetime.max])


@pytest.mark.parametrize("room", [0, 5000, 10**9])
def test_rows_are_the_same_whether_kept_or_parsed_again(save, small_blocks, monkeypatch, room):
    monkeypatch.setattr(combine, "_CACHE_BYTES", room)
    paths = [save("n\n" + "".join(f"{n}\n" for n in range(400)), f"{name}.csv") for name in "ab"]
    assert read(paths)["n"].to_pylist() == [*range(400)] * 2


def test_compressed_files(save):
    assert read(save(bz2.compress(CSV.encode()), "a.csv.bz2")).to_pylist() == ROWS
    with pytest.raises(CorruptFileError, match=r"cut\.csv\.gz"):
        read(save(gzip.compress(CSV.encode())[:-20], "cut.csv.gz"))
