"""Runs the REST catalog under uvicorn, in one process or in several."""

import logging
import os
import signal
import socket
import ssl
import tempfile
from contextlib import ExitStack
from pathlib import Path

import msgspec

from floeberg.api.serving import create_app
from floeberg.cli import log, messages
from floeberg.cli.locate import open_catalog
from floeberg.errors import InvalidArgumentError
from floeberg.extras import require
from floeberg.server.app import Application
from floeberg.server.metrics import SHARED_FOLDER

_FOR_WORKERS = "FLOEBERG_SERVED"
"""The environment variable that passes the arguments to the worker processes."""
_SHUTDOWN_SECONDS = 30


class Served(msgspec.Struct):
    """What to serve, and to whom."""

    warehouse: str | None
    catalog: str | None
    access: str | None
    read_only: bool
    hosts: list[str]
    locations: list[str]
    is_verbose: bool = False


class Listener(msgspec.Struct):
    host: str
    port: int
    workers: int
    certificate: Path | None
    key: Path | None


def run(served: Served, listener: Listener) -> None:
    """Serve until a signal comes, and then finish the requests that are under way."""
    uvicorn = require("uvicorn", "server", "Serving a catalog")
    served.is_verbose = log.shows_everything()
    port = _checked_port(listener)
    app: Application | str = _app(served)  # This reports a mistake before any worker starts.
    with ExitStack() as cleanup:
        if listener.workers > 1:
            app = f"{__name__}:{worker.__name__}"
            os.environ[_FOR_WORKERS] = msgspec.json.encode(served).decode()
            os.environ[SHARED_FOLDER] = cleanup.enter_context(tempfile.TemporaryDirectory())
        # After its shutdown, uvicorn raises the signal again for the handler that it found.
        for number in (signal.SIGINT, signal.SIGTERM):
            cleanup.callback(signal.signal, number, signal.signal(number, _exit))
        host = f"[{listener.host}]" if ":" in listener.host else listener.host
        messages.note(f"Serving on {'https' if listener.certificate else 'http'}://{host}:{port}")
        uvicorn.run(
            app,
            factory=listener.workers > 1,
            host=listener.host,
            port=port,
            workers=listener.workers,
            ssl_certfile=listener.certificate,
            ssl_keyfile=listener.key,
            interface="asgi3",
            ws="none",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Clients reuse a connection for up to a minute, and do not all retry on a closed one.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )


def worker() -> Application:
    """Make the application of one of several processes."""
    log.show_warnings()
    return _app(msgspec.json.decode(os.environ[_FOR_WORKERS], type=Served))


def _app(served: Served) -> Application:
    if served.is_verbose:
        log.show_everything()
    else:
        logging.getLogger("floeberg.server").setLevel(logging.INFO)
    catalog = open_catalog(served.warehouse, served.catalog, create=not served.read_only)
    catalog.list_namespaces()
    return create_app(
        catalog,
        access=served.access,
        read_only=served.read_only,
        allowed_hosts=served.hosts,
        allowed_locations=served.locations,
    )


def _checked_port(listener: Listener) -> int:
    """Try the certificate and the address, for which uvicorn would print a traceback."""
    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    try:
        doing = f"use the certificate {listener.certificate}"
        if listener.certificate:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                listener.certificate, listener.key
            )
        doing = f"listen on port {listener.port} of {listener.host}"
        with socket.create_server((listener.host, listener.port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InvalidArgumentError(f"cannot {doing}: {error.strerror}") from None


def _exit(*_: object) -> None:
    raise SystemExit(0)
