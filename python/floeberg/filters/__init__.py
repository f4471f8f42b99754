"""The one filter tree. Users, engines and the planner all describe row filters with it.

- `tree` has the nodes, and `walk` and `fold` to visit them. `column` has `col`, the public way to
  build a tree. Code that translates another library's filter builds the nodes directly.
- `arithmetic` lets `col` also describe the new value of a column.
- `literals` defines the values that a comparison can hold. `arrays` puts the values of an `IN` into
  an Arrow array.
- `steps` lays a tree out flat for the Rust core, which binds it to a schema, and rebuilds the trees
  that the core returns.
- `pyiceberg` gives the predicates of PyIceberg's expressions the meaning that they have there.
- `widening` removes the parts of a translated filter that only its owner can evaluate.

SQL text is a leaf of the tree, `Text`. Python never parses it; the core does when it binds the
tree, so an error's position counts from the start of the text that the user wrote.
"""

from floeberg.filters.arithmetic import Arithmetic
from floeberg.filters.column import Column, col, is_in
from floeberg.filters.literals import Date, Literal, Time, Timestamp, to_literal
from floeberg.filters.steps import from_steps, to_steps
from floeberg.filters.tree import (
    FALSE,
    MIRRORED,
    TRUE,
    And,
    Comparison,
    Constant,
    Expression,
    In,
    IsNan,
    IsNull,
    Like,
    Not,
    Opaque,
    Or,
    Path,
    RowFilter,
    StartsWith,
    Text,
    all_of,
    any_of,
    as_expression,
    fold,
    walk,
)
from floeberg.filters.widening import widened

__all__ = [
    "FALSE",
    "MIRRORED",
    "TRUE",
    "And",
    "Arithmetic",
    "Column",
    "Comparison",
    "Constant",
    "Date",
    "Expression",
    "In",
    "IsNan",
    "IsNull",
    "Like",
    "Literal",
    "Not",
    "Opaque",
    "Or",
    "Path",
    "RowFilter",
    "StartsWith",
    "Text",
    "Time",
    "Timestamp",
    "all_of",
    "any_of",
    "as_expression",
    "col",
    "fold",
    "from_steps",
    "is_in",
    "to_literal",
    "to_steps",
    "walk",
    "widened",
]
