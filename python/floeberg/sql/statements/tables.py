"""CREATE, REPLACE and DROP TABLE."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import count

import pyarrow as pa
from msgspec.structs import replace

from floeberg._native import Files
from floeberg.catalog.names import absolute, dotted
from floeberg.catalog.state import Identifier, TableState
from floeberg.commit import PendingCommit, WriteSettings
from floeberg.commit.idempotency import has_key
from floeberg.errors import (
    InvalidArgumentError,
    NoSuchNamespaceError,
    NoSuchTableError,
    SchemaError,
    TableAlreadyExistsError,
    ViewAlreadyExistsError,
)
from floeberg.maintenance.orphans import purge
from floeberg.maintenance.table import MaintainedTable
from floeberg.operations.append import Append, append_files
from floeberg.operations.merge.change import MergeResult
from floeberg.operations.new_columns import to_schema
from floeberg.operations.replace_table import replace_table
from floeberg.operations.sql_values import quoted_name
from floeberg.operations.update_schema import check_cases
from floeberg.spec.create import TableDefinition, define_table, requested_format_version
from floeberg.spec.metadata import MAIN
from floeberg.spec.properties import FORMAT_VERSION
from floeberg.spec.schema import Field, Schema
from floeberg.spec.schema.defaults import default_to_json
from floeberg.spec.schema.types import renumber
from floeberg.sql.names import TableFinder
from floeberg.sql.statements import clauses
from floeberg.sql.statements.columns import ColumnDefinition, column, default_value
from floeberg.sql.statements.cursor import Cursor, Sql
from floeberg.sql.statements.insert import QUERY_STARTS, Counted
from floeberg.sql.statements.procedures import check_deleted
from floeberg.sql.statements.session import Run, Session


def parse_create_table(cursor: Cursor, may_create: bool, may_replace: bool) -> Run:
    if_missing = not may_replace and bool(cursor.take("IF NOT EXISTS"))
    create = _Create(cursor.dotted_name(), may_create, may_replace, if_missing)
    cursor.refuse_any("LIKE", "( LIKE", hint="use AS SELECT ... LIMIT 0")
    if cursor.at("(") and cursor.peek(2).key in (",", ")"):
        create.names = cursor.list_of(Cursor.name)
    elif cursor.at("("):
        create.columns = cursor.list_of(_top_level_column)
    seen = set()
    while not (cursor.is_done or cursor.at("AS")):
        if (keyword := cursor.peek().key) in seen:
            cursor.fail(f"{keyword} is given twice")
        seen.add(keyword)
        _read_clause(cursor, create)
    if create.columns and cursor.at("AS"):
        cursor.refuse("AS with column types", "cast the query's columns instead")
    if not create.columns:
        if not cursor.take("AS"):
            cursor.expected("columns with their types, or AS and a query")
        if not cursor.at(*QUERY_STARTS):
            cursor.expected("a query")
        query = cursor.until("WITH NO DATA", "WITH DATA").sql("{}")
        limit = " LIMIT 0" if cursor.take("WITH NO DATA", "WITH DATA") == "WITH NO DATA" else ""
        names = f" AS query({', '.join(map(quoted_name, create.names))})" if create.names else ""
        # Around a subquery, DuckDB numbers repeated names, as it does in its own tables.
        create.query = Sql(f"SELECT * FROM ({query.text}){names}{limit}", query.parameters)
    return create.run


def parse_drop_table(cursor: Cursor) -> Run:
    cursor.refuse_in_transaction("DROP TABLE")
    if_exists, name, purges = cursor.take("IF EXISTS"), cursor.dotted_name(), cursor.take("PURGE")

    def run(session: Session) -> None:
        backend = session.backend
        identifier = session.full_name(name, session.table_names)
        try:
            if purges:
                table = MaintainedTable(backend, backend.load(identifier), lambda _: None, False)
                check_deleted(purge(table, lambda: backend.drop_table(identifier)))
            else:
                backend.drop_table(identifier)
        except (NoSuchTableError, NoSuchNamespaceError):
            if not if_exists:
                raise

    return run


def _top_level_column(cursor: Cursor) -> ColumnDefinition:
    start, found = cursor.peek(), column(cursor)
    if found.parent:
        cursor.fail("put a column's name in double quotes if it has a dot", start)
    return found


def _read_clause(cursor: Cursor, create: "_Create") -> None:
    def partition_term(cursor: Cursor) -> str:
        if cursor.peek(1).kind != "word" or not create.columns:
            return clauses.term(cursor)
        # As in Hive, a partition column may be defined here.
        create.columns.append(_top_level_column(cursor))
        return quoted_name(create.columns[-1].field.name)

    match cursor.take("USING", "PARTITIONED BY", "LOCATION", "COMMENT", "TBLPROPERTIES", "WITH"):
        case "USING":
            if not cursor.take("ICEBERG"):
                cursor.refuse_next("USING")
        case "PARTITIONED BY":
            create.partition_by = cursor.list_of(partition_term)
        case "LOCATION":
            create.location = absolute(cursor.string())
        case "COMMENT":
            create.properties["comment"] = cursor.string()
        case "TBLPROPERTIES" | "WITH":
            create.properties |= clauses.properties(cursor)
        case _:
            cursor.refuse_next("CREATE TABLE ...")


@dataclass
class _Create:
    name: tuple[str, ...]
    may_create: bool
    may_replace: bool
    if_missing: bool
    columns: list[ColumnDefinition] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """New names for the first columns of the query."""
    query: Sql | None = None
    partition_by: list[str] = field(default_factory=list)
    location: str | None = None
    properties: dict[str, object] = field(default_factory=dict)

    def run(self, session: Session) -> MergeResult | None:
        identifier = session.full_name(self.name, session.table_names)
        settings = session.settings
        try:
            existing = session.load(identifier)
        except (NoSuchTableError, NoSuchNamespaceError):
            if not self.may_create:
                raise
            existing = None
        if settings.branch != MAIN and (self.query or (existing and self.may_replace)):
            raise InvalidArgumentError(
                f"a table is created or replaced on the branch main, not {settings.branch!r}"
            )
        settings = WriteSettings(settings.snapshot_properties, MAIN, settings.idempotency_key)
        written = 0
        try:
            if existing is None:
                written = self._create(session, identifier, settings)
            elif self.may_replace:
                written = self._replace(session, existing, settings)
            elif not has_key(existing.metadata, settings.idempotency_key):
                raise TableAlreadyExistsError(f"table {dotted(identifier)!r} already exists")
        except TableAlreadyExistsError as error:
            if not self.if_missing or isinstance(error, ViewAlreadyExistsError):
                raise
        return MergeResult(rows_inserted=written) if self.query else None

    def _create(self, session: Session, identifier: Identifier, settings: WriteSettings) -> int:
        session.backend.namespace_properties(identifier[:-1])
        properties = session.backend.with_defaults("table", self.properties)
        with self._opened(session, session.finder(), properties) as (definition, rows):
            session.create(identifier, definition, lambda pending: _fill(pending, rows, settings))
        return rows.count if rows else 0

    def _replace(self, session: Session, existing: TableState, settings: WriteSettings) -> int:
        def stage(pending: PendingCommit, find: TableFinder) -> int:
            if pending.skips(settings):
                return 0
            metadata = pending.state.metadata
            kept = {FORMAT_VERSION: metadata.format_version, **metadata.properties}
            properties = session.backend.with_defaults("table", kept | self.properties)
            with self._opened(session, find, properties) as (definition, rows):
                replace_table(pending, definition)
                _fill(pending, rows, settings)
            return rows.count if rows else 0

        return session.change_from_query(existing, MAIN, stage, redo=not self.query) or 0

    @contextmanager
    def _opened(
        self, session: Session, find: TableFinder, properties: Mapping[str, object]
    ) -> Iterator[tuple[TableDefinition, Counted | None]]:
        """Start the query if there is one, and define the table."""
        with session.stream(self.query, find) if self.query else nullcontext() as reader:
            if reader is None:
                fields = [_with_default(session, column) for column in self.columns]
                schema = Schema(renumber(fields, count(1)))
            else:
                for each in reader.schema:
                    _refuse_opaque(each.name, each.type)
                schema = to_schema(reader.schema, requested_format_version(properties))
            check_cases(Schema(()), schema)
            definition = define_table(
                schema,
                partition_by=self.partition_by,
                properties=properties,
                location=self.location,
            )
            yield definition, None if reader is None else Counted(reader)


def _refuse_opaque(name: str, kind: pa.DataType) -> None:
    """DuckDB exports types such as BIT as its own bytes, which mean nothing to other engines."""
    if isinstance(kind, pa.OpaqueType):
        raise SchemaError(
            f"column {name!r} is of type {kind.type_name}, which Iceberg does not have; cast it",
            column=name,
        )
    for at in range(kind.num_fields):
        _refuse_opaque(name, kind.field(at).type)


def _with_default(session: Session, column: ColumnDefinition) -> Field:
    name, field_type = column.field.name, column.field.field_type
    value = default_value(session, column.default, field_type)
    return replace(column.field, write_default=default_to_json(value, field_type, name))


def _fill(pending: PendingCommit, rows: Counted | None, settings: WriteSettings) -> None:
    if rows:
        Append(rows.rows, settings).stage(pending)
    elif settings.idempotency_key:
        # A repeated script must skip this statement, since it skips the writes that follow it.
        append_files(pending, Files(), settings)
