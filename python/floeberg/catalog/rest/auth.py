"""Authentication of REST requests: fixed tokens, basic logins, OAuth2, and AWS signatures."""

import base64
import hashlib
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import httpx

from floeberg.catalog.per_process import PerProcess
from floeberg.catalog.rest.cloud_logins import EntraLogin, GoogleLogin
from floeberg.errors import CatalogError, InvalidArgumentError, UnsupportedError
from floeberg.extras import require
from floeberg.storage.aws import aws_session
from floeberg.storage.settings import Settings, first, flag, number

PostForm = Callable[[str, dict[str, str], dict[str, str]], Any]
"""Posts a form with headers to a URL, and returns the reply's JSON."""


class Auth(Protocol):
    """A source of `Authorization` headers."""

    def header(self) -> str:
        """The value of `Authorization`."""

    def renew(self, refused: str) -> bool:
        """Forget a header that the server refused. False if a new one cannot be obtained."""


class FixedHeader:
    """A token or login that cannot be renewed."""

    def __init__(self, header: str) -> None:
        self._header = header

    def header(self) -> str:
        return self._header

    def renew(self, refused: str) -> bool:
        return False


class OAuth2:
    """Bearer tokens from `fetch`. Each is replaced shortly before it expires."""

    def __init__(
        self, fetch: Callable[[], Any], token: str | None, lifetime: float, margin: float
    ) -> None:
        self._fetch = fetch
        self._header = token and f"Bearer {token}"
        self._lifetime = lifetime
        self._margin = margin
        self._renew_at = float("inf")
        self._locks: PerProcess[threading.Lock] = PerProcess()

    def header(self) -> str:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            # Use the wall clock, because a monotonic one stands still while a laptop sleeps.
            now = time.time()
            if self._header is None or now >= self._renew_at:
                reply = self._fetch()
                try:
                    header = "Bearer " + reply["access_token"]
                    lifetime = float(reply.get("expires_in") or self._lifetime or "inf")
                except (KeyError, TypeError, ValueError):
                    raise CatalogError("the OAuth2 server's reply holds no valid token") from None
                self._header = header
                self._renew_at = now + lifetime - min(self._margin, lifetime / 2)
            return self._header

    def renew(self, refused: str) -> bool:
        if self._header == refused:
            self._renew_at = 0
        return True


def auth_of(settings: Settings, post: PostForm) -> Auth | None:
    """Choose the authentication by PyIceberg's `auth` block, or by `credential` and `token`."""
    block = {k[5:].replace("_", "-"): v for k, v in settings.items() if k.startswith("auth.")}

    def needed(key: str) -> str:
        if not block.get(key):
            raise InvalidArgumentError(f"auth.type {block['type']} needs auth.{key}")
        return block[key]

    match block.get("type", "legacyoauth2").lower():
        case "noop":
            return None
        case "basic":
            return FixedHeader(_basic(needed("basic.username"), needed("basic.password")))
        case "oauth2":
            url = needed("oauth2.token-url")
            login = _basic(needed("oauth2.client-id"), needed("oauth2.client-secret"))
            form = {"grant_type": "client_credentials"}
            if scope := block.get("oauth2.scope"):
                form["scope"] = scope
            lifetime = number(block, "oauth2.expires-in", 0)
            margin = number(block, "oauth2.refresh-margin", 60)
            fetch = partial(post, url, form, {"Authorization": login})
            return OAuth2(fetch, None, lifetime, margin)
        case "google":
            return OAuth2(GoogleLogin(block), None, 0, 60)
        case "entra":
            return OAuth2(EntraLogin(block), None, 0, 60)
        case "legacyoauth2":
            return _from_credential(settings, post)
        case other:
            raise UnsupportedError(
                f"auth.type {other!r} is not supported: use oauth2, google, entra, basic or noop"
            )


def _from_credential(settings: Settings, post: PostForm) -> Auth | None:
    token = settings.get("token", "").strip() or None
    if not settings.get("credential"):
        return FixedHeader(f"Bearer {token}") if token else None
    *client, secret = settings["credential"].strip().split(":", 1)
    form = {"grant_type": "client_credentials", "client_secret": secret}
    form["scope"] = settings.get("scope") or "catalog"
    form |= {key: settings[key] for key in ("audience", "resource") if settings.get(key)}
    if client:
        form["client_id"] = client[0]
    url = first(settings, "oauth2-server-uri", "rest.authorization-url")
    if not url:
        catalog, mark, query = settings["uri"].strip().partition("#")[0].partition("?")
        url = f"{catalog.rstrip('/')}/v1/oauth/tokens{mark}{query}"
    return OAuth2(partial(post, url, form, {}), token, 0, 60)


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class SigV4:
    """Signs requests for Amazon's catalogs: S3 Tables, Glue and API Gateway."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._session: Any = None

    def __reduce__(self) -> tuple[type, tuple[Settings]]:
        return SigV4, (self._settings,)

    @classmethod
    def of(cls, settings: Settings) -> "SigV4 | None":
        enabled = flag(settings, "rest.sigv4-enabled") or settings.get("rest.auth.type") == "sigv4"
        return cls(settings) if enabled else None

    def sign(self, request: httpx.Request) -> None:
        keys, region = self._identity()
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        if bearer := request.headers.pop("Authorization", None):
            request.headers["Original-Authorization"] = bearer
        request.headers["X-Amz-Content-SHA256"] = hashlib.sha256(request.content).hexdigest()
        # Sign only the headers that no proxy will change.
        stable = ("host", "content-type", "x-amz-")
        headers = {
            name: value for name, value in request.headers.items() if name.startswith(stable)
        }
        signed = AWSRequest(request.method, str(request.url), headers, request.content)
        service = self._settings.get("rest.signing-name") or "execute-api"
        SigV4Auth(keys, service, region).add_auth(signed)
        request.headers.update(dict(signed.headers))

    def _identity(self) -> tuple[Any, str]:
        require("boto3", "aws", "Signing REST requests")
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        try:
            if self._session is None:
                self._session = aws_session(self._settings, "rest")
            if (credentials := self._session.get_credentials()) is None:
                raise NoCredentialsError
            keys = credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise CatalogError(f"cannot get AWS credentials to sign with: {error}") from None
        region = self._settings.get("rest.signing-region") or self._session.region_name
        if not region:
            raise InvalidArgumentError("rest.sigv4-enabled needs rest.signing-region")
        return keys, region
