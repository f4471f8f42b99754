"""What the server answers on the wire. `tests/catalog` also runs against it, through the client."""

import json
import shutil
import uuid

import pytest

import floeberg as fb
from floeberg.catalog import sqlite
from floeberg.server.app import MAX_BODY_BYTES
from tests.catalog.conftest import properties_of
from tests.support.maintenance import before_commit
from tests.support.racing import race, unique
from tests.support.tables import assert_tidy, files_under, ids_of, pairs

TABLE = "namespaces/db/tables/t"
SCHEMA = {"type": "struct", "fields": [{"id": 7, "name": "id", "type": "long", "required": False}]}


def setting(**properties):
    return {"action": "set-properties", "updates": properties}


def test_the_server_and_the_library_share_a_warehouse(server, catalog, table):
    remote = server.client().load_table("db.t")
    race(lambda n: (remote if n % 2 else table).refresh().append(pairs(10 + n)), 2)
    server.client().write("db.new", pairs(5), partition_by="bucket(2, id)")
    assert (ids_of(table.refresh()), ids_of(catalog.load_table("db.new"))) == (
        [1, 2, 3, 10, 11],
        [5],
    )
    assert_tidy(table)


def test_a_table_is_sent_again_only_when_it_has_changed(server, table):
    tag = server.ask(f"GET {TABLE}").headers["ETag"]
    assert server.status(f"GET {TABLE}", If_None_Match=f'"other", W/{tag}') == 304
    assert server.status(f"GET {TABLE}?snapshots=refs", If_None_Match=tag) == 200
    table.append(pairs(4))
    assert len(server.ask(f"GET {TABLE}", If_None_Match=tag).json()["metadata"]["snapshots"]) == 2
    assert len(server.ask(f"GET {TABLE}?snapshots=refs").json()["metadata"]["snapshots"]) == 1


def test_a_restored_database_is_noticed(server, table, warehouse):
    first = table.metadata_location
    shutil.copy(warehouse / "catalog.db", warehouse / "backup.db")
    table.append(pairs(4))
    for _ in range(2):
        assert server.ask(f"GET {TABLE}").json()["metadata-location"] == table.metadata_location
    (warehouse / "backup.db").replace(warehouse / "catalog.db")
    assert server.ask(f"GET {TABLE}").json()["metadata-location"] == first


def test_listings_come_in_pages_and_names_stay_text(server):
    remote, names = server.client(**{"rest-page-size": "2"}), ["a/b", "a b", "a+b", "100%", "서울"]
    remote.create_namespace(("x/y", "z?"))
    for name in names:
        remote.create_table(("x/y", "z?", name), {"id": "long"})
    assert sorted(name[-1] for name in remote.list_tables(("x/y", "z?"))) == sorted(names)
    assert all(remote.table_exists(("x/y", "z?", name)) for name in names)
    page = server.ask("GET namespaces/x%2Fy%1Fz%3F/tables?pageToken=&pageSize=4").json()
    assert (len(page["identifiers"]), bool(page["next-page-token"])) == (4, True)


def test_requests_may_have_unknown_keys_nulls_and_other_engines_properties(server, catalog, table):
    field = {"name": "b", "source-id": 7, "transform": "bucket[2]", "later": 1}
    body = {"name": "n", "schema": SCHEMA, "partition-spec": {"fields": [field]}, "location": None}
    body |= {"properties": {"write.parquet.compression-codec": "lzo"}, "stage-create": None}
    assert server.status("POST namespaces/db/tables", body) == 200
    assert catalog.load_table("db.n").spec().fields[0].source_id == 1


