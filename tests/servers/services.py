"""Imitations of hosted REST catalogs: a proxy that gives Iceberg Java's server each one's habits.

The habits come from the services' sources, or from their users' reports. They are not the services.
"""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qs, quote, urlsplit

from tests.servers.proxy import ALWAYS, HttpProxy, Reply

_CREATE, _COMMIT = "POST .*/tables$", "POST .*/(namespaces/[^/]+/tables/[^/]+|transactions/commit)$"
_DROP = "DELETE .*/tables/"


def error(status, kind, message):
    body = {"error": {"code": status, "type": kind, "message": message}}
    return Reply(status, json.dumps(body).encode())


def _is(request, pattern):
    return re.search(pattern, f"{request.method} {urlsplit(request.path).path}")


def _query(request):
    return {key: values[0] for key, values in parse_qs(urlsplit(request.path).query).items()}


def _updates(request, action):
    if not _is(request, _COMMIT):
        return []
    changes = request.json().get("table-changes") or [request.json()]
    return [each for change in changes for each in change["updates"] if each["action"] == action]


def _new_properties(request):
    created = request.json().get("properties", {}) if _is(request, _CREATE) else {}
    return [*created, *(key for u in _updates(request, "set-properties") for key in u["updates"])]


def _edited(reply, change):
    if reply.status != 200 or not reply.body:
        return reply
    change(document := json.loads(reply.body))
    return replace(reply, body=json.dumps(document).encode())


def _with_body(request, **changes):
    body = json.dumps(request.json() | changes).encode()
    return replace(request, body=body, headers=request.headers | {"content-length": str(len(body))})


# A habit takes a request and a function that passes one on, and returns the reply.


def refusing(test, status, kind, message):
    return lambda request, send: error(status, kind, message) if test(request) else send(request)


def configured(part, settings):
    def habit(request, send):
        if _is(request, "GET /v1/config"):
            return _edited(send(request), lambda config: config[part].update(settings))
        return send(request)

    return habit


def prefixed(prefix):
    def habit(request, send):
        if _is(request, "/v1/config"):
            return configured("overrides", {"prefix": prefix})(request, send)
        if not request.path.startswith(f"/v1/{prefix}/"):
            return error(404, "NotFoundException", "no such route")
        return send(replace(request, path=request.path.replace(f"/{prefix}", "", 1)))

    return habit


def without_endpoints(pattern):
    def change(config):
        config["endpoints"] = [e for e in config["endpoints"] if not re.search(pattern, e)]

    def habit(request, send):
        if _is(request, "/v1/config"):
            return _edited(send(request), change)
        return (
            error(404, "UnknownOperationException", "") if _is(request, pattern) else send(request)
        )

    return habit


def _anonymous(request):
    headers = {key: value for key, value in request.headers.items() if key != "authorization"}
    return replace(request, headers=headers)


def bearer(token):
    def habit(request, send):
        if request.headers.get("authorization") != f"Bearer {token}":
            return error(401, "NotAuthorizedException", "the token is not valid")
        return send(_anonymous(request))

    return habit


def signed_for(service):
    def habit(request, send):
        if f"/{service}/aws4_request" not in request.headers.get("authorization", ""):
            return Reply(403, b'{"message": "Missing Authentication Token"}')
        return send(_anonymous(request))

    return habit


def polaris_login(request, send):
    if not _is(request, "POST /v1/oauth/tokens"):
        return bearer("polaris-token")(request, send)
    form = {key: values[0] for key, values in parse_qs(request.body.decode()).items()}
    if not form.get("scope", "").startswith("PRINCIPAL_ROLE:"):
        return Reply(
            400, b'{"error": "invalid_scope", "error_description": "The scope is invalid"}'
        )
    if form.get("client_secret") != "polaris-secret":
        return Reply(401, b'{"error": "unauthorized_client"}')
    return Reply(200, b'{"access_token": "polaris-token", "token_type": "bearer"}')


def soft_deletion(request, send):
    """The files stay, so that the table can be undropped."""
    return send(replace(request, path=request.path.replace("Requested=true", "Requested=false")))


def only_current_snapshot(metadata):
    current = metadata.get("current-snapshot-id")
    for key in ("snapshots", "snapshot-log"):
        metadata[key] = [e for e in metadata.get(key, []) if e["snapshot-id"] == current][-1:]
    for snapshot in metadata["snapshots"]:
        snapshot.pop("parent-snapshot-id", None)
    metadata["metadata-log"] = []


def nessie_tables(request, send):
    def change(reply):
        if "schemas" in reply.get("metadata", {}) and "table-uuid" in reply["metadata"]:
            only_current_snapshot(reply["metadata"])
            reply["metadata"]["properties"].setdefault("gc.enabled", "false")

    return _edited(send(request), change)


def _names_other_ref(request):
    return any(update["ref-name"] != "main" for update in _updates(request, "set-snapshot-ref"))


def _is_nested(request):
    is_new = _is(request, "POST .*/namespaces$")
    return "parent" in _query(request) or (is_new and len(request.json()["namespace"]) > 1)


def _purges(request):
    return _query(request).get("purgeRequested", "").lower() == "true"


