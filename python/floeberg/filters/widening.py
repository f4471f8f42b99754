"""Removes the parts of a translated filter that floeberg cannot evaluate."""

from floeberg.filters.tree import FALSE, TRUE, And, Expression, Not, Opaque, Or, fold, walk


def widened(expression: Expression) -> Expression:
    """A filter without `Opaque` nodes that keeps every row that the given one may keep.

    If there are no such nodes, the result is the same object, which shows that it is exact.
    """
    if not any(isinstance(node, Opaque) for node in walk(expression)):
        return expression
    return fold(expression, _widest_and_narrowest)[0]


def _widest_and_narrowest(
    node: Expression, children: list[tuple[Expression, Expression]]
) -> tuple[Expression, Expression]:
    """To widen a negation, its operand must be narrowed. So both are computed for every node."""
    match node:
        case Opaque():
            return TRUE, FALSE
        case Not():
            [(widest, narrowest)] = children
            return ~narrowest, ~widest
        case And() | Or():
            all_widest, all_narrowest = zip(*children, strict=True)
            return type(node)(all_widest), type(node)(all_narrowest)
    return node, node
