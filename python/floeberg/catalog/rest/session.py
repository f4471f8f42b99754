"""HTTP for the REST catalog: TLS, headers, and which requests may be retried."""

import copy
import logging
import os
import random
import re
import ssl
import time
import uuid
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urlencode

import httpx
import msgspec

from floeberg._native import __version__
from floeberg.catalog.per_process import PerProcess
from floeberg.catalog.rest.auth import Auth, FixedHeader, SigV4, auth_of
from floeberg.errors import CatalogError, InvalidArgumentError, hide_url_secrets
from floeberg.protocol.messages import Message, json_or_none, parse_error
from floeberg.storage.settings import Settings, first, number

_LOG = logging.getLogger(__name__)

_EXPIRED = (401, 419)
_TRANSIENT = (408, 500, 502, 503, 504)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_LONGEST_WAIT_SECONDS = 60
_SECRET_KEY = re.compile(r"token$|secret|credential$|password|key$|^header\.(?!x-iceberg|content)")
_BAD_HANDSHAKE = re.compile("CERTIFICATE|WRONG_VERSION_NUMBER")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_SCOPE_HINT = "; set the property scope. Polaris and Snowflake Open Catalog want PRINCIPAL_ROLE:ALL"
_SECRET_HINT = "; check the client's id and secret"
_LOGIN = (400, 401)
_SENDING = ContextVar("sending", default=False)


def _hide_secrets_in_log(record: logging.LogRecord) -> bool:
    """Redact the URLs that httpx logs for floeberg's requests, and leave other records alone."""
    if _SENDING.get():
        record.msg, record.args = hide_url_secrets(record.getMessage()), ()
    return True


logging.getLogger("httpx").addFilter(_hide_secrets_in_log)


@dataclass(frozen=True, repr=False)
class Reply:
    """The final result of a request, after any retries."""

    status: int
    """Zero if no answer came."""
    body: bytes = b""
    problem: str = ""
    """What went wrong, in words that are safe to show."""
    error_type: str = ""
    in_doubt: bool = False
    """Whether the server may have acted on an attempt that failed."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def mentions(self, pattern: str) -> bool:
        """Whether the server's message matches a regular expression, in any letter case."""
        return re.search(pattern, self.problem, re.IGNORECASE) is not None


