"""The metastore is inspected, and its locks are taken, with PyIceberg's generated client.

These tests run on Hive 2.3 here, and on Hive 3 and 4 in test_hive_versions.py.
"""

import itertools
import logging
import threading
import warnings
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

import floeberg as fb
from floeberg.catalog import hive
from floeberg.catalog.hive.client import Client, Unanswered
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
def proxy(backend):
    with TcpProxy(urlsplit(backend.properties["uri"]).port) as running:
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


def test_a_new_entry_counts_only_the_data_files(catalog, metastore, namespace, name):
    table = catalog.write(name, rows(1, 2))
    parameters = metastore.get_table(namespace, "events").parameters
    size = table.current_snapshot().summary["total-files-size"]
    assert [parameters[key] for key in ("numFiles", "numRows", "totalSize")] == ["1", "2", size]


def test_a_commit_stops_hive_from_trusting_its_statistics(metastore, table, namespace):
    from hive_metastore.ttypes import EnvironmentContext

    entry = metastore.get_table(namespace, "events")
    entry.parameters["COLUMN_STATS_ACCURATE"] = '{"BASIC_STATS":"true"}'
    as_it_is = EnvironmentContext({"DO_NOT_UPDATE_STATS": "true"})
    metastore.alter_table_with_environment_context(namespace, "events", entry, as_it_is)
    assert "COLUMN_STATS_ACCURATE" in metastore.get_table(namespace, "events").parameters
    table.append(rows(2))
    assert "COLUMN_STATS_ACCURATE" not in metastore.get_table(namespace, "events").parameters


def test_hive_purges_only_what_gc_enabled_allows(catalog, metastore, namespace, name):
    def purge():
        return metastore.get_table(namespace, "events").parameters.get("external.table.purge")

    table = catalog.write(name, rows(1), properties={"gc.enabled": "true"})
    assert purge() == "true"
    table.transaction().remove_properties("gc.enabled").commit_transaction()
    assert purge() is None
    both = {"gc.enabled": "false", "external.table.purge": "true"}
    table.transaction().set_properties(both).commit_transaction()
    assert purge() == "false"
    metastore.drop_table(namespace, "events", deleteData=True)
    assert ids(catalog.register_table(name, table.metadata_location)) == [1]


def test_our_drop_keeps_the_files_that_hives_would_purge(kind, catalog, metastore, namespace, name):
    location = catalog.write(name, rows(1), properties={"gc.enabled": "true"}).metadata_location
    catalog.drop_table(name)
    assert ids(catalog.register_table(name, location)) == [1]
    metastore.drop_table(namespace, "events", deleteData=True)
    assert Path(urlsplit(location).path).exists() == (kind != "hive4")


def test_every_commit_follows_engine_hive_enabled(metastore, table, namespace):
    def classes():
        entry = metastore.get_table(namespace, "events")
        names = [entry.sd.inputFormat, entry.sd.outputFormat, entry.sd.serdeInfo.serializationLib]
        names.append(entry.parameters.get("storage_handler", ""))
        return [name.rpartition(".")[2] for name in names]

    plain = ["FileInputFormat", "FileOutputFormat", "LazySimpleSerDe", ""]
    ends = ["InputFormat", "OutputFormat", "SerDe", "StorageHandler"]
    queryable = [f"HiveIceberg{end}" for end in ends]
    assert classes() == plain
    for value, expected in [("true", queryable), ("false", plain), ("TRUE", queryable)]:
        table.transaction().set_properties({"engine.hive.enabled": value}).commit_transaction()
        assert classes() == expected
    made_by_hive = metastore.get_table(namespace, "events")
    table.transaction().remove_properties("engine.hive.enabled").commit_transaction()
    assert classes() == plain

    made_by_hive.parameters["metadata_location"] = table.metadata_location
    del made_by_hive.parameters["engine.hive.enabled"]
    metastore.alter_table(namespace, "events", made_by_hive)
    table.append(rows(2))
    assert classes() == queryable


def test_a_column_can_be_dropped_although_hive_objects(catalog, name):
    table = catalog.write(name, {"note": ["a"], "id": [1]})
    with pytest.warns(fb.FloebergWarning, match="old list"), table.update_schema() as schema:
        schema.delete_column("note")
    table.append(rows(2))
    assert catalog.load_table(name).scan().to_arrow().sort_by("id") == rows(1, 2)


