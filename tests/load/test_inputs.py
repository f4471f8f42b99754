import datetime as dt
import gzip
import io
import logging
import subprocess
import sys
import uuid
from decimal import Decimal

import duckdb
import fastavro
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from floeberg import FloebergError, FloebergWarning, InvalidArgumentError, SchemaError
from floeberg.load import inputs, open_input
from tests.support.inputs import read, schema_of, types_of
from tests.support.saved_rows import CSV, JSONL, ROWS, TYPES

TABLE = pa.Table.from_pylist(ROWS)
FRAMES = {
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "reader": TABLE.to_reader,
    "dataset": lambda: pyarrow.dataset.dataset(TABLE),
    "pandas": TABLE.to_pandas,
    "pandas on arrow": lambda: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas with an index": lambda: TABLE.to_pandas().set_index("id"),
    "pandas with row numbers": lambda: TABLE.to_pandas().set_axis([7, 3, 9]),
    "polars": lambda: pl.from_arrow(TABLE),
    "lazy polars": lambda: pl.from_arrow(TABLE).lazy().filter(pl.col("id") > 0),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
    "dicts": lambda: ROWS,
    "generator of dicts": lambda: iter(ROWS),
    "columns": TABLE.to_pydict,
    "frames": lambda: (frame for frame in (TABLE[:1], TABLE[1:2].to_pandas(), TABLE[2:])),
    "binary file": lambda: io.BytesIO(gzip.compress(JSONL.encode())),
    "text file": lambda: io.StringIO(CSV),
}


@pytest.mark.parametrize("existing", [False, True], ids=["new", "existing"])
@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame(kind, existing):
    table = read(FRAMES[kind](), schema_of(**TYPES) if existing else None)
    assert types_of(table) == TYPES
    assert table.to_pylist() == ROWS


def test_a_stream_is_read_only_as_it_is_consumed():
    made = []
    reader = open_input(made.append(n) or pa.table({"n": [n]}) for n in range(100))
    reader.read_next_batch()
    assert made == [0]


def test_a_utf8_file_imports_neither_a_frame_library_nor_chardet(save):
    code = (
        "import sys; from floeberg.load import open_input; open_input(sys.argv[1]).read_all();"
        "assert not {'polars', 'duckdb', 'chardet'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, save(CSV)], check=True)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([1, 2.5], "double", [1, 2.5]),
        ([1, "a", True], "string", ["1", "a", "true"]),
        ([Decimal("1.5"), 2], "decimal(38, 1)", [Decimal("1.5"), 2]),
        ([np.int64(1), np.float32(0.5)], "double", [1, 0.5]),
        ([np.array([1, 2]), (3,)], "list<long>", [[1, 2], [3]]),
        ([uuid.UUID(int=0), None], "uuid", [uuid.UUID(int=0), None]),
        (
            [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 5), pd.NaT],
            "timestamp",
            [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 5), None],
        ),
    ],
)
def test_python_values_of_mixed_kinds(values, kind, expected):
    for data in ([{"x": v} for v in values], pd.DataFrame({"x": pd.Series(values, dtype=object)})):
        table = read(data)
        assert (types_of(table)["x"], table["x"].to_pylist()) == (kind, expected)


def test_an_index_is_kept_unless_it_is_a_row_number(save):
    days = [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2)]
    assert read(pd.DataFrame({"a": [1, 2]}, days)).to_pydict() == {"index": days, "a": [1, 2]}
    filtered = pd.DataFrame({"a": [1, 2, 3]}, [7, 3, 9])
    for data in (save(filtered.to_parquet(), "a.parquet"), pa.Table.from_pandas(filtered)):
        assert read(data).to_pydict() == {"a": [1, 2, 3]}
    with pytest.warns(FloebergWarning, match="row numbers"):
        assert read(save(filtered.to_csv()), schema_of(a="int"))["a"].to_pylist() == [1, 2, 3]


def test_the_marks_of_pandas_for_a_missing_value():
    rows = [{"day": dt.date(2024, 1, 1), "ok": True}, {"day": np.nan, "ok": pd.NA}]
    assert read(rows).to_pylist() == [rows[0], {"day": None, "ok": None}]
    phones = pd.DataFrame({"x": [821012345678, None]})
    assert read(phones, schema_of(x="string"))["x"].to_pylist() == ["821012345678", None]


