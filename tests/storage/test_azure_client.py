"""The Azure client against a scripted server: where credentials go."""

import pytest

import floeberg as fb
from floeberg.storage import open_storage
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
