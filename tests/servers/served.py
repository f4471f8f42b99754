"""`floeberg serve`, as a process of its own."""

import signal
import sys
from contextlib import contextmanager

from tests.servers.process import HOST, free_ports, listening, serving


@contextmanager
def served_process(folder, *options, port=None, stop=signal.SIGTERM, **more):
    """Yields the process, with its `uri`. By default its warehouse is `lake` in the folder."""
    port = port or free_ports(1)[0]
    catalog = [] if "--catalog" in options else ["--warehouse", "lake"]
    command = [sys.executable, "-m", "floeberg", "serve", *catalog, "--port", str(port), *options]
    with serving(command, folder, lambda: listening(port), stop=stop, **more) as process:
        process.uri = f"http://{HOST}:{port}"
        yield process


@contextmanager
def served_catalog(folder):
    """Yields the URI. Tables may be in the folder's parent, which holds the tests' folders."""
    with served_process(folder, "--allow-location", folder.parent) as process:
        yield process.uri
