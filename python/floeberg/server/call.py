"""One request as a handler sees it, and the reply that the handler gives."""

import base64
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from floeberg import _native
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import named_namespace
from floeberg.catalog.state import Identifier, Kind
from floeberg.errors import UnsupportedError
from floeberg.protocol.messages import Message, decode_request
from floeberg.server.access import Client
from floeberg.server.loaded import LoadedTables
from floeberg.server.metrics import Metrics
from floeberg.server.places import Places
from floeberg.server.refusals import Refusal, bad_request, refusal_for
from floeberg.server.s3 import S3Signer
from floeberg.spec.codec import MAX_NESTING, check_limits

_Message = TypeVar("_Message", bound=Message)
_PAGE_SIZE = 1000
_LOCKS = 256


@dataclass(frozen=True)
class Reply:
    status: int = 204
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, content: object, headers: Mapping[str, str] | None = None) -> "Reply":
        return cls(200, msgspec.json.encode(content), headers or {})

    @classmethod
    def refusing(cls, refusal: Refusal) -> "Reply":
        error = {"message": refusal.message, "type": refusal.error_type, "code": refusal.status}
        headers = {"www-authenticate": "Bearer"} if refusal.status == 401 else {}
        return cls(refusal.status, msgspec.json.encode({"error": error}), headers)


class Service:
    """What the requests to one catalog share."""

    def __init__(self, backend: Backend, places: Places) -> None:
        self.backend, self.places = backend, places
        self.tables = LoadedTables(backend)
        self.signer = S3Signer(backend.properties)
        self.metrics = Metrics()
        self.open_plans: dict[bytes, _native.Plan] = {}
        """The latest plans that have pages left, by what identifies them."""
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    @contextmanager
    def turn(self, *names: Identifier) -> Iterator[None]:
        """Take turns with this process's other commits to these tables, which spares retries."""
        with ExitStack() as held:
            for place in sorted({hash(name) % _LOCKS for name in names}):
                held.enter_context(self._locks[place])
            yield


@dataclass
class Call:
    """A handler sets the names that it finds in the body. Errors and the log show them."""

    service: Service
    client: Client
    kind: Kind
    path: Mapping[str, str]
    """The values in the path, by their names in its template."""
    query: Mapping[str, str]
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    namespace: Identifier = ()
    name: Identifier = ()
    """The table or view with its namespace. For a rename, the new name."""
    source: Identifier | None = None
    """For a rename, the old name."""
    names: list[Identifier] = field(default_factory=list)
    """For a transaction, all of its tables."""

    @property
    def backend(self) -> Backend:
        return self.service.backend

    def parse(self, kind: type[_Message]) -> _Message:
        return parse(self.body, kind)

    def is_about(self, namespace: Iterable[str], name: str) -> Identifier:
        """Check and record the name of the request's table or view."""
        self.namespace = named_namespace((*namespace,))
        self.name = addressable((*self.namespace, name))
        return self.name

    def refusal(self, error: Exception) -> Refusal:
        return refusal_for(error, self.kind, self.name, self.namespace, self.source)

    def page(self, names: Iterable[Identifier]) -> tuple[list[Identifier], str | None]:
        """The page that the query asks for, and the token of the next. A token is the last name."""
        listed = sorted(names)
        try:
            size = int(self.query.get("pageSize", _PAGE_SIZE))
            after = base64.urlsafe_b64decode(self.query.get("pageToken", "")).decode()
        except ValueError:
            raise bad_request("pageSize or pageToken is not valid") from None
        if size < 1:
            raise bad_request("pageSize must be 1 or more")
        if "pageToken" not in self.query:
            return listed, None
        listed = [name for name in listed if name[-1] > after]
        if len(listed) <= size:
            return listed, None
        return listed[:size], base64.urlsafe_b64encode(listed[size - 1][-1].encode()).decode()


def addressable(parts: Identifier) -> Identifier:
    """Check a name that a client gives, and that URLs will have to hold."""
    if {".", ".."} & {*parts}:
        raise bad_request("a name cannot be . or .., since no URL could hold it")
    return named_namespace(parts)


def parse(body: bytes, kind: type[_Message]) -> _Message:
    try:
        check_limits(body, "the request")
        return decode_request(body, kind)
    except (UnsupportedError, RecursionError):
        raise bad_request(f"a request may nest at most {MAX_NESTING} levels deep") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise bad_request(f"the request is not a valid {kind.__name__}: {error}") from None


def present(**fields: Any) -> dict[str, Any]:
    """A JSON object of the fields that are not None, with hyphens in their names."""
    return {key.replace("_", "-"): value for key, value in fields.items() if value is not None}
