import socket
import threading

import httpx
import pytest
import uvicorn

import floeberg as fb
from floeberg.server.access import add_client


class Served:
    """One web server in this process, whose application each test replaces."""

    def __init__(self):
        self.listener, self.app = socket.create_server(("127.0.0.1", 0)), None
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.uri = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.http = httpx.Client(base_url=f"{self.uri}/v1/", timeout=60)

    async def __call__(self, scope, receive, send):
        await self.app(scope, receive, send)

    def serve(self, catalog, **options):
        self.app = fb.create_app(catalog, **options)
        return self

    def client(self, **properties):
        return fb.load_catalog("served", uri=self.uri, **properties)

    def ask(self, line, body=None, token=None, **headers):
        """Send a request such as `GET namespaces`."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        return self.http.request(*line.split(" ", 1), json=body, headers=headers)

    def status(self, *request, **more):
        return self.ask(*request, **more).status_code

    def change(self, table, *updates, **more):
        namespace, name = table.split(".")
        body = {"requirements": [], "updates": updates}
        return self.ask(f"POST namespaces/{namespace}/tables/{name}", body, **more)


@pytest.fixture(scope="session")
def web_server():
    served = Served()
    quiet = {"log_config": None, "lifespan": "off", "ws": "none", "timeout_keep_alive": 3600}
    server = uvicorn.Server(uvicorn.Config(served, interface="asgi3", loop="asyncio", **quiet))
    thread = threading.Thread(target=server.run, args=([served.listener],), daemon=True)
    thread.start()
    yield served
    served.http.close()
    server.should_exit = server.force_exit = True
    thread.join()


@pytest.fixture
def server(web_server, catalog):
    """Serves `catalog` to anyone."""
    return web_server.serve(catalog)


@pytest.fixture
def access(tmp_path):
    return tmp_path / "access.yaml"


@pytest.fixture
def grant(access):
    """Adds a client, and returns its secret."""
    return lambda name, grants: add_client(access, name, grants, replace=True)
