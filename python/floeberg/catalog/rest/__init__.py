"""The back end for a REST catalog.

This module and `views` turn calls into the messages of `floeberg.protocol`, and statuses into
errors, with the help of `client`. `session` sends and retries the HTTP requests, and `auth` adds
their credentials, with `cloud_logins` for Google's and Microsoft's. `access` opens a loaded table's
storage. `planning` and `signing` serve catalogs that plan scans, or sign requests to storage, for
their clients.

Services differ in what they accept. No setting names the service: where a refusal has a known
remedy, such as a missing location, the request is sent again with it.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec.structs import replace as with_fields

from floeberg.catalog.config import flatten
from floeberg.catalog.names import dotted, folder_name, tables_of
from floeberg.catalog.request import CommitRequest
from floeberg.catalog.rest.access import TableAccess
from floeberg.catalog.rest.session import Reply
from floeberg.catalog.rest.views import RestViews
from floeberg.catalog.state import Identifier, TableState
from floeberg.catalog.store import ClaimedConflictError
from floeberg.errors import (
    CommitStateUnknownError,
    FloebergError,
    InvalidArgumentError,
    NamespaceNotEmptyError,
    NoSuchTableError,
    UnsupportedError,
)
from floeberg.protocol import messages, paths
from floeberg.spec.codec import decode_metadata
from floeberg.spec.create import TableDefinition, creation_updates
from floeberg.spec.updates import RemoveProperties, RemoveSnapshots, SetProperties, Update

# Without breaking any requirement, a concurrent commit can take the sequence number or row ids that
# a request chose, or expire a snapshot that it names. Some servers report that as a bad request.
_CONFLICTS = "older than last sequence number|first-row-id is behind|unknown snapshot"
# Some servers answer 409 to a property that they refuse, so that status alone proves no name taken.
_EXISTS = "already ?exists"
_ONLY_PURGES = r"with purge\b|purgeRequested"
# The caller then deletes the files itself, so this must not match a server that forbids deleting.
_NEVER_PURGES = "PurgeRequested cannot be true"
_LOCATION_MISSING = r"location\b.*\b(null|required|missing)|missing\b.*\blocation"


class RestBackend(RestViews, TableAccess):
    """Tables behind the Iceberg REST protocol. The server applies each commit."""

    can_purge = True

    # Tables

    def load(self, identifier: Identifier, known: TableState | None = None) -> TableState:
        state = self._state(identifier, self._fetch(identifier))
        if known and known.storage_properties == state.storage_properties:
            # Reuse the storage, since finding its credentials again can take a call to AWS.
            return replace(state, storage=known.storage, reopen=known.reopen)
        return state

    def stage_empty(self, identifier: Identifier, definition: TableDefinition) -> TableState:
        return self._created(identifier, self._ask_to_create(identifier, definition, stage=False))

    def stage(self, identifier: Identifier, definition: TableDefinition) -> TableState:
        # Iceberg Java's server stages a table under a view's name, and refuses only its commit.
        self._check_is_no_view(identifier)
        reply = self._ask_to_create(identifier, definition, stage=True)
        if reply.status in (400, 406, 501) and reply.mentions("stage"):
            # The server cannot stage, so the table is visible and empty until its first commit.
            return self.stage_empty(identifier, definition)
        staged = self._created(identifier, replace(reply, in_doubt=False))
        return replace(staged, metadata_location=None)

    def _ask_to_create(
        self, identifier: Identifier, definition: TableDefinition, *, stage: bool
    ) -> Reply:
        body = messages.CreateTableRequest.of(identifier[-1], definition, stage=stage)
        reply = self._send("POST", paths.TABLES, identifier[:-1], body)
        is_refused = reply.status == 400 and not reply.in_doubt
        if definition.location or not (is_refused and reply.mentions(_LOCATION_MISSING)):
            return reply
        # Glue's endpoint chooses no folder. The suffix keeps clear of a dropped table's files.
        self.namespace_properties(identifier[:-1])
        if not (parent := self.folder_of(identifier[:-1])):
            raise InvalidArgumentError(
                f"catalog {self.name!r} needs a location for table {dotted(identifier)!r}: set the "
                f"property location of namespace {dotted(identifier[:-1])!r}, or give one to "
                f"create_table ({reply.problem})"
            )
        body.location = f"{parent}/{folder_name(identifier[-1])}-{uuid.uuid4().hex[:12]}"
        return self._send("POST", paths.TABLES, identifier[:-1], body)

    def register(self, identifier: Identifier, metadata_location: str) -> TableState:
        body = messages.RegisterTableRequest(identifier[-1], metadata_location)
        return self._created(identifier, self._send("POST", paths.REGISTER, identifier[:-1], body))

    def register_again(self, identifier: Identifier, metadata_location: str) -> TableState:
        body = messages.RegisterTableRequest(identifier[-1], metadata_location, overwrite=True)
        reply = self._send("POST", paths.REGISTER, identifier[:-1], body)
        # An older server does not know the flag, and so finds the name taken.
        if (
            reply.status in (406, 409)
            and not reply.in_doubt
            and reply.mentions(f"{_EXISTS}|overwrite")
        ):
            return super().register_again(identifier, metadata_location)
        return self._created(identifier, reply)

    def _created(self, identifier: Identifier, reply: Reply) -> TableState:
        """Interpret the reply to a request that creates, stages or registers a table."""
        if reply.in_doubt and not reply.ok:
            raise CommitStateUnknownError(
                f"table {dotted(identifier)!r} may have been created: {reply.problem}"
            )
        errors: dict[int, FloebergError] = {}
        if reply.status == 409 and (reply.mentions(_EXISTS) or self.table_exists(identifier)):
            errors[409] = self._table_taken(identifier)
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
            if reply.status == 409 and reply.mentions(_EXISTS):
                return self._table_taken(identifier)
        elif reply.status == 404 and len(requests) == 1:
            return self._missing(identifier, "table")
        elif reply.status == 404 and reply.error_type == "NoSuchTableException":
            return NoSuchTableError(f"one of the tables {names} is gone: {reply.problem}")
        if reply.status == 409 or reply.mentions(_CONFLICTS):
            conflict = ClaimedConflictError(f"another writer has changed {names}: {reply.problem}")
            conflict.reason = reply.problem
            return conflict
        return self._failure(reply, f"commit to {tables_of(each.base for each in requests)}")

    def list_tables(self, namespace: Identifier) -> Iterator[Identifier]:
        return self._list(paths.TABLES, namespace)

    def drop_table(self, identifier: Identifier) -> None:
        reply = self._send("DELETE", paths.TABLE, identifier, query={"purgeRequested": "false"})
        if reply.status == 400 and reply.mentions(_ONLY_PURGES):
            raise UnsupportedError(
                f"catalog {self.name!r} drops a table only together with its files. To delete "
                f"{dotted(identifier)!r} for good, purge it ({reply.problem})"
            )
        self._check_dropped(reply, identifier, "table")

    def purge_table(self, identifier: Identifier) -> bool:
        reply = self._send("DELETE", paths.TABLE, identifier, query={"purgeRequested": "true"})
        if reply.status == 400 and reply.mentions(_NEVER_PURGES):
            return False
        self._check_dropped(reply, identifier, "table")
        return True

    def rename_table(self, source: Identifier, target: Identifier) -> None:
        self._rename(paths.RENAME, source, target, "table")

    # Namespaces

    def create_namespace(self, namespace: Identifier, properties: dict[str, str]) -> None:
        self._paths.of(paths.NAMESPACE, namespace)  # Refuses a name that no path could address.
        body = messages.CreateNamespaceRequest(namespace, properties)
        errors: dict[int, FloebergError] = {404: self._no_namespace(namespace[:-1])}
        reply = self._send("POST", paths.NAMESPACES, (), body)
        if reply.status == 409 and (reply.mentions(_EXISTS) or self.namespace_exists(namespace)):
            errors[409] = self._namespace_taken(namespace)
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


def _one_by_one(update: Update) -> list[Update]:
    """Servers on Iceberg Java 1.8 or older take only one id in each `remove-snapshots`."""
    if isinstance(update, RemoveSnapshots):
        return [RemoveSnapshots((snapshot_id,)) for snapshot_id in update.snapshot_ids]
    return [update]


def _table_change(request: CommitRequest) -> messages.CommitTableRequest:
    updates = [part for update in request.updates for part in _one_by_one(update)]
    if request.is_creation:
        # Nessie takes only one `set-properties` in a commit that creates a table.
        staged = with_fields(request.base.metadata, properties=request.expected.properties)
        others = (
            each for each in updates if not isinstance(each, SetProperties | RemoveProperties)
        )
        updates = [*creation_updates(staged), *others]
    return messages.CommitTableRequest(
        identifier=messages.TableIdentifier.of(request.base.identifier),
        requirements=request.requirements,
        updates=updates,
    )
