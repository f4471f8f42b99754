"""What a view's metadata file holds."""

from dataclasses import dataclass
from typing import Any

import msgspec

from floeberg.spec.metadata import UnknownKey
from floeberg.spec.schema.model import Schema
from floeberg.spec.schema.types import Model

FORMAT_VERSION = 1


class SQLViewRepresentation(Model, frozen=True, tag="sql", tag_field="type"):
    """A view's query in one dialect of SQL.

    Attributes:
        sql: The text of the query.
        dialect: The dialect's name, such as `"duckdb"` or `"spark"`.
    """

    sql: str
    dialect: str


class ViewVersion(Model, frozen=True, kw_only=True):
    """One definition of a view. Replacing the view adds a version.

    Attributes:
        version_id: The version's id, which is unique in the view.
        schema_id: The id of the schema that describes the query's columns.
        timestamp_ms: When the version was made, in milliseconds since 1970.
        summary: Facts about its origin, such as `engine-name`.
        representations: The query in each form that is stored, as the view spec's JSON objects.
        default_catalog: The catalog of the tables that the query names without one. None means
            the view's own catalog.
        default_namespace: The namespace of the tables that the query names without one.
    """

    version_id: int
    schema_id: int
    timestamp_ms: int
    summary: dict[str, str]
    representations: tuple[dict[str, Any], ...]
    default_catalog: str | None = None
    default_namespace: tuple[str, ...]

    def queries(self) -> dict[str, str]:
        """The text of the query in each dialect of SQL, by the dialect's name in lower case."""
        found = (each for each in self.representations if each.get("type") == "sql")
        return {each["dialect"].lower(): each["sql"] for each in found}


class ViewHistoryEntry(Model, frozen=True):
    """Records that a version of a view became the current one.

    Attributes:
        timestamp_ms: When that happened, in milliseconds since 1970.
        version_id: The id of the version.
    """

    timestamp_ms: int
    version_id: int


class ViewMetadata(Model, frozen=True, kw_only=True):
    """Everything that one metadata file says about a view. It is immutable.

    Attributes:
        view_uuid: The view's unique id.
        format_version: The version of the view format, which is 1.
        location: The folder under which the view's metadata files are written.
        schemas: The schemas of the current version and of earlier ones.
        current_version_id: The id of the version that queries use.
        versions: The current version, and the earlier ones that are kept.
        version_log: Each change of the current version, oldest first.
        properties: The view's properties, such as `comment`.
    """

    view_uuid: str
    format_version: int
    location: str
    schemas: tuple[Schema, ...]
    current_version_id: int
    versions: tuple[ViewVersion, ...]
    version_log: tuple[ViewHistoryEntry, ...]
    properties: dict[str, str] = msgspec.field(default_factory=dict)
    _unknown_keys: tuple[UnknownKey, ...] = msgspec.field(default=(), name="floeberg:unknown-keys")

    def current_version(self) -> ViewVersion:
        """The version that queries use."""
        return next(each for each in self.versions if each.version_id == self.current_version_id)

    def schema(self) -> Schema:
        """The columns of the current version."""
        schema_id = self.current_version().schema_id
        return next(schema for schema in self.schemas if schema.schema_id == schema_id)


@dataclass(frozen=True)
class ViewDefinition:
    """A description of a new view, or of a view's replacement. Its ids are not yet assigned."""

    schema: Schema
    version: ViewVersion
    properties: dict[str, str]
    location: str | None = None


def representation_fault(version: ViewVersion) -> str | None:
    """What makes the version's representations unreadable, if anything."""
    for each in version.representations:
        needed = ("sql", "dialect") if each.get("type") == "sql" else ("type",)
        if missing := [key for key in needed if not isinstance(each.get(key), str)]:
            return f"a representation of version {version.version_id} lacks its {missing[0]}"
    return None
