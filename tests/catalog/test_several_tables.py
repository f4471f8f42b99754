"""Commits to several tables at once, on each catalog."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

import floeberg as fb
from floeberg.commit import PendingTransaction, WriteSettings
from floeberg.operations.append import Append
from floeberg.operations.writing import Input
from floeberg.spec.create import define_table
from tests.servers.proxy import HttpProxy, after_server, answer, edit_json, hang_up, lose_reply
from tests.servers.services import SERVICES
from tests.support.racing import QUICK_RETRIES, ids, race, rows

SERVERS = pytest.mark.servers
COMMIT = "POST .*/transactions/commit$"


def on(*kinds):
    local = ("sqlite", "sqlalchemy")
    params = [each if each in local else pytest.param(each, marks=SERVERS) for each in kinds]
    return pytest.mark.parametrize("kind", params)


def everywhere(test):
    kinds = on("sqlite", "sqlalchemy", "postgres", "rest", "served", *SERVICES)
    return kinds(pytest.mark.needs("transactions")(test))


@pytest.fixture
def names(catalog, namespace):
    both = f"{namespace}.a", f"{namespace}.b"
    for name in both:
        catalog.write(name, rows(1), properties=QUICK_RETRIES)
    return both


def contents(catalog, names):
    return [ids(catalog.load_table(name)) for name in names]


def files(catalog, names, pattern="*"):
    folders = (catalog.load_table(n).metadata.location.removeprefix("file://") for n in names)
    return {file for folder in folders for file in Path(folder).rglob(pattern) if file.is_file()}


def appending(catalog, names, *numbers, **options):
    tx = catalog.transaction()
    for name in names:
        tx.table(name).append(rows(*numbers), **options)
    return tx


def just_before_sending(monkeypatch, catalog, action):
    def late(requests):
        monkeypatch.undo()
        action()
        catalog._backend.commit_together(requests)

    monkeypatch.setattr(catalog._backend, "commit_together", late)


@everywhere
def test_the_changes_appear_together(backend, catalog, names):
    a, b = names
    with catalog.transaction() as tx:
        tx.table(a).append(rows(2))
        tx.table(b).overwrite(tx.table(tuple(a.split("."))).scan("id > 1").to_arrow())
        tx.table(b).update_schema().add_column("note", "string").commit()
        assert contents(catalog, names) == [[1], [1]]
    assert contents(catalog, names) == contents(backend.pyiceberg(), names) == [[1, 2], [2]]
    assert catalog.load_table(b).schema().find_field("note")
    with pytest.raises(fb.InvalidArgumentError, match="has ended"):
        tx.table(a)


@on("sqlite")
def test_an_error_in_the_block_leaves_nothing(catalog, names):
    before = files(catalog, names)
    with pytest.raises(fb.NoSuchTableError), appending(catalog, names, 2) as tx:
        tx.table(f"{names[0]}_missing")
    assert (contents(catalog, names), files(catalog, names)) == ([[1], [1]], before)


@everywhere
@pytest.mark.parametrize("moved", [0, 1])
def test_a_lost_race_is_retried_and_tidied(catalog, names, moved, monkeypatch):
    tx = appending(catalog, names, 2)
    just_before_sending(monkeypatch, catalog, lambda: catalog.write(names[moved], rows(3)))
    tx.commit_transaction()
    assert contents(catalog, names) == [[1, 2, 3] if n == moved else [1, 2] for n in (0, 1)]
    assert len(files(catalog, names, "snap-*")) == len(files(catalog, names, "*.json")) == 5


@everywhere
@pytest.mark.parametrize("matches", [True, False])
def test_a_conflict_on_one_table_changes_none(catalog, names, matches, monkeypatch):
    """A delete that matches no row changes nothing, but the commit still depends on it."""
    a, b = names
    tx = catalog.transaction()
    tx.table(a).append(rows(2))
    tx.table(b).delete("id = 7 or id = 1" if matches else "id = 7")
    just_before_sending(monkeypatch, catalog, lambda: catalog.write(b, rows(7)))
    with pytest.raises(fb.CommitConflictError, match=b):
        tx.commit_transaction()
    assert contents(catalog, names) == [[1], [1, 7]]


@everywhere
def test_a_table_that_does_not_change_gets_no_new_version(catalog, names):
    a, b = names
    before = catalog.load_table(b).metadata_location
    with appending(catalog, [a], 2) as tx:
        tx.table(b).delete("id = 7")
    assert contents(catalog, names) == [[1, 2], [1]]
    assert catalog.load_table(b).metadata_location == before


@on("sqlite")
def test_a_table_that_is_only_read_stays_as_it_was_and_never_conflicts(catalog, names):
    a, b = names
    with appending(catalog, [a], 2) as tx:
        assert ids(tx.table(b)) == [1]
        catalog.write(b, rows(3))
        assert ids(tx.table(b)) == [1]
        catalog.drop_table(b)
    assert ids(catalog.load_table(a)) == [1, 2]


@everywhere
def test_a_dropped_table_fails_the_commit(catalog, names, monkeypatch):
    tx = appending(catalog, names, 2)
    just_before_sending(monkeypatch, catalog, lambda: catalog.drop_table(names[1]))
    with pytest.raises(fb.NoSuchTableError):
        tx.commit_transaction()
    assert ids(catalog.load_table(names[0])) == [1]


@on("sqlite")
def test_a_table_has_one_name_in_a_transaction(catalog, names):
    a, alias = names[0], names[0].replace(".a", ".A")
    catalog.register_table(alias, catalog.load_table(a).metadata_location)
    with appending(catalog, [a], 2) as tx, pytest.raises(fb.InvalidArgumentError, match="same"):
        tx.table(alias)
    assert contents(catalog, [a, alias]) == [[1, 2], [1]]


@on("sqlite")
@pytest.mark.parametrize("end", ["commit_transaction", "abort", "__enter__"])
def test_one_table_cannot_end_alone(catalog, names, end):
    with appending(catalog, names, 2) as tx, pytest.raises(fb.InvalidArgumentError, match="part"):
        getattr(tx.table(names[0]), end)()
    assert contents(catalog, names) == [[1, 2], [1, 2]]


@on("sqlite", "rest")
def test_idempotency_keys_make_a_repeat_do_nothing(catalog, names, monkeypatch):
    first, racing = (appending(catalog, names, 2, idempotency_key="k") for _ in range(2))
    load = catalog._backend.load

    def commit_between_two_loads(*arguments):
        monkeypatch.undo()
        loaded = load(*arguments)
        first.commit_transaction()
        return loaded

    monkeypatch.setattr(catalog._backend, "load", commit_between_two_loads)
    racing.commit_transaction()
    appending(catalog, names, 2, idempotency_key="k").commit_transaction()
    assert contents(catalog, names) == [[1, 2], [1, 2]]
    assert len(files(catalog, names, "*.parquet")) == 4


@on("sqlite")
def test_a_key_that_covers_one_table_is_a_conflict(catalog, names):
    tx = appending(catalog, names, 2, idempotency_key="k")
    catalog.write(names[0], rows(2), idempotency_key="k")
    with pytest.raises(fb.CommitConflictError, match="only a part"):
        tx.commit_transaction()
    assert contents(catalog, names) == [[1, 2], [1]]


@on("sqlite")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_neither_commit_nor_delete(catalog, names):
    tx = appending(catalog, names, 2)
    if not (child := os.fork()):
        try:
            tx.commit_transaction()
        except fb.InvalidArgumentError:
            tx.abort()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    tx.commit_transaction()
    assert contents(catalog, names) == [[1, 2], [1, 2]]


@on("sqlite", "postgres")
def test_writers_that_name_the_tables_in_opposite_orders_all_succeed(backend, catalog, names):
    def write(writer):
        mine = backend.open()
        for number in range(10 * writer + 10, 10 * writer + 13):
            appending(mine, names[:: 1 if writer % 2 else -1], number).commit_transaction()

    race(write, 4)
    expected = [1, *(10 * writer + n for writer in range(1, 5) for n in range(3))]
    assert contents(catalog, names) == [expected, expected]


def creating(catalog, names, new):
    tx = PendingTransaction(catalog._backend)
    append = Append(Input(rows(2), {}), WriteSettings())
    tx.table(tuple(names[0].split("."))).stage(append.stage)
    definition = define_table(catalog.load_table(names[0]).schema())
    tx.create(tuple(new.split(".")), definition, Append(Input(rows(3), {}), WriteSettings()).stage)
    return tx


@on("sqlite", "sqlalchemy", "postgres")
def test_an_sql_catalog_creates_tables_in_the_same_commit(catalog, names, name):
    tx, loser = creating(catalog, names, name), creating(catalog, names, name)
    assert not catalog.table_exists(name)
    tx.commit()
    with pytest.raises(fb.TableAlreadyExistsError, match=name):
        loser.commit()
    assert contents(catalog, [names[0], name]) == [[1, 2], [3]]
    assert len(files(catalog, [names[0], name], "*.parquet")) == 3


@on("rest")
def test_a_rest_catalog_refuses_to_create_tables_in_it(catalog, names, name):
    with pytest.raises(fb.UnsupportedError, match="inside a transaction"):
        creating(catalog, names, name)


@on("glue", "hive")
def test_the_other_catalogs_refuse_at_once(catalog):
    with pytest.raises(fb.UnsupportedError, match="several tables"):
        catalog.transaction()


@pytest.fixture
def proxy(rest_uri):
    with HttpProxy(rest_uri) as running:
        yield running


@on("rest")
def test_a_server_that_does_not_list_the_endpoint_is_refused_at_once(backend, proxy):
    def hide(config):
        config["endpoints"] = [each for each in config["endpoints"] if "transactions" not in each]

    proxy.on("GET .*/config", edit_json(hide))
    with pytest.raises(fb.UnsupportedError, match="transactions/commit"):
        backend.open(uri=proxy.url).transaction()


@on("rest")
@pytest.mark.parametrize("fault", [lose_reply, after_server(answer(409)), answer(409)])
def test_a_commit_lands_once_whatever_the_reply(backend, catalog, proxy, names, fault):
    proxy.on(COMMIT, fault)
    appending(backend.open(uri=proxy.url), names, 2).commit_transaction()
    assert contents(catalog, names) == [[1, 2], [1, 2]]


@on("rest")
def test_a_commit_in_doubt_keeps_the_files_of_all_tables(backend, catalog, proxy, names):
    proxy.on(COMMIT, hang_up)
    with pytest.raises(fb.CommitStateUnknownError, match="look for snapshot"):
        appending(backend.open(uri=proxy.url), names, 2).commit_transaction()
    [commit] = proxy.seen(COMMIT)
    assert proxy._forward(commit).status == 204
    assert contents(catalog, names) == [[1, 2], [1, 2]]


@on("rest")
@pytest.mark.parametrize("status", [204, 409])
def test_a_server_that_applies_a_part_is_found_out(backend, catalog, proxy, names, status):
    def first_table_only(request, forward):
        changes = json.loads(request.body)["table-changes"]
        body = json.dumps({"table-changes": changes[:1]}).encode()
        headers = request.headers | {"content-length": str(len(body))}
        forward(replace(request, body=body, headers=headers))
        return answer(status)(request, forward)

    proxy.on(COMMIT, first_table_only)
    with pytest.raises(fb.CommitStateUnknownError, match=f"'{names[1]}' are missing"):
        appending(backend.open(uri=proxy.url), names, 2).commit_transaction()
    assert contents(catalog, names) == [[1, 2], [1]]
