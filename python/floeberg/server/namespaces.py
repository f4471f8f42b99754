"""The handlers for namespaces."""

from floeberg.catalog.names import named_namespace
from floeberg.catalog.state import Identifier
from floeberg.protocol.messages import CreateNamespaceRequest, UpdateNamespacePropertiesRequest
from floeberg.server.access import Level
from floeberg.server.call import Call, Reply, addressable
from floeberg.server.refusals import Refusal

SEPARATOR = "\x1f"


def levels_of(text: str) -> Identifier:
    return named_namespace(text.split(SEPARATOR))


def list_namespaces(call: Call) -> Reply:
    if parent := call.query.get("parent"):
        call.namespace = levels_of(parent)
        _check_visible(call)
    names, token = call.page(filter(call.client.sees, call.backend.list_namespaces(call.namespace)))
    return Reply.of({"namespaces": names, "next-page-token": token})


def create_namespace(call: Call) -> Reply:
    request = call.parse(CreateNamespaceRequest)
    call.namespace = addressable(request.namespace)
    call.client.require(Level.ADMIN, call.namespace)
    _check_location(call, request.properties)
    call.backend.create_namespace(call.namespace, request.properties)
    return created_namespace(call)


def created_namespace(call: Call) -> Reply:
    return Reply.of(call.parse(CreateNamespaceRequest))


def load_namespace(call: Call) -> Reply:
    _check_visible(call)
    properties = call.backend.namespace_properties(call.namespace)
    shown = properties if call.client.may(Level.READ, call.namespace) else {}
    return Reply.of({"namespace": call.namespace, "properties": shown})


def namespace_exists(call: Call) -> Reply:
    load_namespace(call)
    return Reply()


def update_namespace(call: Call) -> Reply:
    request = call.parse(UpdateNamespacePropertiesRequest)
    removals, updates = {*request.removals}, request.updates
    if both := sorted(removals & updates.keys()):
        raise Refusal(422, "UnprocessableEntityException", f"cannot both remove and set {both}")
    before = call.backend.namespace_properties(call.namespace)
    _check_location(call, dict(updates.items() - before.items()))
    call.backend.update_namespace(call.namespace, removals, updates)
    removed, missing = sorted(removals & before.keys()), sorted(removals - before.keys())
    return Reply.of({"updated": [*updates], "removed": removed, "missing": missing})


def updated_namespace(call: Call) -> Reply:
    """Which of the removed properties were missing before is no longer known."""
    request = call.parse(UpdateNamespacePropertiesRequest)
    return Reply.of({"updated": [*request.updates], "removed": sorted({*request.removals})})


def drop_namespace(call: Call) -> Reply:
    call.backend.drop_namespace(call.namespace)
    return Reply()


def _check_visible(call: Call) -> None:
    if not call.client.sees(call.namespace):
        call.client.require(Level.READ, call.namespace)


def _check_location(call: Call, properties: dict[str, str]) -> None:
    if location := properties.get("location"):
        call.service.places.check_namespace_folder(call.client, location)
