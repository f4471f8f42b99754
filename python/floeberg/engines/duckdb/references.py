"""Finds the tables that a query reads, with DuckDB's own parser."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import duckdb

Node: TypeAlias = dict[str, Any]

_NAME = re.compile(r'"((?:[^"]|"")*)"|([\w$]+)')
_EXPLAIN = re.compile(
    r"\s*EXPLAIN\s+(?:ANALY[SZ]E\s+)?(?:\(\s*(?:FORMAT|ANALY[SZ]E)[^)]*\))?", re.I
)
_TAKING_NAMES = {"query", "query_table", "histogram", "histogram_values"}
"""DuckDB's table functions that are given a table by its name, or a query as text."""
_ANY_TABLE = ()
"""Stands for the table of such a function, whose argument may be computed or be a parameter."""


@dataclass(frozen=True)
class Reference:
    """One mention of a table."""

    name: tuple[str, ...]
    is_certain: bool = True
    """False if the name could also be that of a column."""
    alias: str = ""
    where: Node | None = None
    """A condition that a row of the table must pass in order to affect the result."""


def references(connection: duckdb.DuckDBPyConnection, query: str) -> tuple[list[Reference], bool]:
    """Return the mentions of tables, and whether the query is plain.

    A plain query is a SELECT without table functions, which could change the database.
    """
    explained = _EXPLAIN.match(query)
    text = "'" + query[explained.end() if explained else 0 :].replace("'", "''") + "'"
    row = connection.execute(f"SELECT json_serialize_sql({text}, skip_null := true)").fetchone()
    try:
        tree = json.loads(row[0]) if row else {"error": True}
        if not tree["error"]:
            found = [*_walk(tree["statements"], frozenset())]
            if any(mention.name == _ANY_TABLE for mention in found):
                return [replace(m, where=None) for m in found if m.name != _ANY_TABLE], False
            return found, row is not None and '"TABLE_FUNCTION"' not in row[0]
    except RecursionError:
        pass
    # DuckDB serializes only SELECT statements. In PIVOT, COPY and scripts, any name may be a table.
    return [Reference(name, is_certain=False) for name in _names(query)], False


def fold(name: str) -> bytes:
    """Normalise a name as DuckDB does, which ignores the case of ASCII letters only."""
    return name.encode().lower()


def _walk(node: Any, ctes: frozenset[bytes]) -> Iterator[Reference]:
    if isinstance(node, list):
        for item in node:
            yield from _walk(item, ctes)
    if not isinstance(node, dict):
        return
    for entry in node.get("cte_map", {}).get("map", ()):
        yield from _walk(entry["value"], ctes)
        ctes |= {fold(entry["key"])}
    if node.get("type") == "BASE_TABLE":
        yield from _from(node, ctes, None)
    if node.get("type") == "TABLE_FUNCTION":
        function = node["function"]
        if function.get("function_name", "").lower() in _TAKING_NAMES:
            for name in (_ANY_TABLE, *_spelled(function)):
                yield Reference(name, is_certain=False)
    for key, child in node.items():
        if key == "from_table":
            is_plain = not (node.get("sample") or _merges_columns(child))
            yield from _from(child, ctes, node.get("where_clause") if is_plain else None)
        elif key == "right" and node.get("type") == "RECURSIVE_CTE_NODE":
            yield from _walk(child, ctes | {fold(node["cte_name"])})
        elif key != "cte_map":
            yield from _walk(child, ctes)


def _from(node: Node, ctes: frozenset[bytes], where: Node | None) -> Iterator[Reference]:
    if node.get("sample") or node.get("column_name_alias"):
        where = None
    if node["type"] == "BASE_TABLE":
        parts = (node.get(f"{part}_name") for part in ("catalog", "schema", "table"))
        name = tuple(filter(None, parts))
        if len(name) > 1 or fold(name[0]) not in ctes:
            yield Reference(name, alias=node.get("alias") or name[-1], where=where)
    elif node["type"] == "JOIN":
        is_plain = node["ref_type"] in ("REGULAR", "CROSS")
        yield from _from(
            node["left"],
            ctes,
            where if is_plain and node["join_type"] in ("INNER", "LEFT") else None,
        )
        yield from _from(
            node["right"], ctes, where if is_plain and node["join_type"] == "INNER" else None
        )
        yield from _walk(node.get("condition"), ctes)
    else:
        yield from _walk(node, ctes)


def _merges_columns(node: Node) -> bool:
    """A column merged by `USING` or `NATURAL` hides those of its name in all the other tables."""
    return node["type"] == "JOIN" and (
        bool(node.get("using_columns"))
        or node["ref_type"] == "NATURAL"
        or _merges_columns(node["left"])
        or _merges_columns(node["right"])
    )


def _spelled(node: Any) -> Iterator[tuple[str, ...]]:
    """The names in an expression, bare or within its strings."""
    match node:
        case {"type": "COLUMN_REF", "column_names": name} if len(name) <= 3:
            yield tuple(name)
        case {"type": {"id": "VARCHAR"}, "value": str(text)}:
            yield from _names(text)
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from _spelled(child)


def _names(query: str) -> set[tuple[str, ...]]:
    """Every run of names joined by dots."""
    encoded = query.encode()
    starts = [start for start, _ in duckdb.tokenize(query)]
    runs: list[list[str]] = [[]]
    is_joined = False
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        token = encoded[start:end].decode(errors="replace")
        if name := _NAME.match(token):
            if not is_joined:
                runs.append([])
            runs[-1].append(name[2] or name[1].replace('""', '"'))
        is_joined = token.startswith(".")
    return {tuple(run) for run in runs if 0 < len(run) <= 3 and all(run)}
