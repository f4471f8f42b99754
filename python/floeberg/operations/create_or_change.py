"""What the calls have in common that change a table, and create it if it is missing."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from floeberg.catalog.backend import Backend
from floeberg.catalog.new_namespaces import NewNamespaces
from floeberg.catalog.state import Identifier, TableState
from floeberg.commit import WriteSettings
from floeberg.errors import NoSuchNamespaceError, NoSuchTableError
from floeberg.operations.existing_layout import check_agrees
from floeberg.spec.create import TableDefinition
from floeberg.spec.properties import checked_properties
from floeberg.spec.transforms import terms_of


class CreateOrChange(ABC):
    """One such call. If creating the table fails, the namespaces made for it are dropped."""

    def __init__(
        self,
        backend: Backend,
        identifier: Identifier,
        settings: WriteSettings,
        partition_by: str | Sequence[str] | None,
        properties: Mapping[str, object] | None,
    ) -> None:
        self._backend = backend
        self._identifier = identifier
        self._settings = settings
        self._partition_by = partition_by
        self._properties = backend.with_defaults("table", properties)
        """The properties of a new table."""
        self._stated = {key: self._properties[key] for key in checked_properties(properties)}
        self._new_namespaces = NewNamespaces(backend)

    def run(self) -> TableState:
        try:
            existing = self._backend.load(self._identifier)
        except (NoSuchTableError, NoSuchNamespaceError):
            pass
        else:
            return self._change(existing)
        with self._new_namespaces.dropped_on_failure():
            return self._create()

    @abstractmethod
    def _create(self) -> TableState:
        """Create the table, which another writer may still do first."""

    @abstractmethod
    def _change(self, state: TableState) -> TableState:
        """Change the table that exists."""

    def _stage(self, definition: TableDefinition) -> TableState:
        try:
            return self._backend.stage(self._identifier, definition)
        except NoSuchNamespaceError:
            self._make_namespace()
            return self._backend.stage(self._identifier, definition)

    def _terms(self) -> list[str] | None:
        given = self._partition_by
        return None if given is None else terms_of(given, "partition_by")

    def _make_namespace(self) -> None:
        self._new_namespaces.ensure(self._identifier[:-1])

    def _check_agrees(self, state: TableState) -> None:
        """Raise if the caller gave a layout or properties that the existing table lacks."""
        check_agrees(state, self._partition_by, None, self._stated)
