"""The handler that signs a request to S3, if the client's grant covers what it would do."""

from floeberg.errors import NoSuchTableError
from floeberg.protocol.messages import RemoteSignRequest, RemoteSignResult
from floeberg.server.access import Level
from floeberg.server.call import Call, Reply
from floeberg.server.places import is_written_by_server
from floeberg.server.refusals import forbidden


def sign_request(call: Call) -> Reply:
    request, service = call.parse(RemoteSignRequest), call.service
    effect = service.signer.effect_of(request)
    if effect.action != "read":
        call.client.require(Level.WRITE, call.namespace, f"a request to {effect.action}")
    try:
        table = service.tables.load(call.name).confined
    except NoSuchTableError:
        call.client.require(Level.WRITE, call.namespace, "a table that is not created yet")
        table = None
    for location in effect.locations:
        # Some stores drop empty steps and dots, and would then see another key.
        if {"", "."} & {*location.removesuffix("/").split("/")[2:]}:
            raise forbidden(f"{location!r} has an empty step, or one that is a dot")
        if table is None:
            service.places.check_staged_file(call.client, call.name, location)
        elif not table.storage.reaches(location):
            raise forbidden(f"{location!r} lies outside the folders of {table.name!r}")
        if effect.action == "write" and is_written_by_server(location.rstrip("/")):
            raise forbidden("only the server writes metadata files")
        name = location.rstrip("/").rpartition("/")[2]
        if (
            effect.action == "delete"
            and table
            and f"{table.metadata_location}".endswith(f"/{name}")
        ):
            raise forbidden("a table's current metadata file cannot be deleted")
    result = RemoteSignResult(request.uri, service.signer.sign(request))
    return Reply.of(result, {"cache-control": "no-cache"})
