"""Every error and warning that floeberg raises. Their messages never show a URL's secrets."""

import re

_URL = re.compile(r"(https?)?://(\S+)", re.IGNORECASE)
# A password may hold a slash, as AWS keys do. Digits and then a slash are a port instead.
_LOGIN = re.compile(r"[^/:@]*:(?!\d*/)[^?]*@")
_WEB_LOGIN = re.compile(r"[^/?]*@")
_PARAMETERS = re.compile(r"[?#][^?#=]*=")


def hide_url_secrets(text: str) -> str:
    """`text`, with `***` in place of the login and the query of each URL in it."""
    return _URL.sub(_hidden_url, text) if "://" in text else text


def _hidden_url(found: re.Match[str]) -> str:
    web_scheme, rest = found[1] or "", found[2]
    # Outside HTTP, a name without a password is no secret: Azure puts the container there.
    if login := _LOGIN.match(rest) or (web_scheme and _WEB_LOGIN.match(rest)):
        rest = f"***@{rest[login.end() :]}"
    # Outside HTTP, a question mark may be part of a file's name.
    if query := re.search("[?#]", rest) if web_scheme else _PARAMETERS.search(rest):
        punctuation = rest[len(rest.rstrip(".,:;'\")]")) :]
        rest = f"{rest[: query.start() + 1]}***{punctuation}"
    return f"{web_scheme}://{rest}"


def _hidden_arguments(arguments: tuple[object, ...]) -> list[object]:
    return [hide_url_secrets(item) if isinstance(item, str) else item for item in arguments]


class FloebergError(Exception):
    """The base of every floeberg error."""

    def __init__(self, *args: object) -> None:
        super().__init__(*_hidden_arguments(args))


class FilterError(FloebergError):
    """A filter cannot be parsed, or does not fit the table's columns."""


class QueryError(FloebergError):
    """An SQL query cannot be parsed or run."""


class SchemaError(FloebergError):
    """A schema, a change to one, or data that does not fit one."""


class InvalidArgumentError(FloebergError, ValueError):
    """An argument, table property or setting has a value that cannot be used."""


class CorruptFileError(FloebergError):
    """A metadata or data file is damaged."""


class InternalError(FloebergError):
    """A bug in floeberg, such as a panic in its Rust core. It says nothing about your files."""


class StorageError(FloebergError):
    """A file cannot be read, written, listed or deleted."""


class NoSuchFileError(StorageError):
    """A file does not exist."""


class UnsupportedError(FloebergError):
    """A feature that floeberg does not implement, or input past one of its limits."""


class CatalogError(FloebergError):
    """A catalog cannot be reached, or refuses a request."""


class NoSuchTableError(CatalogError):
    """The table does not exist."""


class NoSuchNamespaceError(CatalogError):
    """The namespace does not exist."""


class TableAlreadyExistsError(CatalogError):
    """A table of that name exists."""


class NamespaceAlreadyExistsError(CatalogError):
    """A namespace of that name exists."""


class NamespaceNotEmptyError(CatalogError):
    """The namespace still holds tables or other namespaces."""


class NoSuchSnapshotError(FloebergError):
    """The table has no such snapshot, branch or tag."""


class CommitConflictError(FloebergError):
    """Another writer's change conflicts with this one. Nothing was committed."""


class CommitStateUnknownError(FloebergError):
    """The commit may or may not have happened. No file was deleted."""


class FloebergWarning(UserWarning):
    """Something about a table looks wrong, but does not stop it from being read."""

    def __init__(self, *args: object) -> None:
        super().__init__(*_hidden_arguments(args))
