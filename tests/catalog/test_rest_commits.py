"""Commits to Iceberg Java's REST server, through a proxy that injects faults."""

import pickle
import random
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

import floeberg as fb
from floeberg.catalog.portable import PortableFiles
from floeberg.storage import open_storage
from tests.servers.cloud import BUCKET, KEYS, REGION
from tests.servers.proxy import (
    ALWAYS,
    HttpProxy,
    after_server,
    answer,
    cut_body,
    edit_json,
    hang_up,
    lose_reply,
    stall,
)
from tests.support.racing import QUICK_RETRIES, ids, race, rows, unique

pytestmark = pytest.mark.servers

COMMIT = "POST .*/tables/events$"
LOAD = "GET .*/tables/events$"
APPLIED = {
    "lost reply": lose_reply,
    "cut reply": cut_body,
    "late reply": after_server(stall(4)),
    "garbled reply": after_server(answer(200, b"<html>")),
    "500": after_server(answer(500)),
    "502": after_server(answer(502)),
    "504": after_server(answer(504)),
    "503, then a conflict with itself": after_server(answer(503, Retry_After="0")),
}
FEW_RETRIES = {**QUICK_RETRIES, "commit.retry.num-retries": 2}
RESENT = {"429": answer(429), "503": answer(503, Retry_After="0"), "409": answer(409)}


@pytest.fixture
def kind():
    return "rest"


@pytest.fixture
def proxy(rest_uri):
    with HttpProxy(rest_uri) as running:
        yield running


@pytest.fixture
def table(backend, catalog, proxy, name):
    catalog.write(name, rows(1), properties=QUICK_RETRIES)
    return backend.open(uri=proxy.url, **{"rest.client.socket-timeout-ms": 3000}).load_table(name)


def data_files(table):
    return len([*Path(table.metadata.location.removeprefix("file://")).rglob("*.parquet")])


@pytest.mark.parametrize(
    ("settings", "waits"),
    [({"max-wait-ms": 1500}, [1, 1.5, 1.5]), ({"total-timeout-ms": 0}, [])],
)
def test_the_checks_of_an_outcome_obey_their_limits(table, proxy, settings, waits, monkeypatch):
    settings = {"min-wait-ms": 1000, **settings}
    table.set_properties({f"commit.status-check.{key}": value for key, value in settings.items()})
    proxy.on(COMMIT, answer(500))
    monkeypatch.setattr(time, "sleep", (slept := []).append)
    with pytest.raises(fb.CommitStateUnknownError):
        table.append(rows(2))
    assert slept == waits


@pytest.mark.parametrize("fault", APPLIED | RESENT)
def test_a_commit_lands_once(catalog, proxy, table, name, fault):
    proxy.on(COMMIT, (APPLIED | RESENT)[fault])
    table.append(rows(2))
    assert ids(table) == ids(catalog.load_table(name)) == [1, 2]


@pytest.mark.parametrize("fault", [hang_up, answer(500)])
def test_a_commit_in_doubt_is_not_repeated_and_keeps_its_files(catalog, proxy, table, name, fault):
    proxy.on(COMMIT, fault)
    with pytest.raises(fb.CommitStateUnknownError):
        table.append(rows(2))
    [commit] = proxy.seen(COMMIT)
    assert ids(catalog.load_table(name)) == [1]
    assert proxy._forward(commit).status == 200
    assert ids(catalog.load_table(name)) == [1, 2]


@pytest.mark.parametrize("is_old", [False, True])
def test_a_commit_to_another_branch_only_delays_ours(catalog, proxy, table, name, is_old):
    with table.manage_snapshots() as refs:
        refs.create_branch(table.current_snapshot().snapshot_id, "audit")
    why = "Cannot add snapshot with sequence number 2 older than last sequence number 2"
    old_server = answer(400, {"error": {"message": why, "type": "ValidationException"}})

    def overtaken(request, forward):
        catalog.load_table(name).append(rows(9), branch="audit")
        return old_server(request, forward) if is_old else forward(request)

    proxy.on(COMMIT, overtaken)
    table.append(rows(2))
    assert (ids(table), table.scan(ref="audit").count()) == ([1, 2], 2)


@pytest.mark.parametrize("key", [None, "load"])
@pytest.mark.parametrize("loads_before", [0, 1, 2])
def test_a_second_copy_lands_after_the_first_was_refused(catalog, proxy, table, key, loads_before):
    def refuse_and_deliver_later(commit, forward):
        proxy.on(LOAD, lambda load, forward: forward(load), loads_before)
        proxy.on(f"{LOAD}|{COMMIT}", lambda later, forward: forward(commit) and forward(later))
        return answer(409)(commit, forward)

    proxy.on(COMMIT, refuse_and_deliver_later)
    table.append(rows(2), idempotency_key=key)
    fresh = catalog.load_table(table.name())
    assert (ids(fresh), fresh.maintenance.verify().ok) == ([1, 2], True)


