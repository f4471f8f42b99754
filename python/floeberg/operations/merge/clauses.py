"""Matches the assignments of a merge's clauses with the table's columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from floeberg.convert.names import fold_name, match_names
from floeberg.engines.duckdb.syntax import quoted
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.operations.assignments import FieldPath, check_assignable
from floeberg.operations.merge.change import Action, Clause, RowChange, When
from floeberg.operations.merge.syntax import column_of, parsed
from floeberg.operations.sql_values import cast_sql
from floeberg.spec.schema import Schema
from floeberg.spec.schema.types import dotted


@dataclass(frozen=True)
class Value:
    """An SQL expression. One that `may_fail` is computed only for the rows of its own clause."""

    sql: str
    may_fail: bool = True
    copies: str | None = None
    """The column of a frame that it copies without a cast."""


@dataclass(frozen=True)
class BoundClause:
    """A clause whose columns are known. An insert assigns every column, and None is its default."""

    when: When
    action: Action
    condition: str | None
    values: Sequence[tuple[FieldPath, Value | None]]


def bind_clauses(change: RowChange, schema: Schema, source: Sequence[str]) -> list[BoundClause]:
    """Check the clauses against the columns of the table and of the source."""
    bound, complete = [], set()
    for clause in change.clauses:
        if clause.when in complete:
            raise InvalidArgumentError(
                f"only the last WHEN {clause.when.upper()} clause may lack a condition, since no "
                "row would reach a later one"
            )
        if clause.condition is None:
            complete.add(clause.when)
        values = [*_values(change, clause, schema, source)]
        check_assignable([path for path, _ in values])
        if clause.action == "insert":
            if inner := next((path for path, _ in values if len(path) > 1), None):
                raise SchemaError(f"an insert takes whole columns, and not {dotted(inner)!r}")
            given = {path[0].field_id for path, _ in values}
            values += [((f,), None) for f in schema.fields if f.field_id not in given]
        bound.append(BoundClause(clause.when, clause.action, clause.condition, values))
    return bound


def incoming_columns(change: RowChange, source: pa.Schema) -> pa.Schema:
    """The columns that the clauses copy from the source, under their names in the table."""
    found: dict[str, pa.Field] = {}
    for clause in change.clauses:
        if isinstance(clause.values, str):
            fields = [source.field(name) for name in _without_excepted(clause, source.names)]
        else:
            fields = [
                source.field(copied).with_name(path[0])
                for column, sql in clause.values
                if sql is not None and not isinstance(column, int)
                if len(path := [column] if isinstance(column, str) else column) == 1
                if (copied := column_of(parsed(sql), change.source_name, source.names))
                if "." not in path[0] or path[0] == copied
            ]
        found = found | {fold_name(f.name): f for f in fields if fold_name(f.name) not in found}
    return pa.schema(found.values())


def _values(
    change: RowChange, clause: Clause, schema: Schema, source: Sequence[str]
) -> Iterator[tuple[FieldPath, Value | None]]:
    if not isinstance(clause.values, str):
        for column, sql in clause.values:
            path = _path(column, schema, change.target_name[-1])
            yield path, None if sql is None else Value(cast_sql(f"\n{sql}\n", path[-1].field_type))
        return
    if clause.values == "by name":
        names = _by_name(change, _without_excepted(clause, source), schema)
    elif len(names := [*source]) != len(schema.fields):
        raise SchemaError(
            f"the source has {len(names)} columns, and the table {len(schema.fields)}"
        )
    for field, name in zip(schema.fields, names, strict=True):
        if name is not None:
            sql = quoted((*change.source_name, name))
            # A frame's columns are converted as `append` would convert them, without rounding.
            is_frame = change.source is None
            yield (
                (field,),
                Value(sql, False, name) if is_frame else Value(cast_sql(sql, field.field_type)),
            )


def _path(column: tuple[str, ...] | str | int, schema: Schema, alias: str) -> FieldPath:
    if isinstance(column, int):
        if column >= len(schema.fields):
            raise SchemaError(f"there are more values than the {len(schema.fields)} columns")
        return (schema.fields[column],)
    try:
        return schema.find_path(column)
    except SchemaError:
        first, *rest = column.split(".", 1) if isinstance(column, str) else column
        if not rest or first.lower() != alias.lower():
            raise
    return schema.find_path(rest[0] if isinstance(column, str) else tuple(rest))


def _without_excepted(clause: Clause, source: Sequence[str]) -> list[str]:
    places = match_names(source, clause.except_columns)
    if None in places:
        raise SchemaError(f"the source has no column {clause.except_columns[places.index(None)]!r}")
    return [name for place, name in enumerate(source) if place not in places]


def _by_name(change: RowChange, source: Sequence[str], schema: Schema) -> list[str | None]:
    """The source's column for each of the table's, or None."""
    names = [None if at is None else source[at] for at in match_names(source, schema.column_names)]
    if not any(names):
        raise SchemaError(f"the source's columns {[*source]} match none of the table's")
    # A source may have extra columns, and may lack some. Both at once suggests a misspelled name,
    # unless the extra column has some use.
    if None in names:
        lacking = schema.column_names[names.index(None)]
        text = " ".join([*change.expressions(), *change.latest_by])
        for name in sorted({*source} - {*names}):
            if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE):
                raise SchemaError(
                    f"the source has a column {name!r} that the table lacks, and lacks the table's "
                    f"{lacking!r}; rename or drop it, or let the schema evolve",
                    column=name,
                )
    return names
