"""The habits of hosted catalogs that the contract alone would not show."""

from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from floeberg.commit import journal
from tests.servers.proxy import HttpProxy, answer, edit_json
from tests.support.racing import QUICK_RETRIES, ids, race, rows

pytestmark = pytest.mark.servers
NESSIE = pytest.mark.parametrize("kind", ["nessie", "real-nessie"])
COMMIT = "POST .*/tables/events$"


def on(*kinds):
    return pytest.mark.parametrize("kind", kinds)


@on("lakekeeper")
def test_a_refused_property_is_no_conflict_and_no_taken_name(catalog, service, name):
    refused = {"write.data.path": "/elsewhere"}
    with pytest.raises(fb.CatalogError, match="unsupported property") as caught:
        catalog.write(name, rows(1), properties=refused)
    assert caught.type is fb.CatalogError
    table = catalog.write(name, rows(1))
    service.requests.clear()
    with pytest.raises(fb.CatalogError, match=r"does not accept.*unsupported property") as caught:
        table.set_properties(refused)
    assert "another writer" not in str(caught.value)
    assert len(service.seen(COMMIT)) == 4


@on("rest")
def test_a_staged_table_that_is_refused_at_its_commit(backend, rest_uri, name):
    with HttpProxy(rest_uri) as proxy:
        proxy.on(COMMIT, answer(409, {"error": {"message": "not here", "code": 409}}), 4)
        with pytest.raises(fb.CatalogError, match=r"does not accept.*not here"):
            backend.open(uri=proxy.url).write(name, rows(1))
        proxy.on(COMMIT, answer(409), 3)
        assert ids(backend.open(uri=proxy.url).write(name, rows(1))) == [1]


@on("rest")
def test_a_refusal_ends_the_retries_on_a_busy_table(backend, catalog, rest_uri, name):
    other = catalog.write(name, rows(1), properties={"commit.retry.max-wait-ms": 1})

    def refuse(request, forward):
        other.append(rows(2))
        return answer(409, {"error": {"message": "forbidden", "code": 409}})(request, forward)

    with HttpProxy(rest_uri) as proxy:
        proxy.on(COMMIT, refuse, 99)
        with pytest.raises(fb.CatalogError, match=r"does not accept.*forbidden"):
            backend.open(uri=proxy.url).load_table(name).set_properties(a="b")


@on("rest")
def test_a_forbidden_purge_is_not_done_by_the_client(backend, catalog, rest_uri, name):
    catalog.write(name, rows(1))
    with HttpProxy(rest_uri) as proxy:
        proxy.on("=true", answer(400, {"error": {"message": "No purge is allowed", "code": 400}}))
        with pytest.raises(fb.CatalogError, match="No purge"):
            backend.open(uri=proxy.url).purge_table(name)
    assert ids(catalog.load_table(name)) == [1]


@on("databricks")
def test_only_the_users_properties_are_sent(catalog, service, name):
    catalog.write(name, rows(1), properties={"team": "a"})
    assert [each.json()["properties"] for each in service.seen("POST .*/tables$")] == [
        {"team": "a"}
    ]


@on("s3tables")
def test_a_drop_never_turns_into_a_purge(catalog, service, name):
    catalog.write(name, rows(1))
    for drop in (catalog.drop_table, lambda name: catalog.execute(f"DROP TABLE {name}")):
        with pytest.raises(fb.UnsupportedError, match="purge it"):
            drop(name)
    assert ids(catalog.load_table(name)) == [1]
    assert not service.seen("purgeRequested=true")


