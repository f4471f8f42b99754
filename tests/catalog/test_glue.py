import json

import pytest

import floeberg as fb
from tests.servers.cloud import aws_client
from tests.servers.proxy import (
    ALWAYS,
    HttpProxy,
    after_server,
    answer,
    cut_body,
    hang_up,
    lose_reply,
)
from tests.support.racing import QUICK_RETRIES, ids, rows

pytestmark = pytest.mark.servers

THROTTLED = answer(400, {"__type": "ThrottlingException", "Message": "Rate exceeded"})


@pytest.fixture
def kind():
    return "glue"


@pytest.fixture
def glue(moto_endpoint):
    return aws_client("glue", moto_endpoint)


@pytest.fixture
def proxy(moto_endpoint):
    with HttpProxy(moto_endpoint) as running:
        yield running


@pytest.fixture
def table(backend, catalog, proxy, name):
    catalog.write(name, rows(1), properties=QUICK_RETRIES)
    return backend.open(**{"glue.endpoint": proxy.url, "glue.max-retries": 1}).load_table(name)


def on_operation(proxy, operation, *actions):
    """Glue names the operation in a header. Each action serves one request."""
    left = list(actions)

    def act(request, forward):
        chosen = request.headers["x-amz-target"].endswith(f".{operation}") and left
        return left.pop(0)(request, forward) if chosen else forward(request)

    proxy.on("", act, ALWAYS)
    return left


def test_the_entry_is_what_athena_and_spark_expect(catalog, glue, namespace, name):
    table = catalog.create_table(name, {"id": "long not null", "at": "struct<t: timestamptz>"})
    first = table.metadata_location
    entry = glue.get_table(DatabaseName=namespace, Name="events")["Table"]
    noted = {key: entry[key] for key in ("Name", "TableType", "StorageDescriptor", "Parameters")}
    noted["Parameters"]["classification"] = "gold"
    noted["StorageDescriptor"]["Columns"][0]["Comment"] = "by hand"
    glue.update_table(DatabaseName=namespace, TableInput=noted | {"Description": "sales"})
    with table.update_schema() as schema:
        schema.rename_column("at", "seen")

    entry = glue.get_table(DatabaseName=namespace, Name="events")["Table"]
    assert (entry["TableType"], entry["Description"]) == ("EXTERNAL_TABLE", "sales")
    assert entry["Parameters"] == {
        "table_type": "ICEBERG",
        "metadata_location": table.metadata_location,
        "previous_metadata_location": first,
        "classification": "gold",
    }
    columns = entry["StorageDescriptor"]["Columns"]
    assert [(c["Name"], c["Type"], *c["Parameters"].values()) for c in columns] == [
        ("id", "bigint", "1", "false", "true"),
        ("seen", "struct<t:timestamp>", "2", "true", "true"),
        ("at", "struct<t:timestamp>", "2", "true", "false"),
    ]
    assert columns[0]["Comment"] == "by hand"


def test_tables_of_other_kinds_are_hidden_and_safe(catalog, glue, namespace, name):
    glue.create_table(DatabaseName=namespace, TableInput={"Name": "events"})
    assert catalog.list_tables(namespace) == []
    with pytest.raises(fb.NoSuchTableError, match="not an Iceberg table"):
        catalog.drop_table(name)
    with pytest.raises(fb.TableAlreadyExistsError):
        catalog.create_table(name, {"id": "long"})
    with pytest.raises(fb.NoSuchTableError, match="not an Iceberg table"):
        catalog.write(name, rows(1))
    with pytest.raises(fb.NamespaceNotEmptyError):
        catalog.drop_namespace(namespace)
    assert (
        glue.get_table(DatabaseName=namespace, Name="events")["Table"].get("Parameters", {}) == {}
    )


@pytest.mark.parametrize("before", [[], [THROTTLED]])
def test_a_commit_between_our_read_and_our_update_is_kept(catalog, proxy, table, name, before):
    def overtaken(request, forward):
        assert json.loads(request.body)["SkipArchive"] is True
        catalog.load_table(name).append(rows(2))
        return forward(request)

    on_operation(proxy, "UpdateTable", *before, overtaken)
    table.append(rows(3))
    assert ids(catalog.load_table(name)) == [1, 2, 3]


