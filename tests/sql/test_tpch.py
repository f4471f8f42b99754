import duckdb
import pyarrow as pa
import pytest

import floeberg as fb
from tests.support import tpch

SCALE = 0.1
LAYOUTS = {"lineitem": "year(l_shipdate)", "orders": "bucket(4, o_orderkey)"}


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    with fb.load_catalog(warehouse=tmp_path_factory.mktemp("tpch")) as catalog:
        raw = duckdb.connect()
        for name, path in tpch.parquet_files(SCALE).items():
            catalog.write(f"tpch.{name}", path, partition_by=LAYOUTS.get(name))
            raw.read_parquet(str(path)).create_view(name)
        yield catalog, raw


@pytest.mark.parametrize("number", range(1, 23))
def test_a_query_equals_duckdb_on_the_raw_parquet(engines, number):
    catalog, raw = engines
    query = tpch.queries()[number]
    actual, expected = catalog.sql(query, namespace="tpch"), raw.execute(query).to_arrow_table()
    assert len(expected)
    assert actual.schema == expected.schema
    for got, wanted in zip(actual.columns, expected.columns, strict=True):
        is_float = pa.types.is_floating(wanted.type)
        values = pytest.approx(wanted.to_pylist(), rel=1e-12) if is_float else wanted.to_pylist()
        assert got.to_pylist() == values
