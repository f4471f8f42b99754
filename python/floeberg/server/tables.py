"""The handlers that list, load, register, rename and drop tables."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from floeberg.catalog.request import CommitRequest
from floeberg.catalog.state import Identifier, TableState
from floeberg.catalog.store import TableStore
from floeberg.errors import CorruptFileError, NoSuchTableError
from floeberg.maintenance.orphans import purge
from floeberg.maintenance.table import MaintainedTable
from floeberg.protocol import messages, paths
from floeberg.server.access import Level
from floeberg.server.call import Call, Reply, present
from floeberg.server.loaded import Loaded
from floeberg.server.places import confined
from floeberg.server.refusals import Refusal, bad_request
from floeberg.spec.codec import decode_metadata
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.view import ViewMetadata
from floeberg.storage.settings import flag

_LOG = logging.getLogger(__name__)
_Metadata = TypeVar("_Metadata", TableMetadata, ViewMetadata)
_PATHS = paths.Paths({})


def list_tables(call: Call) -> Reply:
    return listing(call, call.backend.list_tables(call.namespace))


def listing(call: Call, names: Iterable[Identifier]) -> Reply:
    page, token = call.page(names)
    return Reply.of(messages.ListTablesResponse([*map(messages.TableIdentifier.of, page)], token))


def load_table(call: Call) -> Reply:
    return _loaded_reply(call, call.service.tables.load(call.name))


def load_table_at_once(call: Call) -> Reply | None:
    """Most loads find the table unchanged, and then take less time than a switch of threads."""
    is_plain = call.query.get("snapshots", "all") == "all"
    table = call.service.tables.at_hand(call.name) if is_plain else None
    return _loaded_reply(call, table) if table else None


def _loaded_reply(call: Call, table: Loaded) -> Reply:
    if (snapshots := call.query.get("snapshots", "all")) not in ("all", "refs"):
        raise bad_request(f"snapshots must be all or refs, not {snapshots!r}")
    tag = _tag(table, snapshots)
    known = call.headers.get("if-none-match", "").split(",")
    if tag in (each.strip().removeprefix("W/") for each in known):
        return Reply(304, headers={"etag": tag})
    return table_reply(call, table, snapshots)


def table_reply(call: Call, table: Loaded, snapshots: str = "all") -> Reply:
    state = table.state
    config = call.service.signer.client_settings(state.metadata.location)
    if config:
        endpoint = f"v1/{_PATHS.of(paths.SIGN, state.identifier)}"
        config |= {"signer.endpoint": endpoint, "s3.signer.endpoint": endpoint}
    metadata = msgspec.Raw(table.json if snapshots == "all" else table.json_of_refs())
    result = present(metadata_location=state.metadata_location, metadata=metadata, config=config)
    return Reply.of(result, {"etag": _tag(table, snapshots)} if state.metadata_location else None)


def _tag(table: Loaded, snapshots: str) -> str:
    return f'"{table.tag}-{snapshots}"'


def table_exists(call: Call) -> Reply:
    if not call.backend.table_exists(call.name):
        raise NoSuchTableError
    return Reply()


def load_credentials(call: Call) -> Reply:
    """The server hands out no credentials. It signs requests instead."""
    table_exists(call)
    return Reply.of(messages.LoadCredentialsResponse([]))


def report_metrics(call: Call) -> Reply:
    report = call.parse(messages.ReportMetricsRequest)
    table_exists(call)
    call.service.metrics.count_report(report.report_type)
    _LOG.debug("client %r sent a %s: %r", call.client.name, report.report_type, report.metrics)
    return Reply()


def register_table(call: Call) -> Reply:
    request = checked_registration(call, decode_metadata)
    register = call.backend.register
    if request.overwrite and call.backend.table_exists(call.name):
        register = call.backend.register_again
    with call.service.turn(call.name):
        state = register(call.name, request.metadata_location)
    return table_reply(call, call.service.tables.keep(state))


def checked_registration(
    call: Call, decode: Callable[[bytes, str], _Metadata]
) -> messages.RegisterTableRequest:
    request, places = call.parse(messages.RegisterTableRequest), call.service.places
    call.is_about(call.namespace, request.name)
    location = request.metadata_location
    try:
        metadata = decode(places.read_to_register(call.client, location), location)
    except CorruptFileError as error:
        raise bad_request(str(error)) from None
    places.check_registered(location, metadata)
    return request


def unregister_table(call: Call) -> Reply:
    with call.service.turn(call.name):
        return table_reply(call, Loaded(call.backend.unregister(call.name)))


def unregistered_table(call: Call) -> Reply:
    raise Refusal(404, "NoSuchTableException", "this request has unregistered the table before")


def rename_table(call: Call) -> Reply:
    call.backend.rename_table(*checked_rename(call))
    return Reply()


def checked_rename(call: Call) -> tuple[Identifier, Identifier]:
    request = call.parse(messages.RenameTableRequest)
    source = call.source = call.is_about(request.source.namespace, request.source.name)
    target = call.is_about(request.destination.namespace, request.destination.name)
    for name in (source, target):
        call.client.require(Level.WRITE, name[:-1])
    return source, target


def drop_table(call: Call) -> Reply:
    backend = call.backend
    if flag(call.query, "purgeRequested"):
        table = MaintainedTable(_Confining(backend), backend.load(call.name), lambda _: None, False)
        purge(table, lambda: backend.drop_table(call.name))
    else:
        backend.drop_table(call.name)
    return Reply()


class _Confining(TableStore):
    """Loads tables that can reach only their own folders."""

    def __init__(self, store: TableStore) -> None:
        self._store = store

    def load(self, identifier: Identifier, known: TableState | None = None) -> TableState:
        return confined(self._store.load(identifier, known))

    def commit(self, request: CommitRequest) -> TableState:
        return self._store.commit(request)

    def check_writable(self, state: TableState) -> None:
        self._store.check_writable(state)
