"""The OAuth2 token endpoint. A token is the client's secret, for the reasons given in `access`."""

import base64
from urllib.parse import parse_qsl

import msgspec

from floeberg.server.access import Access
from floeberg.server.call import Reply
from floeberg.server.refusals import Refusal

_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"


def issue_token(access: Access, authorization: str, body: bytes) -> Reply:
    """Iceberg Java renews a token by exchanging it, so that is accepted too."""
    try:
        form = dict(parse_qsl(body.decode(), errors="strict"))
        name, secret = form.get("client_id"), form.get("client_secret", "")
        scheme, _, login = authorization.partition(" ")
        if scheme.lower() == "basic":
            name, _, secret = base64.b64decode(login).decode().partition(":")
    except ValueError:
        return _error(400, "invalid_request", "the form or the login is malformed")
    if form.get("grant_type") == _EXCHANGE:
        name, secret = None, form.get("subject_token", "")
    elif form.get("grant_type") != "client_credentials":
        return _error(400, "unsupported_grant_type", "grant_type must be client_credentials")
    try:
        client = access.client(secret, name)
    except Refusal:
        return _error(401, "invalid_client", "the client's name or secret is not valid")
    token = {
        "access_token": secret or client.name,
        "token_type": "bearer",
        "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "expires_in": 3600,
    }
    return Reply.of(token, {"cache-control": "no-store"})


def _error(status: int, code: str, description: str) -> Reply:
    return Reply(status, msgspec.json.encode({"error": code, "error_description": description}))
