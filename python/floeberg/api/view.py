"""`View`, one version of a view's metadata under its name."""

from __future__ import annotations

from uuid import UUID

from floeberg.catalog.state import Identifier, ViewState
from floeberg.spec.schema import Schema
from floeberg.spec.view import SQLViewRepresentation, ViewHistoryEntry, ViewMetadata, ViewVersion


class View:
    """A query that is stored in a catalog under a name. SQL can read it like a table.

    Get one from `Catalog.create_view` or `Catalog.load_view`. It shows the view as it was then.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> _ = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
        >>> view = catalog.create_view("shop.big", "SELECT id FROM sales WHERE price > 5")
        >>> view
        View('shop.big', columns=['id'], version_id=1)
        >>> view.sql_for("duckdb").sql
        'SELECT id FROM sales WHERE price > 5'
    """

    def __init__(self, state: ViewState) -> None:
        self._state = state

    @property
    def metadata(self) -> ViewMetadata:
        """Everything that the view's metadata file holds."""
        return self._state.metadata

    @property
    def metadata_location(self) -> str:
        """The location of the view's metadata file."""
        return self._state.metadata_location

    @property
    def properties(self) -> dict[str, str]:
        """A copy of the view's properties."""
        return dict(self.metadata.properties)

    @property
    def versions(self) -> list[ViewVersion]:
        """The current version, and the earlier ones that are kept."""
        return [*self.metadata.versions]

    def name(self) -> Identifier:
        """The view's full name, such as `("shop", "big")`."""
        return self._state.identifier

    def schema(self) -> Schema:
        """The view's columns."""
        return self.metadata.schema()

    def current_version(self) -> ViewVersion:
        """The version that queries use."""
        return self.metadata.current_version()

    def history(self) -> list[ViewHistoryEntry]:
        """Each change of the current version, oldest first."""
        return [*self.metadata.version_log]

    def location(self) -> str:
        """The folder under which the view's metadata files are written."""
        return self.metadata.location

    def uuid(self) -> UUID:
        """The view's unique id, which stays the same when it is replaced or renamed."""
        return UUID(self.metadata.view_uuid)

    def sql_for(self, dialect: str) -> SQLViewRepresentation | None:
        """Get the view's query in one dialect of SQL.

        Args:
            dialect: The dialect's name in any letter case, such as `"duckdb"` or `"spark"`.

        Returns:
            The query, or None if the current version has none in that dialect.
        """
        name = dialect.lower()
        text = self.current_version().queries().get(name)
        return None if text is None else SQLViewRepresentation(text, name)

    def __repr__(self) -> str:
        columns = [field.name for field in self.schema().fields]
        version_id = self.metadata.current_version_id
        return f"View({self._state.name!r}, columns={columns}, version_id={version_id})"
