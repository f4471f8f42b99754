"""Unity Catalog's open-source server, through its Iceberg REST endpoint."""

from types import SimpleNamespace

import httpx
import pytest

import floeberg as fb
from tests.servers.jvm import unity_server
from tests.support.racing import QUICK_RETRIES, ids, race, rows

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def unity(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unity")
    with unity_server(folder) as (writable, read_only):
        # Unity's own catalogs are the warehouses of the Iceberg endpoint.
        main = {"name": "main", "storage_root": f"file://{folder}/managed"}
        httpx.post(f"{writable}/catalogs", json=main, timeout=60).raise_for_status()
        yield SimpleNamespace(folder=folder, writable=writable, read_only=read_only)


def connect(url):
    return fb.load_catalog("unity", uri=f"{url}/iceberg", warehouse="main")


@pytest.fixture
def catalog(unity):
    with connect(unity.writable) as opened:
        yield opened


@pytest.mark.parametrize("managed", [True, False])
def test_a_table_is_written_listed_and_read(unity, catalog, namespace, name, managed):
    if not managed:
        catalog.create_table(name, {"id": "long"}, location=f"file://{unity.folder}/{namespace}")
    table = catalog.write(name, rows(1, 2))
    table.append({"id": [3], "note": ["a"]}, evolve=True)
    table.delete("id = 2")
    assert table.metadata.location.startswith(f"file://{unity.folder}/managed/") == managed
    assert (namespace,) in catalog.list_namespaces()
    assert catalog.list_tables(namespace) == [(namespace, "events")]
    assert ids(catalog.rename_table(name, f"{namespace}.moved")) == [1, 3]
    catalog.drop_table(f"{namespace}.moved")
    assert catalog.list_tables(namespace) == []


def test_racing_appends_all_land_once(catalog, name):
    catalog.create_table(name, {"id": "long"}, properties=QUICK_RETRIES)
    tables = [catalog.load_table(name) for _ in range(3)]
    race(lambda writer: [tables[writer].append(rows(writer * 2 + n)) for n in range(2)], 3)
    assert ids(catalog.load_table(name)) == list(range(6))


def test_a_read_only_endpoint_is_read_and_refuses_writes(unity, catalog, namespace, name):
    catalog.write(name, rows(1, 2))
    files = set(unity.folder.rglob("*.parquet"))
    with connect(unity.read_only) as reader:
        assert reader.list_tables(namespace) == [(namespace, "events")]
        table = reader.load_table(name)
        assert table.scan("id > 1").to_arrow() == rows(2)
        for write in (table.append, lambda data: reader.write(f"{namespace}.new", data)):
            with pytest.raises(fb.UnsupportedError, match="does not offer POST"):
                write(rows(3))
    assert (ids(catalog.load_table(name)), set(unity.folder.rglob("*.parquet"))) == ([1, 2], files)
