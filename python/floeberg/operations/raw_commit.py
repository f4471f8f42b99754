"""Commits the REST protocol's updates and requirements as a caller has spelled them."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from floeberg.catalog.state import TableState
from floeberg.catalog.store import TableStore, reload
from floeberg.commit import Change, PendingCommit, commit
from floeberg.errors import InvalidArgumentError
from floeberg.protocol.messages import CommitTableRequest
from floeberg.spec import TableMetadata
from floeberg.spec.requirements import check_requirements
from floeberg.spec.updates import Update


class CommitTableResponse(msgspec.Struct, frozen=True):
    """The version of a table that `Catalog.commit_table` made.

    Attributes:
        metadata: The table's metadata.
        metadata_location: The location of its metadata file.
    """

    metadata: TableMetadata
    metadata_location: str


def as_json_value(given: Any) -> Any:
    """One of PyIceberg's models as decoded JSON. Anything else is returned as it is."""
    return (
        msgspec.json.decode(given.model_dump_json()) if hasattr(given, "model_dump_json") else given
    )


def commit_raw(
    store: TableStore, known: TableState, requirements: Iterable[object], updates: Iterable[object]
) -> CommitTableResponse:
    body = {
        "requirements": [*map(as_json_value, requirements)],
        "updates": [*map(as_json_value, updates)],
    }
    try:
        request = msgspec.convert(body, CommitTableRequest)
    except msgspec.ValidationError as error:
        raise InvalidArgumentError(f"the requirements or updates are invalid: {error}") from None

    pending = PendingCommit(store, reload(store, known))
    state = commit(pending, lambda staging: staging.add(_Raw(request)))[1]
    return CommitTableResponse(state.metadata, state.metadata_location or "")


class _Raw(Change):
    """The requirements are checked again on each version of the table that the loop finds."""

    def __init__(self, request: CommitTableRequest) -> None:
        self.requirements, self._updates = request.requirements, request.updates

    def updates(self, state: TableState) -> Sequence[Update]:
        check_requirements(state.metadata, self.requirements)
        return self._updates