@on("s3tables")
def test_a_table_is_purged_although_its_folder_cannot_be_listed(backend, s3, name):
    backend.open().create_table(name, {"id": "long"})
    with HttpProxy(s3.endpoint) as store, HttpProxy(backend.properties["uri"]) as front:
        store.on("list-type", answer(405), 99)
        moved = edit_json(lambda reply: reply["metadata"].update(location=f"s3://lake/{name}"))
        front.on("GET .*/events$", moved, 99)
        front.on("purgeRequested=true", answer(204))
        catalog = backend.open(uri=front.url, **s3.properties(endpoint=store.url))
        assert catalog.purge_table(name).deleted_files == 0
        assert store.seen("list-type")
        assert (len(front.seen("^DELETE")), store.seen("^(DELETE|POST)")) == (1, [])


@on("rest")
def test_a_purge_keeps_added_files_which_the_server_would_delete(catalog, name, tmp_path):
    pq.write_table(rows(2), added := tmp_path / "added.parquet")
    table = catalog.write(name, rows(1))
    table.add_files(added)
    catalog.purge_table(name)
    assert added.exists()
    assert not [*Path(table.location().removeprefix("file://")).rglob("*.parquet")]


@on("glue-rest", "s3tables")
def test_bare_names_are_found_in_a_flat_catalog(catalog, namespace, monkeypatch):
    # The other tests leave more namespaces in this catalog than are normally searched.
    monkeypatch.setattr("floeberg.sql.names._MAX_NAMESPACES", 10_000)
    catalog.write(f"{namespace}.of_{namespace}", rows(1))
    assert catalog.sql(f"SELECT id FROM of_{namespace}") == rows(1)


@on("glue-rest")
def test_the_location_comes_from_the_namespace(backend, catalog, tmp_path):
    catalog.create_namespace(name := tmp_path.name, {"location": str(tmp_path)})
    first = catalog.write(f"{name}.t", rows(1)).location()
    catalog.drop_table(f"{name}.t")
    second = catalog.write(f"{name}.t", rows(1)).location()
    assert Path(first).parent == Path(second).parent == tmp_path
    assert first != second
    with HttpProxy(backend.properties["uri"]) as front:
        front.on(f"GET .*/namespaces/{name}$", answer(200, {"properties": {}}), 9)
        with pytest.raises(fb.InvalidArgumentError, match="property location of namespace"):
            backend.open(uri=front.url).write(f"{name}.other", rows(1))


@on("polaris")
def test_the_error_names_the_scope_that_polaris_wants(backend):
    with pytest.raises(fb.CatalogError, match=r"invalid_scope.*PRINCIPAL_ROLE:ALL"):
        backend.open(scope=None)


