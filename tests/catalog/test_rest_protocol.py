"""The REST client against a scripted server: what it sends, and to whom."""

import base64
import json
import ssl
import time
import traceback
import uuid
from pathlib import Path
from urllib.parse import parse_qs

import pytest
import trustme

import floeberg as fb
from tests.servers.proxy import ALWAYS, HttpProxy, answer, cut_body, hang_up, stall

NO_NAMESPACES = answer(200, {"namespaces": []})


@pytest.fixture
def server():
    with HttpProxy() as scripted:
        yield scripted


@pytest.fixture
def other_server():
    with HttpProxy() as scripted:
        yield scripted


def connect(server, config=None, **properties):
    server.on("GET .*/v1/config", answer(200, config or {"defaults": {}, "overrides": {}}))
    return fb.load_catalog("tests", **{"uri": server.url} | properties)


def tokens(server, path="/v1/oauth/tokens", **more):
    for number in range(1, 9):
        server.on(f"POST {path}", answer(200, {"access_token": f"token-{number}", **more}))


def bearers(server, pattern="GET"):
    return [request.headers.get("authorization") for request in server.seen(pattern)]


def test_overrides_beat_the_client_which_beats_defaults(server):
    config = {
        "defaults": {"a": "default", "b": "default", "prefix": "main%7Clake/x"},
        "overrides": {"c": "override", "header.X-Route": "blue"},
    }
    catalog = connect(server, config, b="client", c="client", warehouse="s3://a b/ü&x")
    server.on("GET", NO_NAMESPACES)
    catalog.list_namespaces()
    assert [catalog.properties[key] for key in "abc"] == ["default", "client", "override"]
    first, second = server.requests
    assert first.path == "/v1/config?warehouse=s3%3A%2F%2Fa%20b%2F%C3%BC%26x"
    assert second.path == "/v1/main%7Clake/x/namespaces?pageToken="
    assert second.headers["x-route"] == "blue"
    assert second.headers["x-iceberg-access-delegation"] == "vended-credentials"


@pytest.mark.parametrize(
    ("advertised", "separator"), [({}, "%1F"), ({"namespace-separator": "%2E"}, ".")]
)
def test_levels_are_escaped_once(server, advertised, separator):
    catalog = connect(server, {"overrides": advertised})
    server.on("GET", answer(200, {"namespaces": [["leaf"]]}), ALWAYS)
    assert catalog.list_namespaces(("a/b", "50%")) == [("a/b", "50%", "leaf")]
    catalog.list_tables(("a/b", "50%"))
    assert [request.path for request in server.requests[1:]] == [
        f"/v1/namespaces?parent=a%2Fb{separator}50%25&pageToken=",
        f"/v1/namespaces/a%2Fb{separator}50%25/tables?pageToken=",
    ]


@pytest.mark.parametrize("name", [("a", ".."), ("a", "."), ("..", "t")])
def test_a_name_cannot_lead_to_another_resource(server, name):
    with pytest.raises(fb.InvalidArgumentError, match=r"\. or \.\."):
        connect(server).drop_table(name)
    assert not server.seen("DELETE")


def test_paging_goes_on_past_an_empty_page(server):
    catalog = connect(server, **{"rest-page-size": "1"})
    server.on("pageToken=$", answer(200, {"namespaces": [["a"]], "next-page-token": "x y"}))
    server.on("pageToken=x%20y", answer(200, {"namespaces": [], "next-page-token": "2"}))
    server.on("pageToken=2", answer(200, {"namespaces": [["b"]], "next-page-token": None}))
    assert catalog.list_namespaces() == [("a",), ("b",)]
    assert len(server.seen("pageSize=1")) == 3


def test_pages_that_repeat_are_an_error(server):
    catalog = connect(server)
    server.on("GET", answer(200, {"namespaces": [["a"]], "next-page-token": "same"}), ALWAYS)
    with pytest.raises(fb.CatalogError, match="never end"):
        catalog.list_namespaces()


def test_what_the_server_does_not_offer_is_not_sent(server):
    catalog = connect(server, {"endpoints": ["GET /v1/{prefix}/namespaces"]})
    with pytest.raises(fb.UnsupportedError, match="does not offer DELETE"):
        catalog.drop_table("a.b")
    assert len(server.requests) == 1


def test_a_credential_is_exchanged_for_a_token_once(server):
    tokens(server, expires_in=3600)
    catalog = connect(server, credential="me:se:cr&et", audience="lake")
    server.on("GET", NO_NAMESPACES)
    catalog.list_namespaces()
    [request] = server.seen("POST")
    assert parse_qs(request.body.decode()) == {
        "grant_type": ["client_credentials"],
        "client_id": ["me"],
        "client_secret": ["se:cr&et"],
        "scope": ["catalog"],
        "audience": ["lake"],
    }
    assert request.headers["content-type"] == "application/x-www-form-urlencoded"
    assert bearers(server) == ["Bearer token-1"] * 2


