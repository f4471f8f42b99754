"""The back end for a REST catalog.

This module turns calls into the messages of `floeberg.protocol`, and statuses into errors.
`session` sends and retries the HTTP requests, and `auth` adds their credentials. `planning` and
`signing` serve catalogs that plan scans, or sign requests to storage, for their clients.
"""

import hashlib
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from floeberg import _native
from floeberg.catalog.backend import Backend
from floeberg.catalog.config import flatten
from floeberg.catalog.names import dotted, tables_of
from floeberg.catalog.request import CommitRequest
from floeberg.catalog.rest.session import Reply, Session
from floeberg.catalog.rest.signing import signer_of, signs_remotely
from floeberg.catalog.state import Identifier, Kind, ScanRange, TableState, ViewState
from floeberg.errors import (
    CatalogError,
    CommitConflictError,
    CommitStateUnknownError,
    FloebergError,
    NamespaceNotEmptyError,
    NoSuchTableError,
    UnsupportedError,
)
from floeberg.protocol import messages, paths, vended
from floeberg.spec.codec import decode_metadata
from floeberg.spec.create import TableDefinition, creation_updates
from floeberg.spec.view import ViewDefinition
from floeberg.spec.view.codec import decode_view
from floeberg.spec.view.updates import AssertViewUuid, ViewUpdate
from floeberg.storage import Grants, open_storage
from floeberg.storage.settings import flag, storage_settings

_LOG = logging.getLogger(__name__)
_Message = TypeVar("_Message", bound=messages.Message)
_Page = TypeVar("_Page", messages.ListTablesResponse, messages.ListNamespacesResponse)

_VIEWS_SUPPORTED = "view-endpoints-supported"
_LOGIN_HINTS = {
    401: "check the property token or credential",
    419: "the token has expired; with the property credential it would be renewed",
}

# Without breaking any requirement, a concurrent commit can take the sequence number or row ids that
# a request chose, or expire a snapshot that it names. Some servers report that as a bad request.
_CONFLICT_MESSAGES = re.compile(
    "older than last sequence number|first-row-id is behind|unknown snapshot"
)


