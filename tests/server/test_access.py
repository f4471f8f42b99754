"""Who may do what, and where."""

import json
import logging
import os
from pathlib import Path

import pytest

import floeberg as fb
from floeberg import _native
from floeberg.server import routes
from floeberg.server.access import remove_client
from tests.support.racing import race
from tests.support.tables import assert_tidy, files_under, ids_of, pairs

SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}
VERSION = {"version-id": 1, "schema-id": 0, "timestamp-ms": 0, "summary": {}}
VERSION |= {"default-namespace": [], "representations": []}


@pytest.fixture
def secret(server, catalog, table, access, grant):
    """That of a client that may write in `db`. The namespace `private` has a table too."""
    catalog.write("private.t", pairs(9))
    secret = grant("etl", {"db": "write"})
    server.serve(catalog, access=access)
    return secret


def test_every_endpoint_needs_a_token_and_a_grant(server, secret, warehouse):
    private = {"namespace": ["private"], "name": "t"}
    bodies = {
        "namespaces": {"namespace": ["private", "new"]},
        "transactions/commit": {
            "table-changes": [{"identifier": private, "requirements": [], "updates": []}]
        },
    } | {
        f"{kind}/rename": {"source": private, "destination": private | {"namespace": ["db"]}}
        for kind in ("tables", "views")
    }
    before = files_under(warehouse)
    for route in routes.ROUTES:
        path = route.template.format(namespace="private", table="t", view="v", **{"plan-id": "p"})
        line = f"{route.method} {path}" + "?parent=private" * (path == "namespaces")
        statuses = [server.status(line, bodies.get(path), token) for token in (None, "x", secret)]
        assert statuses == [401, 401, 403], line
    assert [server.status(f"GET {server.uri}/{p}") for p in ("v1/config", "metrics", "health")] == [
        401,
        401,
        200,
    ]
    assert files_under(warehouse) == before


def test_each_level_allows_no_more_than_it_says(server, catalog, secret, grant):
    def allowed(level):
        token = grant("some", {"db": level})
        rename = {"source": {"namespace": ["db"], "name": "t"}}
        rename["destination"] = {"namespace": ["private"], "name": "moved"}
        statuses = [
            server.status("GET namespaces/db/tables/t", token=token),
            server.change("db.t", token=token).status_code,
            server.status("POST namespaces", {"namespace": ["db", level]}, token),
            server.status("POST namespaces/db/properties", {"updates": {"location": "/"}}, token),
            server.status("POST tables/rename", rename, token),
        ]
        assert {*statuses} <= {200, 403}
        return statuses.count(200)

    assert [*map(allowed, ["read", "write", "admin"])] == [1, 2, 3]


def test_listings_show_only_what_the_client_may_read(server, catalog, secret, grant):
    catalog.create_namespace("a", {"owner": "hidden"})
    for name in "a.b", "a.c":
        catalog.create_namespace(name)
    remote = server.client(credential=f"deep:{grant('deep', {'a.b': 'read'})}")
    assert (remote.list_namespaces(), remote.list_namespaces("a")) == ([("a",)], [("a", "b")])
    assert remote.load_namespace_properties("a") == {}


def test_the_access_file_applies_at_once_and_fails_closed(server, secret, access, grant, caplog):
    assert secret not in access.read_text()
    with pytest.raises(fb.CatalogError, match="invalid_client"):
        server.client(credential=f"other:{secret}")
    second = grant("second", {"*": "read"})
    remove_client(access, "etl")
    assert [server.status("GET config", token=token) for token in (secret, second)] == [401, 200]
    access.write_text(f"clients: [{second}")
    assert server.status("GET config", token=second) == 401
    assert "not valid" in caplog.text
    assert second not in caplog.text


def test_changes_are_logged_with_their_client(server, secret, caplog):
    with caplog.at_level(logging.DEBUG, "floeberg"):
        server.client(credential=f"etl:{secret}").load_table("db.t").append(pairs(4))
    assert "client 'etl': commit_table 'db.t': HTTP 200" in caplog.messages
    assert secret not in caplog.text


@pytest.fixture
def elsewhere(secret, warehouse, tmp_path):
    """Locations that the table `db.t` and new tables in `db` may not have."""
    (tmp_path / "outside").mkdir()
    for link in warehouse / "db/link", warehouse / "db/t/link":
        link.symlink_to(tmp_path / "outside")
    (warehouse / "db/t/dangling").symlink_to(tmp_path / "missing")
    paths = ["", "/db", "/db/.", "/db/..", "/private/t", "/private/new", "/db/t/../../private/t"]
    paths += ["/db/link", "/db/link/x", "/db/t/link/x", "/db/t/dangling", "/db_other/x", "/db//new"]
    local = [f"{warehouse}{path}" for path in paths]
    return [
        *local,
        *(f"file://{path}" for path in local),
        str(tmp_path),
        "db/t/x",
        "ftp://host/db/t",
    ]


