"""Finds the time travel clauses of a statement, none of which DuckDB can apply to our tables.

shop.sales [FOR] {VERSION | SYSTEM_VERSION | TIMESTAMP | SYSTEM_TIME} AS OF value [alias]
shop.sales [alias] AT ({VERSION | TIMESTAMP} => value)
"""

import datetime as dt
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal

from floeberg.engines.duckdb.syntax import Name, Token, dotted_names
from floeberg.errors import QueryError
from floeberg.scan.description import ScanDescription

_IS_TIME = {"VERSION": False, "SYSTEM_VERSION": False, "TIMESTAMP": True, "SYSTEM_TIME": True}
BEFORE_TABLE = {"FROM", "JOIN", "TABLE", "DESCRIBE", "SUMMARIZE", "PIVOT", "UNPIVOT", "COPY"}
"""The keywords that a table's name follows."""
_BEFORE_CLAUSE = {*BEFORE_TABLE, "USING", ",", "(", ":"}
_TYPES = {"DATE", "TIMESTAMP", "TIMESTAMPTZ", "DATETIME"}


@dataclass(frozen=True)
class Clause:
    """A table's name with its clause. The spans are positions in the statement's text."""

    name: Name
    name_span: tuple[int, int]
    span: tuple[int, int]
    is_time: bool
    value: list[Token]


def clauses(words: list[Token]) -> Iterator[Clause]:
    """The clauses in order, except those within the value of another."""
    keys, done = [word.key for word in words], 0
    if "OF" not in keys and "=>" not in keys:
        return
    for name, first, last in dotted_names(words):
        if first <= done or keys[first - 1] not in _BEFORE_CLAUSE:
            continue
        if keys[first] in ("SELECT", "FROM", "NOT", "DISTINCT"):
            continue
        # The clause comes after the name, or after an alias with or without AS.
        for start in range(last + 1, min(last + 4, len(words))):
            if found := _clause_at(words, keys, start):
                is_time, value, done = found
                name_span = words[first].start, words[last].end
                span = words[start].start, words[done - 1].end
                yield Clause(name, name_span, span, is_time, value)
                break
            is_alias = words[start].name and keys[start] not in _BEFORE_CLAUSE
            if not is_alias or (start > last + 1 and keys[start - 1] != "AS"):
                break


def _clause_at(
    words: list[Token], keys: list[str], at: int
) -> tuple[bool, list[Token], int] | None:
    """Whether the clause gives a time, the tokens of its value, and the index after its end."""
    match keys[at : at + 4]:
        case ["AT", "(", kind, "=>"] if kind in _IS_TIME:
            end = _after_brackets(keys, at + 1)
            start, stop = at + 4, end - 1
        case ["FOR", kind, "AS", "OF"] | [kind, "AS", "OF", *_] if kind in _IS_TIME:
            start = keys.index("OF", at) + 1
            stop = end = _after_sum(words, keys, start)
        case _:
            return None
    if start >= stop:
        position = words[at].start + 1
        raise QueryError(f"{kind} needs a value, at position {position}", position=position)
    return _IS_TIME[kind], words[start:stop], end


def _after_sum(words: list[Token], keys: list[str], at: int) -> int:
    """Skip a value such as `now() - INTERVAL 1 DAY`, which an alias may follow without AS."""
    start = at
    with suppress(IndexError):
        while True:
            at += keys[at] in ("-", "+")
            is_interval = keys[at] == "INTERVAL"
            at += is_interval or (keys[at] in _TYPES and words[at + 1].kind == "string")
            if words[at].kind == "sign" and keys[at] != "(":
                return start
            at += keys[at] != "("
            if keys[at : at + 1] == ["("]:
                at = _after_brackets(keys, at)
            if is_interval and (words[at - 1].kind != "string" or " " not in keys[at - 1]):
                at += 1  # the unit
            while keys[at : at + 1] == ["::"]:
                at += 2
            if keys[at : at + 1] not in (["-"], ["+"]):
                return min(at, len(keys))
    return start


def _after_brackets(keys: list[str], at: int) -> int:
    depth = 0
    for index in range(at, len(keys)):
        depth += (keys[index] == "(") - (keys[index] == ")")
        if not depth:
            return index + 1
    raise QueryError("a bracket in a time travel clause is not closed")


def at_version(scan: ScanDescription, is_time: bool, value: object) -> ScanDescription:
    """The same scan of the snapshot that a clause's value selects."""
    scan = replace(scan, snapshot_id=None, ref=None, as_of=None)
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    match value:
        case str() | dt.date() if is_time:
            scan = replace(scan, as_of=value)
        case int() | float() | Decimal() if is_time and is_number and math.isfinite(value):
            scan = replace(scan, as_of=int(value * 1000))  # seconds, as in Spark
        case int() if is_number:
            scan = replace(scan, snapshot_id=value)
        case str() if value in scan.state.metadata.refs or not value.removeprefix("-").isdecimal():
            scan = replace(scan, ref=value)
        case str():
            scan = replace(scan, snapshot_id=int(value))
        case _:
            wanted = "a time" if is_time else "a snapshot's id, or the name of a branch or tag"
            raise QueryError(f"a version of {scan.state.name} is given by {wanted}, not {value!r}")
    scan.version()
    return scan
