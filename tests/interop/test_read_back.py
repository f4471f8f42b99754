"""Old and new releases of other engines read what floeberg wrote.

The tables are written once. Each reader runs in an environment of its own, and its rows are
compared with the model's. Whatever it fails to read must be listed in gaps.py.
"""

import json
import math
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pytest

import floeberg as fb
from tests.interop import run_reader
from tests.interop.gaps import gaps_of
from tests.interop.tables import VARIANTS, Sample, write_floats, write_samples
from tests.servers.environments import python_with, without_this_environment
from tests.support.oracles import assert_same_rows

pytestmark = pytest.mark.servers


def _duckdb(version):
    return [f"duckdb{part}=={version}" for part in ("", "-extension-avro", "-extension-iceberg")]


# A release's name starts with its engine. It reads Iceberg tables, their Parquet files, or both.
RELEASES = {
    "pyarrow-15": ("parquet", ["pyarrow==15.0.2", "numpy<2"]),
    "pyarrow-21": ("parquet", ["pyarrow==21.0.0"]),
    "pyarrow-newest": ("parquet", []),
    "polars-1.30": ("parquet iceberg", ["polars==1.30.0", "pyiceberg==0.9.1", "pyarrow==21.0.0"]),
    "polars-1.41": ("parquet iceberg", ["polars==1.41.2", "pyiceberg==0.11.1"]),
    "polars-newest": ("parquet iceberg", ["polars", "pyiceberg"]),
    "datafusion-50": ("parquet", ["datafusion==50.1.0"]),
    "datafusion-newest": ("parquet", ["datafusion"]),
    "duckdb-1.4": ("parquet iceberg", _duckdb("1.4.4")),
    "duckdb-1.5": ("parquet iceberg", _duckdb("1.5.5")),
    # PyPI has no wheel of the Iceberg extension for later releases.
    "duckdb-newest": ("parquet", ["duckdb"]),
    "pyiceberg-0.9": ("iceberg", ["pyiceberg==0.9.1", "pyarrow==21.0.0"]),
    "pyiceberg-newest": ("iceberg", ["pyiceberg"]),
    "chdb-newest": ("iceberg", ["chdb"]),
}
FLOAT_FILTERS = [
    ("is_nan", None),
    ("=", 0.0),
    ("=", -0.0),
    ("=", 1.0),
    ("!=", 1.0),
    ("<", 0.0),
    ("<=", -0.0),
    (">=", 0.0),
    (">", 1.0),
    ("<", -1.0),
]
# These put -0.0 below 0.0: DataFusion 50 always, and Spark when Iceberg Java prunes files.
_ORDER_ZEROS = ("datafusion-50", "spark")
# Spark cannot hand these types to Arrow as they are.
_SPARK_CASTS = {
    "geometry": "st_asbinary(geometry)",
    "geography": "st_asbinary(geography)",
    "variant": "to_json(variant)",
}


@dataclass
class Read:
    """One query of one table."""

    sample: Sample
    filter: tuple | None = None

    def __str__(self):
        return f"{self.sample.case} where {run_reader.sql_condition(self.filter, '')}"

    def request(self, form):
        table = self.sample.table
        asked = {"columns": self.sample.rows.column_names, "filter": self.filter}
        if form == "iceberg":
            return asked | {"metadata": table.metadata_location}
        return asked | {"files": [task.file.file_path for task in table.scan().plan_files()]}


@pytest.fixture(scope="module")
def reads(tmp_path_factory):
    with fb.load_catalog(warehouse=tmp_path_factory.mktemp("lake")) as catalog:
        found = [Read(sample) for sample in write_samples(catalog)]
        floats = write_floats(catalog)
        filters = [(column, *test) for column in ("float", "double") for test in FLOAT_FILTERS]
        yield found + [Read(floats, filter) for filter in [None, *filters]]


