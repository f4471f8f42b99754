"""ALTER TABLE and COMMENT ON. Branches and tags are in `refs`."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

from floeberg.commit import BranchRead, PendingCommit
from floeberg.errors import NoSuchTableError, SchemaError
from floeberg.filters import col, to_steps
from floeberg.operations.properties import remove_properties, set_properties
from floeberg.operations.sql_values import quoted_name
from floeberg.operations.update_schema import UpdateSchema
from floeberg.operations.update_sort_order import set_sort_order
from floeberg.operations.update_spec import UpdateSpec
from floeberg.spec.metadata import MAIN, TableMetadata
from floeberg.spec.schema import Schema
from floeberg.spec.transforms import parse_sort_field, parse_term
from floeberg.sql.statements import clauses
from floeberg.sql.statements.columns import (
    column,
    column_type,
    default_clause,
    default_value,
    refuse_constraints,
)
from floeberg.sql.statements.cursor import Cursor
from floeberg.sql.statements.refs import REF_ACTIONS, parse_ref_action
from floeberg.sql.statements.session import Run, Session, Unchanged

_Action: TypeAlias = Callable[[Session, PendingCommit], None]
_Path: TypeAlias = tuple[str, ...]
_DISTRIBUTION = "write.distribution-mode"


def parse_alter_table(cursor: Cursor) -> Run:
    if_exists, name = cursor.take("IF EXISTS"), cursor.dotted_name()
    if cursor.take("RENAME TO"):
        cursor.refuse_in_transaction("RENAME TO")
        run = _rename(name, cursor.dotted_name())
    elif cursor.at(*REF_ACTIONS):
        step = parse_ref_action(cursor)
        # Run again after a conflict, this could discard another writer's commit.
        run = _commit(name, lambda _, pending: step(pending), redo=False)
    else:
        parse = _ACTIONS.get(cursor.take(*_ACTIONS)) or cursor.refuse_next("ALTER TABLE ...")
        run = _commit(name, parse(cursor))

    def run_if_exists(session: Session) -> None:
        with suppress(NoSuchTableError):
            run(session)

    return run_if_exists if if_exists else run


def parse_comment(cursor: Cursor) -> Run:
    kind = cursor.take("TABLE", "COLUMN") or cursor.refuse_next("COMMENT ON")
    name = cursor.dotted_name()
    if kind == "COLUMN" and len(name) < 2:
        cursor.expected("a table's name, a dot and a column's name")
    cursor.expect("IS")
    text = "" if cursor.take("NULL") else cursor.string()
    if kind == "COLUMN":
        return _commit(name[:-1], _edit(lambda schema: schema.update_column(name[-1:], doc=text)))
    if text:
        return _commit(name, lambda _, pending: set_properties(pending, {"comment": text}))
    return _commit(name, lambda _, pending: remove_properties(pending, ["comment"]))


def _commit(name: _Path, action: _Action, *, redo: bool = True) -> Run:
    def run(session: Session) -> None:
        session.change(session.table(name), lambda pending: action(session, pending), redo=redo)

    return run


def _rename(name: _Path, new_name: _Path) -> Run:
    def run(session: Session) -> None:
        old = session.table(name).identifier
        session.backend.rename_table(old, session.new_name(old, new_name))

    return run


# Columns


def _schema_update(pending: PendingCommit, allow_incompatible: bool = False) -> UpdateSchema:
    return UpdateSchema(pending.stage, pending.state.metadata, allow_incompatible, False)


def _edit(edit: Callable[[UpdateSchema], object]) -> _Action:
    def action(_: Session, pending: PendingCommit) -> None:
        with _schema_update(pending) as schema:
            edit(schema)

    return action


def _has(schema: Schema, path: _Path) -> bool:
    with suppress(SchemaError):
        return bool(schema.find_path(path))
    return False


def _position(cursor: Cursor) -> Callable[[UpdateSchema, _Path], object]:
    """Read FIRST or AFTER, if one comes next, and return a function that moves a column there."""
    if cursor.take("FIRST"):
        return UpdateSchema.move_first
    if cursor.take("AFTER"):
        sibling = cursor.dotted_name()[-1]
        return lambda schema, path: schema.move_after(path, (*path[:-1], sibling))
    return lambda schema, path: None


def _add_columns(cursor: Cursor) -> _Action:
    cursor.take("COLUMNS", "COLUMN")
    cursor.refuse_any("PARTITION (", hint="Iceberg adds a partition when rows are written to it")
    if_missing = cursor.take("IF NOT EXISTS")
    added = cursor.list_of(lambda _: (column(cursor), _position(cursor)))

    def action(session: Session, pending: PendingCommit) -> None:
        metadata = pending.state.metadata
        with _schema_update(pending) as schema:
            for new, move in added:
                field, path = new.field, (*new.parent, new.field.name)
                if not (if_missing and _has(metadata.schema(), path)):
                    default = default_value(session, new.default, field.field_type)
                    schema.add_column(path, field.field_type, field.doc, field.required, default)
                    move(schema, path)

    return action


def _drop_columns(cursor: Cursor) -> _Action:
    refuse_constraints(cursor)
    cursor.refuse_any("PARTITION (", hint="use DELETE")
    cursor.take("COLUMNS", "COLUMN")
    if_exists, paths = cursor.take("IF EXISTS"), cursor.list_of(Cursor.dotted_name)

    def action(_: Session, pending: PendingCommit) -> None:
        before = pending.state.metadata.schema()
        with _schema_update(pending) as schema:
            for path in paths:
                if not if_exists or _has(before, path):
                    schema.delete_column(path)

    return action


def _rename_column(cursor: Cursor) -> _Action:
    cursor.take("COLUMN")
    path = cursor.dotted_name()
    cursor.expect("TO")
    new_name = cursor.name()
    return _edit(lambda schema: schema.rename_column(path, new_name))


def _alter_column(cursor: Cursor) -> _Action:
    cursor.take("COLUMN")
    path = cursor.dotted_name()
    actions = [_column_action(cursor, path)]
    while cursor.peek().kind == "word":
        actions.append(_column_action(cursor, path))

    def action(session: Session, pending: PendingCommit) -> None:
        for each in actions:
            each(session, pending)

    return action


def _column_action(cursor: Cursor, path: _Path) -> _Action:
    if cursor.take("TYPE", "SET DATA TYPE", "SET TYPE"):
        new_type = column_type(cursor)
        return _edit(lambda schema: schema.update_column(path, new_type))
    if cursor.take("COMMENT"):
        doc = cursor.string()
        return _edit(lambda schema: schema.update_column(path, doc=doc))
    if cursor.at("FIRST", "AFTER"):
        move = _position(cursor)
        return _edit(lambda schema: move(schema, path))
    if cursor.take("DROP NOT NULL"):
        return _edit(lambda schema: schema.make_column_optional(path))
    if cursor.take("SET NOT NULL"):
        return lambda _, pending: _require(pending, path)
    if not (word := cursor.take("SET DEFAULT", "DROP DEFAULT")):
        cursor.refuse_next("ALTER COLUMN ...")
    default = default_clause(cursor) if word == "SET DEFAULT" else None

    def set_default(session: Session, pending: PendingCommit) -> None:
        field_type = pending.state.metadata.schema().find_field(path).field_type
        with _schema_update(pending) as schema:
            schema.set_default_value(path, default_value(session, default, field_type))

    return set_default


def _require(pending: PendingCommit, path: _Path) -> None:
    """Make a column required, after checking that no branch has a null in it."""
    state = pending.state
    found = state.metadata.schema().find_path(path)
    if found[-1].required:
        return
    name = ".".join(field.name for field in found)
    is_null = state.files.filter(to_steps(col(name).is_null()), case_sensitive=True)
    branches = {MAIN, *(key for key, ref in state.metadata.refs.items() if ref.type == "branch")}
    for branch in sorted(branches):
        read = BranchRead(pending, branch)
        if read.plan(is_null).count():
            raise SchemaError(
                f"cannot make {name!r} required: it holds nulls on the branch {branch!r}",
                column=name,
            )
        pending.add(Unchanged(read, lambda: True))
    _schema_update(pending, allow_incompatible=True).update_column(path, required=True).commit()


def _set_identifier_fields(cursor: Cursor) -> _Action:
    paths = cursor.list_of(Cursor.dotted_name)
    return _edit(lambda schema: schema.set_identifier_fields(*paths))


def _drop_identifier_fields(cursor: Cursor) -> _Action:
    paths = cursor.list_of(Cursor.dotted_name)

    def action(_: Session, pending: PendingCommit) -> None:
        schema = pending.state.metadata.schema()
        kept = {key: [f.name for f in schema.paths[key]] for key in schema.identifier_field_ids}
        for path in paths:
            if not kept.pop(schema.find_field(path).field_id, None):
                raise SchemaError(f"{'.'.join(path)!r} is not an identifier field")
        _schema_update(pending).set_identifier_fields(*kept.values()).commit()

    return action


# Partitioning and order


def _partition_field(cursor: Cursor, removes: bool, adds: bool) -> _Action:
    old = clauses.term(cursor) if removes else None
    if removes and adds:
        cursor.expect("WITH")
    new = clauses.term(cursor) if adds else None
    name = cursor.name() if adds and cursor.take("AS") else None

    def action(_: Session, pending: PendingCommit) -> None:
        metadata = pending.state.metadata
        with UpdateSpec(pending.stage, metadata, False) as spec:
            if old:
                spec.remove_field(_partition_field_name(metadata, old))
            if new:
                spec.add_field(new, None, name)

    return action


def _partition_field_name(metadata: TableMetadata, term: str) -> str:
    """A partition field is given by its name, or by its column and transform."""
    fields = [field for field in metadata.spec().fields if field.transform != "void"]
    for field in fields:
        if quoted_name(field.name).casefold() == term.casefold():
            return field.name
    with suppress(SchemaError):
        meaning = parse_term(term, metadata.schema())
        for field in fields:
            if (field.source_id, field.transform) == meaning:
                return field.name
    raise SchemaError(f"no partition field {term}; the table has {[f.name for f in fields]}")


def _write(cursor: Cursor) -> _Action:
    """As in Spark, each form replaces the sort order, and most also set the distribution mode."""
    is_distributed = cursor.take("DISTRIBUTED BY PARTITION")
    forms = ("ORDERED BY", "LOCALLY ORDERED BY", "UNORDERED")
    form = cursor.take(*forms) if is_distributed else cursor.expect(*forms)
    terms = cursor.list_of(clauses.sort_term) if form.endswith("BY") else []
    is_distributed = is_distributed or cursor.take("DISTRIBUTED BY PARTITION")
    mode = "hash" if is_distributed else {"ORDERED BY": "range", "UNORDERED": "none"}.get(form)

    def action(_: Session, pending: PendingCommit) -> None:
        schema = pending.state.metadata.schema()
        set_sort_order(pending, tuple(parse_sort_field(term, schema) for term in terms))
        if mode:
            set_properties(pending, {_DISTRIBUTION: mode})

    return action


# Properties


def _set_properties(cursor: Cursor) -> _Action:
    properties = clauses.properties(cursor)
    return lambda _, pending: set_properties(pending, properties)


def _unset_properties(cursor: Cursor) -> _Action:
    cursor.take("IF EXISTS")
    keys = cursor.list_of(clauses.property_key)
    return lambda _, pending: remove_properties(pending, keys)


_ACTIONS: dict[str, Callable[[Cursor], _Action]] = {
    "ADD PARTITION FIELD": lambda cursor: _partition_field(cursor, removes=False, adds=True),
    "DROP PARTITION FIELD": lambda cursor: _partition_field(cursor, removes=True, adds=False),
    "REPLACE PARTITION FIELD": lambda cursor: _partition_field(cursor, removes=True, adds=True),
    "SET IDENTIFIER FIELDS": _set_identifier_fields,
    "DROP IDENTIFIER FIELDS": _drop_identifier_fields,
    "SET TBLPROPERTIES": _set_properties,
    "UNSET TBLPROPERTIES": _unset_properties,
    "WRITE": _write,
    "ADD": _add_columns,
    "DROP": _drop_columns,
    "RENAME": _rename_column,
    "ALTER": _alter_column,
    "CHANGE": _alter_column,
    "SET": lambda cursor: cursor.refuse_next("ALTER TABLE ... SET"),
}
