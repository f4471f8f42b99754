"""The contract that every catalog back end meets."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from floeberg.catalog.names import absolute, dotted, folder_name
from floeberg.catalog.state import Identifier, Kind, TableState, ViewState
from floeberg.catalog.store import TableStore
from floeberg.errors import (
    CatalogError,
    NamespaceAlreadyExistsError,
    NoSuchNamespaceError,
    NoSuchTableError,
    NoSuchViewError,
    TableAlreadyExistsError,
    UnsupportedError,
    ViewAlreadyExistsError,
)
from floeberg.spec.properties import as_strings

if TYPE_CHECKING:
    from floeberg.spec.create import TableDefinition
    from floeberg.spec.view import ViewDefinition
    from floeberg.spec.view.updates import ViewUpdate


class Backend(TableStore):
    """One catalog's tables, views and namespaces. `TableStore` adds `load` and `commit`.

    Names arrive parsed and checked, as `names` returns them. A method raises `NoSuchTableError`,
    `NoSuchViewError` or `NoSuchNamespaceError` for a name that is missing. For a name that is
    taken, the error says what holds it: `TableAlreadyExistsError`, `ViewAlreadyExistsError` or
    `NamespaceAlreadyExistsError`. Listings come in any order.
    """

    stages_locally = False
    """Whether `stage` leaves no trace in the catalog, so that a staged table can be abandoned."""

    can_purge = False
    """Whether the catalog may be asked to delete a table's files itself, with `purge_table`."""

    def __init__(self, name: str, properties: Mapping[str, str]) -> None:
        self.name = name
        self.properties = dict(properties)

    def close(self) -> None:
        """Close the connections. They open again when needed."""

    def with_defaults(self, kind: Kind, given: Mapping[str, object] | None) -> dict[str, str]:
        """A new table's or view's properties, with the catalog's defaults and overrides."""

        def under(prefix: str) -> dict[str, str]:
            settings = self.properties.items()
            return {key[len(prefix) :]: text for key, text in settings if key.startswith(prefix)}

        own = as_strings(given, f"{kind} properties")
        return under(f"{kind}-default.") | own | under(f"{kind}-override.")

    # Tables

    @abstractmethod
    def stage(self, identifier: Identifier, definition: TableDefinition) -> TableState:
        """Prepare a new table, so that files can be written for it. `commit` then creates it.

        The result's `metadata_location` is None, unless the catalog cannot stage tables and has
        created this one at once. Staging may succeed although the namespace is missing.
        """

    def stage_empty(self, identifier: Identifier, definition: TableDefinition) -> TableState:
        """Like `stage`, for a table that starts without rows. The namespace must exist.

        A back end may create such a table at once, to save a request.
        """
        self.namespace_properties(identifier[:-1])
        return self.stage(identifier, definition)

    @abstractmethod
    def register(self, identifier: Identifier, metadata_location: str) -> TableState:
        """Give a name to the table that an existing metadata file describes."""

    def table_with_metadata_in(self, folder: str) -> str | None:
        """The name of a table whose metadata file is in the folder, if that is quick to find."""
        return None

    def is_surely_current(self, state: TableState) -> bool:
        """Whether this is the table's latest version. It is False if finding out takes a wait."""
        return False

    def register_again(self, identifier: Identifier, metadata_location: str) -> TableState:
        """Like `register`, in place of the table that has the name."""
        raise UnsupportedError(f"catalog {self.name!r} cannot register a table over another")

    def unregister(self, identifier: Identifier) -> TableState:
        """Like `drop_table`, but return the table's last version."""
        raise UnsupportedError(f"catalog {self.name!r} cannot unregister a table; drop it instead")

    def table_exists(self, identifier: Identifier) -> bool:
        try:
            self.load(identifier)
        except (NoSuchTableError, NoSuchNamespaceError):
            return False
        return True

    @abstractmethod
    def list_tables(self, namespace: Identifier) -> Iterable[Identifier]:
        """The full names of the Iceberg tables in a namespace."""

    @abstractmethod
    def drop_table(self, identifier: Identifier) -> None:
        """Remove the table's name, and keep its files."""

    def purge_table(self, identifier: Identifier) -> bool:
        """Have the catalog drop a table and delete its files. False if it never does that."""
        return False

    @abstractmethod
    def rename_table(self, source: Identifier, target: Identifier) -> None:
        """Change the table's name, and leave its files where they are."""

    def check_commits_together(self) -> None:
        """Raise unless `commit_together` works. Called before any file is written."""
        raise UnsupportedError(
            f"catalog {self.name!r} cannot commit to several tables at once; only SQL and REST "
            "catalogs can. Table.transaction commits several changes to one table"
        )

    # Views. A catalog that cannot hold views has none, and refuses to create one.

    @abstractmethod
    def create_view(self, identifier: Identifier, definition: ViewDefinition) -> ViewState:
        """Create a view in an existing namespace."""

    @abstractmethod
    def load_view(self, identifier: Identifier) -> ViewState: ...

    @abstractmethod
    def commit_view(self, base: ViewState, updates: Sequence[ViewUpdate]) -> ViewState:
        """Apply the updates atomically. The exceptions mean the same as those of `commit`."""

    def register_view(self, identifier: Identifier, metadata_location: str) -> ViewState:
        """Give a name to the view that an existing metadata file describes."""
        raise UnsupportedError(f"catalog {self.name!r} cannot register a view")

    def view_exists(self, identifier: Identifier) -> bool:
        try:
            self.load_view(identifier)
        except (NoSuchViewError, NoSuchNamespaceError):
            return False
        return True

    @abstractmethod
    def list_views(self, namespace: Identifier) -> Iterable[Identifier]:
        """The full names of the Iceberg views in a namespace."""

    @abstractmethod
    def drop_view(self, identifier: Identifier) -> None:
        """Remove the view's name, and keep its files."""

    @abstractmethod
    def rename_view(self, source: Identifier, target: Identifier) -> None: ...

    # Namespaces

    @abstractmethod
    def create_namespace(self, namespace: Identifier, properties: dict[str, str]) -> None: ...

    def namespace_exists(self, namespace: Identifier) -> bool:
        try:
            self.namespace_properties(namespace)
        except NoSuchNamespaceError:
            return False
        return True

    @abstractmethod
    def list_namespaces(self, parent: Identifier) -> Iterable[Identifier]:
        """The full names of the namespaces directly under `parent`, which may be the root, `()`."""

    @abstractmethod
    def namespace_properties(self, namespace: Identifier) -> dict[str, str]: ...

    @abstractmethod
    def update_namespace(
        self, namespace: Identifier, removals: set[str], updates: dict[str, str]
    ) -> None:
        """Remove some properties of a namespace, and set others. No key is in both."""

    @abstractmethod
    def drop_namespace(self, namespace: Identifier) -> None:
        """Raises `NamespaceNotEmptyError` if the namespace holds anything."""

    def folder_of(self, namespace: Identifier) -> str | None:
        """The folder in which the namespace's tables get theirs, if that is known."""
        with suppress(NoSuchNamespaceError):
            if location := self.namespace_properties(namespace).get("location"):
                return absolute(location)
        warehouse = self.warehouse_folder
        return warehouse and f"{warehouse}/{self._namespace_folder(namespace)}"

    @property
    def warehouse_folder(self) -> str | None:
        return absolute(self.properties["warehouse"]) if self.properties.get("warehouse") else None

    def _namespace_folder(self, namespace: Identifier) -> str:
        """The folder, under the warehouse, of a namespace that has no `location` property."""
        return folder_name(dotted(namespace))

    # Errors that all back ends word in the same way

    def _missing(
        self, identifier: Identifier, kind: Kind, found: Kind | None = None
    ) -> NoSuchTableError | NoSuchViewError:
        """`found` is what has the name instead, if that is known."""
        error = NoSuchTableError if kind == "table" else NoSuchViewError
        instead = f"; that is the name of a {found}" if found else ""
        return error(f"catalog {self.name!r} has no {kind} {dotted(identifier)!r}{instead}")

    def _no_namespace(self, namespace: Identifier) -> NoSuchNamespaceError:
        return NoSuchNamespaceError(f"catalog {self.name!r} has no namespace {dotted(namespace)!r}")

    def _table_taken(self, identifier: Identifier) -> TableAlreadyExistsError:
        return TableAlreadyExistsError(
            f"catalog {self.name!r} already has a table {dotted(identifier)!r}"
        )

    def _view_taken(self, identifier: Identifier) -> ViewAlreadyExistsError:
        return ViewAlreadyExistsError(
            f"catalog {self.name!r} already has a view {dotted(identifier)!r}"
        )

    @contextmanager
    def _taking(self, identifier: Identifier) -> Iterator[None]:
        """A catalog says only that a name is taken. If a view holds it, make the error say so."""
        try:
            yield
        except TableAlreadyExistsError:
            self._check_is_no_view(identifier)
            raise

    def _check_is_no_view(self, identifier: Identifier) -> None:
        try:
            is_view = self.view_exists(identifier)
        except CatalogError:
            return  # The user may lack the right to see views.
        if is_view:
            raise self._view_taken(identifier) from None

    def _namespace_taken(self, namespace: Identifier) -> NamespaceAlreadyExistsError:
        return NamespaceAlreadyExistsError(
            f"catalog {self.name!r} already has a namespace {dotted(namespace)!r}"
        )
