"""Loopback proxies that record what passes, and go wrong on request."""

import http.client
import json
import re
import select
import socket
import socketserver
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.servers.process import HOST

ALWAYS = float("inf")
_HOP_BY_HOP = {"connection", "transfer-encoding", "expect", "accept-encoding"}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict  # with lower-case names
    body: bytes

    def json(self):
        return json.loads(self.body)


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut: bool = False  # hang up half way through the body


# An action takes a request and a function that forwards one, and returns a reply, or None to
# hang up.


def answer(status, body=b"", **headers):
    """Reply without asking the server."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda request, forward: Reply(status, body, headers)


def after_server(action):
    """Let the server do the work, then reply with `action` instead."""

    def act(request, forward):
        forward(request)
        return action(request, forward)

    return act


def hang_up(request, forward):
    return None


lose_reply = after_server(hang_up)


def cut_body(request, forward):
    return replace(forward(request), cut=True)


def stall(seconds, action=hang_up):
    def act(request, forward):
        time.sleep(seconds)
        return action(request, forward)

    return act


def edit_json(change):
    """Pass the server's JSON reply through `change`, which edits it in place."""

    def act(request, forward):
        reply = forward(request)
        if reply.status != 200:
            return reply
        document = json.loads(reply.body)
        change(document)
        return replace(reply, body=json.dumps(document).encode())

    return act


class _Running:
    def __enter__(self):
        self._server.proxy = self
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class HttpProxy(_Running):
    """Stands in front of `upstream`. With none it is a scripted server whose default is 404."""

    def __init__(self, upstream=None, tls=None):
        assert upstream is None or urlsplit(upstream).hostname == HOST
        self.requests = []
        self._upstream = upstream and urlsplit(upstream).netloc
        self._rules = []
        self._lock = threading.Lock()
        self._server = _HttpServer((HOST, 0), _HttpHandler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self._server.server_address[1]}"

    def on(self, pattern, action, times=1):
        """Use `action` for the next requests whose "METHOD /path" matches. The oldest rule wins."""
        with self._lock:
            self._rules.append([re.compile(pattern), action, times])

    def reset(self):
        with self._lock:
            self._rules.clear()
            self.requests.clear()

    def seen(self, pattern):
        return [r for r in self.requests if re.search(pattern, f"{r.method} {r.path}")]

    def _handle(self, request):
        with self._lock:
            self.requests.append(request)
            line = f"{request.method} {request.path}"
            rule = next((r for r in self._rules if r[2] and r[0].search(line)), None)
            if rule:
                rule[2] -= 1
        return rule[1](request, self._forward) if rule else self._forward(request)

    def _forward(self, request):
        if not self._upstream:
            return Reply(404)
        connection = http.client.HTTPConnection(self._upstream, timeout=60)
        try:
            # The Host header passes unchanged: it is part of a signature.
            headers = {k: v for k, v in request.headers.items() if k not in _HOP_BY_HOP}
            connection.request(request.method, request.path, request.body or None, headers)
            reply = connection.getresponse()
            kept = {k.lower(): v for k, v in reply.getheaders() if k.lower() not in _HOP_BY_HOP}
            return Reply(reply.status, reply.read(), kept)
        finally:
            connection.close()


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 512
    block_on_close = False


class _HttpHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # Clients hang up on a slow answer.
            super().handle()

    def serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        reply = self.server.proxy._handle(Request(self.command, self.path, headers, body))
        self.close_connection = reply is None or reply.cut
        if reply is None:
            return
        sent = dict(reply.headers)
        if self.command != "HEAD":
            sent["content-length"] = len(reply.body)
        self.send_response_only(reply.status)
        for name, value in sent.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body[: len(reply.body) // 2] if reply.cut else reply.body)

    do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve


class TcpProxy(_Running):
    """Stands in front of a server that does not speak HTTP."""

    def __init__(self, upstream_port):
        self._upstream = (HOST, upstream_port)
        self._faults = []
        self._server = _TcpServer((HOST, 0), _TcpHandler)
        self.port = self._server.server_address[1]

    def lose(self, what, marker):
        """Hang up once, losing the "request" that holds `marker`, or the "reply" to it."""
        self._faults.append((what, marker))

    @property
    def pending(self):
        return len(self._faults)

    def _fault(self, data):
        fault = next((fault for fault in self._faults if fault[1] in data), None)
        if fault:
            self._faults.remove(fault)
        return fault and fault[0]


class _TcpServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False


class _TcpHandler(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server.proxy, self.request
        with suppress(OSError), socket.create_connection(proxy._upstream) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(1 << 20)
                lost = proxy._fault(data) if source is client else None
                if not data or lost == "request":
                    return
                (server if source is client else client).sendall(data)
                if lost:
                    server.recv(1 << 20)
                    return