class Session:
    """Sends requests to one catalog.

    Only the user's settings decide where credentials are sent and which certificates are trusted,
    so no reply can divert a secret to another host. Redirects are not followed.
    """

    def __init__(self, settings: Settings) -> None:
        self._base = _parse_url(settings["uri"], "uri")
        self._settings = settings
        self._clients: PerProcess[httpx.Client] = PerProcess()
        self._headers = _headers(settings)
        self._retries = int(number(settings, "rest.client.max-retries", 5))
        self._key_lifetime = 0.0
        self._signer = SigV4.of(settings)
        self._auth = auth_of(settings, self._post_form)
        self._secrets = {v for k, v in settings.items() if _SECRET_KEY.search(k.lower())}
        self._secrets |= {
            settings.get("credential", "").partition(":")[2],
            *_secrets_of(self._base),
        }
        if self._base.userinfo:
            login = {"auth.basic.username": self._base.username, "auth.type": "basic"}
            login["auth.basic.password"] = self._base.password
            self._auth = self._auth or auth_of(login, self._post_form)
            self._base = self._base.copy_with(userinfo=b"")

    def __str__(self) -> str:
        return str(self._base.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")

    def configure(self, merged: Settings, key_lifetime: float) -> None:
        """Apply `merged`, which is the user's settings combined with the server's."""
        moved = _parse_url(merged["uri"], "the uri in the server's configuration")
        if self._auth or self._signer or any(self._secrets):
            # Credentials must not go to another host, so the server may change only the path.
            path = moved.raw_path.partition(b"?")[0]
            moved = self._base.copy_with(raw_path=path + b"?" + (self._base.query or moved.query))
        self._base = moved
        self._secrets = self._secrets | _secrets_of(moved)
        self._headers = _headers(merged)
        self._key_lifetime = key_lifetime
        if self._auth is None and merged.get("token"):
            self._auth = FixedHeader(f"Bearer {merged['token']}")

    def with_token(self, token: str) -> "Session":
        """A copy of this session that sends a table's own token."""
        session = copy.copy(self)
        session._auth = FixedHeader(f"Bearer {token}")
        return session

    def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            client.close()

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Message | None = None,
        *,
        is_read: bool = False,
    ) -> Reply:
        """Send a request to `/v1/{path}`. A failure is returned, and not raised.

        `is_read` says that the request changes nothing, whatever its method.
        """
        # A gateway may expect its key in the uri's own query, so each request carries that too.
        parts = (self._base.query.decode(), urlencode(query or {}, quote_via=quote))
        root = str(self._base.copy_with(query=None, fragment=None)).rstrip("/")
        url = f"{root}/v1/{path}?{'&'.join(filter(None, parts))}".removesuffix("?")
        headers = httpx.Headers(self._headers)
        safe_for = float("inf") if is_read or method in ("GET", "HEAD") else 0.0
        if self._key_lifetime and not safe_for:
            headers["Idempotency-Key"] = _uuid7()
            safe_for = self._key_lifetime
        elif method == "DELETE":
            safe_for = float("inf")
        return self._send_json(f"{method} /v1/{path}", method, url, headers, body, safe_for)

    def ask_signer(
        self, base: str | None, endpoint: str, body: Message, extra_headers: Mapping[str, str]
    ) -> Reply:
        """Post to an endpoint that is a URL, or a path under `base`, or else under the catalog."""
        text = (
            endpoint
            if "://" in endpoint
            else f"{base or self}".rstrip("/") + f"/{endpoint.lstrip('/')}"
        )
        url, own = _parse_url(text, "the signer's uri"), self._base
        if (url.scheme, url.netloc) != (own.scheme, own.netloc):
            chosen = first(self._settings, "signer.uri", "s3.signer.uri")
            if not chosen or _parse_url(chosen, "signer.uri").netloc != url.netloc:
                raise InvalidArgumentError(
                    f"the catalog names a signer on another host, {url.host}. To send it your "
                    "credentials, set the property signer.uri to its URL"
                )
        elif own.query and not url.query:
            url = url.copy_with(query=own.query)
        headers = httpx.Headers(self._headers)
        headers.update(_headers({f"header.{name}": value for name, value in extra_headers.items()}))
        return self._send_json("the request to sign", "POST", str(url), headers, body, float("inf"))

    def _send_json(
        self,
        label: str,
        method: str,
        url: str,
        headers: httpx.Headers,
        body: Message | None,
        safe_for: float,
    ) -> Reply:
        content = b"" if body is None else msgspec.json.encode(body)
        headers["Content-Type"] = "application/json"
        # A stale table from a proxy's cache could make a successful commit look failed.
        headers["Cache-Control"] = "no-cache"

        def request() -> httpx.Request:
            made = self._client().build_request(method, url, headers=headers, content=content)
            if self._auth:
                made.headers["Authorization"] = _header_value("the token", self._auth.header())
            return made

        return self._exchange(label, request, safe_for, self._auth, self._signer)

    def _post_form(self, url: str, form: dict[str, str], login: dict[str, str]) -> Any:
        target = _parse_url(url, "the OAuth2 server's uri")
        same_host = (target.scheme, target.netloc) == (self._base.scheme, self._base.netloc)
        headers = httpx.Headers(self._headers if same_host else {})
        headers.pop("Content-Type", None)
        headers.update(login)
        self._secrets = self._secrets | _secrets_of(target)

        def request() -> httpx.Request:
            return self._client().build_request("POST", target, headers=headers, data=form)

        signer = self._signer if same_host else None
        reply = self._exchange("the OAuth2 token request", request, float("inf"), None, signer)
        if not reply.ok:
            shown = target.copy_with(userinfo=b"", query=None)
            hint = (
                _SCOPE_HINT if reply.mentions("scope") else _SECRET_HINT * (reply.status in _LOGIN)
            )
            raise CatalogError(f"cannot get an OAuth2 token from {shown}: {reply.problem}{hint}")
        return json_or_none(reply.body)

    def _exchange(
        self,
        label: str,
        make_request: Callable[[], httpx.Request],
        safe_for: float,
        auth: Auth | None,
        signer: SigV4 | None,
    ) -> Reply:
        """Send a request, and retry it until its result is final.

        `label` names the request in the log. For `safe_for` seconds, repeating it does no harm even
        if the server has already acted on it.
        """
        started = time.monotonic()
        attempt, in_doubt, renewed = 0, False, False
        while True:
            try:
                request = make_request()
                login = request.headers.get("Authorization", "")
                if signer:
                    signer.sign(request)
            except httpx.InvalidURL:
                raise InvalidArgumentError("the catalog's prefix does not fit in a URL") from None
            except CatalogError as error:
                if in_doubt:
                    return Reply(0, problem=str(error), in_doubt=True)
                raise
            wait = min(0.1 * 2**attempt, 5) * random.uniform(0.75, 1.25)
            try:
                response = self._send_once(label, request)
            except httpx.HTTPError as error:
                unsent = isinstance(error, _NEVER_SENT)
                in_doubt |= not unsent
                cause = type(error).__name__
                why = self._redacted(f"{cause}: {error}", request)
                reply = Reply(0, problem=f"no answer ({why})", in_doubt=in_doubt)
                safe = unsent or time.monotonic() + wait - started < safe_for
                again = safe and not _BAD_HANDSHAKE.search(why)
            else:
                status = response.status_code
                cause = f"HTTP {status}"
                if status in _EXPIRED and auth and not renewed and auth.renew(login):
                    _LOG.warning("%s failed: %s; retrying with a new token", label, cause)
                    renewed = True
                    continue
                in_doubt |= status >= 500 or status == 408
                reply = self._reply(response, in_doubt)
                asked = _retry_after(response)
                wait = max(wait, asked or 0)
                invited = status == 429 or (status == 503 and asked is not None)
                safe = status in _TRANSIENT and time.monotonic() + wait - started < safe_for
                again = (invited or safe) and wait <= _LONGEST_WAIT_SECONDS
            if not again or attempt >= self._retries:
                return reply
            attempt += 1
            message = "attempt %d of %s at %s failed: %s; retrying in %.3f s"
            _LOG.warning(message, attempt, label, request.url.host, cause, wait)
            time.sleep(wait)

    def _send_once(self, label: str, request: httpx.Request) -> httpx.Response:
        before, started, response = _SENDING.set(True), time.perf_counter(), None
        try:
            response = self._client().send(request)
            return response
        finally:
            _SENDING.reset(before)
            _LOG.debug(
                "%s at %s: %s in %.1f ms, %s bytes sent, %d received",
                label,
                request.url.host,
                "no answer" if response is None else f"HTTP {response.status_code}",
                (time.perf_counter() - started) * 1000,
                request.headers.get("Content-Length", 0),
                0 if response is None else len(response.content),
            )

    def _reply(self, response: httpx.Response, in_doubt: bool) -> Reply:
        if response.is_success:
            return Reply(response.status_code, response.content, in_doubt=in_doubt)
        error = parse_error(response.content, response.status_code)
        kind, message = (error.type, error.message) if error else ("", response.text)
        if response.is_redirect:
            target = response.headers.get("Location", "").partition("?")[0]
            message = f"redirects are not followed; if you trust {target}, make it the uri"
        shown = self._redacted(f"{kind}: {message}" if kind else message, response.request)
        problem = f"HTTP {response.status_code} {shown}".strip()
        return Reply(response.status_code, b"", problem, kind, in_doubt)

    def _redacted(self, text: str, request: httpx.Request) -> str:
        """Make a server's message safe to show: remove control codes, and any secret it echoes."""
        names = ("Authorization", "Original-Authorization", "X-Amz-Security-Token")
        sent = {request.headers.get(name, "").rpartition(" ")[2] for name in names}
        secrets = {secret.strip() for secret in self._secrets | sent}
        for secret in sorted(secrets | {quote(s, safe="") for s in secrets}, key=len, reverse=True):
            if len(secret) > 3:
                text = text.replace(secret, "***")
        return " ".join("".join(c if c.isprintable() else " " for c in text[:500]).split())

    def _client(self) -> httpx.Client:
        if (client := self._clients.get(os.getpid())) is None:
            timeout = httpx.Timeout(
                number(self._settings, "rest.client.socket-timeout-ms", 60_000) / 1000 or None,
                connect=number(self._settings, "rest.client.connection-timeout-ms", 10_000) / 1000,
            )
            agent = {"User-Agent": f"floeberg/{__version__}"}
            client = httpx.Client(verify=_tls(self._settings), timeout=timeout, headers=agent)
            client = self._clients.setdefault(os.getpid(), client)
        return client


