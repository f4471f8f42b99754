"""CREATE, ALTER and DROP VIEW."""

from contextlib import suppress

from floeberg.commit.views import set_view_properties
from floeberg.errors import NoSuchNamespaceError, NoSuchViewError, ViewAlreadyExistsError
from floeberg.spec.properties import as_strings
from floeberg.sql.statements import clauses
from floeberg.sql.statements.cursor import Cursor
from floeberg.sql.statements.session import Run, Session
from floeberg.sql.view_definition import create_view


def parse_create_view(cursor: Cursor, replaces: bool) -> Run:
    cursor.refuse_in_transaction("CREATE VIEW")
    if_missing, name = not replaces and cursor.take("IF NOT EXISTS"), cursor.dotted_name()
    columns = cursor.list_of(_column) if cursor.at("(") else None
    properties: dict[str, object] = {}
    while word := cursor.take("COMMENT", "TBLPROPERTIES"):
        properties |= (
            {"comment": cursor.string()} if word == "COMMENT" else clauses.properties(cursor)
        )
    cursor.expect("AS")
    query = _query(cursor)

    def run(session: Session) -> None:
        with suppress(*[ViewAlreadyExistsError] if if_missing else []):
            create_view(
                session.backend,
                session.full_name(name, session.backend.list_views),
                query,
                replace=replaces,
                namespace=session.namespace or None,
                columns=columns,
                properties=properties,
            )

    return run


def parse_alter_view(cursor: Cursor) -> Run:
    cursor.refuse_in_transaction("ALTER VIEW")
    name, new_name = cursor.dotted_name(), None
    updates, removals = dict[str, str](), list[str]()
    match cursor.take("RENAME TO", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES"):
        case "RENAME TO":
            new_name = cursor.dotted_name()
        case "SET TBLPROPERTIES":
            updates = as_strings(clauses.properties(cursor), "view properties")
        case "UNSET TBLPROPERTIES":
            cursor.take("IF EXISTS")
            removals = cursor.list_of(clauses.property_key)
        case _:
            cursor.refuse_any("AS", hint="use CREATE OR REPLACE VIEW")
            cursor.refuse_next("ALTER VIEW ...")

    def run(session: Session) -> None:
        view = session.full_name(name, session.backend.list_views)
        if new_name:
            session.backend.rename_view(view, session.new_name(view, new_name))
        else:
            set_view_properties(session.backend, view, updates, removals)

    return run


def parse_drop_view(cursor: Cursor) -> Run:
    cursor.refuse_in_transaction("DROP VIEW")
    if_exists, name = cursor.take("IF EXISTS"), cursor.dotted_name()

    def run(session: Session) -> None:
        with suppress(*[NoSuchViewError, NoSuchNamespaceError] if if_exists else []):
            session.backend.drop_view(session.full_name(name, session.backend.list_views))

    return run


def _column(cursor: Cursor) -> str:
    name = cursor.name()
    if cursor.at("COMMENT"):
        cursor.refuse("COMMENT on a view's column")
    return name


def _query(cursor: Cursor) -> str:
    for token in cursor.remaining():
        if token.kind == "parameter":
            cursor.refuse("a parameter in a view", "a view stores only its text", token)
    return cursor.until().sql("{}").text
