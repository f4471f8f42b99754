"""Requests to a catalog are logged with their times and retries, and without their secrets."""

import logging
import re
import socket
from types import SimpleNamespace

import pytest

import floeberg as fb
from floeberg.catalog.hive import wire
from floeberg.catalog.hive.client import Unanswered
from floeberg.catalog.hive.lock import TableLock
from floeberg.protocol.vended import VendedCredentials
from tests.servers.process import HOST
from tests.servers.proxy import HttpProxy, answer

SECRET = "hunter2"


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.DEBUG, "floeberg")

    def messages(level):
        """Times and sizes vary, so they are replaced."""
        found = (r.getMessage() for r in caplog.records if r.levelno == level)
        return [re.sub(r"[\d.]+ (m?s|bytes sent)\b", r"N \1", message) for message in found]

    yield messages
    assert not [r for r in caplog.get_records("call") if SECRET in f"{r.getMessage()} {r.args}"]


@pytest.fixture
def server():
    with HttpProxy() as scripted:
        yield scripted


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield f"{HOST}:{held.getsockname()[1]}"


def test_rest(server, logged):
    for _ in range(2):
        server.on("POST", answer(200, {"access_token": SECRET}))
    for reply in (answer(401), answer(503, SECRET.encode()), answer(200, b"{}")):
        server.on("GET", reply)
    fb.load_catalog("t", uri=f"{server.url}?key={SECRET}", credential=f"me:{SECRET}").close()
    assert logged(logging.WARNING) == [
        "GET /v1/config failed: HTTP 401; retrying with a new token",
        f"attempt 1 of GET /v1/config at {HOST} failed: HTTP 503; retrying in N s",
    ]
    first, *_, last = requests = logged(logging.DEBUG)
    assert len(requests) == 5
    assert first.startswith(f"the OAuth2 token request at {HOST}: HTTP 200")
    assert last == f"GET /v1/config at {HOST}: HTTP 200 in N ms, N bytes sent, 2 received"


def test_rest_without_an_answer(closed_port, logged):
    settings = {"uri": f"http://me:{SECRET}@{closed_port}", "rest.client.max-retries": 1}
    with pytest.raises(fb.CatalogError):
        fb.load_catalog("t", **settings)
    assert logged(logging.WARNING) == [
        f"attempt 1 of GET /v1/config at {HOST} failed: ConnectError; retrying in N s"
    ]


def test_vended_credentials_that_cannot_be_renewed(logged):
    def fail():
        raise fb.CatalogError(SECRET)

    grants = [("", {"s3.secret-access-key": SECRET})]
    vendor = VendedCredentials(grants, fail)
    vendor._renew_at = 0
    assert vendor(False) == (grants, None)
    assert logged(logging.WARNING) == [
        "could not renew storage credentials (CatalogError); using the old ones for now"
    ]


def glue_catalog(server):
    keys = dict.fromkeys(["glue.access-key-id", "glue.secret-access-key"], SECRET)
    settings = keys | {"glue.endpoint": server.url, "glue.region": "x"}
    return fb.load_catalog("t", type="glue", **settings)


def test_glue(server, logged):
    server.on("POST", answer(503, {"Message": SECRET}))
    server.on("POST", answer(200, b'{"DatabaseList":[]}'))
    with glue_catalog(server) as catalog:
        assert catalog.list_namespaces() == []
    assert logged(logging.WARNING) == [
        "attempt 1 of Glue's GetDatabases failed: HTTP 503; retrying after a wait of N s"
    ]
    _, last = logged(logging.DEBUG)
    assert last == "Glue's GetDatabases: HTTP 200 in N ms, N bytes sent, 19 received"


def test_a_glue_rename_that_cannot_be_undone(server, logged):
    entry = {"Parameters": {"table_type": "ICEBERG", "metadata_location": "s3://b/1.json"}}
    denied = answer(400, {"__type": "AccessDeniedException", "Message": SECRET})
    found = answer(200, {"Table": entry})
    for reply in (found, answer(200, b"{}"), found, denied, denied):
        server.on("POST", reply)
    with glue_catalog(server) as catalog, pytest.raises(fb.CatalogError, match="AccessDenied"):
        catalog.rename_table("db.old", "db.new")
    (warning,) = logged(logging.WARNING)
    assert "its new Glue entry 'db.new' could not be deleted" in warning


def test_hive(closed_port, logged):
    with pytest.raises(fb.CatalogError):
        fb.load_catalog("t", uri=f"thrift://me:{SECRET}@{closed_port}").list_namespaces()
    assert logged(logging.WARNING) == [
        f"attempt {attempt} of get_all_databases at the Hive Metastore at {closed_port} failed: "
        "no connection; retrying in N s"
        for attempt in (1, 2)
    ]


def test_a_hive_lock_that_cannot_be_renewed_or_released(logged):
    def call(method, *_):
        if method != "lock":
            raise Unanswered(SECRET)
        acquired = {1: wire.int64(7), 2: wire.int32(1)}
        return wire.Struct({0: wire.struct(acquired)})

    with TableLock(SimpleNamespace(call=call, user="me"), "db", "t", 1) as lock:
        assert not lock.held()
    assert logged(logging.WARNING) == [
        "could not renew the lock on 'db.t' (Unanswered)",
        "could not release the lock on 'db.t' (Unanswered); "
        "other writers may wait until it expires",
    ]


@pytest.mark.servers
def test_sql(closed_port, logged):
    with pytest.raises(fb.CatalogError):
        fb.load_catalog("t", uri=f"postgresql://{SECRET}:{SECRET}@{closed_port}").list_namespaces()
    assert logged(logging.DEBUG) == ["SQL layout check on postgresql+psycopg took N ms"]
