"""Reads conditions that DuckDB never pushes down from the query, so that they can still prune.

These are comparisons of a timestamp's date, such as `ts::date = '2024-03-05'`, and comparisons of
uuids and decimals. A hint only has to hold for every row that the query keeps, since DuckDB still
applies the condition itself.
"""

import datetime as dt
import re
import uuid
from decimal import Decimal

import pyarrow as pa
from pyarrow import types

from floeberg.engines.duckdb.references import Node, Reference, fold
from floeberg.engines.pushdown import compare_day
from floeberg.filters import MIRRORED, Comparison, Expression, IsNull, Opaque, all_of, any_of

_SIGNS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)


def hint(reference: Reference, schema: pa.Schema) -> Expression:
    """The hint for one mention of a table. It assumes that the session's time zone is UTC."""
    if reference.where is None:
        return Opaque()
    return _Hints(reference.alias, schema).condition(reference.where)


class _Hints:
    def __init__(self, alias: str, schema: pa.Schema) -> None:
        self._alias = alias
        self._schema = schema

    def condition(self, node: Node) -> Expression:
        match node:
            case {"type": "CONJUNCTION_AND", "children": children}:
                return all_of(map(self.condition, children))
            case {"type": "CONJUNCTION_OR", "children": children}:
                return any_of(map(self.condition, children))
            case {"type": "COMPARE_IN", "children": [subject, *values]}:
                return any_of(self._compare(subject, "=", value) for value in values)
            case {"type": "COMPARE_BETWEEN", "input": subject, "lower": low, "upper": high}:
                return self._compare(subject, ">=", low) & self._compare(subject, "<=", high)
            case {"type": "OPERATOR_IS_NULL" | "OPERATOR_IS_NOT_NULL", "children": [subject]}:
                if (field := self._field(subject)) is not None:
                    term = IsNull((field.name,))
                    return term if node["type"] == "OPERATOR_IS_NULL" else ~term
            case {"type": kind, "left": left, "right": right} if kind in _SIGNS:
                found = self._compare(left, _SIGNS[kind], right)
                if isinstance(found, Opaque):
                    return self._compare(right, MIRRORED[_SIGNS[kind]], left)
                return found
        return Opaque()

    def _compare(self, subject: Node, sign: str, value: Node) -> Expression:
        if (inner := _uncast(subject, "DATE")) is not subject:
            field, day = self._field(inner), _day(_text(_uncast(value, "DATE")))
            if field is None or day is None or not types.is_timestamp(field.type):
                return Opaque()
            # DuckDB rounds nanoseconds when it casts them to a date.
            is_exact = field.type.unit == "us"
            return compare_day((field.name,), field.type, sign, day) if is_exact else Opaque()
        if (field := self._field(subject)) is None:
            return Opaque()
        if field.type == pa.uuid() and _UUID.fullmatch(text := _text(_uncast(value, "UUID"))):
            return Comparison((field.name,), sign, uuid.UUID(text))
        if types.is_decimal(field.type) and sign == "=" and (number := _number(value)) is not None:
            return Comparison((field.name,), sign, number)
        return Opaque()

    def _field(self, node: Node) -> pa.Field | None:
        match node:
            case {"type": "COLUMN_REF", "column_names": [*table, name]} if len(table) < 2:
                if all(fold(part) == fold(self._alias) for part in table):
                    found = [field for field in self._schema if fold(field.name) == fold(name)]
                    return found[0] if len(found) == 1 else None
        return None


def _uncast(node: Node, kind: str) -> Node:
    if node["type"] != "OPERATOR_CAST":
        return node
    target = node["cast_type"]
    name = target.get("type_info", {}).get("name", target["id"])
    return node["child"] if name.upper() == kind else node


def _text(node: Node) -> str:
    match node:
        case {"type": "VALUE_CONSTANT", "value": {"type": {"id": "VARCHAR"}, "value": str(text)}}:
            return text
    return ""


def _day(text: str) -> int | None:
    try:
        date = dt.date.fromisoformat(text) if _DATE.fullmatch(text) else None
    except ValueError:
        return None
    return None if date is None else (date - dt.date(1970, 1, 1)).days


def _number(node: Node) -> Decimal | None:
    match node:
        case {"type": "VALUE_CONSTANT", "value": {"type": kind, "value": int(digits)}}:
            if kind["id"] in ("INTEGER", "BIGINT"):
                return Decimal(digits)
            if kind["id"] == "DECIMAL":
                return Decimal(f"{digits}e-{kind['type_info']['scale']}")
    return None
