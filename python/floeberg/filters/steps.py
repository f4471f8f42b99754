"""The form in which a tree crosses into the Rust core and back.

It is a flat list with one tuple for each node, in the order of `walk`. The tuple of an `AND` or an
`OR` says how many operands follow it. `_FilterStep` in `_native.pyi` lists the tuples.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from floeberg.errors import InternalError
from floeberg.filters.column import Column
from floeberg.filters.literals import decode, encode
from floeberg.filters.tree import (
    And,
    Borrowed,
    Comparison,
    Constant,
    Expression,
    In,
    IsNan,
    IsNull,
    Like,
    Not,
    Or,
    RowFilter,
    StartsWith,
    Text,
    as_expression,
    walk,
)

if TYPE_CHECKING:
    from floeberg._native import _FilterStep
    from floeberg.spec.schema import Schema


_STEP_OF: dict[type[Expression], Callable[[Any], _FilterStep]] = {
    Constant: lambda node: ("constant", node.value),
    Text: lambda node: ("text", node.text),
    And: lambda node: ("and", len(node.parts)),
    Or: lambda node: ("or", len(node.parts)),
    Not: lambda _: ("not",),
    Column: lambda node: ("column", node._path),
    Comparison: lambda node: ("compare", node.path, node.operator, encode(node.value)),
    In: lambda node: ("in", node.path, node.array),
    IsNull: lambda node: ("is_null", node.path),
    IsNan: lambda node: ("is_nan", node.path),
    Like: lambda node: ("like", node.path, node.pattern, node.escape),
    StartsWith: lambda node: ("starts_with", node.path, node.prefix),
}


def to_steps(
    row_filter: RowFilter | None,
    schema: Callable[[], Schema] | None = None,
    *,
    case_sensitive: bool = False,
    removes_rows: bool = False,
) -> list[_FilterStep]:
    """Lay a filter out for `TableFiles.filter`. None selects every row.

    The filter must have no `Opaque` node. A user's filter may hold PyIceberg's predicates, and so
    needs the other arguments, which `pyiceberg.resolved` explains.
    """
    root = as_expression(row_filter)
    steps: list[_FilterStep] = []
    # Most filters are one leaf, and every plan pays for this call.
    for node in walk(root) if root._children() else (root,):
        if type(node) is not Borrowed:
            steps.append(_STEP_OF[type(node)](node))
        else:
            from floeberg.filters.pyiceberg import resolved

            assert schema is not None
            steps += to_steps(
                resolved(node, schema(), case_sensitive=case_sensitive, removes_rows=removes_rows)
            )
    return steps


def from_steps(steps: Sequence[_FilterStep]) -> Expression:
    """Rebuild a filter that the core returned, such as the residual of a task."""
    built: list[Expression] = []
    for step in reversed(steps):
        built.append(_node(step, built))
    return built[0]


def _node(step: _FilterStep, operands: list[Expression]) -> Expression:
    """Build one node. It takes its operands from the end of the list, the first one last."""
    match step:
        case "constant", value:
            return Constant(value)
        case "and", count:
            return And([operands.pop() for _ in range(count)])
        case "or", count:
            return Or([operands.pop() for _ in range(count)])
        case ("not",):
            return Not(operands.pop())
        case "compare", path, operator, value:
            return Comparison(path, operator, decode(value))
        case "in", path, values:
            return In(path, values)
        case "is_null", path:
            return IsNull(path)
        case "is_nan", path:
            return IsNan(path)
        case "like", path, pattern, escape:
            return Like(path, pattern, escape)
        case "starts_with", path, prefix:
            return StartsWith(path, prefix)
    raise InternalError(f"the core returned a filter step of the unknown kind {step[0]!r}")
