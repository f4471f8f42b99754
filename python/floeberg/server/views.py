"""The handlers for views."""

import msgspec

from floeberg.catalog.state import ViewState
from floeberg.commit.retry import Backoff
from floeberg.errors import (
    CommitConflictError,
    NoSuchViewError,
    TableAlreadyExistsError,
    ViewAlreadyExistsError,
)
from floeberg.protocol import messages
from floeberg.server.call import Call, Reply, present
from floeberg.server.tables import checked_registration, checked_rename, listing
from floeberg.spec.metadata import now_ms
from floeberg.spec.view import ViewDefinition
from floeberg.spec.view.apply import apply_view_updates, new_view
from floeberg.spec.view.codec import decode_view, encode_view
from floeberg.spec.view.updates import check_view_requirements


def list_views(call: Call) -> Reply:
    return listing(call, call.backend.list_views(call.namespace))


def load_view(call: Call) -> Reply:
    return _reply(call.backend.load_view(call.name))


def view_exists(call: Call) -> Reply:
    if not call.backend.view_exists(call.name):
        raise NoSuchViewError
    return Reply()


def create_view(call: Call) -> Reply:
    request, backend = call.parse(messages.CreateViewRequest), call.backend
    name, location = call.is_about(call.namespace, request.name), request.location or None
    definition = ViewDefinition(request.schema, request.view_version, request.properties, location)
    backend.namespace_properties(call.namespace)
    if backend.view_exists(name):
        raise ViewAlreadyExistsError
    if backend.table_exists(name):
        raise TableAlreadyExistsError
    # The folder that the back end will choose is not known yet, so nothing can lie in it.
    metadata = new_view(definition, location or "")
    call.service.places.check_change(
        call.client, name, None, metadata, is_folder_new=bool(location)
    )
    return _reply(backend.create_view(name, definition))


def register_view(call: Call) -> Reply:
    request = checked_registration(call, decode_view)
    return _reply(call.backend.register_view(call.name, request.metadata_location))


def replace_view(call: Call) -> Reply:
    request, backoff = call.parse(messages.CommitViewRequest), Backoff("a view")
    with call.service.turn(call.name):
        while True:
            view = call.backend.load_view(call.name)
            check_view_requirements(view.metadata, request.requirements)
            changed = apply_view_updates(view.metadata, request.updates, now_ms())
            if changed == view.metadata:
                return _reply(view)
            is_moved = changed.location != view.metadata.location
            call.service.places.check_change(
                call.client, call.name, view.metadata, changed, is_folder_new=is_moved
            )
            backoff.configure([changed])
            try:
                return _reply(call.backend.commit_view(view, request.updates))
            except CommitConflictError as conflict:
                backoff.wait(conflict, "another writer committed first")


def rename_view(call: Call) -> Reply:
    call.backend.rename_view(*checked_rename(call))
    return Reply()


def drop_view(call: Call) -> Reply:
    call.backend.drop_view(call.name)
    return Reply()


def _reply(view: ViewState) -> Reply:
    metadata = msgspec.Raw(encode_view(view.metadata))
    return Reply.of(present(metadata_location=view.metadata_location, metadata=metadata, config={}))
