"""A new table's types are guessed from the start of its CSV files, and the result never differs."""

import io
import warnings

import pytest

import floeberg as fb
from floeberg.load import combine, csv_file
from tests.support.inputs import read, types_of

pytestmark = pytest.mark.usefixtures("small_blocks")
ROWS = 1500

LATE_VALUES = [
    ("1", "2.5", "double"),
    ("1", "NaN", "double"),
    ("1", "abc", "string"),
    ("1", "007", "string"),
    ("1", "1" * 25, "decimal(38, 0)"),
    ("1.5", "0." + "1" * 25, "decimal(38, 25)"),
    ("1.5", "abc", "string"),
    ("1.5", "1,5", "string"),
    ("true", "maybe", "string"),
    ("", "5", "long"),
    ("NA", "2024-03-05", "date"),
    ("2024-03-05", "2024-03-05 10:00:00", "timestamp"),
    ("2024-03-05", "2024-02-30", "string"),
    ("2024-03-05 10:00:00", "2024-03-05 10:00:00+09:00", "timestamptz"),
    ("1/2/2024", "25/2/2024", "date"),
    ("1.234", "1,5", "double"),
]


def text_of(usual, late):
    return "id;x\n" + "".join(f"{n};{usual}\n" for n in range(ROWS)) + f"{ROWS};{late}\n"


def with_warnings(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fb.FloebergWarning)
        return call(), [str(each.message) for each in caught if each.category is fb.FloebergWarning]


def data_files(warehouse):
    return sorted(map(str, warehouse.rglob("*.parquet")))


@pytest.fixture
def passes(monkeypatch):
    """Gets an entry each time that the rows of a file are read."""
    started, batches = [], csv_file.CsvReader.batches
    monkeypatch.setattr(
        csv_file.CsvReader, "batches", lambda *call: started.append(1) or batches(*call)
    )
    return started


@pytest.mark.parametrize("room", [0, 10**9], ids=["large input", "small input"])
@pytest.mark.parametrize(("usual", "late", "kind"), LATE_VALUES)
def test_a_late_value_gives_what_a_first_pass_gives(
    catalog, warehouse, save, monkeypatch, usual, late, kind, room
):
    monkeypatch.setattr(combine, "_CACHE_BYTES", room)
    path = save(text_of(usual, late), "a.csv")
    table, given = with_warnings(lambda: catalog.write("db.t", path))
    expected, wanted = with_warnings(lambda: read(path))
    assert types_of(expected)["x"] == kind
    assert str(table.scan().to_arrow().to_pydict()) == str(expected.to_pydict())
    assert (types_of(table.scan().to_arrow()), given) == (types_of(expected), wanted)
    assert table.location() == f"{warehouse}/db/t"
    assert (len(table.snapshots()), len(table.schemas()), len(data_files(warehouse))) == (1, 1, 1)


@pytest.mark.parametrize(("late", "count"), [("2.5", 1), ("7", 1), ("1 000", 1), ("abc", 2)])
@pytest.mark.filterwarnings("ignore:.*stored as text")
def test_a_file_is_read_again_only_after_a_contradiction(catalog, save, passes, late, count):
    catalog.write("db.t", save(text_of("1.5", late), "a.csv"))
    assert len(passes) == count


def test_a_later_file_may_change_a_type_or_add_a_column(catalog, save):
    paths = [save(text_of(1, 1), "a.csv"), save("id,x,y\n1,2.5,a\n", "b.csv")]
    rows = catalog.write("db.t", paths).scan().to_arrow()
    assert types_of(rows) == {"id": "long", "x": "double", "y": "string"}
    assert len(rows) == ROWS + 2


def test_a_layout_that_fits_only_the_final_types_is_accepted(catalog, save):
    path = save(text_of("", "2024-03-05"), "a.csv")
    assert len(catalog.write("db.t", path, partition_by="month(x)").scan().plan_files()) == 2


@pytest.mark.parametrize("kind", ["stream", "generator of paths"])
def test_input_that_can_be_read_only_once(catalog, save, kind):
    text = text_of(1, 2.5)
    data = io.BytesIO(text.encode()) if kind == "stream" else iter([save(text, "a.csv")])
    assert catalog.write("db.t", data).scan().to_arrow()["x"].to_pylist() == [1.0] * ROWS + [2.5]


@pytest.mark.parametrize(
    ("usual", "late", "message"),
    [
        ("1", "1;2", f"line {ROWS + 2} has 3 fields"),
        ("1", '"open', f"line {ROWS + 2} has a quote that is not closed"),
        ("1", "1,234", "may have decimals or thousands"),
        ("3/3/2024", "1/2/2024", "day and month are ambiguous"),
        ("2024-03-05 10:00:00", "2024-03-05 10:00:00.123456789", "nanoseconds"),
    ],
)
def test_a_late_error_leaves_nothing(catalog, warehouse, save, usual, late, message):
    with pytest.raises(fb.FloebergError, match=message):
        catalog.write("new.t", save(text_of(usual, late), "a.csv"))
    assert not catalog.namespace_exists("new")
    assert not (warehouse / "new").exists()


def test_reading_ahead_keeps_the_first_error_and_hides_later_warnings(catalog, save):
    lines = ["id;x", *(f"{n};{'a' * 20}" for n in range(200))]
    lines[40], lines[100], lines[110] = "1;2;3", "1;Genève et Zürich", '1;"open'
    path = save("\n".join(lines).encode("cp1252"), "a.csv")

    def write():
        with pytest.raises(fb.InvalidArgumentError, match="line 41 has 3 fields"):
            catalog.write("db.t", path)

    assert with_warnings(write) == (None, [])


def test_a_catalog_that_may_keep_a_staged_table_is_given_no_guess(catalog, save, monkeypatch):
    backend, staged = catalog._backend, []
    stage = backend.stage
    monkeypatch.setattr(backend, "stages_locally", False)
    monkeypatch.setattr(backend, "stage", lambda *call: staged.append(1) or stage(*call))
    table = catalog.write("db.t", save(text_of(1, 2.5), "a.csv"))
    assert (types_of(table.scan().to_arrow())["x"], len(staged)) == ("double", 1)