@NESSIE
class TestHiddenHistory:
    @pytest.fixture
    def table(self, catalog, name):
        table = catalog.write(name, {"id": [1, 2], "n": [0, 0]}, properties=QUICK_RETRIES)
        assert not table._state.has_history
        return table

    def test_appends_are_not_taken_for_a_rollback(self, catalog, name, table):
        with table.transaction() as change:
            change.delete("id = 1")
            for number in (3, 4):
                catalog.write(name, rows(number))
        assert ids(table) == [2, 3, 4]
        assert table.current_snapshot().parent_snapshot_id is None

    @pytest.mark.parametrize("is_empty", [False, True])
    def test_a_row_in_a_hidden_snapshot_is_a_conflict(self, catalog, name, table, is_empty):
        table = catalog.create_table(name := f"{name}_2", table.schema()) if is_empty else table
        change = table.transaction()
        change.upsert({"id": [3], "n": [1]}, "id")
        for number in (3, 4):
            catalog.write(name, rows(number))
        with pytest.raises(fb.CommitConflictError, match="added rows"):
            change.commit_transaction()

    def test_racing_updates_all_count(self, backend, name, table):
        tables = [backend.open().load_table(name) for _ in range(4)]
        race(lambda n: [tables[n].update({"n": pc.field("n") + 1}) for _ in range(3)], 4)
        assert table.refresh().scan().to_arrow()["n"].to_pylist() == [12, 12]

    @pytest.mark.parametrize("is_applied", [True, False])
    def test_a_refused_commit_is_looked_for_behind_another_engines(
        self, backend, catalog, name, table, is_applied, monkeypatch
    ):
        send, other = catalog._backend.commit, self.other_engine(backend, name, monkeypatch)

        def first_try(request):
            del catalog._backend.commit
            if is_applied:
                send(request)
            other(rows(4))
            other(rows(5))
            return send(request)

        catalog._backend.commit = first_try
        table.append(rows(3))
        assert ids(table) == [1, 2, 3, 4, 5]

    def test_keys_checkpoints_and_written_files_are_remembered(
        self, backend, name, table, monkeypatch
    ):
        files, old = table.file_writer().write(rows(3)), dict(table.properties)
        table.append_files(files)
        table.append(rows(4), idempotency_key="four")
        table.apply_changes(rows(5), "id", checkpoint={"source": 7})
        table.set_properties({key: old[key] for key in old if key.startswith("floeberg.")})
        table.maintenance.compact()
        table.delete()
        self.other_engine(backend, name, monkeypatch)(rows(6))
        table.refresh().append(rows(4), idempotency_key="four")
        table.apply_changes(rows(5), "id", checkpoint={"source": 7})
        table.append_files(files)
        assert ids(table.refresh()) == [6]

    def test_a_stream_sees_the_rows_of_hidden_snapshots(self, catalog, name, table):
        with table.stream("id", commit_every=None) as stream:
            stream.write({"id": [1], "n": [1]})
            stream.flush()
            for number in (3, 4):
                catalog.write(name, rows(number))
            stream.write({"id": [3], "n": [1]})
        assert ids(table) == [1, 2, 3, 4]
        assert table.scan("n = 1").count() == 2

    def test_an_incremental_read_is_refused(self, table):
        table.append(rows(3))
        with pytest.raises(fb.UnsupportedError, match="only its current snapshot"):
            table.incremental_append_scan().to_arrow()

    def test_rows_for_another_branch_never_reach_main(self, table):
        change = table.transaction()
        change.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "b").commit()
        change.append(rows(3), branch="b")
        with pytest.raises(fb.UnsupportedError, match="no branch but main"):
            change.commit_transaction()
        assert ids(table.refresh()) == [1, 2]

    @staticmethod
    def other_engine(backend, name, monkeypatch):
        """A function that appends without any of floeberg's records."""

        def append(new):
            with monkeypatch.context() as patch:
                patch.setattr("floeberg.commit.pending.journal_updates", lambda *_: [])
                patch.setattr("floeberg.commit.pending.property_updates", lambda *_: [])
                patch.setattr("floeberg.commit.snapshot.summary_entries", lambda *_: {})
                backend.open().load_table(name).append(new)

        return append


@on("nessie")
def test_a_commit_that_has_left_the_journal_is_in_doubt(backend, catalog, name, monkeypatch):
    monkeypatch.setitem(journal._LENGTHS, journal._COMMITS, 2)
    table, send = catalog.write(name, rows(1)), catalog._backend.commit

    def first_try(request):
        send(request)
        for number in (3, 4):
            backend.open().write(name, rows(number))
        backend.open().load_table(name).maintenance.rewrite_manifests()
        return send(request)

    monkeypatch.setattr(catalog._backend, "commit", first_try)
    with pytest.raises(fb.CommitStateUnknownError):
        table.append(rows(2))
    assert ids(table.refresh()) == [1, 2, 3, 4]


@on("real-nessie")
def test_files_are_placed_by_hash_at_the_root_of_nessies_warehouse(backend, name, s3):
    """This release of Nessie is older than that layout, and does not sign for it."""
    table = backend.open(**s3.properties()).write(
        name, rows(1), properties={"write.object-storage.enabled": True}
    )
    [task] = table.scan().plan_files()
    assert not task.file.file_path.startswith(table.location())
    table.append(rows(2))
    assert ids(backend.open(**s3.properties()).load_table(name)) == [1, 2]
