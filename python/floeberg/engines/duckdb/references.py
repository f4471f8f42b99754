"""Which tables a query reads, going by DuckDB's own parser."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import duckdb

Node: TypeAlias = dict[str, Any]

_NAME = re.compile(r'"((?:[^"]|"")*)"|([\w$]+)')
_EXPLAIN = re.compile(
    r"\s*EXPLAIN\s+(?:ANALY[SZ]E\s+)?(?:\(\s*(?:FORMAT|ANALY[SZ]E)[^)]*\))?", re.I
)


@dataclass(frozen=True)
class Reference:
    """One mention of a table."""

    name: tuple[str, ...]
    is_certain: bool = True
    """False for a name that may as well be a column's."""
    alias: str = ""
    where: Node | None = None
    """A condition on the table's own columns that each of its rows must pass to count."""


def references(connection: duckdb.DuckDBPyConnection, query: str) -> list[Reference]:
    explained = _EXPLAIN.match(query)
    text = "'" + query[explained.end() if explained else 0 :].replace("'", "''") + "'"
    row = connection.execute(f"SELECT json_serialize_sql({text}, skip_null := true)").fetchone()
    try:
        tree = json.loads(row[0]) if row else {"error": True}
        if not tree["error"]:
            return [*_walk(tree["statements"], frozenset())]
    except RecursionError:
        pass
    # DuckDB shows the tree of SELECT statements only, which leaves PIVOT, COPY and scripts.
    return [Reference(name, is_certain=False) for name in _names(query)]


def _walk(node: Any, ctes: frozenset[str]) -> Iterator[Reference]:
    if isinstance(node, list):
        for item in node:
            yield from _walk(item, ctes)
    if not isinstance(node, dict):
        return
    if node.get("type") == "RECURSIVE_CTE_NODE":
        ctes |= {node["cte_name"].casefold()}
    for entry in node.get("cte_map", {}).get("map", ()):
        yield from _walk(entry["value"], ctes)
        ctes |= {entry["key"].casefold()}
    if node.get("type") == "BASE_TABLE":
        yield from _from(node, ctes, None)
    for key, child in node.items():
        if key == "from_table":
            yield from _from(child, ctes, None if node.get("sample") else node.get("where_clause"))
        elif key != "cte_map":
            yield from _walk(child, ctes)


def _from(node: Node, ctes: frozenset[str], where: Node | None) -> Iterator[Reference]:
    if node.get("sample") or node.get("column_name_alias"):
        where = None
    if node["type"] == "BASE_TABLE":
        parts = (node.get(f"{part}_name") for part in ("catalog", "schema", "table"))
        name = tuple(filter(None, parts))
        if len(name) > 1 or name[0].casefold() not in ctes:
            yield Reference(name, alias=node.get("alias") or name[-1], where=where)
    elif node["type"] == "JOIN":
        is_plain = node["ref_type"] in ("REGULAR", "CROSS") and not node.get("using_columns")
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
