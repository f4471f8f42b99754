"""Writes the queries of a merge.

Each kind of clause has a query of its own, so that its conditions and values see only the tables
that SQL gives them. For example, a name in an insert can only be a column of the source.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from floeberg.engines.duckdb.syntax import Name, quoted
from floeberg.operations.merge.change import RowChange, When
from floeberg.operations.merge.clauses import BoundClause, Value
from floeberg.operations.merge.pruning import Key
from floeberg.operations.merge.tables import ADDRESS, ROW_NUMBER, SOURCE, TARGET
from floeberg.operations.sql_values import quoted_name

CLAUSE = "floeberg clause"
_CHOSEN = '"floeberg chosen"'


@dataclass(frozen=True)
class Query:
    """A query that returns, for each row, the clause that applies and the values that it assigns.

    Attributes:
        sql: The query. Its column `CLAUSE` is an index into `clauses`, or null if none applies. It
            has `ADDRESS` for rows of the table, and `ROW_NUMBER` for matches of a source.
        clauses: The clauses, all of one kind.
        columns: The name of the column for each value.
    """

    sql: str
    clauses: Sequence[BoundClause]
    columns: dict[Value, str]


def clause_query(
    change: RowChange, when: When, clauses: Sequence[BoundClause], keys: Sequence[Key]
) -> Query:
    """The query for the clauses of one kind."""
    values = [value for clause in clauses for _, value in clause.values if value]
    columns = {value: f"floeberg value {n}" for n, value in enumerate(dict.fromkeys(values))}
    guarded = {value: quoted_name(name) for value, name in columns.items() if value.may_fail}
    direct = {quoted_name(name): v.sql for v, name in columns.items() if not v.may_fail}
    if when != "not matched":
        direct[quoted_name(ADDRESS)] = _column(change.target_name, ADDRESS)
    if when == "matched" and change.command == "merge":
        direct[quoted_name(ROW_NUMBER)] = _column(change.source_name, ROW_NUMBER)

    # One CASE gives all the values as a struct, so that each condition is evaluated once.
    cases = [f"WHEN false THEN {_struct(0, {}, guarded)}"] if not clauses else []
    for number, clause in enumerate(clauses):
        own = {value for _, value in clause.values}
        cases.append(f"WHEN {_bracketed(clause.condition)} THEN {_struct(number, own, guarded)}")
    inner = [
        f"CASE {' '.join(cases)} END AS {_CHOSEN}",
        *(f"{v} AS {k}" for k, v in direct.items()),
    ]
    outer = [*(f"{_CHOSEN}.{name}" for name in [quoted_name(CLAUSE), *guarded.values()]), *direct]
    rows = f"SELECT {', '.join(inner)} FROM {_from(change, when, keys)}"
    sql = f"{change.with_clause}\nSELECT {', '.join(outer)} FROM ({rows})"
    if when != "matched":
        sql += f" WHERE {_CHOSEN} IS NOT NULL"
    return Query(sql, clauses, columns)


def superseded_query(keys: Sequence[Key], latest_by: Sequence[str]) -> str:
    """The numbers of the source rows for which there is a later row with the same key."""
    number = quoted_name(ROW_NUMBER)
    columns = ", ".join(quoted_name(key.source) for key in keys)
    order = ", ".join(f"{quoted_name(name)} DESC NULLS LAST" for name in [*latest_by, ROW_NUMBER])
    has_key = [f"{quoted_name(key.source)} IS NOT NULL" for key in keys if not key.nulls_match]
    return (
        f"SELECT {number} FROM {quoted_name(SOURCE)} WHERE {' AND '.join(has_key) or 'true'} "
        f"QUALIFY row_number() OVER (PARTITION BY {columns} ORDER BY {order}) > 1"
    )


def _from(change: RowChange, when: When, keys: Sequence[Key]) -> str:
    target = _table(TARGET, change.target_name)
    if change.command != "merge":
        tables = f"{target}, {change.source}\n" if change.source else target
        return f"{tables} WHERE {_bracketed(change.condition)}"
    source = _table(SOURCE, change.source_name)
    if when == "not matched":
        return source
    terms = [
        f"{_column(change.target_name, key.target)} = {_column(change.source_name, key.source)}"
        for key in keys[: len(change.join_columns)]
    ]
    join = "JOIN" if when == "matched" else "ANTI JOIN"
    return f"{target} {join} {source} ON {' AND '.join([*terms, _bracketed(change.condition)])}"


def _struct(number: int, own: Collection[Value | None], guarded: dict[Value, str]) -> str:
    fields = (
        f"{name} := {value.sql if value in own else 'NULL'}" for value, name in guarded.items()
    )
    return f"struct_pack({', '.join([f'{quoted_name(CLAUSE)} := {number}', *fields])})"


def _table(own: str, name: Name) -> str:
    """An alias cannot have a namespace, so such a name goes into a database called `own`."""
    return quoted((own, *name)) if name[1:] else f"{quoted_name(own)} AS {quoted(name)}"


def _column(table: Name, name: str) -> str:
    return quoted((*table, name))


def _bracketed(condition: str | None) -> str:
    """The line breaks end a trailing comment, and make DuckDB's errors quote only this text."""
    return "true" if condition is None else f"(\n{condition}\n)"