def test_new_tables_and_views_stay_in_their_namespace(
    server, secret, elsewhere, warehouse, tmp_path
):
    before = files_under(tmp_path)
    for location in [*elsewhere, f"{warehouse}/db/t", f"{warehouse}/db/t/data"]:
        for given in {"location": location}, {"properties": {"write.metadata.path": location}}:
            body = {"name": "new", "schema": SCHEMA, "view-version": VERSION} | given
            for kind in "tables", "views":
                assert server.status(f"POST namespaces/db/{kind}", body, secret) == 403, given
    assert (
        server.status("POST namespaces/db/tables", {"name": "link", "schema": SCHEMA}, secret)
        == 403
    )
    assert files_under(tmp_path) == before
    body = {"name": "new", "schema": SCHEMA, "location": f"file:{warehouse}/db/chosen/"}
    assert server.status("POST namespaces/db/tables", body, secret) == 200


def test_a_commit_names_nothing_outside_the_table(server, secret, table, elsewhere):
    head = json.loads(table.current_snapshot().to_json()) | {"snapshot-id": 1, "sequence-number": 2}
    statistics = {"snapshot-id": table.current_snapshot().snapshot_id, "blob-metadata": []}
    statistics |= {"file-size-in-bytes": 1, "file-footer-size-in-bytes": 1}
    keys = "write.data.path", "write.metadata.path", _native.INDEX_LOCATION_PROPERTY
    for at in elsewhere:
        updates = [
            {"action": "set-location", "location": at},
            {"action": "add-snapshot", "snapshot": head | {"manifest-list": at}},
            {"action": "set-statistics", "statistics": statistics | {"statistics-path": at}},
            *({"action": "set-properties", "updates": {key: at}} for key in keys),
        ]
        for update in updates:
            assert server.change("db.t", update, token=secret).status_code == 403, update
    assert table.metadata_location == table.refresh().metadata_location


def test_manifests_outside_the_table_are_neither_read_nor_deleted(server, catalog, secret, table):
    private = catalog.load_table("private.t")
    own_list = Path(table.current_snapshot().manifest_list)
    own_list.write_bytes(Path(private.current_snapshot().manifest_list).read_bytes())
    private.scan().plan_files()  # The cache must not let the manifests through either.
    for line in (
        "POST namespaces/db/tables/t/plan",
        "DELETE namespaces/db/tables/t?purgeRequested=true",
    ):
        assert (
            "outside the table's folders"
            in server.ask(line, token=secret).json()["error"]["message"]
        )
    assert ids_of(private) == [9]


def test_a_linked_metadata_folder_is_not_written_through(server, secret, table, tmp_path):
    folder = f"{table.location()}/metadata"
    os.rename(folder, tmp_path / "moved")
    os.symlink(tmp_path / "moved", folder)
    update = {"action": "set-properties", "updates": {"a": "1"}}
    assert server.change("db.t", update, token=secret).status_code == 403


def test_only_what_lies_in_the_warehouse_is_registered(
    server, catalog, secret, table, grant, access, tmp_path
):
    foreign = fb.load_catalog(warehouse=tmp_path / "other").write("db.t", pairs(1))
    copied = Path(table.location(), "metadata", "foreign.metadata.json")
    copied.write_bytes(Path(foreign.metadata_location).read_bytes())

    def register(file, token):
        body = {"name": "again", "metadata-location": str(file)}
        return server.status("POST namespaces/db/register", body, token)

    root = grant("root", {"*": "admin"})
    assert register(table.metadata_location, grant("local", {"db": "admin"})) == 403
    assert [register(file, root) for file in (foreign.metadata_location, copied)] == [403, 403]
    server.serve(catalog, access=access, allowed_locations=[tmp_path / "other"])
    assert register(foreign.metadata_location, root) == 200


def test_a_folder_goes_to_one_table_and_only_if_it_is_empty(server, secret, warehouse, save):
    def create(name, folder, **more):
        body = {"name": name, "schema": SCHEMA, "location": f"{warehouse}/db/{folder}", **more}
        return server.status("POST namespaces/db/tables", body, secret)

    save("someone else's", "lake/db/landing/rows.parquet")
    assert create("landing", "landing") == 403
    assert race(lambda number: create(f"n{number}", "shared"), 4).count(200) <= 1
    assert [create(name, "held", **{"stage-create": True}) for name in "aab"] == [200, 200, 403]
    assert_tidy(server.client(token=secret).write("db.staged", pairs(1)))


def test_a_moved_table_keeps_no_hold_on_its_old_folder(server, secret, table, grant, warehouse):
    move, root = (
        {"action": "set-location", "location": f"{warehouse}/db/new"},
        grant("root", {"*": "admin"}),
    )
    assert server.change("db.t", move, token=secret).status_code == 403
    table.set_properties({"write.data.path": table.location()})
    assert server.change("db.t", move, token=root).status_code == 403
    removal = {"action": "remove-properties", "removals": ["write.data.path"]}
    assert server.change("db.t", move, removal, token=root).status_code == 200
