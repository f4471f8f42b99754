"""CALL, which matches a statement's arguments with those of a function in `procedures`."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from inspect import Parameter, signature
from typing import NamedTuple

import pyarrow as pa

from floeberg.errors import InvalidArgumentError, QueryError
from floeberg.sql.statements import procedures
from floeberg.sql.statements.cursor import Cursor
from floeberg.sql.statements.session import Run, Session

_Argument = Callable[[Session], object]


class _Procedure(NamedTuple):
    function: Callable[..., pa.Table]
    arguments: str
    """All of Spark's arguments, in order. Those that `function` lacks are refused."""
    joins_transactions: bool = True


_PROCEDURES = {
    procedure.function.__name__: procedure
    for procedure in (
        _Procedure(procedures.rollback_to_snapshot, "table snapshot_id"),
        _Procedure(procedures.rollback_to_timestamp, "table timestamp"),
        _Procedure(procedures.set_current_snapshot, "table snapshot_id ref"),
        _Procedure(procedures.cherrypick_snapshot, "table snapshot_id"),
        _Procedure(procedures.publish_changes, "table wap_id"),
        _Procedure(procedures.fast_forward, "table branch to"),
        _Procedure(procedures.ancestors_of, "table snapshot_id"),
        _Procedure(
            procedures.add_files,
            "table source_table partition_filter check_duplicate_files parallelism",
        ),
        _Procedure(
            procedures.create_changelog_view,
            "table changelog_view options compute_updates identifier_columns net_changes",
        ),
        _Procedure(procedures.register_table, "table metadata_file", False),
        _Procedure(
            procedures.expire_snapshots,
            "table older_than retain_last max_concurrent_deletes stream_results snapshot_ids "
            "clean_expired_metadata",
            False,
        ),
        _Procedure(
            procedures.remove_orphan_files,
            "table older_than location dry_run max_concurrent_deletes file_list_view equal_schemes "
            "equal_authorities prefix_mismatch_mode prefix_listing stream_results",
            False,
        ),
        _Procedure(
            procedures.rewrite_data_files,
            "table strategy sort_order options where branch cluster_by",
            False,
        ),
        _Procedure(procedures.rewrite_manifests, "table use_caching spec_id sort_by", False),
        _Procedure(procedures.compute_table_stats, "table snapshot_id columns", False),
        _Procedure(procedures.compute_partition_stats, "table snapshot_id", False),
    )
}
_KINDS: dict[str, tuple[str, tuple[type, ...]]] = {
    "snapshot_id": ("a whole number", (int,)),
    "retain_last": ("a whole number", (int,)),
    "timestamp": ("a timestamp", (date, str)),
    "older_than": ("a timestamp", (date, str, timedelta)),
    "dry_run": ("true or false", (bool,)),
    "check_duplicate_files": ("true or false", (bool,)),
    "options": ("a map", (dict,)),
    "columns": ("an array of names", (list,)),
}
"""What each argument must be, if not a string."""


def parse_call(cursor: Cursor) -> Run:
    start = cursor.peek()
    *prefix, name = cursor.dotted_name()
    procedure = _PROCEDURES.get(name.lower())
    if procedure is None or len(prefix) not in (1, 2) or prefix[-1].lower() != "system":
        hint = f"the procedures of system are {', '.join(sorted(_PROCEDURES))}"
        cursor.refuse(f"CALL {'.'.join([*prefix, name])}", hint, start)
    if not procedure.joins_transactions:
        cursor.refuse_in_transaction(name)
    arguments = _arguments(cursor.enclosed(), name, procedure)
    parameters = [*signature(procedure.function).parameters.values()][1:]
    required = [each.name for each in parameters if each.default is Parameter.empty]
    for key in required:
        if key not in arguments:
            cursor.fail(f"{name} needs the argument {key}", start)

    def run(session: Session) -> pa.Table:
        if prefix[1:] and prefix[0].casefold() != session.backend.name.casefold():
            raise QueryError(f"this catalog is {session.backend.name!r}, not {prefix[0]!r}")
        values = {key: argument(session) for key, argument in arguments.items()}
        given = {k: _checked(k, v) for k, v in values.items() if v is not None or k in required}
        return procedure.function(session, **given)

    return run


def _arguments(cursor: Cursor, name: str, procedure: _Procedure) -> dict[str, _Argument]:
    known, supported = procedure.arguments.split(), signature(procedure.function).parameters
    arguments: dict[str, _Argument] = {}
    is_positional = True
    for position, part in enumerate([] if cursor.is_done else cursor.split()):
        start = part.peek()
        if (part.peek(1).key, part.peek(2).key) in (("=", ">"), (":", "=")):
            key, is_positional = part.name().lower(), False
            part.take("= >", ": =")
        elif not is_positional:
            part.fail("an argument without a name cannot follow one with a name")
        elif position < len(known):
            key = known[position]
        else:
            part.fail(f"{name} takes at most {len(known)} arguments")
        if key not in known:
            part.fail(f"{name} has no argument {key}; it has {', '.join(known)}", start)
        if key in arguments:
            part.fail(f"the argument {key} is given twice", start)
        if key in supported:
            arguments[key] = _argument(part)
        elif not part.is_only("NULL"):
            part.refuse(f"the argument {key} of {name}", token=start)
    return arguments


def _argument(cursor: Cursor) -> _Argument:
    """A constant in Spark's syntax, or else any expression in DuckDB's."""
    ahead = cursor.copy()
    with suppress(QueryError):
        value = _constant(ahead)
        if ahead.is_done:
            return lambda _: value
    expression = cursor.sql()
    return lambda session: session.value(expression)


def _constant(cursor: Cursor) -> object:
    if cursor.take("ARRAY"):
        return [] if cursor.take("( )") else [*cursor.list_of(Cursor.literal)]
    return _map(cursor) if cursor.take("MAP") else cursor.literal()


def _map(cursor: Cursor) -> dict[str, object]:
    def entry(cursor: Cursor) -> tuple[str, object]:
        key = cursor.string()
        cursor.expect(",")
        return key, cursor.literal()

    return {} if cursor.take("( )") else dict(cursor.list_of(entry))


def _checked(key: str, value: object) -> object:
    what, types = _KINDS.get(key, ("a string", (str,)))
    if not isinstance(value, types) or (isinstance(value, bool) and bool not in types):
        raise InvalidArgumentError(f"the argument {key} must be {what}, not {value!r:.80}")
    return Cursor.parse(str(value), Cursor.dotted_name) if key == "table" else value
