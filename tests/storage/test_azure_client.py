"""The Azure client against a scripted server: where credentials go, and how it deletes."""

import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.servers.cloud import AZURE_KEY
from tests.servers.proxy import ALWAYS, HttpProxy, answer

FOUND = answer(200, b"data", ETag='"1"', Last_Modified="Mon, 01 Jan 2024 00:00:00 GMT")


@pytest.fixture
def server():
    with HttpProxy() as scripted:
        scripted.on("GET", FOUND, ALWAYS)
        yield scripted


def test_a_signature_is_sent_only_to_its_own_account(server):
    scheme, _, authority = server.url.partition("://")
    storage = open_storage(
        {
            "adls.blob-storage-scheme": scheme,
            "adls.blob-storage-authority": authority,
            "adls.account-name": "ours",
            "adls.sas-token": "?sig=hunter2",
            "adls.anon": "true",
        }
    )
    for place in ("abfss://c@ours.localhost", "abfs://c", "wasbs://c@theirs.localhost"):
        assert storage.read(f"{place}/f") == b"data"
    signed = "/ours/c/f?sig=hunter2"
    assert [request.path for request in server.requests] == [signed, signed, "/theirs/c/f"]


def test_a_location_cannot_choose_a_host_outside_azure(server):
    storage = open_storage({"adls.token": "hunter2", "adls.proxy-uri": server.url})
    with pytest.raises(fb.InvalidArgumentError, match="its host is not Azure's"):
        storage.read("abfss://c@account.dfs.localhost/f")


def test_a_key_can_be_named_as_in_iceberg_java(server):
    shared_key = {"name": "ours", "key": AZURE_KEY}
    settings = {f"adls.auth.shared-key.account.{name}": text for name, text in shared_key.items()}
    storage = open_storage(settings | {"adls.account-host": server.url, "adls.anon": "true"})
    assert storage.read("abfss://c/f") == b"data"
    assert server.requests[0].headers["authorization"].startswith("SharedKey ours:")


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize(("setting", "query"), [("token", ""), ("sas-token", "?sig=1")])
def test_files_are_deleted_one_by_one_where_blob_batch_is_refused(server, count, setting, query):
    server.on("POST .*comp=batch", answer(400 if setting == "token" else 403), ALWAYS)
    server.on("DELETE", answer(202), ALWAYS)
    storage = open_storage({"adls.account-host": server.url, f"adls.{setting}": "sig=1"})
    assert storage.delete([f"abfss://c@onelake/f{number}" for number in range(count)]) == []
    deleted = sorted(request.path for request in server.seen("DELETE"))
    assert deleted == sorted(f"/c/f{number}{query}" for number in range(count))
    assert len(server.seen("POST")) == (count > 1)


def test_a_single_delete_is_retried_and_its_failure_is_reported(server):
    server.on("DELETE /c/busy", answer(503))
    server.on("DELETE /c/busy", answer(202))
    server.on("DELETE /c/gone", answer(404, b"<Error><Code>BlobNotFound</Code></Error>"))
    server.on("DELETE /c/kept", answer(403), ALWAYS)
    storage = open_storage({"adls.account-host": server.url, "adls.token": "token"})
    [(location, why)] = storage.delete([f"abfss://c@a/{name}" for name in ("busy", "gone", "kept")])
    assert (location, len(server.seen("DELETE /c/busy"))) == ("abfss://c@a/kept", 2)
    assert "access is denied" in why