@pytest.mark.parametrize(
    "parameters", [{}, {"transactional_properties": "insert_only"}], ids=["plain", "insert-only"]
)
def test_tables_of_other_kinds_are_hidden_and_safe(catalog, metastore, namespace, name, parameters):
    catalog.write(name, rows(1))
    entry = metastore.get_table(namespace, "events")
    entry.tableName, entry.parameters = "plain", {"EXTERNAL": "TRUE"} | parameters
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


def test_a_commit_in_doubt_says_so(catalog, metastore, proxy, table, namespace, name, monkeypatch):
    hurried = SimpleNamespace(monotonic=itertools.count(step=20).__next__, sleep=lambda _: None)
    monkeypatch.setattr(hive, "time", hurried)
    proxy.lose("request", b"alter_table")
    with pytest.raises(fb.CommitStateUnknownError, match="may still apply"):
        table.append(rows(2))
    assert (ids(catalog.load_table(name)), locks(metastore, namespace)) == ([1], [])


@pytest.mark.parametrize("error", [Unanswered, KeyboardInterrupt])
def test_the_lock_is_kept_until_a_late_call_arrives(
    metastore, table, namespace, monkeypatch, error
):
    call, in_flight, locks_on_arrival = Client.call, [], []

    def delaying(client, method, *arguments):
        if method.startswith("alter_table"):
            in_flight.append((method, *arguments))
            raise error("timed out")
        if in_flight and method == "heartbeat":
            locks_on_arrival.extend(locks(metastore, namespace))
            call(client, *in_flight.pop())
        return call(client, method, *arguments)

    monkeypatch.setattr(Client, "call", delaying)
    with pytest.raises(error) if error is KeyboardInterrupt else nullcontext():
        table.append(rows(2))
    table.refresh()
    assert (ids(table), len(locks_on_arrival), locks(metastore, namespace)) == ([1, 2], 1, [])


def test_a_lock_is_not_combined_with_the_metastores_own_check(backend, proxy, table, name):
    proxy.lose("request", b"expected_parameter_key")
    table.append(rows(2))
    moved = backend.open(uri=f"thrift://{HOST}:{proxy.port}").rename_table(name, f"{name}_moved")
    assert (ids(moved), proxy.pending) == ([1, 2], 1)


def test_locks_are_off_only_if_the_metastore_checks_the_pointer(
    kind, backend, catalog, metastore, proxy, namespace, name
):
    properties = QUICK_RETRIES | {"engine.hive.lock-enabled": "false"}
    catalog.create_table(name, {"id": "long"}, properties=properties)
    tables = [backend.open(uri=f"thrift://{HOST}:{proxy.port}").load_table(name) for _ in range(3)]
    proxy.lose("request", b"\x00\x04lock")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        race(lambda writer: [tables[writer].append(rows(writer * 3 + n)) for n in range(3)], 3)
    assert ids(catalog.load_table(name)) == list(range(9))
    assert metastore.get_table(namespace, "events").partitionKeys == []
    warned = any("cannot commit safely without them" in str(each.message) for each in caught)
    assert (warned, proxy.pending) == ((True, 0) if kind == "hive3" else (False, 1))


def test_the_next_metastore_is_tried_and_ugi_names_the_owner(backend, metastore, namespace):
    live = backend.properties["uri"]
    dead = f"thrift://{HOST}:{free_ports(1)[0]}"
    backend.open(uri=f"{dead}, {live}", ugi="etl:staff").write(f"{namespace}.t", rows(1))
    assert metastore.get_table(namespace, "t").owner == "etl"
    with pytest.raises(fb.CatalogError, match=f"cannot connect to the Hive Metastore at {HOST}"):
        backend.open(uri=dead).list_namespaces()


def test_the_loser_of_a_race_for_a_namespace_leaves_its_folder(catalog):
    def create(name):
        race(lambda _: catalog.create_namespace_if_not_exists(name), 3)
        return Path(catalog.load_namespace_properties(name)["location"].removeprefix("file:"))

    assert [create(unique("ns")).is_dir() for _ in range(3)] == [True] * 3
