"""INSERT INTO and INSERT OVERWRITE."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from floeberg.commit import PendingCommit, WriteSettings
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.filters import TRUE, Expression, col
from floeberg.operations.append import Append
from floeberg.operations.merge.change import MergeResult
from floeberg.operations.overwrite import dynamic_partition_overwrite, overwrite
from floeberg.operations.sql_values import cast_sql, default_sql, quoted_name
from floeberg.operations.writing import Input
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.schema import Field, Schema
from floeberg.sql.names import TableFinder
from floeberg.sql.statements.cursor import Cursor, Sql
from floeberg.sql.statements.session import Run, Session

QUERY_STARTS = ("SELECT", "FROM", "WITH", "VALUES", "TABLE", "PIVOT", "UNPIVOT", "(")
_Row = list[str | None]
"""The expressions of one row of VALUES. None stands for DEFAULT."""


def parse_insert(cursor: Cursor, with_clause: Sql) -> Run:
    cursor.refuse_any("OR REPLACE", "OR IGNORE", hint="use MERGE")
    overwrites = cursor.expect("INTO", "OVERWRITE") == "OVERWRITE"
    cursor.take("TABLE")
    table = cursor.dotted_name()
    if cursor.take("AS"):
        cursor.name()
    partition = cursor.list_of(_partition_value) if cursor.take("PARTITION") else []
    by_name = cursor.take("BY NAME", "BY POSITION") == "BY NAME"
    columns = None
    if cursor.at("(") and cursor.peek(1).key not in QUERY_STARTS and not by_name:
        columns = cursor.list_of(Cursor.name)
    cursor.refuse_any("REPLACE WHERE", "IF NOT EXISTS")
    body = cursor.until("ON CONFLICT", "RETURNING")
    cursor.refuse_any("ON CONFLICT", hint="use MERGE")
    cursor.refuse_any("RETURNING")
    rows: list[_Row] | None
    if body.is_only("DEFAULT VALUES") and not columns:
        rows, query = [], Sql("", {})
    elif body.at(*QUERY_STARTS):
        rows, query = None if by_name else _rows(body.copy()), body.sql("{}")
    else:
        body.expected("VALUES or a query")
    query = Sql(query.text, query.parameters | with_clause.parameters)
    return _Insert(table, overwrites, partition, columns, by_name, with_clause, query, rows).run


def _partition_value(cursor: Cursor) -> tuple[str, Sql | None]:
    return cursor.name(), cursor.until(",", ")").sql() if cursor.take("=") else None


def _rows(body: Cursor) -> list[_Row] | None:
    """The rows of a plain VALUES list, or None for any other query."""
    if not body.take("VALUES"):
        return None
    rows = []
    for row in body.split():
        values = row.enclosed().split()
        if not row.is_done:
            return None
        rows.append(
            [None if value.is_only("DEFAULT") else value.sql(None).text for value in values]
        )
    return rows


class Counted:
    """Passes a stream on, and counts its rows."""

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self.count = 0
        self.rows = Input(pa.RecordBatchReader.from_batches(reader.schema, self._pass(reader)), {})

    def _pass(self, reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        for batch in reader:
            self.count += batch.num_rows
            yield batch


@dataclass(frozen=True)
class _Insert:
    table: tuple[str, ...]
    overwrites: bool
    partition: list[tuple[str, Sql | None]]
    """The columns of the PARTITION clause, each with its value unless the query supplies that."""
    columns: list[str] | None
    by_name: bool
    with_clause: Sql
    query: Sql
    rows: list[_Row] | None
    """The rows, if the query is a plain VALUES list. Empty for DEFAULT VALUES."""

    def run(self, session: Session) -> MergeResult:
        def stage(
            pending: PendingCommit, settings: WriteSettings, find: TableFinder
        ) -> MergeResult:
            if pending.skips(settings):
                return MergeResult()
            metadata = pending.state.metadata
            fixed = self._fixed_values(metadata)
            query, width = self._cast_query(session, find, metadata.schema(), fixed)
            with session.stream(query, find) as reader:
                _check_width(len(reader.schema) - len(fixed), width)
                counted, deleted = Counted(reader), 0
                if not self.overwrites:
                    Append(counted.rows, settings).stage(pending)
                elif session.overwrites_dynamically and not metadata.spec().is_unpartitioned():
                    deleted = dynamic_partition_overwrite(pending, counted.rows, settings)
                else:
                    replaced = _equal_to(session, fixed)
                    deleted = overwrite(pending, counted.rows, replaced, True, settings)
            return MergeResult(rows_inserted=counted.count, rows_deleted=deleted)

        return session.write(self.table, stage, redo=False)

    def _fixed_values(self, metadata: TableMetadata) -> dict[str, Sql]:
        """The value of each column to which the PARTITION clause gives one, in its type."""
        sources = {f.source_id for f in metadata.spec().fields if f.transform == "identity"}
        fields = _fields(metadata.schema(), [name for name, _ in self.partition])
        fixed = {}
        for field, (name, value) in zip(fields, self.partition, strict=True):
            if field.field_id not in sources:
                raise InvalidArgumentError(
                    f"PARTITION names {name!r}, but the table is not partitioned by its values"
                )
            if value:
                fixed[field.name] = Sql(cast_sql(value.text, field.field_type), value.parameters)
        return fixed

    def _cast_query(
        self, session: Session, find: TableFinder, schema: Schema, fixed: dict[str, Sql]
    ) -> tuple[Sql, int]:
        """A query with the table's names and types, and how many columns the user's must have."""
        prefix, source, parameters = self.with_clause.text, *self.query
        names = self.columns
        if self.by_name:
            empty = Sql(f"{prefix} SELECT * FROM ({source}) LIMIT 0", parameters)
            names = session.collect(empty, find).column_names
        if names is None:
            names = [name for name in schema.column_names if name not in fixed]
        fields = _fields(schema, [*names, *fixed])[: len(names)]
        aliases = [quoted_name(field.name) for field in fields]
        if self.rows is None:
            pairs = zip(aliases, fields, strict=True)
            casts = ", ".join(f"{cast_sql(name, f.field_type)} AS {name}" for name, f in pairs)
            selected = f"* REPLACE ({casts})"
        else:
            # As in DuckDB, each value is cast by itself, and not first to a type that fits all.
            rows = self.rows or [[None] * len(fields)]
            selected, source = "*", f"VALUES {', '.join(_cast_row(row, fields) for row in rows)}"
        for name, value in fixed.items():
            selected += f", {value.text} AS {quoted_name(name)}"
            parameters = parameters | value.parameters
        text = f'{prefix} SELECT {selected} FROM ({source}) AS "new rows"({", ".join(aliases)})'
        return Sql(text, parameters), len(fields)


def _fields(schema: Schema, names: Sequence[str]) -> list[Field]:
    fields: dict[int, Field] = {}
    for name in names:
        field = schema.find_field((name,))
        if field.field_id in fields:
            raise SchemaError(f"the column {name!r} is given twice", column=name)
        fields[field.field_id] = field
    return [*fields.values()]


def _cast_row(row: _Row, fields: list[Field]) -> str:
    _check_width(len(row), len(fields))
    values = (
        default_sql(field) if value is None else cast_sql(value, field.field_type)
        for value, field in zip(row, fields, strict=True)
    )
    return f"({', '.join(values)})"


def _check_width(given: int, wanted: int) -> None:
    if given != wanted:
        raise SchemaError(f"INSERT needs a value for each of {wanted} columns, but has {given}")


def _equal_to(session: Session, fixed: dict[str, Sql]) -> Expression:
    """The filter for the partitions that a static overwrite replaces."""
    found: Expression = TRUE
    for name, sql in fixed.items():
        value = session.value(sql)
        found &= col(name).is_null() if value is None else col(name) == value
    return found