def test_a_matrix_is_a_column_of_lists():
    assert read({"x": np.eye(2)})["x"].to_pylist() == [[1, 0], [0, 1]]


def test_the_first_frame_sets_the_types():
    assert read([pa.table({"x": [None]}), pa.table({"x": ["a"]})])["x"].to_pylist() == [None, "a"]
    frames = [pa.table({"x": [1]}), pa.table({"x": [1.5]})]
    with pytest.raises(SchemaError, match=r"row 2: .*column_types"):
        read(frames)
    assert read(frames, column_types={"x": "double"})["x"].to_pylist() == [1, 1.5]


def test_dicts_fill_maps():
    rows = [{"m": {"a": {"n": 1}}}, {"m": None}, {"m": {}}]
    for data in (rows, pd.DataFrame(rows)):
        table = read(data, schema_of(m="map<string, struct<n: int>>"))
        assert table["m"].to_pylist() == [[("a", {"n": 1})], None, []]


def test_a_late_key_in_a_generator_that_reuses_its_dict(monkeypatch):
    monkeypatch.setattr(inputs, "_ROWS", 2)

    def rows():
        row = {}
        for row["n"] in range(4):
            yield row
        yield {"n": 4.5, "late": "x"}

    assert read(rows()).to_pydict() == {"n": [0, 1, 2, 3, 4.5], "late": [None] * 4 + ["x"]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (42, "cannot write a int"),
        ([(1, 2)], "list of tuple"),
        ([], "empty"),
        ({"a": 1}, "put one row in a list"),
        ({"a": [1], "b": [1, 2]}, "differ in their number"),
        ([{"a": object()}], "column 'a': cannot store <object"),
        ([pa.table({"a": [1]}), pa.table({"b": [1]})], "frame 2 has a column 'b'"),
        (pd.DataFrame({"p": pd.period_range("2024", periods=1)}), "'p' holds periods"),
        (pl.Series([1]), "cannot write a Series"),
        ("https://example.com/a.csv", "must be local"),
    ],
    ids=range(10),
)
def test_what_is_not_data(data, message):
    with pytest.raises(FloebergError, match=message):
        read(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delimeter": ";"}, "did you mean 'delimiter'"),
        ({"delimiter": ";;"}, "one ASCII character"),
        ({"encoding": "korean-ish"}, "text encoding"),
        ({"null_values": "NA"}, "list of strings"),
        ({"date_order": "dym"}, "one of 'dmy'"),
    ],
)
def test_unusable_options(options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        open_input(TABLE, **options)


def parquet(table, **settings):
    out = io.BytesIO()
    pq.write_table(table, out, **settings)
    return out.getvalue()


def avro(rows):
    kinds = {**TYPES, "day": {"type": "int", "logicalType": "date"}}
    fields = [{"name": name, "type": ["null", kind]} for name, kind in kinds.items()]
    out = io.BytesIO()
    fastavro.writer(out, {"type": "record", "name": "row", "fields": fields}, rows, "deflate")
    return out.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("content", [parquet(TABLE), avro(ROWS), JSONL.encode()], ids="paj")
def test_a_file_is_known_by_its_first_bytes(save, content, pack):
    assert read(save(pack(content), "export")).to_pylist() == ROWS


@pytest.mark.parametrize("content", [parquet(TABLE), avro(ROWS)], ids=["parquet", "avro"])
def test_a_cut_file_is_named(save, content):
    with pytest.raises(FloebergError, match="cut-file"):
        read(save(content[:-30], "cut-file"))


def test_avro_is_read_piece_by_piece(save, small_blocks):
    rows = [{**ROWS[0], "id": number} for number in range(3000)]
    assert len(list(open_input(save(avro(rows), "a.avro")))) > 3
    assert read(save(avro(rows), "a.avro")).to_pylist() == rows


def test_int96_is_an_instant_even_beyond_the_range_of_nanoseconds(save):
    table = pa.table({"t": [dt.datetime(9999, 12, 31, tzinfo=dt.timezone.utc)]})
    content = parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(save(content, "a.parquet")) == table


def test_a_folder_of_files_that_drifted(save, tmp_path):
    save("id;Day\n1;01/02/2024\n", "in/a.csv")
    save("day,ID,note\n13/02/2024,2.5,x\n", "in/b/B.CSV")
    save(parquet(pa.table({"id": pa.array([3], pa.int8())})), "in/c.parquet")
    for litter in ("_SUCCESS", ".a.csv.crc", "README.md", "_temporary/0/d.csv", "~$a.csv"):
        save("id\n9\n", f"in/{litter}")
    expected = {
        "id": [1, 2.5, 3],
        "Day": [dt.date(2024, 2, 1), dt.date(2024, 2, 13), None],
        "note": [None, "x", None],
    }
    assert read(tmp_path / "in").to_pydict() == expected
    assert read(f"{tmp_path}/in/**/*.[cC]??")["id"].to_pylist() == [1, 2.5]
    assert read([tmp_path / "in/c.parquet", tmp_path / "in/b"])["id"].to_pylist() == [3, 2.5]
    with pytest.raises(SchemaError, match=r"B.CSV: column 'id', row 1: cannot store '2.5' as int"):
        read(tmp_path / "in", schema_of(id="int", day="date", note="string"))


def test_hive_folders_give_columns(save, tmp_path):
    save("n\n1\n", "in/month=03/to=a%2Fb/part-0.csv")
    save("n\n2\n", "in/month=11/to=__HIVE_DEFAULT_PARTITION__/part-0.csv")
    files = sorted(tmp_path.glob("in/*/*/*.csv"))  # as a shell expands the glob
    for source in (tmp_path / "in", f"{tmp_path}/in/*/*/*.csv", f"{tmp_path}/in/**", files):
        assert read(source).to_pydict() == {"n": [1, 2], "month": [3, 11], "to": ["a/b", None]}


def test_each_file_is_logged_without_its_values(save, tmp_path, caplog):
    text = save("n;town\n1;Győr\n".encode("cp1250"), "in/customer=ann/a.csv")
    binary = save(parquet(pa.table({"town": ["Lima", "Oslo"]})), "in/customer=bob/b.parquet")
    with caplog.at_level(logging.DEBUG, "floeberg.load"), pytest.warns(FloebergWarning):
        read(tmp_path / "in")
    assert [record.levelno for record in caplog.records] == [logging.DEBUG] * 2
    assert [message.removeprefix(f"read '{tmp_path}/in/") for message in caplog.messages] == [
        "customer=.../a.csv': format=csv encoding=cp1250 delimiter=';' "
        f"bytes={text.stat().st_size} rows=1",
        "customer=.../b.parquet': format=parquet encoding=None delimiter=None "
        f"bytes={binary.stat().st_size} rows=2",
    ]


def test_a_table_may_lack_the_columns_of_folders(save, tmp_path):
    save("n\n1\n", "in/year=2024/month=03/a.csv")
    with pytest.warns(FloebergWarning, match=r"folders year=\.\.\. match no column"):
        table = read(tmp_path / "in", schema_of(n="int", month="int"))
    assert table.to_pylist() == [{"n": 1, "month": 3}]


def test_a_glob_takes_files_and_folders_alike(save, tmp_path):
    save("n\n1\n", "in/a.csv")
    save("n\n2\n", "in/b.csv/part-0.csv")
    save("about", "in/README.md")
    for pattern in ("*", "*.csv", "**/*.csv"):
        assert read(f"{tmp_path}/in/{pattern}")["n"].to_pylist() == [1, 2]


def test_files_that_are_passed_over_are_named(save, tmp_path):
    save("n\n1\n", "in/a.csv")
    save("n\n2\n", "in/b.txt")
    with pytest.warns(FloebergWarning, match=r"left out .*b\.txt"):
        assert read(tmp_path / "in")["n"].to_pylist() == [1]


def test_paths_that_lead_nowhere(save, tmp_path):
    path = save(CSV, "sales [1].csv")
    assert len(read(path)) == len(read(path.as_uri())) == 3
    save("{}", "t/metadata/v1.metadata.json")
    for source, message in [
        (tmp_path / "sales 1.csv", r"did you mean .*sales \[1\].csv"),
        (tmp_path / "*.json", "no file matches"),
        (tmp_path / "t", "is an Iceberg table"),
        (tmp_path / "t/**/*.json", "is an Iceberg table"),
        (tmp_path, "is an Iceberg table"),
        ([path, path], "given twice"),
    ]:
        with pytest.raises(FloebergError, match=message):
            read(source)
