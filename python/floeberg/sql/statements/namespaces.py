"""CREATE, ALTER and DROP NAMESPACE, and USE."""

from contextlib import suppress

from floeberg.catalog.names import absolute
from floeberg.errors import NamespaceAlreadyExistsError, NoSuchNamespaceError
from floeberg.spec.properties import as_strings
from floeberg.sql.statements import clauses
from floeberg.sql.statements.cursor import Cursor
from floeberg.sql.statements.session import Run, Session

NAMESPACE_WORDS = ("NAMESPACE", "SCHEMA", "DATABASE")
_PROPERTIES = ("PROPERTIES", "DBPROPERTIES")


def parse_create_namespace(cursor: Cursor) -> Run:
    cursor.refuse_in_transaction("CREATE NAMESPACE")
    if_missing, name = cursor.take("IF NOT EXISTS"), cursor.dotted_name()
    given: dict[str, object] = {}
    while word := cursor.take("COMMENT", "LOCATION", "WITH"):
        if word == "WITH":
            cursor.expect(*_PROPERTIES)
            given |= clauses.properties(cursor)
        else:
            given[word.lower()] = (
                cursor.string() if word == "COMMENT" else absolute(cursor.string())
            )
    properties = as_strings(given, "namespace properties")

    def run(session: Session) -> None:
        with suppress(*[NamespaceAlreadyExistsError] if if_missing else []):
            session.backend.create_namespace(session.namespace_name(name), properties)

    return run


def parse_alter_namespace(cursor: Cursor) -> Run:
    cursor.refuse_in_transaction("ALTER NAMESPACE")
    name, removals, given = cursor.dotted_name(), set[str](), dict[str, object]()
    word = cursor.take("SET LOCATION", "SET", "UNSET") or cursor.refuse_next("ALTER NAMESPACE ...")
    if word == "SET LOCATION":
        given["location"] = absolute(cursor.string())
    else:
        cursor.expect(*_PROPERTIES)
        if word == "SET":
            given = clauses.properties(cursor)
        else:
            removals = {*cursor.list_of(clauses.property_key)}
    updates = as_strings(given, "namespace properties")

    def run(session: Session) -> None:
        namespace = session.namespace_name(name)
        session.backend.namespace_properties(namespace)
        session.backend.update_namespace(namespace, removals, updates)

    return run


def parse_drop_namespace(cursor: Cursor) -> Run:
    cursor.refuse_in_transaction("DROP NAMESPACE")
    if_exists, name = cursor.take("IF EXISTS"), cursor.dotted_name()
    cursor.refuse_any("CASCADE", hint="drop the namespace's tables and views first")
    cursor.take("RESTRICT")

    def run(session: Session) -> None:
        with suppress(*[NoSuchNamespaceError] if if_exists else []):
            session.backend.drop_namespace(session.namespace_name(name))

    return run


def parse_use(cursor: Cursor) -> Run:
    if cursor.peek(1).kind in ("word", "quoted"):
        cursor.take(*NAMESPACE_WORDS)
    name = cursor.dotted_name()

    def run(session: Session) -> None:
        namespace = session.namespace_name(name)
        session.backend.namespace_properties(namespace)
        session.namespace = namespace

    return run