def test_a_refusal_that_the_table_does_not_explain_stays_in_doubt(catalog, proxy, table):
    table.set_properties({"commit.retry.num-retries": 1})
    proxy.on(COMMIT, answer(409), ALWAYS)
    with pytest.raises(fb.CommitStateUnknownError, match="409"):
        table.append(rows(2))
    assert proxy._forward(proxy.seen(COMMIT)[-1]).status == 200
    assert ids(catalog.load_table(table.name())) == [1, 2]


@pytest.mark.parametrize("status", [400, 422, 429])
def test_any_refusal_keeps_the_files_that_a_second_copy_needs(catalog, proxy, table, name, status):
    proxy.on(COMMIT, answer(status, Retry_After="0"), ALWAYS)
    with pytest.raises(fb.CatalogError, match=str(status)):
        table.append(rows(2))
    assert proxy._forward(proxy.seen(COMMIT)[-1]).status == 200
    assert ids(catalog.load_table(name)) == [1, 2]


def test_a_change_without_a_snapshot_is_found_under_later_commits(catalog, proxy, table, name):
    def lands_before_its_twin(request, forward):
        forward(request)
        other = catalog.load_table(name)
        other.update_schema().add_column("later", "int").commit()
        other.append(rows(9))
        return forward(request)

    first = table.current_snapshot().snapshot_id
    table.append(rows(2))
    proxy.on(COMMIT, lands_before_its_twin)
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    assert ids(catalog.load_table(name)) == [1, 9]

    table.refresh().update_schema().delete_column("later").commit()
    proxy.on(COMMIT, lands_before_its_twin)
    table.update_schema().add_column("n", "int").commit()
    assert [field.name for field in table.schema().fields][-2:] == ["n", "later"]


def just_before_the_commit(proxy, action):
    def act(request, forward):
        action()
        return forward(request)

    proxy.on(COMMIT, act)


@pytest.mark.parametrize("expires", [False, True])
def test_a_cherry_pick_needs_its_snapshot_until_the_end(catalog, proxy, table, name, expires):
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "audit").commit()
    table.append(rows(2), branch="audit")
    picked = table.snapshot_by_name("audit").snapshot_id
    table.manage_snapshots().remove_branch("audit").commit()
    table.append(rows(3))
    pick = table.manage_snapshots().cherrypick(picked).commit
    if expires:
        upkeep = catalog.load_table(name).maintenance
        just_before_the_commit(proxy, lambda: upkeep.expire_snapshots(older_than=timedelta(0)))
    with pytest.raises(fb.CommitConflictError) if expires else nullcontext():
        pick()
    assert ids(table.refresh()) == ([1, 3] if expires else [1, 2, 3])
    assert [*table.refs()] == ["main"]


def test_a_column_dropped_at_the_last_moment_is_a_conflict(catalog, proxy, table, name):
    table.update_schema().add_column("n", "int").commit()
    drop = catalog.load_table(name).update_schema().delete_column("n")
    just_before_the_commit(proxy, drop.commit)
    with pytest.raises(fb.CommitConflictError, match="'n' was dropped"):
        table.overwrite(rows(2), "n is null")
    assert ids(table.refresh()) == [1]


def test_a_refused_first_write_is_unknown_while_its_copy_can_land(backend, proxy, name):
    proxy.on(COMMIT, answer(409), ALWAYS)
    with pytest.raises(fb.CommitStateUnknownError):
        backend.open(uri=proxy.url).write(name, rows(1), properties=FEW_RETRIES)


def test_a_first_write_that_is_refused_once_lands_once(backend, proxy, name):
    proxy.on(COMMIT, answer(409))
    table = backend.open(uri=proxy.url).write(name, rows(1))
    assert (ids(table), len(table.snapshots()), data_files(table)) == ([1], 1, 1)


def test_a_table_without_a_metadata_location_is_only_read(backend, proxy, table, name):
    proxy.on(LOAD, edit_json(lambda reply: reply.pop("metadata-location")), ALWAYS)
    table = backend.open(uri=proxy.url).load_table(name)
    with pytest.raises(fb.UnsupportedError, match="no metadata-location"):
        table.append(rows(2))
    assert ids(table) == [1]


def test_a_refused_commit_removes_its_files(proxy, table):
    proxy.on(COMMIT, answer(403, {"error": {"message": "read only", "type": "Forbidden"}}))
    with pytest.raises(fb.CatalogError, match="HTTP 403 Forbidden: read only"):
        table.append(rows(2))
    assert data_files(table) == 1


