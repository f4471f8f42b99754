"""Fits the query of a stored view to the columns that the view declares."""

import duckdb

from floeberg.engines.duckdb.syntax import fold, quoted
from floeberg.engines.provider import empty_table
from floeberg.engines.sources import View
from floeberg.errors import QueryError


def fitted(connection: duckdb.DuckDBPyConnection, view: View, query: str, has_star: bool) -> str:
    """A query with the view's column names and types. `query` is its text, ready to run."""
    found = connection.sql(f"FROM ({query}\n)")
    declared = connection.from_arrow(empty_table(view.schema)).types
    places = _places(view, [*map(fold, found.columns)], has_star)
    columns = []
    for name, wanted, place in zip(view.schema.names, declared, places, strict=True):
        value = f"c{place}"
        if found.types[place] != wanted:
            value = _cast(view, name, value, str(wanted))
        columns.append(f"{value} AS {quoted((name,))}")
    aliases = ", ".join(f"c{place}" for place in range(len(found.columns)))
    return f"SELECT {', '.join(columns)} FROM ({query}\n) AS stored({aliases})"


def _cast(view: View, name: str, value: str, wanted: str) -> str:
    """A translated query may round, because another engine's functions have other result types."""
    cast = f"CAST({value} AS {wanted})"
    if "duckdb" not in view.queries:
        return cast
    message = f"column {name} of view {view.name} no longer fits {wanted}; define the view again"
    error = "error('" + message.replace("'", "''") + "')"
    return f"CASE WHEN {cast} IS DISTINCT FROM {value} THEN {error} ELSE {cast} END"


def _places(view: View, found: list[bytes], has_star: bool) -> list[int]:
    """For each of the view's columns, its position in the query's result.

    They match by position. But the columns of a `*` change with its table, so those match by name.
    """
    wanted = [*map(fold, view.query_names)]
    if has_star and len({*wanted}) == len(wanted) and all(name in found for name in wanted):
        return [*map(found.index, wanted)]
    has_moved = any(name in found and found.index(name) != at for at, name in enumerate(wanted))
    if len(found) < len(wanted) or (has_star and has_moved):
        raise QueryError(
            f"the query of view {view.name!r} no longer gives its columns "
            f"({', '.join(view.schema.names)}); define the view again"
        )
    return [*range(len(wanted))]
