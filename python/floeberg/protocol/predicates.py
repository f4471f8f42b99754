"""Translates a bound filter into an expression that a catalog can plan with.

The expression is true for every row that passes the filter, and may be for others. Tests on which
catalogs disagree become `true`: those of uuids, of binary values, and of zero as a float.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from floeberg import filters as f
from floeberg.errors import SchemaError
from floeberg.filters.literals import literal_text
from floeberg.spec.schema import Schema

_NAMES = {"<": "lt", "<=": "lt-eq", ">": "gt", ">=": "gt-eq", "=": "eq", "!=": "not-eq"}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}
_DEEPEST = 60
_MOST_VALUES = 10_000


def predicate_of(node: f.Expression, ours: Schema, theirs: Schema, depth: int = 0) -> Any:
    """The expression as JSON values. Only tests of columns may be negated in `node`.

    `node` has the names of the schema `ours`, and the catalog will look names up in `theirs`.
    """
    match node:
        case f.Constant(value):
            return value
        case f.And(parts) | f.Or(parts) if depth < _DEEPEST:
            below = depth + len(parts).bit_length()
            name = "and" if isinstance(node, f.And) else "or"
            return _joined(name, [predicate_of(part, ours, theirs, below) for part in parts])
    test = node.part if isinstance(node, f.Not) else node
    try:
        field = ours.find_field(getattr(test, "path", ()), case_sensitive=True)
    except SchemaError:
        return True  # It tests no column, or a metadata column such as `_file`.
    names = {at: ".".join(step.name for step in path) for at, path in theirs.paths.items()}
    term = names.get(field.field_id)
    if term is None or [*names.values()].count(term) > 1:
        return True
    if theirs.paths[field.field_id][-1].field_type != field.field_type:
        return True
    return _test(test, term, field.field_type in ("float", "double"), negated=test is not node)


def _joined(name: str, parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return {"type": name, "left": _joined(name, parts[:half]), "right": _joined(name, parts[half:])}


def _test(node: f.Expression, term: str, is_float: bool, negated: bool) -> Any:
    prefix = "not-" * negated
    match node:
        case f.IsNull() | f.IsNan():
            what = "null" if isinstance(node, f.IsNull) else "nan"
            return {"type": f"{prefix or 'is-'}{what}", "term": term}
        case f.StartsWith(_, text):
            return {"type": f"{prefix}starts-with", "term": term, "value": text}
        case f.In(_, array) if len(array) <= _MOST_VALUES:
            values = [_json(f.to_literal(value)) for value in array]
            return None in values or {"type": f"{prefix}in", "term": term, "values": values}
        case f.Comparison(_, sign, literal) if (value := _json(literal)) is not None:
            test = {
                "type": _NAMES[_NEGATED[sign] if negated else sign],
                "term": term,
                "value": value,
            }
            has_nans = negated and is_float
            return _joined("or", [test, {"type": "is-nan", "term": term}]) if has_nans else test
    return True


def _json(literal: f.Literal | None) -> Any:
    match literal:
        case float():
            return literal if math.isfinite(literal) and literal else None
        case int() | str():
            return literal
        case Decimal():
            return format(literal, "f")
        case f.Date() | f.Time() | f.Timestamp():
            return literal_text(literal).split("'")[1]
    return None