@pytest.mark.parametrize(
    ("release", "form"),
    [(release, form) for release, (forms, _) in RELEASES.items() for form in forms.split()],
)
def test_another_engine_reads_our_tables(reads, release, form, tmp_path):
    if form == "parquet":
        reads = [read for read in reads if read.sample.case.is_plain_parquet]
    (tmp_path / "requests.json").write_text(json.dumps([read.request(form) for read in reads]))
    python = python_with(release, ["pyarrow", *RELEASES[release][1]])
    command = [python, "-I", run_reader.__file__, release.partition("-")[0], tmp_path]
    # chDB reads only below its working folder.
    subprocess.run(
        command, cwd=tmp_path.parent, env=without_this_environment(), timeout=900, check=True
    )

    def answer(number):
        if (error := tmp_path / f"{number}.error").exists():
            return error.read_text()
        return pa.ipc.open_stream(Path(tmp_path, f"{number}.arrow").read_bytes()).read_all()

    check(f"{release} {form}", reads, map(answer, range(len(reads))))


def test_spark_reads_our_tables(reads, spark):
    spark.sql("SET spark.sql.geospatial.enabled = true")

    def answer(read):
        names = read.sample.rows.column_names
        columns = [f"{_SPARK_CASTS.get(name, f'`{name}`')} AS `{name}`" for name in names]
        where = run_reader.sql_condition(read.filter, "`")
        try:
            return spark.rows(read.sample.table, where=where, columns=columns)
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    check("spark-4.1 iceberg", reads, map(answer, reads))


def check(reader, reads, answers):
    """Each answer, which is rows or an error's text, is right or else is a listed gap."""
    problems = []
    for read, answer in zip(reads, answers, strict=True):
        failure = answer if isinstance(answer, str) else difference(reader, read, answer)
        gaps = gaps_of(reader, read.sample.case, read.filter)
        if failure and not any(sign in failure for gap in gaps for sign in gap.signs):
            problems.append(f"{read}: {failure[:2000]}")
        # The newest release may close a gap on any day, which is no fault of ours.
        elif gaps and not failure and "newest" not in reader:
            problems.append(f"{read} was read right, but is listed as a gap: {gaps[0].reason}")
    assert not problems, "\n".join(problems)


def difference(reader, read, rows):
    """How the rows differ from the model's, or None."""
    expected = read.sample.rows
    try:
        rows = pa.table(
            {name: respelled(reader, rows[name], expected[name].type) for name in rows.column_names}
        )
        if read.filter:
            column = read.filter[0]
            verdicts = [passes(reader, read.filter, v) for v in expected[column].to_pylist()]
            expected = expected.filter(pa.array(verdicts, pa.bool_()))
            decided = [passes(reader, read.filter, v) is not None for v in rows[column].to_pylist()]
            rows = rows.filter(pa.array(decided, pa.bool_()))
        assert_same_rows(rows, expected)
    except (AssertionError, KeyError, pa.ArrowException) as error:
        return f"wrong rows: {error}"
    return None


def passes(reader, filter, value):
    """Whether a row passes the filter, or None where engines order NaN and -0.0 differently."""
    _, sign, number = filter
    if value is None:
        return False
    if sign == "is_nan":
        return math.isnan(value)
    if math.isnan(value) and sign not in ("=", "!="):
        return None
    if reader.startswith(_ORDER_ZEROS) and value == number == 0 and str(value) != str(number):
        return None
    return run_reader.OPERATORS[sign](value, number)


def respelled(reader, column, kind):
    """The column in the model's Arrow type, for engines that lack that type."""
    column = column.combine_chunks()
    column = getattr(column, "storage", column)
    if kind == pa.binary(16) and pa.types.is_string(column.type):
        return pa.array([text and uuid.UUID(text).bytes for text in column.to_pylist()], kind)
    if pa.types.is_struct(kind) and pa.types.is_string(column.type):
        return pa.array([VARIANTS.get(text) for text in column.to_pylist()], kind)
    if pa.types.is_map(kind) and not pa.types.is_map(column.type):
        return pa.array(column.to_pylist(), kind)
    if pa.types.is_time(kind) and column.type == pa.int64():
        return column.cast(kind)
    if reader.startswith("chdb") and kind != column.type:
        # It has one type for text and bytes, and gives every timestamp a time zone.
        return column.cast(kind)
    return column