def test_a_transaction_changes_all_tables_or_none(server, catalog, table):
    other = catalog.write("db.u", pairs(1))

    def commit(head):
        requirement = {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": head}
        changes = [("t", [], [setting(a="1")]), ("u", [requirement], [])]
        changes = [
            {"identifier": {"namespace": ["db"], "name": name}, "requirements": r, "updates": u}
            for name, r, u in changes
        ]
        return server.status("POST transactions/commit", {"table-changes": changes})

    assert (commit(1), "a" in table.refresh().properties) == (409, False)
    assert (commit(other.current_snapshot().snapshot_id), table.refresh().properties["a"]) == (
        204,
        "1",
    )


def test_a_snapshot_that_expires_during_a_commit_is_a_conflict(server, table, monkeypatch):
    first, remote = table.current_snapshot().snapshot_id, server.client()
    table.append(pairs(4))
    before_commit(monkeypatch, remote, lambda: table.maintenance.expire_snapshots(retain_last=1))
    with pytest.raises((fb.CommitConflictError, fb.NoSuchSnapshotError)):
        remote.load_table("db.t").manage_snapshots().create_tag(first, "late").commit()


def test_a_table_can_be_unregistered_registered_again_and_purged(server, catalog, table):
    first = table.metadata_location
    table.append(pairs(4))
    last = server.ask(f"POST {TABLE}/unregister").json()["metadata-location"]
    assert (last, catalog.table_exists("db.t")) == (table.metadata_location, False)
    body = {"name": "t", "metadata-location": first}
    assert [server.status("POST namespaces/db/register", body) for _ in range(2)] == [200, 409]
    body |= {"metadata-location": last, "overwrite": True}
    assert server.status("POST namespaces/db/register", body) == 200
    assert ids_of(catalog.load_table("db.t")) == [1, 2, 3, 4]
    assert server.status(f"DELETE {TABLE}?purgeRequested=True") == 204
    assert not files_under(table.location())


def test_a_repeated_change_is_applied_once_by_any_copy(server, catalog, table):
    key = {"Idempotency_Key": str(uuid.uuid4())}
    assert set(race(lambda _: server.change("db.t", setting(a="1"), **key).status_code, 4)) == {200}
    table.refresh().set_properties({"a": "2"})
    again = server.serve(catalog).change("db.t", setting(a="1"), **key)
    assert again.json()["metadata"]["properties"]["a"] == table.refresh().properties["a"] == "2"
    assert_tidy(table)

    assert server.status(f"DELETE {TABLE}", **key) == 204
    catalog.write("db.t", pairs(9))
    assert (server.status(f"DELETE {TABLE}", **key), catalog.table_exists("db.t")) == (204, True)


def test_a_refusal_is_final_for_its_key(server, catalog, table):
    create = "POST namespaces/db/tables", {"name": "t", "schema": SCHEMA}
    assert server.status(*create, Idempotency_Key="k") == 409
    catalog.drop_table("db.t")
    assert (server.status(*create, Idempotency_Key="k"), catalog.table_exists("db.t")) == (
        409,
        False,
    )
    assert [server.status(*create, Idempotency_Key="new") for _ in range(2)] == [200, 200]


@pytest.mark.parametrize(
    ("line", "content", "headers", "status"),
    [
        ("POST namespaces", b'{"namespace": ["n"]}', {"Content-Type": "text/plain"}, 415),
        ("POST namespaces", b'{"namespace": ["n"]}', {"Origin": "https://example.com"}, 403),
        ("POST namespaces", b'{"namespace": ["n"]}', {"Host": "example.com:8181"}, 403),
        ("POST namespaces", b'{"namespace": [".."]}', {}, 400),
        ("POST namespaces", b'{"namespace": "n"}', {}, 400),
        ("POST namespaces", b"\xff", {}, 400),
        ("POST namespaces", b"[" * 100_000, {}, 400),
        ("POST namespaces", b"[" * 100_000 + b"]" * 100_000, {}, 400),
        ("POST namespaces", b" " * (MAX_BODY_BYTES + 1), {}, 413),
        ("POST namespaces", [b" " * 2**20] * 9, {}, 413),
        ("GET namespaces/%ff", b"", {}, 400),
        ("GET namespaces?pageSize=0", b"", {}, 400),
        ("GET namespaces/none/tables", b"", {}, 404),
        ("GET nothing", b"", {}, 404),
        ("PUT namespaces", b"", {}, 405),
    ],
    ids=range(15),
)
def test_bad_requests_get_the_protocols_error(server, catalog, line, content, headers, status):
    headers = {"Content-Type": "application/json"} | headers
    reply = server.http.request(*line.split(), content=content, headers=headers)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, status)
    assert catalog.list_namespaces() == []


def test_a_failure_of_the_catalog_is_explained_only_in_the_log(server, table, monkeypatch, caplog):
    def fail(*_):
        raise fb.CatalogError("the database at internal-host is down")

    monkeypatch.setattr(sqlite, "run", fail)
    replies = server.ask(f"GET {TABLE}"), server.ask(f"GET {server.uri}/health")
    assert [reply.status_code for reply in replies] == [503, 503]
    assert "internal-host" in caplog.text
    assert "internal-host" not in json.dumps([reply.json() for reply in replies])


def test_a_read_only_server_offers_and_makes_no_change(server, catalog, table):
    remote = server.serve(catalog, read_only=True).client()
    assert ids_of(remote.load_table("db.t")) == [1, 2, 3]
    with pytest.raises(fb.UnsupportedError, match="does not offer"):
        remote.load_table("db.t").append(pairs(4))
    assert server.change("db.t", setting(a="1")).status_code == 403
    assert server.status("POST namespaces", {"namespace": ["n"]}) == 403


@pytest.mark.servers
def test_it_can_stand_in_front_of_another_rest_catalog(server, served_uri):
    upstream = fb.load_catalog("upstream", uri=served_uri)
    remote, namespace = server.serve(upstream).client(), unique("ns")
    remote.create_namespace(namespace)
    remote.create_table(f"{namespace}.t", {"id": "long", "v": "string"}).append(pairs(1))
    assert ids_of(upstream.load_table(f"{namespace}.t")) == [1]


@pytest.mark.servers
@pytest.mark.parametrize("kind", ["postgres", "hive", "glue"])
def test_it_serves_every_back_end(server, kind, request, tmp_path):
    backend, namespace = (
        fb.load_catalog("tests", **properties_of(kind, request, tmp_path)),
        unique("ns"),
    )
    remote = server.serve(backend).client(**{"scan-planning-mode": "server"})
    remote.write(f"{namespace}.t", pairs(0))
    race(lambda key: remote.load_table(f"{namespace}.t").append(pairs(key + 1)), 3)
    assert ids_of(remote.rename_table(f"{namespace}.t", f"{namespace}.u")) == [0, 1, 2, 3]
    assert ids_of(backend.load_table(f"{namespace}.u")) == [0, 1, 2, 3]
    drop = f"DELETE namespaces/{namespace}/tables/u"
    again = 204 if kind == "postgres" else 404
    assert [server.status(drop, Idempotency_Key=namespace) for _ in range(2)] == [204, again]
    backend.close()