def _parse_url(text: str, what: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InvalidArgumentError(f"{what} must be a URL that starts with http:// or https://")
    return url


def _secrets_of(url: httpx.URL) -> set[str]:
    """The URL's login and query values, in each encoding that a server might echo them in."""
    pairs = (pair.split("=", 1) for pair in url.query.decode().split("&"))
    values = {pair[-1] for pair in pairs}
    decoded = {decode(value) for value in values for decode in (unquote, unquote_plus)}
    return {url.password or url.username, *values, *decoded}


def _headers(settings: Settings) -> httpx.Headers:
    headers = httpx.Headers({"X-Iceberg-Access-Delegation": "vended-credentials"})
    for key, value in settings.items():
        if key.startswith("header."):
            if not _HEADER_NAME.fullmatch(key[7:]):
                raise InvalidArgumentError(f"{key!r} does not name a valid HTTP header")
            headers[key[7:]] = _header_value(key, value.strip())
    return headers


def _header_value(what: str, value: str) -> str:
    if not _HEADER_VALUE.fullmatch(value):
        raise InvalidArgumentError(f"{what} holds a character that an HTTP header cannot")
    return value


def _tls(settings: Settings) -> ssl.SSLContext:
    bundle = settings.get("ssl.cabundle") or os.environ.get("REQUESTS_CA_BUNDLE") or "true"
    key = "ssl.cabundle"
    try:
        if bundle.lower() in ("true", "false"):
            context = httpx.create_ssl_context(verify=bundle.lower() == "true")
        elif os.path.isdir(bundle := os.path.expanduser(bundle)):
            context = ssl.create_default_context(capath=bundle)
        else:
            context = ssl.create_default_context(cafile=bundle)
        key = "ssl.client.cert"
        if certificate := settings.get(key):
            private_key = settings.get("ssl.client.key")
            private_key = private_key and os.path.expanduser(private_key)
            context.load_cert_chain(os.path.expanduser(certificate), private_key or None)
    except OSError as error:
        raise InvalidArgumentError(f"cannot load {key}: {error.strerror}") from None
    return context


def _retry_after(response: httpx.Response) -> float | None:
    """The seconds that the server asks the client to wait, if it does."""
    text = response.headers.get("Retry-After", "").strip()
    try:
        return (
            int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None


def _uuid7() -> str:
    bits = (time.time_ns() // 1_000_000) << 80 | int.from_bytes(os.urandom(10), "big")
    return str(uuid.UUID(int=bits & ~(0xF << 76 | 0x3 << 62) | 0x7 << 76 | 0x2 << 62))