def test_a_token_is_replaced_before_it_expires(server, monkeypatch):
    tokens(server, expires_in=3600)
    catalog = connect(server, credential="secret")
    server.on("GET", NO_NAMESPACES)
    later = time.time() + 3590
    monkeypatch.setattr(time, "time", lambda: later)
    catalog.list_namespaces()
    assert bearers(server) == ["Bearer token-1", "Bearer token-2"]


@pytest.mark.parametrize("status", [401, 419])
def test_a_refused_token_is_replaced_once(server, status):
    tokens(server)
    catalog = connect(server, credential="secret", token="stale")
    server.on("GET", answer(status))
    server.on("GET", NO_NAMESPACES)
    assert catalog.list_namespaces() == []
    server.on("GET", answer(status), ALWAYS)
    with pytest.raises(fb.CatalogError, match=f"HTTP {status}"):
        catalog.list_namespaces()
    assert bearers(server)[1:] == [
        f"Bearer {t}" for t in ("stale", "token-1", "token-1", "token-2")
    ]


def test_pyicebergs_auth_block_keeps_the_secret_to_the_identity_provider(server, other_server):
    tokens(other_server, "/token")
    block = {"client_id": "me", "client_secret": "s3cret", "token_url": f"{other_server.url}/token"}
    connect(server, auth={"type": "oauth2", "oauth2": block}, **{"header.X-Api-Key": "catalogs"})
    [login] = other_server.requests
    assert login.headers["authorization"] == f"Basic {base64.b64encode(b'me:s3cret').decode()}"
    assert "x-api-key" not in login.headers
    assert bearers(server) == ["Bearer token-1"]
    assert server.requests[0].headers["x-api-key"] == "catalogs"


def test_basic_authentication(server):
    connect(server, auth={"type": "basic", "basic": {"username": "me", "password": "pä55"}})
    connect(server, uri=server.url.replace("://", "://me:p%C3%A455@"))
    assert bearers(server) == [f"Basic {base64.b64encode('me:pä55'.encode()).decode()}"] * 2


def test_the_servers_configuration_cannot_send_credentials_elsewhere(server, other_server):
    tokens(server)
    elsewhere = {"uri": f"{other_server.url}/moved", "oauth2-server-uri": other_server.url}
    catalog = connect(server, {"overrides": elsewhere}, credential="secret")
    server.on("GET /moved/v1/namespaces", answer(401))
    server.on("GET /moved/v1/namespaces", NO_NAMESPACES)
    assert catalog.list_namespaces() == []
    server.on("GET", answer(307, Location=f"{other_server.url}/v1/namespaces"))
    with pytest.raises(fb.CatalogError, match="redirects are not followed"):
        catalog.list_namespaces()
    assert other_server.requests == []


def test_without_credentials_the_server_may_name_another(server, other_server):
    other_server.on("GET /v1/namespaces", answer(200, {"namespaces": [["there"]]}))
    assert connect(server, {"overrides": {"uri": other_server.url}}).list_namespaces() == [
        ("there",)
    ]


def test_no_secret_or_control_code_reaches_an_error(server):
    secrets = {"credential": "me:hunter2-secret", "header.X-Api-Key": "api-key-value"}
    echo = {"error": "invalid_client", "error_description": "\x1b[2J hunter2-secret api-key-value"}
    server.on("POST", answer(401, echo))
    with pytest.raises(fb.CatalogError, match="invalid_client") as caught:
        connect(server, **secrets)
    shown = "".join(traceback.format_exception(caught.value))
    assert not any(text in shown for text in ("hunter2", "api-key-value", "\x1b"))


@pytest.mark.parametrize("setting", [{"token": "hunter2\r\nX: y"}, {"header.X-Key": "hunter2\nb"}])
def test_a_header_cannot_be_split(server, setting):
    with pytest.raises(fb.InvalidArgumentError, match="HTTP header") as caught:
        connect(server, **setting)
    assert "hunter2" not in str(caught.value)
    assert server.requests == []


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"[]", b'{"defaults": 3}', b"\xff"])
def test_another_kind_of_server_is_called_that(server, body):
    server.on("GET", answer(200, body))
    with pytest.raises(fb.CatalogError, match="did not answer as a REST catalog"):
        connect(server)


TRANSIENT = {
    "408": answer(408),
    "500": answer(500, b"<html>"),
    "502": answer(502),
    "503": answer(503),
    "504": answer(504),
    "hang-up": hang_up,
    "cut": lambda request, forward: cut_body(request, lambda r: NO_NAMESPACES(r, None)),
    "slow": stall(1.5),
}


