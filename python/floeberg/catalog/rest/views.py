"""The views of a REST catalog."""

from collections.abc import Iterator, Mapping, Sequence

from floeberg.catalog.names import dotted
from floeberg.catalog.rest.client import RestClient
from floeberg.catalog.rest.session import Reply
from floeberg.catalog.state import Identifier, ViewState
from floeberg.errors import (
    CommitConflictError,
    CommitStateUnknownError,
    FloebergError,
    UnsupportedError,
)
from floeberg.protocol import messages, paths
from floeberg.spec.view import ViewDefinition
from floeberg.spec.view.codec import decode_view
from floeberg.spec.view.updates import AssertViewUuid, ViewUpdate
from floeberg.storage.settings import flag

_VIEWS_SUPPORTED = "view-endpoints-supported"


class RestViews(RestClient):
    """The part of the REST back end that concerns views."""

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

    def register_view(self, identifier: Identifier, metadata_location: str) -> ViewState:
        body = messages.RegisterTableRequest(identifier[-1], metadata_location)
        reply = self._send("POST", paths.REGISTER_VIEW, identifier[:-1], body)
        errors: dict[int, FloebergError] = {409: self._table_taken(identifier)}
        if reply.error_type == "NoSuchNamespaceException":
            errors[404] = self._no_namespace(identifier[:-1])
        with self._taking(identifier):
            return self._committed_view(identifier, reply, "register", errors)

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
