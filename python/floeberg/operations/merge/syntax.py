"""Looks inside the SQL of a merge. What sqlglot cannot parse is left to DuckDB."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from floeberg.engines.duckdb.syntax import Name, fold
from floeberg.errors import QueryError


def parsed(sql: str | None) -> exp.Expr:
    """The tree of an expression. No text gives TRUE, and unknown syntax gives an unknown value."""
    try:
        found = sqlglot.parse_one(f"({sql or 'true'}\n)", read="duckdb")
        return found.unnest() if isinstance(found, exp.Paren) else exp.Anonymous(this="")
    except (SqlglotError, RecursionError):
        return exp.Anonymous(this="")


def column_of(node: exp.Expr, table: Name, names: Sequence[str]) -> str | None:
    """Which of a table's columns the expression is, if it is just a column."""
    node = node.unnest()
    if not isinstance(node, exp.Column) or not _is_qualified_by(node, table):
        return None
    return next((name for name in names if fold(name) == fold(node.name)), None)


def without_namespace(condition: exp.Expr, table: Name) -> exp.Expr:
    """Change `shop.sales.id` to `sales.id`, which is the form that pruning understands."""
    for node in condition.find_all(exp.Column):
        if node.db and _is_qualified_by(node, table):
            node.set("db", None)
    return condition


def _is_qualified_by(column: exp.Column, table: Name) -> bool:
    """Whether all that precedes the column's own name is the end of the table's name."""
    qualifier = [fold(part.name) for part in column.parts[:-1]]
    return not qualifier or qualifier == [*map(fold, table[-len(qualifier) :])]


def check_expression(sql: str, aliases: Sequence[str], columns: Sequence[str]) -> None:
    """Refuse an expression that is not one value for one row, or that uses all of a row's columns,
    which would include the hidden one."""
    tables = {*map(fold, aliases)}
    whole = tables - {*map(fold, columns)}
    for node in parsed(sql).walk():
        if isinstance(node, exp.Column):
            is_whole = fold(node.table) in tables if node.is_star else fold(node.name) in whole
            is_whole = is_whole and node.is_star == bool(node.table)
        else:
            is_whole = isinstance(node, exp.Columns | exp.PositionalColumn)
        if is_whole and not node.find_ancestor(exp.Select):
            raise QueryError(f"{node.sql('duckdb')} cannot be used here; name each column")
        is_many = isinstance(node, exp.Window | exp.Explode | exp.Unnest)
        if is_many and not node.find_ancestor(exp.Select):
            raise QueryError(f"{node.sql('duckdb')} cannot be used here; put it in the source")


def used_parameters(query: str, parameters: Mapping[str, object]) -> dict[str, object] | None:
    """The parameters that a query names. DuckDB refuses to be given others."""
    if not parameters:
        return None
    try:
        tokens = sqlglot.tokenize(query, "duckdb")
    except SqlglotError:
        return dict(parameters)
    used = {fold(b.text) for a, b in pairwise(tokens) if a.token_type is TokenType.PARAMETER}
    return {name: value for name, value in parameters.items() if fold(name) in used} or None
