"""The ASGI application.

It uses no web framework, because those route on the decoded path, in which a name with a slash can
no longer be told from two names.
"""

import asyncio
import ipaddress
import logging
import os
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeAlias
from urllib.parse import parse_qsl, urlsplit

from floeberg.catalog.backend import Backend
from floeberg.catalog.names import dotted
from floeberg.protocol import paths
from floeberg.server import routes
from floeberg.server.access import Access
from floeberg.server.call import Call, Reply, Service, present
from floeberg.server.idempotency import LIFETIME_MINUTES, Keys
from floeberg.server.oauth import issue_token
from floeberg.server.places import Places
from floeberg.server.refusals import bad_request, forbidden, refusal_for

_LOG = logging.getLogger(__name__)

_Event: TypeAlias = MutableMapping[str, Any]
_Receive: TypeAlias = Callable[[], Awaitable[_Event]]
_Send: TypeAlias = Callable[[_Event], Awaitable[None]]
Application: TypeAlias = Callable[[_Event, _Receive, _Send], Awaitable[None]]

MAX_BODY_BYTES = 8 * 2**20
_MAX_LOGIN_BYTES = 2**14
_BODY_SECONDS = 60
_THREADS: dict[routes.Work, int] = {"read": 8, "plan": max(4, os.cpu_count() or 1), "change": 8}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class App:
    """`hosts` are the names besides loopback's that requests may be addressed to, or `*`."""

    def __init__(
        self,
        backend: Backend,
        access: Access,
        places: Places,
        hosts: Collection[str],
        read_only: bool,
    ) -> None:
        self._service, self._access = Service(backend, places), access
        self._hosts = {host.lower() for host in hosts}
        self._keys = None if read_only else Keys.of(backend)
        self._pools = {
            work: ThreadPoolExecutor(n, f"floeberg-{work}") for work, n in _THREADS.items()
        }
        offered = [route for route in routes.ROUTES if not (read_only and route.work == "change")]
        self._config = present(
            defaults={},
            overrides={},
            endpoints=[paths.endpoint(route.method, route.template) for route in offered],
            idempotency_key_lifetime=f"PT{LIFETIME_MINUTES}M" if self._keys else None,
        )

    async def __call__(self, scope: _Event, receive: _Receive, send: _Send) -> None:
        if scope["type"] == "lifespan":
            for step in ("startup", "shutdown"):
                await receive()
                await send({"type": f"lifespan.{step}.complete"})
            return
        if scope["type"] != "http":
            return
        started, operation = time.perf_counter(), "unknown"
        try:
            operation, answer = self._choose(scope, receive)
            reply = await answer
        except UnicodeError:
            reply = Reply.refusing(bad_request("the URL is not valid UTF-8"))
        except Exception as error:
            reply = Reply.refusing(refusal_for(error, "table", (), (), None))
        self._service.metrics.count_request(operation, reply.status, time.perf_counter() - started)
        headers = {"content-type": "application/json"} if reply.body else {}
        if reply.status not in (204, 304):
            headers["content-length"] = str(len(reply.body))
        pairs = [
            (key.encode(), value.encode()) for key, value in {**headers, **reply.headers}.items()
        ]
        await send({"type": "http.response.start", "status": reply.status, "headers": pairs})
        await send({"type": "http.response.body", "body": reply.body})

    def _choose(self, scope: _Event, receive: _Receive) -> tuple[str, Awaitable[Reply]]:
        """The name of the request's operation, and the work that answers it."""
        headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        method, path = scope["method"], scope["raw_path"].decode()
        path = path.removeprefix(scope.get("root_path", ""))
        if path == "/health" and method in ("GET", "HEAD"):
            return "health", self._on_thread("read", self._health)
        self._check_not_from_web_page(headers)
        if (method, path) == ("POST", "/v1/oauth/tokens"):
            return "issue_token", self._login(headers, receive)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        client = self._access.client(token.strip() if scheme.lower() == "bearer" else "")
        if (method, path) == ("GET", "/v1/config"):
            return "config", self._on_thread("read", lambda: Reply.of(self._config))
        if (method, path) == ("GET", "/metrics"):
            return "metrics", self._on_thread("read", self._metrics)
        route, values = routes.find(method, path)
        query = parse_qsl(scope["query_string"].decode(), keep_blank_values=True, errors="strict")
        call = Call(self._service, client, route.kind, values, dict(query), headers, b"")
        return route.handler.__name__, self._answer(
            route, call, f"{method} {path} {query}", receive
        )

    def _check_not_from_web_page(self, headers: Mapping[str, str]) -> None:
        """A page can reach loopback from its own origin, or through a name that it points there."""
        if "origin" in headers:
            raise forbidden("this server takes no requests from web pages")
        try:
            host = urlsplit(f"//{headers.get('host', '')}").hostname or ""
        except ValueError:
            raise bad_request("the header Host is not valid") from None
        if not ({host, "*"} & self._hosts or is_loopback(host)):
            raise forbidden(f"this server does not answer to the name {host!r}; see --allow-host")

    async def _login(self, headers: Mapping[str, str], receive: _Receive) -> Reply:
        body = await _read(headers, receive, _MAX_LOGIN_BYTES)
        return issue_token(self._access, headers.get("authorization", ""), body)

    async def _answer(
        self, route: routes.Route, call: Call, request: str, receive: _Receive
    ) -> Reply:
        try:
            routes.prepare(route, call)
            if route.method == "POST":
                call.body = await _read(call.headers, receive, MAX_BODY_BYTES)
            content_type = call.headers.get("content-type", "").partition(";")[0]
            if call.body and content_type.strip().lower() != "application/json":
                raise bad_request("the content type must be application/json", 415)
            work = partial(self._run, route, call, request)
            reply = route.at_once(call) or await self._on_thread(route.work, work)
        except Exception as error:
            reply = Reply.refusing(call.refusal(error))
        if route.work == "change" or reply.status == 403:
            _log(route, call, reply)
        return reply

    def _run(self, route: routes.Route, call: Call, request: str) -> Reply:
        if self._keys and route.work == "change" and "idempotency-key" in call.headers:
            return self._keys.once(call, request, route.handler, route.replay)
        return route.handler(call)

    async def _on_thread(self, work: routes.Work, answer: Callable[[], Reply]) -> Reply:
        return await asyncio.get_running_loop().run_in_executor(self._pools[work], answer)

    def _health(self) -> Reply:
        """Asks the catalog a question, whose answer does not matter."""
        self._service.backend.namespace_exists(("health",))
        return Reply.of({"status": "ok"})

    def _metrics(self) -> Reply:
        text, content_type = self._service.metrics.exposition()
        return Reply(200, text, {"content-type": content_type})


async def _read(headers: Mapping[str, str], receive: _Receive, limit: int) -> bytes:
    too_large = bad_request(f"this request's body is limited to {limit:,} bytes", 413)
    length = headers.get("content-length", "")
    if length.isdecimal() and (len(length) > 18 or int(length) > limit):
        raise too_large

    async def whole() -> bytes:
        body, has_more = bytearray(), True
        while has_more:
            if (event := await receive())["type"] != "http.request":
                raise bad_request("the client has gone away")
            body += event.get("body", b"")
            has_more = event.get("more_body", False)
            if len(body) > limit:
                raise too_large
        return bytes(body)

    try:
        return await asyncio.wait_for(whole(), _BODY_SECONDS)
    except asyncio.TimeoutError:
        raise bad_request(f"the body did not arrive within {_BODY_SECONDS} s", 408) from None


def _log(route: routes.Route, call: Call, reply: Reply) -> None:
    names = call.names or filter(None, [call.source, call.name])
    shown = ", ".join(repr(dotted(name)) for name in names)
    shown = shown or f"(namespace {dotted(call.namespace)!r})"
    _LOG.info(
        "client %r: %s %s: HTTP %d", call.client.name, route.handler.__name__, shown, reply.status
    )
