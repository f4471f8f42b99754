"""A REST catalog in this process, behind a network that drops, delays and repeats requests."""

import functools
import itertools
import json
import ssl
from pathlib import Path

import httpx
import msgspec

import floeberg as fb
from floeberg.catalog.rest import session
from floeberg.protocol.messages import CommitTableRequest, CommitTransactionRequest
from floeberg.spec import decode_metadata, encode_metadata
from floeberg.spec.apply import apply_updates, log_previous
from floeberg.spec.create import define_table, new_metadata
from floeberg.spec.metadata import now_ms
from floeberg.spec.requirements import AssertCreate, check_requirements
from floeberg.spec.updates import AddSnapshot

_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Rest:
    FAULTS = (
        "request dropped",
        "reply dropped",
        "request delayed",
        "sent twice",
        "sent again later",
        "409 and a late copy",
    )

    def __init__(self, world, warehouse, patch):
        self.world, self._server = world, _Server(warehouse)
        patch.setattr(httpx.HTTPTransport, "handle_request", lambda _, it: self._carry(it))
        # Loading the certificates takes longer than a whole run.
        patch.setattr(session, "_tls", lambda _: _TLS)

    def open(self):
        return fb.load_catalog("simulated", uri="http://127.0.0.1:1")

    def _carry(self, request):
        world, path = self.world, request.url.path
        is_commit = request.method == "POST" and ("/tables/" in path or "/transactions/" in path)
        world.sleep()
        kind = world.fault(*Rest.FAULTS[: None if is_commit else 2], boost=2 if is_commit else 0.5)
        deliver = functools.partial(self._deliver, request)
        if kind:
            world.inject(kind, f"{request.method} {request.url.path}")
        if kind in ("request delayed", "sent again later", "409 and a late copy"):
            world.after(world.dice.random() * world.dice.choice([0.03, 0.1, 1]), deliver)
        if kind in ("request dropped", "request delayed"):
            raise httpx.ReadTimeout("timed out")
        if kind == "sent twice":
            deliver()
            world.sleep()
        response = _error(409, "lost a race") if kind == "409 and a late copy" else deliver()
        world.sleep()
        if kind == "reply dropped":
            raise httpx.ReadError("connection reset")
        return response

    def _deliver(self, request):
        with self.world.outside():
            response = self._server.answer(request)
        if request.method == "POST":
            self.world.note(f"server: {request.url.path} {response.status_code}")
        return response


class _Server:
    """Checks only what the protocol asks for: the requirements, and that the updates apply.

    It also refuses a version 1 snapshot that it has added once. Without sequence numbers, no client
    can keep a copy of its request from bringing back a snapshot that has since expired.
    """

    def __init__(self, warehouse):
        self._warehouse, self._numbers = warehouse, itertools.count()
        self._pointers, self._staged, self._added = {}, {}, set()

    def answer(self, request):
        try:
            return self._route(request)
        except fb.CommitConflictError as error:
            return _error(409, str(error))
        except fb.NoSuchSnapshotError:
            return _error(400, "Cannot set the ref to unknown snapshot")

    def _route(self, request):
        body = json.loads(request.content or "{}")
        match request.method, request.url.path.split("/")[2:]:
            case "GET", ["config"] | ["namespaces", _]:
                return httpx.Response(200, json={})
            case "GET", ["namespaces", _, "tables", name] if name in self._pointers:
                return self._loaded(name)
            case "POST", ["namespaces", _, "tables"]:
                return self._stage(body)
            case "POST", ["namespaces", _, "tables", name]:
                self._commit([msgspec.json.decode(request.content, type=CommitTableRequest)])
                return self._loaded(name)
            case "POST", ["transactions", "commit"]:
                several = msgspec.json.decode(request.content, type=CommitTransactionRequest)
                self._commit(several.table_changes)
                return httpx.Response(204)
        return _error(404, "no such table")

    def _stage(self, body):
        if body["name"] in self._pointers:
            return _error(409, "the table exists")
        schema = fb.Schema.from_json(json.dumps(body["schema"]))
        fields = body.get("partition-spec", {}).get("fields", [])
        definition = define_table(
            schema, partition_by=["bucket(2, id)"] if fields else [], properties=body["properties"]
        )
        staged = new_metadata(definition, f"{self._warehouse}/{body['name']}")
        self._staged[staged.table_uuid] = staged
        return httpx.Response(200, json={"metadata": json.loads(encode_metadata(staged))})

    def _commit(self, requests):
        """Apply all the requests, or none."""
        results = {request.identifier.name: self._applied(request) for request in requests}
        added = {
            update.snapshot.manifest_list
            for request in requests
            for update in request.updates
            if isinstance(update, AddSnapshot) and not update.snapshot.sequence_number
        }
        if added & self._added:
            raise fb.CommitConflictError("this request was applied before")
        self._added |= added
        for name in (request.identifier.name for request in requests if request.updates):
            metadata = results[name]
            file = Path(metadata.location, "metadata", f"{next(self._numbers):05}-a.metadata.json")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(encode_metadata(metadata))
            self._pointers[name] = str(file)

    def _applied(self, request):
        requirements, updates = request.requirements, request.updates
        previous = self._pointers.get(request.identifier.name)
        base = previous and decode_metadata(Path(previous).read_bytes(), previous)
        check_requirements(base, requirements)
        assert base or AssertCreate() in requirements
        # A request that creates a table starts by assigning the UUID that it was staged with.
        metadata = apply_updates(base or self._staged[updates[0].uuid], updates, now_ms())
        return log_previous(metadata, base, previous) if previous else metadata

    def _loaded(self, name):
        location = self._pointers[name]
        metadata = msgspec.Raw(Path(location).read_bytes())
        body = msgspec.json.encode({"metadata-location": location, "metadata": metadata})
        return httpx.Response(200, content=body)


def _error(status, message):
    return httpx.Response(status, json={"error": {"message": message, "code": status}})