def test_a_read_only_catalog_refuses_before_a_file_is_written(backend, proxy, table, name):
    def only_reads(config):
        config["endpoints"] = [e for e in config["endpoints"] if e.startswith("GET")]

    proxy.on("config", edit_json(only_reads))
    with pytest.raises(fb.UnsupportedError, match="does not offer POST"):
        backend.open(uri=proxy.url).load_table(name).append(rows(2))
    assert data_files(table) == 1


def test_a_first_write_survives_a_lost_reply(backend, catalog, proxy, name):
    proxy.on(COMMIT, lose_reply)
    backend.open(uri=proxy.url).write(name, rows(1))
    assert ids(catalog.load_table(name)) == [1]
    assert proxy.seen(COMMIT)[0].json()["requirements"] == [{"type": "assert-create"}]


def test_a_server_that_cannot_stage_still_takes_a_first_write(backend, catalog, proxy, name):
    refusal = {"error": {"message": "stage-create is not supported", "type": "bad_request"}}
    proxy.on("POST .*/tables$", answer(400, refusal))
    backend.open(uri=proxy.url).write(name, rows(1))
    assert ids(catalog.load_table(name)) == [1]


def test_a_token_that_expires_during_a_commit_is_renewed(backend, proxy, table, name):
    for token in ("old", "new"):
        proxy.on("oauth/tokens", answer(200, {"access_token": token}))
    table = backend.open(uri=proxy.url, credential="me:secret").load_table(name)
    proxy.on(COMMIT, answer(419))
    table.append(rows(2))
    assert [r.headers["authorization"] for r in proxy.seen(COMMIT)] == ["Bearer old", "Bearer new"]
    assert ids(table) == [1, 2]


def test_a_tables_own_token_is_used_and_renewed(backend, proxy, table, name):
    def hand_out(reply):
        reply["config"] = {"token": "second" if proxy.seen(COMMIT) else "first"}

    proxy.on(LOAD, edit_json(hand_out), ALWAYS)
    table = backend.open(uri=proxy.url, token="catalog").load_table(name)
    proxy.on(COMMIT, answer(401))
    table.append(rows(2))
    sent = [r.headers["authorization"] for r in proxy.seen(COMMIT)]
    assert sent == ["Bearer first", "Bearer second"]


def test_racing_writers_lose_and_double_nothing_among_random_faults(backend, catalog, proxy, table):
    chance = random.Random(6)
    faults = [lose_reply, cut_body, hang_up, answer(502), after_server(answer(500))]
    faults += [*RESENT.values(), APPLIED["503, then a conflict with itself"]]

    def sometimes(request, forward):
        faulty = chance.random() < 0.3 and (fault := chance.choice(faults))
        usable = faulty and not (request.method == "GET" and fault is RESENT["409"])
        return fault(request, forward) if usable else forward(request)

    name, confirmed = table.name(), [1]
    settings = {"uri": proxy.url, "rest.client.max-retries": 10}
    tables = [backend.open(**settings).load_table(name) for _ in range(3)]
    proxy.on("/tables/", sometimes, ALWAYS)

    def write(writer):
        for number in range(10 * writer + 10, 10 * writer + 16):
            with suppress(fb.CommitStateUnknownError):
                tables[writer].append(rows(number))
                confirmed.append(number)

    race(write, 3)
    found = ids(catalog.load_table(name))
    assert len(found) == len(set(found))
    assert set(confirmed) <= set(found)
    assert len(confirmed) > 6


