"""floeberg's own server behind the faulty network, with faults in its database too."""

import asyncio
import contextvars
import sqlite3
from contextlib import nullcontext, suppress

import httpx

import floeberg as fb
from floeberg.catalog import sqlite
from floeberg.server.app import App
from floeberg.server.call import Service
from tests.simulation.on_rest import Rest


class Server(Rest):
    _IN_COMMIT = ("server's commit fails", "server's commit reply lost")
    FAULTS = (*Rest.FAULTS, *_IN_COMMIT)

    def __init__(self, world, warehouse, patch):
        super().__init__(world, warehouse, patch)
        self._server, self._fault = self, None
        self._app = fb.create_app(fb.load_catalog(warehouse=warehouse))
        # Each request runs on its actor's thread, as if on a copy of the server of its own.
        patch.setattr(App, "_on_thread", _inline)
        patch.setattr(asyncio, "wait_for", lambda work, _: work)
        patch.setattr(Service, "turn", lambda *_: nullcontext())
        patch.setattr(sqlite._Connection, "commit", lambda it: self._commit(it), raising=False)

    def _deliver(self, request):
        self._fault = self.world.fault(*self._IN_COMMIT) if request.method == "POST" else None
        return super()._deliver(request)

    def answer(self, request):
        """It uses no event loop, because another request may start while a handler sleeps."""
        scope = {"type": "http", "method": request.method, "query_string": request.url.query}
        scope["raw_path"] = request.url.raw_path.partition(b"?")[0]
        scope["headers"] = [(name.lower(), value) for name, value in request.headers.raw]
        reply = {}

        async def receive():
            return {"type": "http.request", "body": request.content}

        async def send(event):
            reply.update(event)

        # That request runs on the same thread, but must not share the handler's context.
        with suppress(StopIteration):
            contextvars.Context().run(self._app(scope, receive, send).send, None)
        return httpx.Response(reply["status"], content=reply["body"])

    def _commit(self, connection):
        kind, self._fault = self._fault, None
        if kind != "server's commit fails":
            sqlite3.Connection.commit(connection)
        if kind:
            self.world.inject(kind)
            raise sqlite3.OperationalError("disk I/O error")


async def _inline(app, work, answer):
    return answer()
