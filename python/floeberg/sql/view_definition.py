"""Turns a query into the definition of a view, and stores it."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from floeberg import _native
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import dotted
from floeberg.catalog.state import Identifier, TableState, ViewState
from floeberg.commit.views import put_view
from floeberg.engines.duckdb.query import result_schema
from floeberg.errors import InvalidArgumentError, NoSuchTableError, QueryError
from floeberg.operations.new_columns import to_schema
from floeberg.spec.metadata import MAX_FORMAT_VERSION, now_ms
from floeberg.spec.properties import check_text
from floeberg.spec.rules.schemas import check_schema
from floeberg.spec.schema import Schema
from floeberg.spec.view import ViewDefinition, ViewVersion
from floeberg.sql.names import TableFinder
from floeberg.sql.spark_text import spark_text


def create_view(
    backend: Backend,
    identifier: Identifier,
    query: str,
    *,
    replace: bool = False,
    namespace: Identifier | None = None,
    columns: Sequence[str] | None = None,
    properties: Mapping[str, object] | None = None,
    location: str | None = None,
) -> ViewState:
    """The arguments are those of `Catalog.create_view`, with the names already parsed."""
    check_text(query, "the view's query")
    stored = backend.with_defaults("view", properties)
    # Other engines parse the text as a query, and not as a script.
    query = query.strip().rstrip("; \t\r\n")
    namespace = namespace or identifier[:-1]
    schema = _schema_of(query, _finder(backend, identifier, namespace), columns)
    texts = {"duckdb": query, "spark": spark_text(query, schema)}
    version = ViewVersion(
        version_id=1,
        schema_id=schema.schema_id,
        timestamp_ms=now_ms(),
        summary={"engine-name": "floeberg", "engine-version": _native.__version__},
        representations=tuple(
            {"type": "sql", "sql": text, "dialect": dialect}
            for dialect, text in texts.items()
            if text
        ),
        default_namespace=namespace,
    )
    definition = ViewDefinition(schema, version, stored, location)
    return put_view(backend, identifier, definition, replace=replace)


def _finder(backend: Backend, view: Identifier, namespace: Identifier) -> TableFinder:
    """A finder that refuses to reach the view, whether directly or through other views."""

    def load(name: Identifier) -> TableState:
        try:
            return backend.load(name)
        except NoSuchTableError:
            if name == view or _is_other_spelling(backend, name, view):
                raise QueryError(f"view {dotted(view)!r} cannot read itself") from None
            raise

    return TableFinder(backend, namespace, load=load)


def _is_other_spelling(backend: Backend, name: Identifier, view: Identifier) -> bool:
    """Only some catalogs ignore letter case."""
    if dotted(name).casefold() != dotted(view).casefold():
        return False
    found = [backend.load_view(each) for each in (name, view) if backend.view_exists(each)]
    return len(found) == 2 and found[0].metadata.view_uuid == found[1].metadata.view_uuid


def _schema_of(query: str, finder: TableFinder, names: Sequence[str] | None) -> Schema:
    arrow = result_schema(query, finder)
    if names is not None:
        is_list = isinstance(names, Sequence) and not isinstance(names, str)
        if not (is_list and len(names) == len(arrow) and all(isinstance(n, str) for n in names)):
            raise InvalidArgumentError(
                f"the query has the columns {arrow.names}, so the view needs a list of "
                f"{len(arrow)} names for them, not {names!r:.200}"
            )
        arrow = pa.schema(map(pa.Field.with_name, arrow, names))
    schema = to_schema(arrow, MAX_FORMAT_VERSION)
    check_schema(schema, MAX_FORMAT_VERSION)
    return schema