class TestVendedCredentials:
    """The metadata lies on local disk, where the server can write it, and the rows in S3."""

    @pytest.fixture(autouse=True)
    def lake(self, s3, backend, name):
        self.folder = f"s3://{BUCKET}/{unique('vended')}"
        writer = backend.open(**s3.properties())
        writer.write(name, rows(1), properties={"write.data.path": self.folder})
        with HttpProxy(s3.endpoint) as self.store:
            yield

    def keys(self, key, seconds=3600):
        return {
            "s3.access-key-id": key,
            "s3.secret-access-key": KEYS[key],
            "s3.session-token-expires-at-ms": str(int((time.time() + seconds) * 1000)),
        }

    def vend(self, general, **by_prefix):
        config = {"s3.endpoint": self.store.url, "s3.region": REGION, **general}
        credentials = [{"prefix": prefix, "config": keys} for prefix, keys in by_prefix.items()]
        return edit_json(lambda r: r.update({"config": config, "storage-credentials": credentials}))

    def signers(self, method):
        headers = [request.headers["authorization"] for request in self.store.seen(f"^{method} ")]
        return [header.split("Credential=")[1].split("/")[0] for header in headers]

    def test_the_longest_prefix_beats_the_config_and_our_own_keys(self, backend, proxy, s3, name):
        grants = {"s3": self.keys("reader"), self.folder: self.keys("first")}
        proxy.on(LOAD, self.vend(self.keys("reader"), **grants), ALWAYS)
        own = s3.properties("reader") | {"s3.session-token": "ours"}
        table = backend.open(uri=proxy.url, token="catalog-token", **own).load_table(name)
        table.append(rows(2))
        assert ids(table) == [1, 2]
        assert set(self.signers("PUT") + self.signers("GET")) == {"first"}
        assert "catalog-token" not in str([request.headers for request in self.store.requests])

    def test_another_process_gets_them_without_our_own(self, backend, proxy, s3, name):
        proxy.on(LOAD, self.vend(self.keys("first")), ALWAYS)
        own = s3.properties("reader") | {"s3.session-token": "ours"}
        table = backend.open(uri=proxy.url, token="catalog-token", **own).load_table(name)
        [task] = table.scan().plan_files()
        sent = pickle.dumps(PortableFiles(table._state))
        assert pickle.loads(sent).storage.exists(task.file.file_path)
        assert self.signers("HEAD") == ["first"]
        assert not any(secret in sent for secret in (b"catalog-token", KEYS["reader"].encode()))

    @pytest.mark.parametrize("has_endpoint", [True, False])
    def test_they_are_renewed_before_they_expire(self, backend, proxy, name, has_endpoint):
        endpoint = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials"

        def advertise(config):
            config["endpoints"] = [e for e in config["endpoints"] if e != endpoint]
            config["endpoints"] += [endpoint] * has_endpoint

        proxy.on("config", edit_json(advertise))
        catalog = backend.open(uri=proxy.url)
        renewed = [{"prefix": self.folder, "config": self.keys("second")}]
        proxy.on("/credentials", answer(200, {"storage-credentials": renewed}))
        proxy.on(LOAD, self.vend({}, **{self.folder: self.keys("first", seconds=3)}))
        proxy.on(LOAD, self.vend(self.keys("second")), ALWAYS)
        table = catalog.load_table(name)
        time.sleep(1.6)
        assert ids(table) == [1]
        assert set(self.signers("GET")) == {"second"}
        assert len(proxy.seen("/credentials")) == has_endpoint

    def test_keys_in_the_config_keep_their_reach_when_renewed(self, backend, proxy, name):
        """Polaris's one prefix is the table's location, which need not hold its data."""
        endpoint = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials"
        proxy.on("config", edit_json(lambda config: config["endpoints"].append(endpoint)))
        narrow = {f"s3://{BUCKET}/elsewhere": self.keys("reader")}
        renewed = [{"prefix": prefix, "config": keys} for prefix, keys in narrow.items()]
        proxy.on("/credentials", answer(200, {"storage-credentials": renewed}), ALWAYS)
        proxy.on(LOAD, self.vend(self.keys("first", seconds=0), **narrow))
        proxy.on(LOAD, self.vend(self.keys("second"), **narrow), ALWAYS)
        table = backend.open(uri=proxy.url).load_table(name)
        time.sleep(0.3)
        assert ids(table) == [1]
        assert set(self.signers("GET")) == {"second"}

    def test_they_are_renewed_when_the_store_refuses_them(self, backend, proxy, name):
        proxy.on("config", answer(200, {}))
        proxy.on(LOAD, self.vend(self.keys("first")))
        proxy.on(LOAD, self.vend(self.keys("second")), ALWAYS)
        table = backend.open(uri=proxy.url).load_table(name)
        self.store.on("GET", answer(400, b"<Error><Code>ExpiredToken</Code></Error>"))
        assert ids(table) == [1]
        assert self.signers("GET") == ["first", "second"]

    def test_new_keys_do_not_empty_the_manifest_cache(self, backend, proxy, s3, name):
        writer = backend.open(**s3.properties())
        table = writer.load_table(name)
        [manifest_list] = Path(table.location().removeprefix("file://")).rglob("snap-*.avro")
        moved = f"{self.folder}/list.avro"
        open_storage(s3.properties()).write(moved, manifest_list.read_bytes())

        def load_with(key):
            def relinked(request, forward):
                reply = self.vend(self.keys(key))(request, forward)
                recorded = table.current_snapshot().manifest_list.encode()
                return replace(reply, body=reply.body.replace(recorded, moved.encode()))

            proxy.on(LOAD, relinked)
            return catalog.load_table(name)

        catalog = backend.open(uri=proxy.url)
        assert [len(load_with(key).scan().plan_files()) for key in ("first", "second")] == [1, 1]
        assert self.signers("GET") == ["first"]