_FLAT = refusing(_is_nested, 400, "BadRequestException", "Multipart namespaces are not supported")
_NO_STAGING = refusing(
    lambda request: _is(request, _CREATE) and request.json().get("stage-create"),
    *(400, "InvalidInputException", "Stage create is currently not supported"),
)
_AWS = {
    "rest.sigv4-enabled": "true",
    "rest.signing-region": "us-east-1",
    "client.region": "us-east-1",
    "client.access-key-id": "admin",
    "client.secret-access-key": "secret-of-admin",
}
_AWS_LACKS = {
    "nested namespaces": "Multipart",
    "views": "does not offer views|has no view",
    "register": "does not offer POST",
    "transactions": "several tables",
    "staging": None,
}


@dataclass(frozen=True)
class Service:
    habits: list
    settings: dict = field(default_factory=dict)
    """What a client needs besides the uri."""
    lacks: dict = field(default_factory=dict)
    """Each feature that it lacks, with a pattern of the error that its user must then see."""


JAVA_LACKS = {"register over a table": "cannot register a table over another"}
"""What Iceberg Java's server lacks, and so every imitation."""
NESSIE_LACKS = {
    "history": None,
    "tags": "only supports the current snapshot-ref 'main'",
    "deleting files": "gc.enabled is false",
}
SERVICES = {
    "polaris": Service(
        [polaris_login, prefixed("sales")],
        {"credential": "me:polaris-secret", "scope": "PRINCIPAL_ROLE:ALL", "warehouse": "sales"},
    ),
    "lakekeeper": Service(
        [
            bearer("lakekeeper-token"),
            configured("defaults", {"s3.delete-enabled": "false"}),
            prefixed("0b6f5b1e-7a53-11ef-8d3c-0242ac120002"),
            refusing(
                lambda request: "write.data.path" in _new_properties(request),
                *(409, "FailedToSetProperties", "Properties contain unsupported property"),
            ),
            soft_deletion,
        ],
        {"token": "lakekeeper-token", "warehouse": "sales"},
        {"purging at once": None},
    ),
    "nessie": Service(
        [
            configured("overrides", {"nessie.is-nessie-catalog": "true"}),
            prefixed(quote("main|sales")),
            refusing(_names_other_ref, 409, "", "Nessie " + NESSIE_LACKS["tags"]),
            nessie_tables,
        ],
        lacks=NESSIE_LACKS,
    ),
    "databricks": Service(
        [
            bearer("databricks-token"),
            prefixed("catalogs/sales"),
            _FLAT,
            refusing(
                lambda request: (
                    _is(request, _CREATE)
                    and any(key.startswith("write.parquet.") for key in _new_properties(request))
                ),
                *(400, "BadRequestException", "Table properties contain prohibited keys"),
            ),
            refusing(_names_other_ref, 409, "CommitFailedException", "Only main is supported"),
            refusing(
                lambda request: _is(request, "/tables/") and _updates(request, "add-snapshot")[1:],
                *(409, "CommitFailedException", "Adding multiple snapshots is not supported"),
            ),
        ],
        {"token": "databricks-token", "warehouse": "sales"},
        {
            "nested namespaces": "Multipart",
            "tags": "Only main",
            "two snapshots in one commit": "multiple snapshots",
        },
    ),
    "s3tables": Service(
        [
            signed_for("s3tables"),
            without_endpoints("views|register|transactions"),
            prefixed(quote("arn:aws:s3tables:us-east-1:111122223333:bucket/sales", safe="")),
            _FLAT,
            _NO_STAGING,
            refusing(
                lambda request: _is(request, _DROP) and not _purges(request),
                *(400, "BadRequestException"),
                "S3 Tables only supports dropping tables with purge enabled.",
            ),
        ],
        _AWS | {"rest.signing-name": "s3tables"},
        _AWS_LACKS | {"dropping without a purge": "purge it"},
    ),
    "glue-rest": Service(
        [
            signed_for("glue"),
            without_endpoints("views|register|transactions|rename"),
            prefixed("catalogs/111122223333"),
            _FLAT,
            refusing(
                lambda request: _is(request, _CREATE) and not request.json().get("location"),
                *(400, "InvalidInputException"),
                "Location information cannot be null while creating an iceberg table",
            ),
            _NO_STAGING,
            refusing(
                lambda request: _is(request, _DROP) and _purges(request),
                *(400, "InvalidInputException"),
                "PurgeRequested cannot be true for Glue iceberg tables.",
            ),
        ],
        _AWS | {"rest.signing-name": "glue", "warehouse": "111122223333"},
        _AWS_LACKS | {"rename": "does not offer POST"},
    ),
    "java-1.8": Service(
        [
            refusing(
                lambda request: any(
                    len(update["snapshot-ids"]) != 1
                    for update in _updates(request, "remove-snapshots")
                ),
                *(400, "IllegalArgumentException", "Invalid set of snapshot ids to remove"),
            ),
            lambda request, send: send(
                _with_body(request, overwrite=False) if _is(request, "/register$") else request
            ),
        ],
    ),
}


@contextmanager
def imitating(name, upstream):
    """Yields the proxy."""

    def handle(habits, request, forward):
        if not habits:
            return forward(request)
        return habits[0](request, lambda passed: handle(habits[1:], passed, forward))

    with HttpProxy(upstream) as proxy:
        proxy.on(
            "", lambda request, forward: handle(SERVICES[name].habits, request, forward), ALWAYS
        )
        yield proxy
