"""The GCS client against a scripted server, which also plays Google's token services."""

import json
import ssl
import sys

import pytest
import trustme

import floeberg as fb
from floeberg.storage import open_storage
from tests.servers.process import HOST
from tests.servers.proxy import ALWAYS, HttpProxy, answer
from tests.storage.literal_bucket import STAMPS

FILE = "gs://lake/file"
IMPERSONATE = "/v1/projects/-/serviceAccounts/robot@example.com:generateAccessToken"


@pytest.fixture
def server(monkeypatch):
    with HttpProxy() as scripted:
        scripted.on("GET /lake", answer(200, b"data", **STAMPS), ALWAYS)
        # A request for any other host ends here too.
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, scripted.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, HOST)
        yield scripted


@pytest.fixture
def iam(tmp_path, monkeypatch):
    """The URL at which a service account is impersonated. Google's library wants HTTPS there."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    token = {"accessToken": "impersonated_service_account", "expireTime": "2100-01-01T00:00:00Z"}
    with HttpProxy(tls=context) as scripted:
        scripted.on("POST", answer(200, token))
        yield scripted.url + IMPERSONATE


@pytest.fixture(params=["external_account", "impersonated_service_account"])
def kind(request, server, iam, tmp_path, monkeypatch):
    """Default credentials of each kind, whose token is the name of the kind."""
    (tmp_path / "identity").write_text("who-i-am")
    exchange = {"audience": "pool", "token_url": f"{server.url}/token"}
    user = dict.fromkeys(["client_id", "client_secret", "refresh_token"], "hunter2")
    fields = {
        "external_account": exchange
        | {"subject_token_type": "jwt", "credential_source": {"file": str(tmp_path / "identity")}},
        "impersonated_service_account": {
            "service_account_impersonation_url": iam,
            "source_credentials": {"type": "external_account_authorized_user", **exchange, **user},
        },
    }
    (tmp_path / "adc.json").write_text(json.dumps({"type": request.param, **fields[request.param]}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "adc.json"))
    return request.param


def storage(server, settings=()):
    return open_storage({"gcs.service.host": server.url, **dict(settings)})


def test_federated_and_impersonated_credentials_give_a_token(server, kind):
    server.on("POST /token", answer(200, {"access_token": "external_account", "expires_in": 3600}))
    files = storage(server)
    assert [files.read(FILE), files.read(FILE)] == [b"data"] * 2
    assert [r.headers["authorization"] for r in server.seen("GET")] == [f"Bearer {kind}"] * 2
    assert server.seen("CONNECT") == []


def test_a_refused_exchange_is_a_storage_error(server, kind):
    server.on("POST", answer(400, {"error": "invalid_grant"}), ALWAYS)
    with pytest.raises(fb.StorageError, match=r"Google's credentials.*invalid_grant") as caught:
        storage(server).read(FILE)
    assert "hunter2" not in str(caught.value)


def test_without_googles_library_the_kind_and_the_extra_are_named(server, kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.auth", None)
    with pytest.raises(fb.UnsupportedError, match=rf"{kind}.*\[google\]"):
        storage(server).read(FILE)
    for settings in ({"gcs.oauth2.token": "own"}, {"gcs.no-auth": "true"}):
        assert storage(server, settings).read(FILE) == b"data"
    assert [r.headers.get("authorization") for r in server.requests] == ["Bearer own", None]


@pytest.mark.parametrize(
    ("settings", "payer"),
    [
        ({"gcs.requester-pays": "true", "gcs.project-id": "ours"}, "ours"),
        ({"gcs.user-project": "theirs", "gcs.project-id": "ours"}, "theirs"),
        ({"gcs.project-id": "ours"}, None),
    ],
)
def test_the_project_that_pays_is_named(server, settings, payer):
    assert storage(server, settings | {"gcs.oauth2.token": "own"}).read(FILE) == b"data"
    assert server.requests[0].headers.get("x-goog-user-project") == payer


def test_paying_needs_a_project(server):
    with pytest.raises(fb.InvalidArgumentError, match=r"needs gcs\.project-id"):
        storage(server, {"gcs.requester-pays": "true", "gcs.oauth2.token": "own"}).read(FILE)


def test_a_key_keeps_its_empty_segments(server):
    assert storage(server, {"gcs.oauth2.token": "own"}).read("gs://lake//a//b") == b"data"
    assert server.requests[0].path == "/lake/%2Fa%2F%2Fb"
