"""The login and the query of a URL are sent to their own server, and appear in no message."""

import logging
import pickle
import socket
import subprocess
import sys
import traceback

import pytest

import floeberg as fb
from floeberg.errors import hide_url_secrets
from tests.servers.process import HOST
from tests.servers.proxy import ALWAYS, HttpProxy, answer

SECRET = "hunter2"
KEYS = {"client.access-key-id": "id", "client.secret-access-key": "key", "client.region": "x"}
FORMS = [
    f"http://{{}}/api?token={SECRET}",
    f"http://{{}}?{SECRET}",
    f"http://{{}}/#access_token={SECRET}",
    f"http://me:{SECRET}@{{}}",
    f"http://{SECRET}@{{}}",
]


@pytest.fixture
def server():
    with HttpProxy() as scripted:
        yield scripted


@pytest.fixture
def closed_port():
    """An address that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield f"{HOST}:{held.getsockname()[1]}"


def assert_fails_without_the_secret(action):
    with pytest.raises(fb.FloebergError) as caught:
        action()
    shown = traceback.format_exception(caught.value.with_traceback(None))
    assert SECRET not in "".join([*shown, repr(caught.value)])


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("at https://h/a?token=x&b=y: no answer", "at https://h/a?***: no answer"),
        ("'HTTP://u:p@h:80/a' and http://t@h", "'HTTP://***@h:80/a' and http://***@h"),
        ("http://u:p@ss@h?mail=a@b", "http://***@h?***"),
        ("s3a://id:se/cr+et@bucket/a", "s3a://***@bucket/a"),
        ("postgresql://h/db?sslpassword=x", "postgresql://h/db?***"),
        ("abfss://lake@account/a?sv=1&sig=x.", "abfss://lake@account/a?***."),
        ("http://h:8181/iceberg/main@abc", None),
        ("s3://bucket/who?.parquet", None),
        ("file:///a/b=c/d@e:f", None),
    ],
)
def test_errors_and_warnings_hide_the_secrets_of_any_url(given, shown):
    assert hide_url_secrets(given) == (shown or given)
    for made in (fb.StorageError(given), fb.FloebergWarning(given)):
        assert made.args == pickle.loads(pickle.dumps(made)).args == (shown or given,)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("key", ["uri", "oauth2-server-uri"])
def test_rest_errors_and_logs(form, key, server, closed_port, caplog):
    caplog.set_level(logging.INFO)
    server.on(".", lambda request, _: answer(400, request.path.encode())(request, _), ALWAYS)
    for address in (closed_port, server.url.removeprefix("http://")):
        settings = {"uri": server.url, "credential": "a:b", "rest.client.max-retries": 0}
        settings[key] = form.format(address)
        assert_fails_without_the_secret(lambda given=settings: fb.load_catalog("t", **given))
    assert "HTTP Request" in caplog.text
    assert SECRET not in caplog.text


def test_the_query_of_a_rest_uri_goes_with_each_request_to_that_host_only(server):
    server.on("POST", answer(200, {"access_token": "token"}))
    with HttpProxy() as other:
        server.on("GET /v1/config", answer(200, {"overrides": {"uri": f"{other.url}/moved"}}))
        server.on("GET", answer(200, {"namespaces": []}))
        catalog = fb.load_catalog("t", uri=f"{server.url}/?key=a%2Fb", credential="a:b")
        assert catalog.list_namespaces() == []
        assert other.requests == []
    assert [request.path for request in server.requests] == [
        "/v1/oauth/tokens?key=a%2Fb",
        "/v1/config?key=a%2Fb",
        "/moved/v1/namespaces?key=a%2Fb&pageToken=",
    ]


@pytest.mark.parametrize("form", FORMS)
def test_endpoints_of_glue_and_storage(form, closed_port):
    url = form.format(closed_port)
    glue = KEYS | {"type": "glue", "glue.endpoint": url, "glue.max-retries": 0}
    assert_fails_without_the_secret(lambda: fb.load_catalog("t", **glue).list_namespaces())
    s3 = KEYS | {"s3.endpoint": f"http://{closed_port}", "s3.retry.num-retries": 0}
    for settings in (s3 | {"s3.endpoint": url}, s3 | {"s3.proxy-uri": url}):
        assert_fails_without_the_secret(lambda given=settings: fb.open_table("s3://b/t", given))
    assert_fails_without_the_secret(lambda: fb.open_table(url))


def test_uris_of_hive_and_sql(closed_port):
    for scheme in ("thrift", "postgresql"):
        uri = f"{scheme}://me:{SECRET}@{closed_port}/db?sslpassword={SECRET}"
        assert_fails_without_the_secret(lambda u=uri: fb.load_catalog("t", uri=u).list_namespaces())


def test_the_command_line_hides_them_in_its_own_messages(tmp_path):
    arguments = ["scan", "t", "--format", f"http://{HOST}/?token={SECRET}"]
    command = [sys.executable, "-m", "floeberg", *arguments]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 2
    assert f"http://{HOST}/?***" in run.stderr
