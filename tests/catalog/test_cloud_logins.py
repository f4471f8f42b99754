"""The auth types `google` and `entra`: their makers' libraries against endpoints on loopback."""

import base64
import json
import pickle
import ssl
import time
import traceback
from urllib.parse import parse_qs

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import floeberg as fb
from tests.servers.proxy import ALWAYS, HttpProxy, answer


@pytest.fixture
def server():
    with HttpProxy() as scripted:
        scripted.on("GET /v1/config", answer(200, {}), ALWAYS)
        yield scripted


def bearers(server):
    return [each.headers["authorization"] for each in server.seen("/v1/")]


def tokens(provider, pattern, **more):
    for number in (1, 2, 3):
        reply = {"access_token": f"token-{number}", "token_type": "Bearer", **more}
        provider.on(pattern, answer(200, reply, Content_Type="application/json"))


@pytest.fixture
def key_file(server, tmp_path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "lake",
        "client_email": "loader@example.com",
        "private_key": key.decode(),
        "token_uri": f"{server.url}/token",
    }
    (path := tmp_path / "account.json").write_text(json.dumps(account))
    return path


@pytest.mark.parametrize("is_default", [False, True])
def test_google_tokens_are_kept_until_refused(server, key_file, is_default, monkeypatch):
    tokens(server, "POST /token", expires_in=3600)
    settings = {"scopes": ["a", "b"]}
    if is_default:
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file))
    else:
        settings["credentials_path"] = key_file
    catalog = fb.load_catalog("g", uri=server.url, auth={"type": "google", "google": settings})
    server.on("namespaces", answer(401))
    server.on("namespaces", answer(200, {"namespaces": []}), ALWAYS)
    assert catalog.list_namespaces() == pickle.loads(pickle.dumps(catalog)).list_namespaces() == []
    assert bearers(server) == [f"Bearer token-{number}" for number in (1, 1, 2, 2)]
    assertion = parse_qs(server.seen("POST /token")[0].body.decode())["assertion"][0]
    assert json.loads(base64.urlsafe_b64decode(assertion.split(".")[1] + "=="))["scope"] == "a b"


def test_googles_refusal_is_a_catalog_error(server, key_file):
    server.on("POST /token", answer(400, {"error": "invalid_grant", "echo": "a-secret"}))
    for path, words in [(key_file, "invalid_grant"), (key_file.with_name("absent"), "absent")]:
        auth = {"type": "google", "google": {"credentials_path": path}}
        with pytest.raises(fb.CatalogError, match=f"token from Google.*{words}") as caught:
            fb.load_catalog("g", uri=server.url, auth=auth)
        assert "a-secret" not in str(caught.value)


@pytest.fixture
def entra(tmp_path, monkeypatch):
    """A tenant on loopback. The library is kept from trying any other kind of credential."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HttpProxy(tls=tls) as provider:
        variables = {
            "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
            "AZURE_AUTHORITY_HOST": provider.url,
            "AZURE_TENANT_ID": "tenant",
            "AZURE_CLIENT_ID": "client",
            "AZURE_CLIENT_SECRET": "the-clients-secret",
            "REQUESTS_CA_BUNDLE": str(tmp_path / "ca.pem"),
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        root = f"{provider.url}/tenant"
        endpoints = {
            "authorization_endpoint": f"{root}/authorize",
            "token_endpoint": f"{root}/token",
        }
        provider.on("openid-configuration", answer(200, endpoints | {"issuer": root}), ALWAYS)
        yield provider


ENTRA = {"type": "entra", "entra": {"disable_instance_discovery": True}}


def test_entra_tokens_are_renewed_before_they_expire(server, entra, monkeypatch):
    tokens(entra, "POST /tenant/token", expires_in=3600)
    server.on("namespaces", answer(200, {"namespaces": []}), ALWAYS)
    catalog = fb.load_catalog("e", uri=server.url, auth=ENTRA)
    pickle.loads(pickle.dumps(catalog)).list_namespaces()
    later = time.time() + 3590
    monkeypatch.setattr(time, "time", lambda: later)
    catalog.list_namespaces()
    assert bearers(server) == [f"Bearer token-{number}" for number in (1, 1, 2)]
    form = parse_qs(entra.seen("POST")[0].body.decode())
    assert form["scope"] == ["https://storage.azure.com/.default"]


def test_entras_refusal_is_a_catalog_error(server, entra):
    refusal = {"error": "invalid_client", "error_description": "AADSTS7000215"}
    entra.on("POST", answer(401, refusal, Content_Type="application/json"), ALWAYS)
    with pytest.raises(fb.CatalogError, match=r"Entra ID.*AADSTS7000215") as caught:
        fb.load_catalog("e", uri=server.url, auth=ENTRA)
    assert "the-clients-secret" not in "".join(traceback.format_exception(caught.value))
