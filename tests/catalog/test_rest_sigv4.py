"""Signed REST requests, checked by the steps that AWS publishes, without its library."""

import hashlib
import hmac
import re
from urllib.parse import quote

import floeberg as fb
from tests.servers.proxy import ALWAYS, HttpProxy, answer

SECRET = "secret-of-the-signer"


def expected_signature(request, scope, signed_headers):
    path, _, query = request.path.partition("?")
    canonical = [
        request.method,
        quote(path, safe="/~"),
        "&".join(sorted(query.split("&"))),
        "".join(f"{name}:{request.headers[name]}\n" for name in signed_headers.split(";")),
        signed_headers,
        hashlib.sha256(request.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    return hmac.digest(key, text.encode(), "sha256").hex()


def test_requests_are_signed_as_s3_tables_wants_them():
    bucket = "arn:aws:s3tables:eu-west-1:000000000000:bucket/lake"
    with HttpProxy() as server:
        server.on("config", answer(200, {"defaults": {"prefix": quote(bucket, safe="")}}))
        server.on("", answer(200, {}), ALWAYS)
        settings = {
            "rest.sigv4-enabled": "true",
            "rest.signing-name": "s3tables",
            "rest.signing-region": "eu-west-1",
            "client.access-key-id": "signer",
            "client.secret-access-key": SECRET,
            "client.session-token": "session",
        }
        catalog = fb.load_catalog("t", uri=server.url, warehouse=bucket, token="own", **settings)
        catalog.create_namespace("판매")
        catalog.list_namespaces(("a b", "c"))
        catalog.drop_table("판매.a+b")

    assert len(server.requests) == 4
    for request in server.requests:
        pattern = r"AWS4-HMAC-SHA256 Credential=signer/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
        scope, signed, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
        assert scope.endswith("/eu-west-1/s3tables/aws4_request")
        assert signature == expected_signature(request, scope, signed)
        assert request.headers["x-amz-security-token"] == "session"
        assert request.headers["original-authorization"] == "Bearer own"
