"""What the parts of the REST back end share: the configuration, requests and errors."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from floeberg.catalog.backend import Backend
from floeberg.catalog.config import flatten
from floeberg.catalog.names import dotted
from floeberg.catalog.rest.session import Reply, Session
from floeberg.catalog.state import Identifier, Kind
from floeberg.errors import (
    CatalogError,
    FloebergError,
    UnsupportedError,
)
from floeberg.protocol import messages, paths
from floeberg.storage.settings import flag

_Message = TypeVar("_Message", bound=messages.Message)
_Page = TypeVar("_Page", messages.ListTablesResponse, messages.ListNamespacesResponse)

NESSIE = "nessie.is-nessie-catalog"
_KEYS_OR_SIGNING = "vended-credentials,remote-signing"
LOGIN_HINTS = {
    401: "check the property token or credential",
    419: "the token has expired; with the property credential it would be renewed",
}


class RestClient(Backend):
    """A connection to a REST catalog."""

    def __init__(self, name: str, properties: Mapping[str, str]) -> None:
        self._session = Session(properties)
        query = {"warehouse": properties["warehouse"]} if properties.get("warehouse") else None
        reply = self._session.send("GET", "config", query)
        if not reply.ok:
            hint = LOGIN_HINTS.get(reply.status, "check the properties uri and warehouse")
            if str(self._session).endswith("/v1"):
                hint = "leave /v1 out of the uri"
            raise CatalogError(f"cannot open catalog {self._session}: {reply.problem}; {hint}")
        config = self._parse(reply, messages.CatalogConfig)
        self.overrides = flatten(config.overrides or {})
        """The settings on which the server insists."""
        merged = flatten(config.defaults or {}) | dict(properties) | self.overrides
        if flag(merged, NESSIE):
            # Nessie signs requests by default, but only for a client that asks for it.
            merged = {"header.X-Iceberg-Access-Delegation": _KEYS_OR_SIGNING} | merged
        super().__init__(name, merged)
        self._session.configure(merged, config.key_lifetime_seconds())
        self._paths = paths.Paths(merged)
        self._endpoints = frozenset(config.endpoints or ())
        self._table_tokens: dict[Identifier, str] = {}
        # Vended keys change at every load, so the manifest cache is scoped by the user's settings.
        self._identity = hashlib.sha256(repr(sorted(properties.items())).encode()).hexdigest()

    def close(self) -> None:
        self._session.close()

    @property
    def warehouse_folder(self) -> str | None:
        """To many servers, the property `warehouse` is a name and not a folder."""
        return (
            super().warehouse_folder
            if re.match(r"(\w+:)?/", self.properties.get("warehouse", ""))
            else None
        )

    # What tables and views share

    def _list(self, template: str, namespace: Identifier) -> Iterator[Identifier]:
        for page in self._pages(messages.ListTablesResponse, template, namespace, {}):
            yield from ((*namespace, each.name) for each in page.identifiers or ())

    def _check_dropped(self, reply: Reply, identifier: Identifier, kind: Kind) -> None:
        if not (reply.status == 404 and reply.in_doubt):
            errors = {404: self._missing(identifier, kind)}
            self._check(reply, f"drop {kind} {dotted(identifier)!r}", errors)

    def _rename(self, template: str, source: Identifier, target: Identifier, kind: Kind) -> None:
        body = messages.RenameTableRequest(*map(messages.TableIdentifier.of, (source, target)))
        reply = self._send("POST", template, (), body)
        no_namespace = reply.error_type == "NoSuchNamespaceException"
        missing = self._no_namespace(target[:-1]) if no_namespace else self._missing(source, kind)
        errors = {} if reply.in_doubt else {404: missing, 409: self._table_taken(target)}
        with self._taking(target):
            self._check(reply, f"rename {kind} {dotted(source)!r}", errors)

    # Requests

    def _send(
        self,
        method: str,
        template: str,
        name: Identifier,
        body: messages.Message | None = None,
        query: Mapping[str, str] | None = None,
    ) -> Reply:
        self._check_offered(method, template)
        return self._session.send(method, self._paths.of(template, name), query, body)

    def _pages(
        self, kind: type[_Page], template: str, name: Identifier, query: dict[str, str]
    ) -> Iterator[_Page]:
        if size := self.properties.get("rest-page-size"):
            query["pageSize"] = size
        token: str | None = ""
        seen = set()
        while token is not None:
            seen.add(token)
            reply = self._send("GET", template, name, query=query | {"pageToken": token})
            if reply.status == 400 and "parent" in query and not token:
                # A catalog with one level of namespaces, such as Glue, takes no parent.
                self.namespace_properties(name)
                return
            errors = {404: self._no_namespace(name)} if name else {}
            self._check(reply, f"list {dotted(name)!r}", errors)
            page = self._parse(reply, kind)
            yield page
            # An empty token would ask for the first page again.
            if (token := page.next_page_token or None) in seen:
                raise CatalogError(f"the pages of a listing by {self._session} never end")

    def _check_offered(self, method: str, template: str) -> None:
        if self._endpoints and paths.endpoint(method, template) not in self._endpoints:
            hint = (
                ""
                if paths.endpoint("POST", paths.TABLE) in self._endpoints
                else "; it is read-only"
            )
            raise UnsupportedError(
                f"catalog {self.name!r} does not offer {method} {template}{hint}"
            )

    def _parse(self, reply: Reply, kind: type[_Message]) -> _Message:
        return messages.parse_reply(reply.body, kind, self._session)

    def _check(self, reply: Reply, doing: str, errors: Mapping[int, FloebergError]) -> None:
        if not reply.ok:
            raise errors.get(reply.status) or self._failure(reply, doing)

    def _failure(self, reply: Reply, doing: str) -> CatalogError:
        hint = f"; {LOGIN_HINTS[reply.status]}" if reply.status in LOGIN_HINTS else ""
        return CatalogError(f"cannot {doing} at {self._session}: {reply.problem}{hint}")
