"""UPDATE, DELETE, MERGE and TRUNCATE. `floeberg.operations.merge` does the work."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Literal

from floeberg.commit import PendingCommit, WriteSettings
from floeberg.engines.duckdb.syntax import Name
from floeberg.engines.sources import METADATA_TABLES
from floeberg.operations.delete import delete
from floeberg.operations.merge.change import Assignment, Clause, MergeResult, RowChange, When
from floeberg.operations.merge.run import stage
from floeberg.operations.sql_values import quoted_name
from floeberg.sql.names import TableFinder
from floeberg.sql.statements.cursor import Cursor, Sql
from floeberg.sql.statements.session import Run

_WHENS: dict[str, When] = {
    "MATCHED": "matched",
    "NOT MATCHED BY SOURCE": "not matched by source",
    "NOT MATCHED BY TARGET": "not matched",
    "NOT MATCHED": "not matched",
}
_TIME_TRAVEL = [
    f"{prefix}{kind} AS OF"
    for prefix in ("", "FOR ")
    for kind in ("VERSION", "TIMESTAMP", "SYSTEM_VERSION", "SYSTEM_TIME")
]


def parse_truncate(cursor: Cursor) -> Run:
    cursor.take("TABLE")
    return _delete_all(cursor.dotted_name())


def parse_delete(cursor: Cursor, with_clause: Sql) -> Run:
    cursor.expect("FROM")
    table, name = _target(cursor, "USING", "WHERE", "RETURNING")
    if cursor.is_done:
        return _delete_all(table)
    source, condition = _source_and_condition(cursor, "USING")
    change = RowChange("delete", name, [Clause("matched", "delete")], condition, source=source)
    return _change(cursor, table, change, with_clause)


def parse_update(cursor: Cursor, with_clause: Sql) -> Run:
    table, name = _target(cursor, "SET")
    cursor.expect("SET")
    values = _assignments(cursor.until("FROM", "WHERE", "RETURNING"))
    source, condition = _source_and_condition(cursor, "FROM")
    clause = Clause("matched", "update", values=values)
    change = RowChange("update", name, [clause], condition, source=source)
    return _change(cursor, table, change, with_clause)


def parse_merge(cursor: Cursor, with_clause: Sql) -> Run:
    evolve = bool(cursor.take("WITH SCHEMA EVOLUTION"))
    cursor.expect("INTO")
    table, name = _target(cursor, "USING")
    cursor.expect("USING")
    source, source_name = _merge_source(cursor)
    change = RowChange("merge", name, [], source=source, source_name=source_name, evolve=evolve)
    if cursor.expect("ON", "USING") == "ON":
        change = replace(change, condition=cursor.until("WHEN").sql().text)
    else:
        change = replace(change, join_columns=cursor.list_of(Cursor.name))
    cursor.expect("WHEN")
    clauses = [_clause(cursor.until("WHEN", "RETURNING"))]
    while cursor.take("WHEN"):
        start, clause = cursor.peek(), _clause(cursor.until("WHEN", "RETURNING"))
        if any(other.when == clause.when and other.condition is None for other in clauses):
            cursor.fail(
                "this clause can never apply, because an earlier one has no condition", start
            )
        clauses.append(clause)
    return _change(cursor, table, replace(change, clauses=clauses), with_clause)


def _delete_all(table: tuple[str, ...]) -> Run:
    def delete_all(pending: PendingCommit, settings: WriteSettings, _: TableFinder) -> MergeResult:
        return MergeResult(rows_deleted=delete(pending, "true", False, settings))

    return lambda session: session.write(table, delete_all, redo=True)


def _change(cursor: Cursor, table: tuple[str, ...], change: RowChange, with_clause: Sql) -> Run:
    cursor.refuse_any("RETURNING")
    whole = replace(change, with_clause=with_clause.text, parameters=cursor.parameters())

    def apply(pending: PendingCommit, settings: WriteSettings, find: TableFinder) -> MergeResult:
        return stage(pending, whole, settings, find)

    return lambda session: session.write(table, apply, redo=True)


def _target(cursor: Cursor, *followers: str) -> tuple[Name, Name]:
    """Read the table's name, and what the statement's expressions call it."""
    table = cursor.dotted_name()
    if cursor.take("AS") or not (cursor.is_done or cursor.at(*followers)):
        return table, (cursor.name(),)
    return table, _last_two_parts(cursor, table)


def _last_two_parts(cursor: Cursor, table: Name) -> Name:
    """Shorten a name such as `a.b.sales` to `b.sales`, also where it precedes a column's name."""
    if len(table) <= 2:
        return table
    tokens, wanted = cursor.remaining(), [text for part in table for text in (part.lower(), ".")]
    texts = [token.text.lower() if token.kind != "string" else "" for token in tokens]
    is_shortened = has_namesake = False
    for end in range(3, len(tokens) + 1):
        if texts[end - 3 : end] != wanted[-4:-1]:
            continue
        start = end + 1 - len(wanted)
        if start < 0 or texts[start : end + 1] != wanted or texts[start - 1 : start] == ["."]:
            has_namesake = True
        elif not _is_table_suffix("".join(texts[end + 1 : end + 2])):
            cursor.script.omitted.update(tokens[start : end - 3])
            is_shortened = True
    if is_shortened and has_namesake:
        cursor.fail(f"give {'.'.join(table)} an alias, since its name is ambiguous here")
    return table[-2:]


