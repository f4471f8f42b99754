"""The endpoints: for each, its handler and the grant that it needs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias
from urllib.parse import unquote_plus

from floeberg.catalog.state import Kind
from floeberg.lazy import cached_property
from floeberg.protocol import paths
from floeberg.server import commits, namespaces, planning, signing, tables, views
from floeberg.server.access import Level
from floeberg.server.call import Call, Reply
from floeberg.server.refusals import Refusal

Handler: TypeAlias = Callable[[Call], Reply]
Work: TypeAlias = Literal["read", "plan", "change"]
"""Each kind of work has its own threads, so that a slow one does not hold up the others."""


def _done(call: Call) -> Reply:
    return Reply()


@dataclass(frozen=True)
class Route:
    method: str
    template: str
    handler: Handler
    grant: Level
    """What the client needs in the path's namespace. With `NONE`, the handler checks."""
    work: Work = "read"
    replay: Handler = _done
    """Gives the reply to a change that was applied before."""
    at_once: Callable[[Call], Reply | None] = lambda _: None
    """Is tried before `handler`, on the event loop, so it must not wait."""

    @property
    def kind(self) -> Kind:
        return "view" if "view" in self.template else "table"

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("/v1/" + re.sub(r"{(\w+)[^}]*}", r"(?P<\1>[^/]+)", self.template))


def _change(
    method: str, template: str, handler: Handler, grant: Level, replay: Handler = _done
) -> Route:
    return Route(method, template, handler, grant, "change", replay)


_NONE, _READ, _WRITE, _ADMIN = Level

ROUTES = (
    Route("GET", paths.TABLE, tables.load_table, _READ, at_once=tables.load_table_at_once),
    Route("HEAD", paths.TABLE, tables.table_exists, _READ),
    Route("GET", paths.TABLES, tables.list_tables, _READ),
    Route("GET", paths.CREDENTIALS, tables.load_credentials, _READ),
    Route("POST", paths.METRICS, tables.report_metrics, _READ),
    Route("POST", paths.SIGN, signing.sign_request, _READ),
    _change("POST", paths.TABLE, commits.commit_table, _WRITE, tables.load_table),
    _change("POST", paths.TABLES, commits.create_table, _WRITE, tables.load_table),
    _change("POST", paths.TRANSACTION, commits.commit_transaction, _NONE),
    _change("POST", paths.REGISTER, tables.register_table, _ADMIN, tables.load_table),
    _change("POST", paths.UNREGISTER, tables.unregister_table, _WRITE, tables.unregistered_table),
    _change("POST", paths.RENAME, tables.rename_table, _NONE),
    _change("DELETE", paths.TABLE, tables.drop_table, _WRITE),
    Route("POST", paths.PLAN, planning.plan_scan, _READ, "plan"),
    Route("POST", paths.TASKS, planning.fetch_tasks, _READ, "plan"),
    Route("GET", paths.PLAN_BY_ID, planning.fetch_plan, _READ, "plan"),
    Route("DELETE", paths.PLAN_BY_ID, planning.cancel_plan, _READ),
    Route("GET", paths.NAMESPACES, namespaces.list_namespaces, _NONE),
    Route("GET", paths.NAMESPACE, namespaces.load_namespace, _NONE),
    Route("HEAD", paths.NAMESPACE, namespaces.namespace_exists, _NONE),
    _change(
        "POST", paths.NAMESPACES, namespaces.create_namespace, _NONE, namespaces.created_namespace
    ),
    _change(
        "POST", paths.PROPERTIES, namespaces.update_namespace, _ADMIN, namespaces.updated_namespace
    ),
    _change("DELETE", paths.NAMESPACE, namespaces.drop_namespace, _ADMIN),
    Route("GET", paths.VIEWS, views.list_views, _READ),
    Route("GET", paths.VIEW, views.load_view, _READ),
    Route("HEAD", paths.VIEW, views.view_exists, _READ),
    _change("POST", paths.VIEWS, views.create_view, _WRITE, views.load_view),
    _change("POST", paths.VIEW, views.replace_view, _WRITE, views.load_view),
    _change("POST", paths.REGISTER_VIEW, views.register_view, _ADMIN, views.load_view),
    _change("POST", paths.RENAME_VIEW, views.rename_view, _NONE),
    _change("DELETE", paths.VIEW, views.drop_view, _WRITE),
)


def find(method: str, path: str) -> tuple[Route, dict[str, str]]:
    """The route for a path that is still escaped, and the values in it.

    A `+` is a space, because that is how Iceberg Java escapes names.
    """
    for route in ROUTES:
        if route.method == method and (found := route.pattern.fullmatch(path)):
            values = found.groupdict().items()
            return route, {key: unquote_plus(value, errors="strict") for key, value in values}
    if any(route.pattern.fullmatch(path) for route in ROUTES):
        raise Refusal(405, "UnsupportedOperationException", f"this endpoint takes no {method}")
    raise Refusal(404, "NotFoundException", f"there is no endpoint {path!r:.200}")


def prepare(route: Route, call: Call) -> None:
    """Read the names in the path, and check the client's grant."""
    if "namespace" in call.path:
        call.namespace = namespaces.levels_of(call.path["namespace"])
    if route.kind in call.path:
        call.is_about(call.namespace, call.path[route.kind])
    if route.grant:
        call.client.require(route.grant, call.namespace)
    elif route.work == "change" and call.client.is_read_only:
        call.client.require(Level.WRITE, call.namespace)
