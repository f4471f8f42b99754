"""The handlers that create tables and commit to them, through the library's commit loop."""

from collections.abc import Sequence
from dataclasses import replace

from floeberg.catalog.state import Identifier, TableState
from floeberg.commit import MetadataChange, PendingCommit, commit
from floeberg.commit.loop import commit_together
from floeberg.errors import (
    CommitConflictError,
    InvalidArgumentError,
    NoSuchSnapshotError,
    TableAlreadyExistsError,
    ViewAlreadyExistsError,
)
from floeberg.protocol import messages
from floeberg.server.access import Level
from floeberg.server.call import Call, Reply
from floeberg.server.loaded import Loaded
from floeberg.server.places import make_folders
from floeberg.server.refusals import Refusal, bad_request
from floeberg.server.tables import table_reply
from floeberg.spec import requirements as r
from floeberg.spec import updates as u
from floeberg.spec.apply import apply_updates
from floeberg.spec.create import TableDefinition, define_table
from floeberg.spec.metadata import MAIN, TableMetadata, now_ms
from floeberg.spec.properties import FORMAT_VERSION
from floeberg.spec.rules.faults import refuse_new
from floeberg.spec.rules.properties import property_faults

# These are Iceberg Java's words, on which clients match.
_FAILURES: dict[type[r.Requirement], str] = {
    r.AssertCreate: "table already exists",
    r.AssertTableUuid: "UUID does not match",
    r.AssertRefSnapshotId: "a branch or tag has changed",
    r.AssertLastAssignedFieldId: "last assigned field id changed",
    r.AssertCurrentSchemaId: "current schema changed",
    r.AssertLastAssignedPartitionId: "last assigned partition id changed",
    r.AssertDefaultSpecId: "default partition spec changed",
    r.AssertDefaultSortOrderId: "default sort order changed",
}
_OF_SNAPSHOTS = (
    *(u.AddSnapshot, u.RemoveSnapshots, u.SetSnapshotRef, u.RemoveSnapshotRef),
    *(u.SetStatistics, u.RemoveStatistics, u.SetPartitionStatistics, u.RemovePartitionStatistics),
)


def create_table(call: Call) -> Reply:
    request = call.parse(messages.CreateTableRequest)
    name = call.is_about(call.namespace, request.name)
    properties = call.backend.with_defaults("table", request.properties)
    version = (
        {FORMAT_VERSION: properties.pop(FORMAT_VERSION)} if FORMAT_VERSION in properties else {}
    )
    definition = define_table(
        request.schema,
        partition_spec=request.partition_spec,
        sort_order=request.write_order,
        properties=version,
        location=request.location or None,
    )
    # Other engines know values of properties that floeberg's own writer would refuse.
    refuse_new(property_faults(properties), ())
    definition = replace(definition, properties=definition.properties | properties)
    with call.service.turn(name):
        state = _staged(call, definition, None)
        make_folders(state.metadata)
        if request.stage_create:
            return table_reply(call, Loaded(state))
        try:
            _, state = commit(PendingCommit(call.backend, state), lambda _: None)
        finally:
            call.service.places.release(call.client, name, state.metadata.location)
    return table_reply(call, call.service.tables.keep(state))


def commit_table(call: Call) -> Reply:
    request = call.parse(messages.CommitTableRequest)
    with call.service.turn(call.name):
        table = call.service.tables.keep(_commit(call, request))
    return table_reply(call, table)


def commit_transaction(call: Call) -> Reply:
    requests: dict[Identifier, messages.CommitTableRequest] = {}
    for request in call.parse(messages.CommitTransactionRequest).table_changes:
        if request.identifier is None:
            raise bad_request("each change of a transaction needs its table's identifier")
        name = call.is_about(request.identifier.namespace, request.identifier.name)
        is_check = not request.updates and r.AssertCreate() not in request.requirements
        call.client.require(Level.READ if is_check else Level.WRITE, call.namespace)
        if requests.setdefault(name, request) is not request:
            raise bad_request("a transaction can have only one change for each table")
    call.names = [*requests]
    with call.service.turn(*requests):
        if len(requests) == 1:
            call.service.tables.keep(_commit(call, requests[call.name]))
        elif requests:
            call.backend.check_commits_together()
            pendings = []
            for name, request in requests.items():
                call.is_about(name[:-1], name[-1])
                pending, change = _prepared(call, request)
                pending.add(change)
                pendings.append(pending)
            bases = [pending.base for pending in pendings]
            commit_together(pendings)
            _release_claims(call, bases)
    return Reply()


