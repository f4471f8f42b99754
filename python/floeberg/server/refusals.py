"""Turns errors into the protocol's statuses and error types.

Missing files, and missing and taken names, are worded as Iceberg Java words them, because clients
match on that.
"""

import logging

from floeberg import errors as e
from floeberg.catalog.names import dotted
from floeberg.catalog.state import Identifier, Kind

_LOG = logging.getLogger(__name__)

_STATUSES: dict[type[e.FloebergError], tuple[int, str]] = {
    e.CommitConflictError: (409, "CommitFailedException"),
    e.CommitStateUnknownError: (500, "CommitStateUnknownException"),
    e.InvalidArgumentError: (400, "IllegalArgumentException"),
    e.SchemaError: (400, "BadRequestException"),
    e.FilterError: (400, "BadRequestException"),
    e.NoSuchSnapshotError: (400, "BadRequestException"),
    e.UnsupportedError: (406, "UnsupportedOperationException"),
    e.CorruptFileError: (500, "ServiceFailureException"),
    e.StorageError: (503, "ServiceUnavailableException"),
}


class Refusal(Exception):
    """A request that fails, with the status and the error type to answer."""

    def __init__(self, status: int, error_type: str, message: str) -> None:
        super().__init__(message)
        self.status, self.error_type = status, error_type
        self.message = e.hide_url_secrets(message[:2000])


def bad_request(message: str, status: int = 400) -> Refusal:
    return Refusal(status, "BadRequestException", message)


def forbidden(message: str) -> Refusal:
    return Refusal(403, "ForbiddenException", message)


def refusal_for(
    error: Exception, kind: Kind, name: Identifier, namespace: Identifier, source: Identifier | None
) -> Refusal:
    """`name` is the table or view that the request is about, in `namespace`.

    For a rename it is the new name, and `source` is the old one.
    """
    match error:
        case Refusal():
            return error
        case e.NoSuchNamespaceError():
            message = f"Namespace does not exist: {dotted(namespace)}"
            return Refusal(404, "NoSuchNamespaceException", message)
        case e.NoSuchTableError() | e.NoSuchViewError():
            message = f"{kind.title()} does not exist: {dotted(source or name)}"
            return Refusal(404, f"NoSuch{kind.title()}Exception", message)
        case e.NoSuchFileError():
            message = f"Failed to open input stream for file: {error.file}, which does not exist"
            return Refusal(404, "NotFoundException", message)
        case e.NamespaceAlreadyExistsError():
            message = f"Namespace already exists: {dotted(namespace)}"
            return Refusal(409, "AlreadyExistsException", message)
        case e.NamespaceNotEmptyError():
            message = f"Namespace {dotted(namespace)} is not empty"
            return Refusal(409, "NamespaceNotEmptyException", message)
        case e.TableAlreadyExistsError():
            holder = "View" if isinstance(error, e.ViewAlreadyExistsError) else "Table"
            same_name = " with same name" * (holder.lower() != kind)
            message = f"{holder}{same_name} already exists: {dotted(name)}"
            if source:
                message = (
                    f"Cannot rename {dotted(source)} to {dotted(name)}. {holder} already exists"
                )
            return Refusal(409, "AlreadyExistsException", message)
    found = next((_STATUSES[each] for each in type(error).__mro__ if each in _STATUSES), None)
    if found and found[0] < 500:
        return Refusal(*found, str(error))
    # The cause can name the catalog's database and its user, so only the log has it.
    is_bug = not isinstance(error, e.FloebergError)
    _LOG.error("a request about %r failed: %r", dotted(name or namespace), error, exc_info=is_bug)
    if isinstance(error, e.CatalogError):
        found = 503, "ServiceUnavailableException"
    message = f"the server failed with {type(error).__name__}; its log has the cause"
    return Refusal(*(found or (500, "ServiceFailureException")), message)
