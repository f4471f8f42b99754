"""The metastore is inspected, and its locks are taken, with PyIceberg's generated client."""

import logging
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import floeberg as fb
from tests.servers.process import HOST, free_ports
from tests.servers.proxy import TcpProxy
from tests.support.racing import QUICK_RETRIES, ids, race, rows, unique

pytestmark = pytest.mark.servers


@pytest.fixture
def kind():
    return "hive"


@pytest.fixture
def metastore(backend):
    with backend.pyiceberg()._client as client:
        yield client


@pytest.fixture
def proxy(hive_uri):
    with TcpProxy(urlsplit(hive_uri).port) as running:
        yield running


@pytest.fixture
def table(backend, catalog, proxy, name):
    catalog.write(name, rows(1), properties=QUICK_RETRIES)
    return backend.open(uri=f"thrift://{HOST}:{proxy.port}").load_table(name)


def locks(metastore, namespace):
    from hive_metastore.ttypes import ShowLocksRequest

    return metastore.show_locks(ShowLocksRequest(namespace, "events")).locks


def unlock(metastore, lock):
    from hive_metastore.ttypes import UnlockRequest

    metastore.unlock(UnlockRequest(lock.lockid))


def test_the_entry_is_what_hive_and_spark_expect(catalog, metastore, namespace, name):
    table = catalog.write(name, rows(1), properties={"old": "x", "EXTERNAL": "FALSE"})
    first = table.metadata_location
    entry = metastore.get_table(namespace, "events")
    entry.parameters["noted"], entry.retention = "by hand", 7
    metastore.alter_table(namespace, "events", entry)
    with table.transaction() as change:
        change.remove_properties("old")
        change.append({"id": [2], "tags": [["a"]]}, evolve=True)

    entry = metastore.get_table(namespace, "events")
    assert (entry.tableType, entry.retention) == ("EXTERNAL_TABLE", 7)
    assert [(c.name, c.type) for c in entry.sd.cols] == [
        ("id", "bigint"),
        ("tags", "array<string>"),
    ]
    assert "old" not in entry.parameters
    expected = {
        "EXTERNAL": "TRUE",
        "table_type": "ICEBERG",
        "metadata_location": table.metadata_location,
        "previous_metadata_location": first,
        "numRows": "2",
        "noted": "by hand",
    }
    assert entry.parameters.items() >= expected.items()
    assert locks(metastore, namespace) == []


def test_a_column_can_be_dropped_although_hive_objects(catalog, name):
    table = catalog.write(name, {"note": ["a"], "id": [1]})
    with pytest.warns(fb.FloebergWarning, match="old list"), table.update_schema() as schema:
        schema.delete_column("note")
    table.append(rows(2))
    assert catalog.load_table(name).scan().to_arrow().sort_by("id") == rows(1, 2)


def test_tables_of_other_kinds_are_hidden_and_safe(catalog, metastore, namespace, name):
    catalog.write(name, rows(1))
    entry = metastore.get_table(namespace, "events")
    entry.tableName, entry.parameters = "plain", {"EXTERNAL": "TRUE"}
    metastore.create_table(entry)
    assert catalog.list_tables(namespace) == [(namespace, "events")]
    with pytest.raises(fb.NoSuchTableError, match="not an Iceberg table"):
        catalog.drop_table(f"{namespace}.plain")
    assert sorted(metastore.get_all_tables(namespace)) == ["events", "plain"]


def test_a_commit_waits_for_anothers_lock_but_not_for_ever(
    backend, metastore, table, namespace, name, caplog
):
    caplog.set_level(logging.DEBUG, "floeberg")
    held = metastore.lock(backend.pyiceberg()._create_lock_request(namespace, "events"))
    impatient = backend.open(**{"iceberg.hive.lock-timeout-ms": 200}).load_table(name)
    with pytest.raises(fb.CatalogError, match="another writer holds the lock"):
        impatient.append(rows(9))
    assert [lock.lockid for lock in locks(metastore, namespace)] == [held.lockid]
    assert f"waiting for the lock on table '{name}'" in caplog.text
    assert "Hive's check_lock took" in caplog.text

    patient = threading.Thread(target=table.append, args=[rows(2)])
    patient.start()
    while len(locks(metastore, namespace)) < 2 and patient.is_alive():
        patient.join(0.05)
    assert ids(backend.open().load_table(name)) == [1]
    unlock(metastore, held)
    patient.join()
    assert ids(backend.open().load_table(name)) == [1, 2]


@pytest.mark.parametrize(
    ("what", "call"),
    [
        ("reply", b"alter_table"),
        ("reply", b"\x00\x04lock"),
        ("request", b"\x00\x04lock"),
        ("reply", b"get_table"),
        ("reply", b"heartbeat"),
        ("request", b"unlock"),
    ],
)
def test_a_commit_lands_once_and_leaves_no_lock(metastore, proxy, table, namespace, what, call):
    proxy.lose(what, call)
    table.append(rows(2))
    table.refresh()
    assert (ids(table), locks(metastore, namespace), proxy.pending) == ([1, 2], [], 0)


def test_a_commit_in_doubt_says_so(catalog, proxy, table, name):
    proxy.lose("request", b"alter_table")
    with pytest.raises(fb.CommitStateUnknownError):
        table.append(rows(2))
    assert ids(catalog.load_table(name)) == [1]


def test_writers_without_locks_rely_on_the_metastores_own_check(backend, catalog, proxy, name):
    properties = QUICK_RETRIES | {"engine.hive.lock-enabled": "false"}
    catalog.create_table(name, {"id": "long"}, properties=properties)
    tables = [backend.open(uri=f"thrift://{HOST}:{proxy.port}").load_table(name) for _ in range(3)]
    proxy.lose("request", b"\x00\x04lock")
    race(lambda writer: [tables[writer].append(rows(writer * 3 + n)) for n in range(3)], 3)
    assert (ids(catalog.load_table(name)), proxy.pending) == (list(range(9)), 1)


def test_the_next_metastore_is_tried_and_ugi_names_the_owner(
    backend, metastore, hive_uri, namespace
):
    dead = f"thrift://{HOST}:{free_ports(1)[0]}"
    backend.open(uri=f"{dead}, {hive_uri}", ugi="etl:staff").write(f"{namespace}.t", rows(1))
    assert metastore.get_table(namespace, "t").owner == "etl"
    with pytest.raises(fb.CatalogError, match=f"cannot connect to the Hive Metastore at {HOST}"):
        backend.open(uri=dead).list_namespaces()


def test_the_loser_of_a_race_for_a_namespace_leaves_its_folder(catalog):
    def create(name):
        race(lambda _: catalog.create_namespace_if_not_exists(name), 3)
        return Path(catalog.load_namespace_properties(name)["location"].removeprefix("file:"))

    assert [create(unique("ns")).is_dir() for _ in range(3)] == [True] * 3