class RestBackend(Backend):
    """Tables behind the Iceberg REST protocol. The server applies each commit."""

    def __init__(self, name: str, properties: Mapping[str, str]) -> None:
        self._session = Session(properties)
        query = {"warehouse": properties["warehouse"]} if properties.get("warehouse") else None
        reply = self._session.send("GET", "config", query)
        if not reply.ok:
            hint = _LOGIN_HINTS.get(reply.status, "check the properties uri and warehouse")
            if str(self._session).endswith("/v1"):
                hint = "leave /v1 out of the uri"
            raise CatalogError(f"cannot open catalog {self._session}: {reply.problem}; {hint}")
        config = self._parse(reply, messages.CatalogConfig)
        merged = flatten(config.defaults or {}) | dict(properties) | flatten(config.overrides or {})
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

    # Tables

    def load(self, identifier: Identifier, known: TableState | None = None) -> TableState:
        state = self._state(identifier, self._fetch(identifier))
        if known and known.storage_properties == state.storage_properties:
            # Reuse the storage, since finding its credentials again can take a call to AWS.
            return replace(state, storage=known.storage)
        return state

    def stage_empty(self, identifier: Identifier, definition: TableDefinition) -> TableState:
        body = messages.CreateTableRequest.of(identifier[-1], definition, stage=False)
        return self._created(identifier, self._send("POST", paths.TABLES, identifier[:-1], body))

    def stage(self, identifier: Identifier, definition: TableDefinition) -> TableState:
        # Iceberg Java's server stages a table under a view's name, and refuses only its commit.
        self._check_is_no_view(identifier)
        body = messages.CreateTableRequest.of(identifier[-1], definition, stage=True)
        reply = self._send("POST", paths.TABLES, identifier[:-1], body)
        if reply.status in (400, 406, 501) and "stage" in reply.problem.lower():
            # The server cannot stage, so the table is visible and empty until its first commit.
            return self.stage_empty(identifier, definition)
        staged = self._created(identifier, replace(reply, in_doubt=False))
        return replace(staged, metadata_location=None)

    def register(self, identifier: Identifier, metadata_location: str) -> TableState:
        body = messages.RegisterTableRequest(identifier[-1], metadata_location)
        return self._created(identifier, self._send("POST", paths.REGISTER, identifier[:-1], body))

    def _created(self, identifier: Identifier, reply: Reply) -> TableState:
        """Interpret the reply to a request that creates, stages or registers a table."""
        if reply.in_doubt and not reply.ok:
            raise CommitStateUnknownError(
                f"table {dotted(identifier)!r} may have been created: {reply.problem}"
            )
        errors: dict[int, FloebergError] = {409: self._table_taken(identifier)}
        # Registering a metadata file that does not exist is a 404 too.
        if reply.error_type != "NotFoundException":
            errors[404] = self._no_namespace(identifier[:-1])
        with self._taking(identifier):
            self._check(reply, f"create table {dotted(identifier)!r}", errors)
        return self._state(identifier, self._parse(reply, messages.LoadTableResult))

    def check_writable(self, state: TableState) -> None:
        self._check_offered("POST", paths.TABLE)
        # The commit loop compares metadata locations to tell whether the table has changed.
        if state.metadata_location == "":
            raise UnsupportedError(
                f"{self._session} gave no metadata-location of {state.name!r}, so no commit is safe"
            )

    def commit(self, request: CommitRequest) -> TableState:
        base, body = request.base, _table_change(request)
        request.may_be_duplicated = True
        reply = self._send_for_table("POST", paths.TABLE, base.identifier, body)
        if not reply.ok:
            raise self._commit_error([request], reply)
        try:
            table = self._parse(reply, messages.LoadTableResult)
            metadata = decode_metadata(bytes(table.metadata), f"the reply of {self._session}")
        except FloebergError as error:
            raise CommitStateUnknownError(f"{base.name} may have changed: {error}") from None
        location = table.metadata_location or base.metadata_location or ""
        return replace(base, metadata=metadata, metadata_location=location)

    def check_commits_together(self) -> None:
        # The protocol's default endpoints, for a server that lists none, include this one.
        if self._endpoints and paths.endpoint("POST", paths.TRANSACTION) not in self._endpoints:
            raise UnsupportedError(
                f"catalog {self.name!r} cannot commit to several tables at once, since it does not "
                f"offer POST {paths.TRANSACTION}"
            )

    def commit_together(self, requests: Sequence[CommitRequest]) -> None:
        body = messages.CommitTransactionRequest([*map(_table_change, requests)])
        for request in requests:
            request.may_be_duplicated = True
        reply = self._send("POST", paths.TRANSACTION, (), body)
        if not reply.ok:
            raise self._commit_error(requests, reply)

    def _commit_error(self, requests: Sequence[CommitRequest], reply: Reply) -> FloebergError:
        names = ", ".join(repr(request.base.name) for request in requests)
        # If an earlier attempt may have been applied, even a conflict could be with that attempt.
        if reply.in_doubt or "CommitStateUnknown" in reply.error_type:
            return CommitStateUnknownError(f"{names} may have changed: {reply.problem}")
        if reply.status in (401, 403):
            for request in requests:
                request.may_be_duplicated = False  # Any copy would be refused too.
        identifier = requests[0].base.identifier
        if requests[0].is_creation:
            if reply.status == 404:
                return self._no_namespace(identifier[:-1])
            if reply.status == 409:
                return self._table_taken(identifier)
        elif reply.status == 404 and len(requests) == 1:
            return self._missing(identifier, "table")
        elif reply.status == 404 and reply.error_type == "NoSuchTableException":
            return NoSuchTableError(f"one of the tables {names} is gone: {reply.problem}")
        elif reply.status == 409 or _CONFLICT_MESSAGES.search(reply.problem):
            return CommitConflictError(f"another writer has changed {names}: {reply.problem}")
        return self._failure(reply, f"commit to {tables_of(each.base for each in requests)}")

    def list_tables(self, namespace: Identifier) -> Iterator[Identifier]:
        return self._list(paths.TABLES, namespace)

    def drop_table(self, identifier: Identifier, *, purge: bool = False) -> None:
        query = {"purgeRequested": str(purge).lower()}
        self._check_dropped(
            self._send("DELETE", paths.TABLE, identifier, query=query), identifier, "table"
        )

    def remote_purge(self, state: TableState) -> Callable[[], None] | None:
        """A catalog signs no requests for a table that it no longer has."""
        is_signed = signs_remotely(state.storage_properties)
        return partial(self.drop_table, state.identifier, purge=True) if is_signed else None

    def rename_table(self, source: Identifier, target: Identifier) -> None:
        self._rename(paths.RENAME, source, target, "table")

    # Views

    def create_view(self, identifier: Identifier, definition: ViewDefinition) -> ViewState:
        if not self._has_views:
            raise UnsupportedError(
                f"catalog {self.name!r} does not offer views. If its server has them but lists no "
                f"endpoints, set the property {_VIEWS_SUPPORTED} to true"
            )
        self._paths.of(paths.VIEW, identifier)  # Refuses a name that no path could address.
        body = messages.CreateViewRequest.of(identifier[-1], definition)
        reply = self._send("POST", paths.VIEWS, identifier[:-1], body)
        errors = {409: self._table_taken(identifier), 404: self._no_namespace(identifier[:-1])}
        with self._taking(identifier):
            return self._committed_view(identifier, reply, "create", errors)

    def load_view(self, identifier: Identifier) -> ViewState:
        self._check_may_have(identifier)
        reply = self._send("GET", paths.VIEW, identifier)
        errors = {404: self._missing(identifier, "view")}
        self._check(reply, f"load view {dotted(identifier)!r}", errors)
        return self._view(identifier, reply)

    def commit_view(self, base: ViewState, updates: Sequence[ViewUpdate]) -> ViewState:
        body = messages.CommitViewRequest(
            identifier=messages.TableIdentifier.of(base.identifier),
            requirements=[AssertViewUuid(base.metadata.view_uuid)],
            updates=updates,
        )
        reply = self._send("POST", paths.VIEW, base.identifier, body)
        errors = {404: self._missing(base.identifier, "view")}
        # No requirement covers a view's schemas and versions, so a server reports a race for them
        # as a bad request. And some answer 409 to what they will never accept.
        is_refused = reply.status in (400, 409) and not reply.in_doubt
        if is_refused and self.load_view(base.identifier).metadata != base.metadata:
            raise CommitConflictError(f"another writer has changed {base.name!r}: {reply.problem}")
        return self._committed_view(base.identifier, reply, "change", errors)

    def list_views(self, namespace: Identifier) -> Iterator[Identifier]:
        return self._list(paths.VIEWS, namespace) if self._has_views else iter(())

    def drop_view(self, identifier: Identifier) -> None:
        self._check_may_have(identifier)
        self._check_dropped(self._send("DELETE", paths.VIEW, identifier), identifier, "view")

    def rename_view(self, source: Identifier, target: Identifier) -> None:
        self._check_may_have(source)
        self._rename(paths.RENAME_VIEW, source, target, "view")

    @property
    def _has_views(self) -> bool:
        """The protocol's default endpoints, for a server that lists none, leave views out."""
        if self._endpoints:
            return paths.endpoint("GET", paths.VIEW) in self._endpoints
        return flag(self.properties, _VIEWS_SUPPORTED)

    def _check_may_have(self, view: Identifier) -> None:
        if not self._has_views:
            raise self._missing(view, "view")

    def _view(self, identifier: Identifier, reply: Reply) -> ViewState:
        view = self._parse(reply, messages.LoadViewResult)
        source = view.metadata_location or f"the reply of {self._session}"
        metadata = decode_view(bytes(view.metadata), source)
        return ViewState(identifier, metadata, view.metadata_location or "")

    def _committed_view(
        self, identifier: Identifier, reply: Reply, doing: str, errors: Mapping[int, FloebergError]
    ) -> ViewState:
        name = dotted(identifier)
        if reply.in_doubt and not reply.ok:
            raise CommitStateUnknownError(f"view {name!r} may have changed: {reply.problem}")
        self._check(reply, f"{doing} view {name!r}", errors)
        try:
            return self._view(identifier, reply)
        except FloebergError as error:
            raise CommitStateUnknownError(f"view {name!r} may have changed: {error}") from None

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

    # Namespaces

    def create_namespace(self, namespace: Identifier, properties: dict[str, str]) -> None:
        self._paths.of(paths.NAMESPACE, namespace)  # Refuses a name that no path could address.
        body = messages.CreateNamespaceRequest(namespace, properties)
        errors = {409: self._namespace_taken(namespace), 404: self._no_namespace(namespace[:-1])}
        reply = self._send("POST", paths.NAMESPACES, (), body)
        self._check(reply, f"create namespace {dotted(namespace)!r}", errors)

    def list_namespaces(self, parent: Identifier) -> Iterator[Identifier]:
        query = {"parent": self._paths.joined(parent)} if parent else {}
        for page in self._pages(messages.ListNamespacesResponse, paths.NAMESPACES, parent, query):
            for levels in page.namespaces or ():
                # Some servers give only the last level.
                yield levels if len(levels) > len(parent) else (*parent, *levels)

    def namespace_properties(self, namespace: Identifier) -> dict[str, str]:
        reply = self._send("GET", paths.NAMESPACE, namespace)
        errors = {404: self._no_namespace(namespace)}
        self._check(reply, f"load namespace {dotted(namespace)!r}", errors)
        return flatten(self._parse(reply, messages.GetNamespaceResponse).properties or {})

    def update_namespace(
        self, namespace: Identifier, removals: set[str], updates: dict[str, str]
    ) -> None:
        body = messages.UpdateNamespacePropertiesRequest(sorted(removals), updates)
        reply = self._send("POST", paths.PROPERTIES, namespace, body)
        errors = {404: self._no_namespace(namespace)}
        self._check(reply, f"change namespace {dotted(namespace)!r}", errors)

    def drop_namespace(self, namespace: Identifier) -> None:
        reply = self._send("DELETE", paths.NAMESPACE, namespace)
        if reply.status == 409 or reply.error_type == "NamespaceNotEmptyException":
            raise NamespaceNotEmptyError(f"namespace {dotted(namespace)!r} is not empty")
        if not (reply.status == 404 and reply.in_doubt):
            errors = {404: self._no_namespace(namespace)}
            self._check(reply, f"drop namespace {dotted(namespace)!r}", errors)

    # The configuration and credentials that come with a table

    def _fetch(self, identifier: Identifier) -> messages.LoadTableResult:
        reply = self._send("GET", paths.TABLE, identifier)
        self._check(
            reply, f"load table {dotted(identifier)!r}", {404: self._missing(identifier, "table")}
        )
        return self._parse(reply, messages.LoadTableResult)

    def _state(self, identifier: Identifier, table: messages.LoadTableResult) -> TableState:
        config = flatten(table.config or {})
        merged = self.properties | config
        planner = self._plan if merged.get("scan-planning-mode", "").lower() == "server" else None
        source = table.metadata_location or f"the reply of {self._session}"
        metadata = decode_metadata(bytes(table.metadata), source)
        if config.get("token"):
            self._table_tokens[identifier] = config["token"]
        else:
            self._table_tokens.pop(identifier, None)

        grants = vended.grants_of(config, table.storage_credentials or ())
        settings = storage_settings(self.properties | vended.without_credentials(config))
        settings["client.cache-scope"] = self._identity
        vendor = (
            vended.VendedCredentials(grants, lambda: self._grants(identifier)) if grants else None
        )
        path, session = (
            self._paths.of(paths.SIGN, identifier),
            partial(self._session_for, identifier),
        )
        signer = signer_of(merged, table.remote_signing_config, path, session)
        storage = open_storage(settings, vendor=vendor, signer=signer)
        # Other processes get the current credentials, and cannot renew them.
        portable = vended.with_current_credentials(settings, grants, metadata.location)
        location = table.metadata_location or ""
        return TableState(identifier, metadata, location, storage, portable, planner=planner)

    def _plan(
        self,
        state: TableState,
        scanned: ScanRange,
        row_filter: _native.Filter,
        schema_id: int | None,
    ) -> _native.Plan:
        from floeberg.catalog.rest.planning import plan_on_server

        def send(method: str, template: str, body: messages.Message | None, plan_id: str) -> bytes:
            reply = self._send_for_table(method, template, state.identifier, body, plan_id)
            self._check(reply, f"plan a scan of {state.name!r}", {})
            return reply.body

        return plan_on_server(send, state, scanned, row_filter, schema_id)

    def _grants(self, identifier: Identifier) -> Grants:
        """Fetch new storage credentials for a table."""
        if paths.endpoint("GET", paths.CREDENTIALS) in self._endpoints:
            reply = self._send_for_table("GET", paths.CREDENTIALS, identifier)
            self._check(reply, f"renew the storage credentials of {dotted(identifier)!r}", {})
            renewed = self._parse(reply, messages.LoadCredentialsResponse)
            return vended.grants_of({}, renewed.storage_credentials)
        table = self._fetch(identifier)
        return vended.grants_of(flatten(table.config or {}), table.storage_credentials or ())

    def _send_for_table(
        self,
        method: str,
        template: str,
        identifier: Identifier,
        body: messages.Message | None = None,
        plan_id: str = "",
    ) -> Reply:
        """Send with the table's own token, if it has one. Loading the table renews that token."""
        self._check_offered(method, template)
        path, is_read = self._paths.of(template, identifier, plan_id), template != paths.TABLE
        if identifier in self._table_tokens:
            reply = self._session_for(identifier).send(method, path, body=body, is_read=is_read)
            if reply.status not in _LOGIN_HINTS or reply.in_doubt:
                return reply
            _LOG.warning("the token of table %r was refused; renewing it", dotted(identifier))
            self.load(identifier)
        return self._session_for(identifier).send(method, path, body=body, is_read=is_read)

    def _session_for(self, identifier: Identifier) -> Session:
        token = self._table_tokens.get(identifier)
        return self._session.with_token(token) if token else self._session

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
        hint = f"; {_LOGIN_HINTS[reply.status]}" if reply.status in _LOGIN_HINTS else ""
        return CatalogError(f"cannot {doing} at {self._session}: {reply.problem}{hint}")


def _table_change(request: CommitRequest) -> messages.CommitTableRequest:
    creation = creation_updates(request.base.metadata) if request.is_creation else []
    return messages.CommitTableRequest(
        identifier=messages.TableIdentifier.of(request.base.identifier),
        requirements=request.requirements,
        updates=[*creation, *request.updates],
    )
