"""Translates the protocol's expressions into filters that prune no file with a matching row.

An expression is true or false for every row. A test of a null is false, so its negation is true,
where in a filter both would be unknown. `predicates` translates in the other direction.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from floeberg import filters as f
from floeberg.errors import FilterError
from floeberg.spec.schema import Field, Schema
from floeberg.spec.schema.types import StructType

_SIGNS = {"lt": "<", "lt-eq": "<=", "gt": ">", "gt-eq": ">=", "eq": "="}
_OPPOSITES = {
    "not-eq": "eq",
    "not-in": "in",
    "not-null": "is-null",
    "not-nan": "is-nan",
    "not-starts-with": "starts-with",
}
_TESTS = (*_SIGNS, *_OPPOSITES.values())
_MIRRORED = {"lt": "gt", "lt-eq": "gt-eq", "gt": "lt", "gt-eq": "lt-eq", "eq": "eq"}


@dataclass(frozen=True)
class Conjunct:
    """One of the expressions that a whole expression joins with `and`."""

    expression: Any
    row_filter: f.Expression
    columns: list[int] | None
    """The ids of the columns that it tests. None if `row_filter` may pass more rows than it."""


def conjuncts_of(expression: Any, schema: Schema, *, case_sensitive: bool) -> Iterator[Conjunct]:
    """Split an expression, given as decoded JSON, and translate each part."""
    match expression:
        case {"type": "and", "left": left, "right": right}:
            for part in (left, right):
                yield from conjuncts_of(part, schema, case_sensitive=case_sensitive)
        case None | True:
            pass
        case _:
            translation = _Translation(schema, case_sensitive)
            row_filter = translation.of(expression, negated=False)
            columns = translation.columns if translation.is_exact else None
            yield Conjunct(expression, row_filter, columns)


class _Translation:
    def __init__(self, schema: Schema, case_sensitive: bool) -> None:
        self._schema, self._case_sensitive = schema, case_sensitive
        self.columns: list[int] = []
        self.is_exact = True

    def of(self, node: Any, negated: bool) -> f.Expression:
        match node:
            case bool(value) | {"type": "literal", "value": bool(value)}:
                return f.Constant(value != negated)
            case {"type": "true" | "false" as name}:
                return f.Constant((name == "true") != negated)
            case {"type": "not", "child": child}:
                return self.of(child, not negated)
            case {"type": "and" | "or" as name, "left": left, "right": right}:
                join = f.And if (name == "and") != negated else f.Or
                return join([self.of(left, negated), self.of(right, negated)])
            case {"type": str(name)} if name in _OPPOSITES:
                return self._test(_OPPOSITES[name], node, not negated)
            case {"type": str(name)} if name in _TESTS:
                return self._test(name, node, negated)
        raise FilterError(f"{node!r:.200} is not an Iceberg expression")

    def _test(self, name: str, node: dict[str, Any], negated: bool) -> f.Expression:
        if "term" in node:
            term, operand = node["term"], node.get("value")
            term = {"type": "reference", "name": term} if isinstance(term, str) else term
        else:
            term, operand = node.get("left", node.get("child")), node.get("right")
        if _is_computed(operand) and not _is_computed(term) and name in _MIRRORED:
            name, term, operand = _MIRRORED[name], operand, term
        if term is None:
            raise FilterError(f"{node!r:.200} lacks the value that it tests")
        if _is_computed(operand) or not (fields := self._column(term)):
            return self._anything()
        path, kind = tuple(field.name for field in fields), str(fields[-1].field_type)
        self.columns.append(fields[-1].field_id)
        test: f.Expression
        if name == "is-null":
            return ~f.IsNull(path) if negated else f.IsNull(path)
        if name == "is-nan":
            test = f.IsNan(path)
        elif name == "starts-with":
            test = f.StartsWith(path, _literal(operand, kind))
        else:
            values = [_literal(v, kind) for v in (_values(node) if name == "in" else [operand])]
            test = (
                f.is_in(path, values) if name == "in" else f.Comparison(path, _SIGNS[name], *values)
            )
            # Iceberg Java sorts -0.0 before 0.0, and turns `not lt` into `gt-eq`.
            if kind in ("float", "double") and 0 in values:
                self.is_exact = False
                if negated or name in ("lt", "gt"):
                    test = f.Or([~test if negated else test, f.Comparison(path, "=", 0)])
                    return test | f.IsNull(path) if negated else test
            self.is_exact &= not negated or name in ("eq", "in")
        return ~test | f.IsNull(path) if negated else test

    def _column(self, term: Any) -> tuple[Field, ...] | None:
        """The fields down to the column that `term` names, if it can be pruned by."""
        match term:
            case {"type": "reference"}:
                name = term.get("id", term.get("name", term.get("term")))
            case {"type": "transform", "transform": "identity", "term": name}:
                pass
            case _:
                return None
        if not isinstance(name, str | int):
            raise FilterError(f"{term!r:.200} names no column")
        *outer, last = fields = self._schema.find_path(name, self._case_sensitive)
        is_plain = isinstance(last.field_type, str) and last.field_type != "variant"
        return fields if is_plain and all(type(o.field_type) is StructType for o in outer) else None

    def _anything(self) -> f.Expression:
        self.is_exact = False
        return f.TRUE


def _is_computed(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in ("reference", "apply", "transform")


def _values(node: dict[str, Any]) -> list[Any]:
    match node.get("values"):
        case list(values) | {"values": list(values)}:
            return values
    raise FilterError(f"{node!r:.200} lacks its values")


def _literal(given: Any, kind: str) -> Any:
    """Iceberg Java sends dates and times as counts of days or of microseconds."""
    value = given.get("value") if isinstance(given, dict) else given
    if not isinstance(value, str | int | float):
        raise FilterError(f"{given!r:.200} is not a literal")
    if isinstance(value, str) and kind.startswith(("binary", "fixed")):
        try:
            return bytes.fromhex(value)
        except ValueError:
            raise FilterError(f"{value!r:.200} is not hexadecimal") from None
    if type(value) is int and kind.startswith(("date", "time")):
        if abs(value) >= 2**63:
            raise FilterError(f"{value} is out of range for a column of type {kind}")
        if kind == "date":
            return f.Date(value)
        return f.Time(value * 1000) if kind == "time" else f.Timestamp(value * 1000)
    return value