@pytest.mark.parametrize("fault", TRANSIENT)
def test_a_read_is_sent_again_and_a_change_is_not(server, fault):
    catalog = connect(server, **{"rest.client.socket-timeout-ms": "500"})
    server.on("GET", TRANSIENT[fault])
    server.on("GET", NO_NAMESPACES, ALWAYS)
    assert catalog.list_namespaces() == []
    server.on("POST", TRANSIENT[fault], ALWAYS)
    with pytest.raises(fb.CommitStateUnknownError, match="may have been created"):
        catalog.register_table("a.b", "/metadata.json")
    assert len(server.seen("POST")) == 1


@pytest.mark.parametrize("invitation", [answer(429), answer(503, Retry_After="0")])
def test_a_change_is_sent_again_when_the_server_invites_it(server, invitation):
    catalog = connect(server, **{"rest.client.max-retries": "2"})
    server.on("POST", invitation, ALWAYS)
    with pytest.raises(fb.CatalogError, match=r"HTTP (429|503)"):
        catalog.create_namespace("a")
    assert len(server.seen("POST")) == 3


def test_retry_after_is_obeyed_unless_it_is_too_long(server, monkeypatch):
    catalog, waits = connect(server), []
    monkeypatch.setattr(time, "sleep", waits.append)
    server.on("GET", answer(429, Retry_After="7"))
    server.on("GET", answer(429, Retry_After="3600"))
    with pytest.raises(fb.CatalogError, match="HTTP 429"):
        catalog.list_namespaces()
    assert waits == [7]


def test_an_idempotency_key_is_repeated_only_on_resends(server):
    catalog = connect(server, {"idempotency-key-lifetime": "PT30M"})
    server.on("POST", hang_up)
    server.on("POST", answer(200, {}), ALWAYS)
    catalog.create_namespace("a")
    catalog.create_namespace("b")
    first, resent, second = (uuid.UUID(r.headers["idempotency-key"]) for r in server.seen("POST"))
    assert first == resent != second
    assert first.version == 7


def test_a_private_authority_and_a_client_certificate(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    bundle, certificate = tmp_path / "ca.pem", tmp_path / "client.pem"
    authority.cert_pem.write_to_path(bundle)
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(certificate)
    with HttpProxy(tls=context) as server:
        with pytest.raises(fb.CatalogError, match="CERTIFICATE_VERIFY_FAILED"):
            connect(server)
        with pytest.raises(fb.InvalidArgumentError, match=r"ssl\.cabundle"):
            connect(server, ssl={"cabundle": tmp_path / "absent.pem"})
        assert server.requests == []
        connect(server, ssl={"cabundle": bundle, "client": {"cert": certificate}})
        assert len(server.requests) == 1


@pytest.fixture
def load_with(server, tmp_path):
    """Loads a table of one row, for which the server gives a configuration."""
    local = fb.load_catalog(warehouse=tmp_path).write("a.b", {"id": [1]})

    def load(config, **properties):
        catalog, metadata = connect(server, **properties), Path(local.metadata_location).read_text()
        server.on("GET", answer(200, {"metadata": json.loads(metadata), "config": config}))
        return catalog.load_table("a.b")

    return load


def test_a_plan_that_the_server_makes_later_is_waited_for(server, load_with):
    table = load_with({"scan-planning-mode": "server"})
    file = {"content": "DATA", "file-path": "/x", "file-format": "PARQUET", "spec-id": 0}
    file |= {"file-size-in-bytes": 9, "record-count": 7}
    server.on("/plan$", answer(200, {"status": "submitted", "plan-id": "p/1"}), 2)
    server.on("/plan/p%2F1$", answer(200, {"status": "completed", "plan-tasks": ["t"]}))
    server.on("/tasks$", answer(200, {"file-scan-tasks": [{"data-file": file}]}))
    assert table.scan().count() == 7
    server.on("/plan/p%2F1$", answer(200, {"status": "failed", "error": {"message": "too big"}}))
    with pytest.raises(fb.CatalogError, match=r"failed.*too big"):
        table.scan().count()


def test_credentials_go_to_no_signer_that_only_the_server_names(server, load_with):
    with HttpProxy() as other:
        config = {
            "s3.remote-signing-enabled": "true",
            "s3.endpoint": other.url,
            "signer.uri": other.url,
        }
        with pytest.raises(fb.StorageError, match="signer on another host"):
            load_with(config, token="secret")._state.storage.read("s3://bucket/key")
        assert other.requests == []


def test_a_uri_that_ends_in_v1_is_explained(server):
    with pytest.raises(fb.CatalogError, match="leave /v1 out"):
        fb.load_catalog("tests", uri=f"{server.url}/api/v1/")
