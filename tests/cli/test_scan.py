import csv
import datetime as dt
import io
import json
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rich.cells import cell_len

from tests.convert.test_writing import EVERY_TYPE
from tests.support.oracles import assert_same_rows
from tests.support.saved_rows import CSV, RECORDS


def test_csv_is_what_a_pipe_gets(floeberg, sales):
    assert sorted(floeberg("scan", "shop.sales").splitlines()) == sorted(CSV.splitlines())


def test_filter_columns_and_json(floeberg, sales):
    out = floeberg(
        "scan", "shop.sales", "--where", "day > '2024-04-01'", "-c", "id,day", "-f", "json"
    )
    assert json.loads(out) == [{"id": 3, "day": "2024-12-31"}]
    assert json.loads(floeberg("scan", "shop.sales", "--where", "id > 9", "-f", "json")) == []


def test_count_explain_and_time_travel(floeberg, sales):
    first = sales.history()[0].snapshot_id
    assert floeberg("scan", "shop.sales", "--count", "--snapshot", first) == "1\n"
    explained = floeberg("scan", "shop.sales", "--where", "id = 3", "--explain")
    assert explained.split() == str(sales.scan("id = 3").explain()).split()


def test_output_files(floeberg, sales, tmp_path):
    assert floeberg("scan", "shop.sales", "-o", "out.parquet") == ""
    assert_same_rows(pq.read_table(tmp_path / "out.parquet"), sales.scan().to_arrow())
    floeberg("scan", "shop.sales", "--where", "id = 1", "-o", "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_bytes()) == RECORDS[0]


def test_a_failed_scan_leaves_the_output_file_as_it_was(floeberg, sales, tmp_path):
    (tmp_path / "out.csv").write_text("before")
    next((tmp_path / "lake").rglob("*.parquet")).unlink()
    assert ".parquet" in floeberg.fails("scan", "shop.sales", "-o", "out.csv")
    assert [path.read_text() for path in tmp_path.glob("out*")] == ["before"]


def test_every_type_in_json_and_csv(floeberg, catalog):
    nanos = pa.array([1_000_000_001, None], pa.timestamp("ns"))
    data = EVERY_TYPE.append_column("ns", nanos).append_column("text", [['a,"b"\n', ""]])
    catalog.write("db.t", data, properties={"format-version": 3})
    full, empty = json.loads(floeberg("scan", "db.t", "-f", "json"))
    assert list(full.values()) == [
        *(True, -1, 2**62, 0.5, "NaN", -1.25, "1969-12-31", "2024-03-05T12:00:00"),
        *("2024-03-05T12:00:00Z", "한글", "00ff", "6162", {"a": [1, None]}, [{"a": 1}, None]),
        *({"k": None}, "1970-01-01T00:00:01.000000001", 'a,"b"\n'),
    ]
    assert set(empty.values()) == {None, ""}
    out = floeberg("scan", "db.t")
    row = next(csv.DictReader(io.StringIO(out)))
    assert (row["text"], json.loads(row["list"])) == (full["text"], full["list"])
    assert out.endswith("," * 16 + '""\n')


def test_a_table_by_its_path_also_after_a_move(floeberg, sales, tmp_path):
    assert floeberg.run("scan", sales.metadata_location, "--count") == (0, "3\n", "")
    shutil.move(sales.location().removeprefix("file://"), tmp_path / "copy")
    moved = floeberg.run(
        "scan", "copy", "--relocate", f"{sales.location()}=copy", "--where", "id = 2"
    )
    assert moved[1].splitlines()[1:] == [CSV.splitlines()[2]]


def test_a_configured_catalog(floeberg, sales, tmp_path):
    settings = {"uri": f"sqlite:///{tmp_path}/lake/catalog.db", "warehouse": f"{tmp_path}/lake"}
    (tmp_path / ".floeberg.yaml").write_text(json.dumps({"catalog": {"default": settings}}))
    assert floeberg.run("--catalog", "default", "scan", "shop.sales", "--count") == (0, "3\n", "")


def test_a_wide_table_fits_the_terminal_and_its_text_stays_text(floeberg, catalog):
    row = {"이름": "서울특별시 강남구 " * 9, "note": "[bold]x[/] \x1b]0;hi\x07", "n": 2**62}
    row |= {"at": dt.datetime(2024, 3, 5, 1, 2, 3), "more": "x" * 30, "last": None}
    catalog.write("db.t", [row] * 50)
    sent = floeberg.on_terminal("scan", "db.t")
    lines = sent.splitlines()
    assert max(map(cell_len, lines)) <= 80
    assert "\x1b" not in sent
    assert all(part in lines[2] for part in ("서울", "…", "[bold]x[/]", str(2**62), "01:02:03"))
    assert lines[-2:] == [
        "2 more columns: more, last",
        "The first 40 rows. For more, pass --limit, --format or --output.",
    ]


def test_a_closed_pipe_is_quiet(floeberg, catalog):
    catalog.write("db.t", pa.table({"n": range(200_000)}))
    for chosen in ("csv", "table"):
        arguments = "scan", "db.t", "-w", "lake", "-f", chosen
        with floeberg.start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdout.readline().strip() == b"n"
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_errors_are_one_line_with_a_hint(floeberg, sales, tmp_path):
    assert "did you mean 'shop.sales'?" in floeberg.fails("scan", "shop.sale")
    assert "did you mean 'shop.sales'?" in floeberg.fails("scan", "sales")
    assert "price" in floeberg.fails("scan", "shop.sales", "--where", "prize > 1")
    assert "'scan'" in floeberg.fails("scna", code=2)
    assert floeberg.run("scan", "shop.sales", "-w", "lak")[0] == 1
    assert not (tmp_path / "lak").exists()


def test_help_imports_neither_pyarrow_nor_a_catalog():
    command = [sys.executable, "-X", "importtime", "-m", "floeberg", "load", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "FILE..." in done.stdout
    heavy = ("pyarrow", "sqlalchemy", "floeberg.catalog", "floeberg._native")
    assert [name for name in heavy if name in done.stderr] == []


def test_a_command_imports_no_frame_library(sales, warehouse):
    command = [sys.executable, "-X", "importtime", "-m", "floeberg", "load", "shop.sales", "-"]
    done = subprocess.run(
        [*command, "-w", warehouse], input=CSV.encode(), capture_output=True, check=True
    )
    assert [
        name for name in (b"pandas.core", b"numpy.lib", b"polars", b"duckdb") if name in done.stderr
    ] == []


def test_a_replaced_output_file_stays_private(floeberg, sales, tmp_path):
    (path := tmp_path / "rows.csv").touch(0o600)
    floeberg("scan", "shop.sales", "-o", path)
    assert (path.stat().st_mode & 0o777, path.read_text().count("\n")) == (0o600, 4)


def test_an_export_shows_its_progress(floeberg, sales):
    assert "Wrote 3 rows" in floeberg.on_terminal("scan", "shop.sales", "-o", "a.csv", styles=True)


def test_an_argument_that_is_not_text(floeberg, sales):
    assert "not valid Unicode" in floeberg.fails("scan", "shop.sales", "-c", "\udcff")


def test_a_row_passes_every_where(floeberg, sales):
    where = ("--where", "id = 1 OR id = 2", "--where", "id > 1")
    assert floeberg("scan", "shop.sales", "-c", "id", *where) == "id\n2\n"


def test_an_unknown_extension_needs_a_format(floeberg, sales, tmp_path):
    assert "cannot write a .gz file" in floeberg.fails("scan", "shop.sales", "-o", "a.csv.gz")
    assert not [*tmp_path.glob("a.*")]
    floeberg("scan", "shop.sales", "-o", "a.dat", "-f", "csv")
    assert (tmp_path / "a.dat").read_text().count("\n") == 4


@pytest.mark.parametrize("form", ["csv", "json", "jsonl"])
def test_escape_codes_reach_a_pipe_but_not_a_terminal(floeberg, catalog, form):
    catalog.write("db.t", {"v": ["\x1b]0;title\x07\x9b2J"]})
    shown = floeberg.on_terminal("scan", "db.t", "--format", form, styles=True)
    assert "title" in shown
    assert not any(code in shown for code in ("\x1b]", "\x07", "\x9b"))
    assert "\x9b2J" in floeberg("scan", "db.t", "--format", form)


@pytest.mark.parametrize("arguments", [("--verbose", "scan"), ("scan", "-v")])
def test_verbose_logs_to_standard_error_and_leaves_the_output_alone(floeberg, sales, arguments):
    code, out, err = floeberg.run(*arguments, "shop.sales", "--warehouse", "lake")
    assert (code, out) == (0, floeberg("scan", "shop.sales"))
    assert " DEBUG floeberg.core.plan: planned snapshot " in err
