"""The form in which a tree crosses into the Rust core and back.

It is a flat list with one tuple for each node, in the order of `walk`. The tuple of an `AND` or an
`OR` says how many operands follow it. `_FilterStep` in `_native.pyi` lists the tuples.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from floeberg.errors import InternalError
from floeberg.filters.column import Column
from floeberg.filters.literals import decode, encode
from floeberg.filters.tree import (
    And,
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


def to_steps(row_filter: RowFilter | None) -> list[_FilterStep]:
    """Lay a filter out for `TableFiles.filter`. None selects every row."""
    return [*map(_step, walk(as_expression(row_filter)))]


def _step(node: Expression) -> _FilterStep:
    # Patterns without arguments are used because they are several times faster.
    match node:
        case Comparison():
            return "compare", node.path, node.operator, encode(node.value)
        case Text():
            return "text", node.text
        case Constant():
            return "constant", node.value
        case And():
            return "and", len(node.parts)
        case Or():
            return "or", len(node.parts)
        case Not():
            return ("not",)
        case In():
            return "in", node.path, node.values
        case IsNull():
            return "is_null", node.path
        case IsNan():
            return "is_nan", node.path
        case Like():
            return "like", node.path, node.pattern, node.escape
        case StartsWith():
            return "starts_with", node.path, node.prefix
        case Column(path):
            return "column", path
    raise InternalError(f"the filter {node} was not widened before it was bound")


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
            from floeberg.filters.arrays import from_core

            return In(path, from_core(values))
        case "is_null", path:
            return IsNull(path)
        case "is_nan", path:
            return IsNan(path)
        case "like", path, pattern, escape:
            return Like(path, pattern, escape)
        case "starts_with", path, prefix:
            return StartsWith(path, prefix)
    raise InternalError(f"the core returned a filter step of the unknown kind {step[0]!r}")