@pytest.mark.parametrize(
    "fault", [lose_reply, cut_body, hang_up, after_server(answer(500)), answer(503), THROTTLED]
)
def test_a_commit_lands_once(catalog, proxy, table, name, fault):
    left = on_operation(proxy, "UpdateTable", fault)
    table.append(rows(2))
    assert (ids(catalog.load_table(name)), left) == ([1, 2], [])


@pytest.mark.parametrize("key", [None, "load"])
@pytest.mark.parametrize("loads_before", [0, 1, 2])
def test_a_second_copy_lands_after_the_first_was_refused(catalog, proxy, table, key, loads_before):
    def refuse_and_deliver_later(update, forward):
        def deliver(later, forward):
            forward(update)
            return forward(later)

        script.extend([lambda load, forward: forward(load)] * loads_before + [deliver])
        return answer(400, {"__type": "ConcurrentModificationException"})(update, forward)

    def act(request, forward):
        if script:
            return script.pop(0)(request, forward)
        is_update = request.headers["x-amz-target"].endswith(".UpdateTable")
        return first.pop()(request, forward) if is_update and first else forward(request)

    first, script = [refuse_and_deliver_later], []
    proxy.on("", act, ALWAYS)
    table.append(rows(2), idempotency_key=key)
    fresh = catalog.load_table(table.name())
    assert (ids(fresh), fresh.maintenance.verify().ok, script) == ([1, 2], True, [])


def test_a_commit_in_doubt_says_so(catalog, proxy, table, name):
    on_operation(proxy, "UpdateTable", hang_up, hang_up)
    with pytest.raises(fb.CommitStateUnknownError):
        table.append(rows(2))
    assert ids(catalog.load_table(name)) == [1]


def test_a_first_write_survives_a_lost_reply(backend, catalog, proxy, name):
    on_operation(proxy, "CreateTable", lose_reply)
    backend.open(**{"glue.endpoint": proxy.url}).write(name, rows(1))
    assert ids(catalog.load_table(name)) == [1]


def test_listings_follow_pages_in_the_chosen_account(backend, proxy):
    pages = [{"DatabaseList": [{"Name": "a"}], "NextToken": "2"}, {"DatabaseList": [{"Name": "b"}]}]
    on_operation(proxy, "GetDatabases", *(answer(200, page) for page in pages))
    catalog = backend.open(**{"glue.endpoint": proxy.url, "glue.id": "012345678901"})
    assert catalog.list_namespaces() == [("a",), ("b",)]
    assert proxy.requests[1].json() == {"CatalogId": "012345678901", "NextToken": "2"}


def test_a_name_that_spark_would_refuse_is_made_only_on_request(backend, catalog, namespace):
    name = f"{namespace}.daily-sales"
    with pytest.raises(fb.InvalidArgumentError, match="skip-name-validation"):
        catalog.write(name, rows(1))
    backend.open(**{"glue.skip-name-validation": True}).write(name, rows(1))
    assert ids(catalog.write(name, rows(2))) == [1, 2]


def test_the_region_may_come_from_aws_region(backend, proxy, monkeypatch):
    unplaced = {"glue.endpoint": proxy.url, "glue.region": ""}
    with pytest.raises(fb.CatalogError, match=r"set glue\.region"):
        backend.open(**unplaced).list_namespaces()
    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    backend.open(**unplaced).list_namespaces()
    assert "/eu-west-3/glue/" in proxy.requests[0].headers["authorization"]


def test_keys_are_trimmed_and_bad_ones_are_not_shown(backend, proxy):
    backend.open(**{"glue.endpoint": proxy.url, "glue.session-token": "read\n"}).list_namespaces()
    assert proxy.requests[0].headers["x-amz-security-token"] == "read"
    for bad in ({"glue.session-token": "hunter2\nx"}, {"glue.secret-access-key": ""}):
        with pytest.raises(fb.InvalidArgumentError, match=next(iter(bad))) as caught:
            backend.open(**bad).list_namespaces()
        assert "hunter2" not in str(caught.value)
