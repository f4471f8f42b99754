"""The errors and warnings that floeberg raises. They never show the secrets in a URL."""

import re

_URL = re.compile(r"(https?)?://(\S+)", re.IGNORECASE)
# A password may hold a slash, as AWS keys do. Digits followed by a slash are a port.
_LOGIN = re.compile(r"[^/:@]*:(?!\d*/)[^?]*@")
_WEB_LOGIN = re.compile(r"[^/?]*@")
_PARAMETERS = re.compile(r"[?#][^?#=]*=")


def hide_url_secrets(text: str) -> str:
    """Return `text` with `***` in place of the login and the query of each URL in it."""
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
    """The base class of every error that floeberg raises.

    The message says what went wrong. The attributes say where, for programs that handle the error.
    Each of them is None if it does not apply or is not known.

    Attributes:
        file: The location of the file or folder that the error is about. The login and the query
            of a URL are replaced by `***`.
        column: The name of the column that the error is about.
        position: The position of the mistake in the text of a filter, counted in characters
            from 1.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 12.0]})
        >>> try:
        ...     table.scan("id > 1 and prize < 10").to_arrow()
        ... except fb.FilterError as error:
        ...     print(error.column, error.position)
        prize 12
    """

    file: str | None = None
    column: str | None = None
    position: int | None = None

    def __init__(
        self,
        *args: object,
        file: str | None = None,
        column: str | None = None,
        position: int | None = None,
    ) -> None:
        super().__init__(*_hidden_arguments(args))
        self.file = None if file is None else hide_url_secrets(file)
        self.column = column
        self.position = position


class FilterError(FloebergError):
    """A filter cannot be parsed, or does not fit the table's columns."""


class QueryError(FloebergError):
    """An SQL query cannot be parsed or run."""


class SchemaError(FloebergError):
    """A schema or a schema change is not valid, or data does not fit the table's schema."""


class InvalidArgumentError(FloebergError, ValueError):
    """An argument, table property or setting has a value that cannot be used."""


class CorruptFileError(FloebergError):
    """A metadata or data file is damaged."""


class InternalError(FloebergError):
    """floeberg hit a bug, such as a panic in its Rust core. Your files are not at fault."""


class StorageError(FloebergError):
    """A file cannot be read, written, listed or deleted."""


class NoSuchFileError(StorageError):
    """A file does not exist."""


class UnsupportedError(FloebergError):
    """The input needs a feature that floeberg does not implement, or exceeds one of its limits."""


class CatalogError(FloebergError):
    """A catalog cannot be reached, or refuses a request."""


class NoSuchTableError(CatalogError):
    """The table does not exist."""


class NoSuchViewError(CatalogError):
    """The view does not exist."""


class NoSuchNamespaceError(CatalogError):
    """The namespace does not exist."""


class TableAlreadyExistsError(CatalogError):
    """A table of that name already exists."""


class ViewAlreadyExistsError(TableAlreadyExistsError):
    """A view of that name already exists. Tables and views share one set of names."""


class NamespaceAlreadyExistsError(CatalogError):
    """A namespace of that name already exists."""


class NamespaceNotEmptyError(CatalogError):
    """The namespace still holds tables, views or other namespaces."""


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