def _commit(call: Call, request: messages.CommitTableRequest) -> TableState:
    try:
        pending, change = _prepared(call, request)
        base, (_, state) = pending.base, commit(pending, lambda staging: staging.add(change))
    except ViewAlreadyExistsError:
        raise
    except TableAlreadyExistsError:
        raise _failed(r.AssertCreate()) from None
    _release_claims(call, [base])
    return state


def _release_claims(call: Call, bases: Sequence[TableState]) -> None:
    for base in bases:
        if base.metadata_location is None:
            call.service.places.release(call.client, base.identifier, base.metadata.location)


def _prepared(
    call: Call, request: messages.CommitTableRequest
) -> tuple[PendingCommit, MetadataChange]:
    if r.AssertCreate() not in request.requirements:
        base = call.service.tables.load(call.name).state
        return PendingCommit(call.backend, base), _ClientChange(call, request)
    if len({*request.requirements}) > 1:
        raise bad_request("a commit that creates a table can have no other requirement")
    # A back end is given the new table without snapshots, and the updates that add them.
    whole = apply_updates(None, request.updates, now_ms())
    defining = [update for update in request.updates if not isinstance(update, _OF_SNAPSHOTS)]
    adding = [update for update in request.updates if isinstance(update, _OF_SNAPSHOTS)]
    # Removing `main` is what marks a change of schema as a replacement.
    defining += [update for update in adding if update == u.RemoveSnapshotRef(MAIN)]
    empty = apply_updates(None, defining, now_ms())
    layout = empty.schema(), empty.spec(), empty.sort_order(), empty.format_version
    staged = _staged(call, TableDefinition(*layout, empty.properties, empty.location), whole)
    return PendingCommit(call.backend, staged.with_metadata(empty)), MetadataChange(
        lambda _: adding
    )


def _staged(call: Call, definition: TableDefinition, whole: TableMetadata | None) -> TableState:
    """Stage the call's table, and check its locations, or those of `whole` if that is given."""
    backend, places = call.backend, call.service.places
    backend.namespace_properties(call.namespace)
    state = backend.stage(call.name, definition)
    metadata = whole or state.metadata
    try:
        is_chosen = definition.location or backend.folder_of(call.namespace)
        places.check_change(call.client, call.name, None, metadata, is_folder_new=bool(is_chosen))
        if is_chosen:
            places.claim(call.client, call.name, metadata.location)
    except Refusal:
        # The folder may be in use because another client has just created this table. Staging it
        # again then raises the better error, that the name is taken.
        backend.stage(call.name, definition)
        raise
    return state


class _ClientChange(MetadataChange):
    """A client's updates, whose requirements are checked again on each version of the table."""

    # The loop leaves a change without updates out of a transaction, unless it names some branch.
    branch = MAIN

    def __init__(self, call: Call, request: messages.CommitTableRequest) -> None:
        self._call, self._request = call, request

    def updates(self, state: TableState) -> Sequence[u.Update]:
        for requirement in self._request.requirements:
            try:
                r.check_requirements(state.metadata, [requirement])
            except CommitConflictError:
                raise _failed(requirement) from None
        try:
            changed = apply_updates(state.metadata, self._request.updates, now_ms())
        except NoSuchSnapshotError as error:
            # By these words, floeberg's client knows that it may have lost a race with an expiry.
            raise InvalidArgumentError(f"a ref would name an unknown snapshot: {error}") from None
        places, client = self._call.service.places, self._call.client
        is_moved = changed.location != state.metadata.location
        places.check_change(
            client, state.identifier, state.metadata, changed, is_folder_new=is_moved
        )
        return self._request.updates


def _failed(requirement: r.Requirement) -> CommitConflictError:
    return CommitConflictError(f"Requirement failed: {_FAILURES[type(requirement)]}: {requirement}")