def _is_table_suffix(word: str) -> bool:
    return word in METADATA_TABLES or word.startswith(("branch_", "tag_"))


def _source_and_condition(cursor: Cursor, keyword: str) -> tuple[str | None, str | None]:
    source = condition = None
    if cursor.take(keyword):
        source = cursor.until("WHERE", "RETURNING").sql("FROM {}").text
    if cursor.take("WHERE"):
        condition = cursor.until("RETURNING").sql().text
    return source, condition


def _merge_source(cursor: Cursor) -> tuple[str, Name]:
    """The text of a MERGE's source, and what the statement's expressions call it."""
    source = cursor.until("ON", "USING", "WHEN")
    item, alias, name = source.copy(), "source", tuple[str, ...]()
    if item.peek().kind == "string":
        alias = PurePosixPath(item.next().text).name.partition(".")[0] or alias
    elif not item.at("("):
        name = item.dotted_name()
    if item.at("("):
        item.enclosed()
    if item.take(*_TIME_TRAVEL):
        while item.take("TIMESTAMP", "TIMESTAMPTZ", "DATE", "-"):
            pass
        if not item.at("("):
            item.next()
        if item.at("("):
            item.enclosed()
    if not (item.is_done or item.at("AT (", "JOIN")):
        item.take("AS")
        name = (item.name(),)
    if item.take("AT") or item.at("("):
        item.enclosed()
    if not item.is_done:
        item.refuse("a source that is not one table or subquery", "put it in a subquery")
    text = source.sql("FROM {}").text
    if name:
        return text, _last_two_parts(cursor, name)
    return f"{text} AS {quoted_name(alias)}", (alias,)


def _clause(cursor: Cursor) -> Clause:
    when = _WHENS[cursor.expect(*_WHENS)]
    condition = cursor.until("THEN").sql().text if cursor.take("AND") else None
    cursor.expect("THEN")
    cursor.refuse_any("ERROR")
    allowed = ["INSERT"] if when == "not matched" else ["UPDATE", "DELETE"]
    match cursor.expect(*allowed, "DO NOTHING"):
        case "DELETE":
            clause = Clause(when, "delete", condition)
        case "DO NOTHING":
            clause = Clause(when, "nothing", condition)
        case "UPDATE" if cursor.at("SET") and cursor.peek(1).key != "*":
            cursor.expect("SET")
            clause = Clause(when, "update", condition, _assignments(cursor))
        case "UPDATE" if when == "not matched by source":
            cursor.fail("these rows have no source row, so UPDATE needs SET and a column")
        case "UPDATE":
            clause = Clause(when, "update", condition, *_all_columns(cursor, "SET *"))
        case _ if cursor.at("(", "VALUES", "DEFAULT VALUES"):
            clause = Clause(when, "insert", condition, _inserted_values(cursor))
        case _:
            clause = Clause(when, "insert", condition, *_all_columns(cursor, "*"))
    cursor.finish()
    return clause


def _all_columns(cursor: Cursor, star: str) -> tuple[Literal["by name", "by position"], list[str]]:
    """Read how a clause copies the source's columns. A star matches them by name, as in Spark."""
    order = cursor.take("BY NAME", "BY POSITION")
    has_star = cursor.take(star)
    if order == "BY POSITION" or not (order or has_star):
        return "by position", []
    return "by name", cursor.list_of(Cursor.name) if cursor.take("EXCEPT", "EXCLUDE") else []


def _inserted_values(cursor: Cursor) -> list[Assignment]:
    if cursor.take("DEFAULT VALUES"):
        return []
    columns = cursor.list_of(Cursor.dotted_name) if cursor.at("(") else None
    cursor.expect("VALUES")
    if columns:
        return _paired(cursor, columns)
    return [*enumerate(map(_value, cursor.enclosed().split()))]


def _assignments(cursor: Cursor) -> list[Assignment]:
    found: list[Assignment] = []
    for part in cursor.split():
        is_list, columns = part.at("("), part.list_of(Cursor.dotted_name)
        part.expect("=")
        if is_list:
            part.take("ROW")
            if part.at("( SELECT", "( FROM", "( WITH"):
                part.refuse("setting several columns from one subquery", "use UPDATE ... FROM")
            found += _paired(part, columns)
            part.finish()
        else:
            found.append((columns[0], _value(part)))
    return found


def _paired(cursor: Cursor, columns: list[tuple[str, ...]]) -> list[Assignment]:
    start, values = cursor.peek(), [*map(_value, cursor.enclosed().split())]
    if len(values) != len(columns):
        cursor.fail(f"there are {len(columns)} columns, but {len(values)} values", start)
    return [*zip(columns, values, strict=True)]


def _value(cursor: Cursor) -> str | None:
    return None if cursor.is_only("DEFAULT") else cursor.sql().text
