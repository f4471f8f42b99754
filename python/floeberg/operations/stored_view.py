"""Stores a view whose schema and version the caller has made, as PyIceberg's callers do."""

from collections.abc import Mapping

import msgspec

from floeberg.catalog.backend import Backend
from floeberg.catalog.state import Identifier, ViewState
from floeberg.commit.views import put_view
from floeberg.errors import InvalidArgumentError
from floeberg.operations.new_columns import to_schema
from floeberg.operations.raw_commit import as_json_value
from floeberg.spec.metadata import MAX_FORMAT_VERSION
from floeberg.spec.view import ViewDefinition, ViewVersion


def store_view(
    backend: Backend,
    identifier: Identifier,
    columns: object,
    given_version: object,
    properties: Mapping[str, object] | None,
    location: str | None,
    replace: bool,
) -> ViewState:
    schema = to_schema(columns, MAX_FORMAT_VERSION)
    try:
        version = msgspec.convert(as_json_value(given_version), ViewVersion)
    except msgspec.ValidationError as error:
        raise InvalidArgumentError(f"view_version is invalid: {error}") from None
    version = msgspec.structs.replace(version, version_id=1, schema_id=schema.schema_id)
    definition = ViewDefinition(
        schema, version, backend.with_defaults("view", properties), location
    )
    return put_view(backend, identifier, definition, replace=replace)
