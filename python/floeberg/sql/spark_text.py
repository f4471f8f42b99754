"""Translates a view's query from DuckDB's dialect into Spark's, if the meaning stays the same.

sqlglot refuses what it knows that it cannot translate. But it passes on unknown functions, and
others whose results differ, such as a cast that rounds in DuckDB and truncates in Spark. So a query
is translated only if each of its parts is listed here.
"""

from __future__ import annotations

from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from floeberg.spec.schema import Schema

_OPERANDS = ("this", "expression")
_SET_OPERATION = (*_OPERANDS, "distinct", "with_", "order", "limit", "offset")
_CLAUSES = ("from_", "joins", "where", "group", "having", "order", "limit", "offset")
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ)
_UNARY = (
    *(exp.From, exp.Where, exp.Having, exp.Paren, exp.Not, exp.Neg, exp.Boolean, exp.Exists),
    *(exp.Sum, exp.Avg, exp.Min, exp.Max, exp.Abs, exp.Length, exp.Lower, exp.Upper),
    *(exp.Year, exp.Month, exp.Day, exp.DataTypeParam),
)
# Each kind of node that means the same in both engines, with the arguments that it may have.
_PORTABLE: dict[type[Any], tuple[str, ...]] = {
    **dict.fromkeys((exp.Star, exp.Null, exp.RowNumber, exp.Rank, exp.DenseRank), ()),
    **dict.fromkeys(_UNARY, ("this",)),
    **dict.fromkeys((*_ARITHMETIC, *_COMPARISONS, exp.And, exp.Or), _OPERANDS),
    **dict.fromkeys((exp.Nullif, exp.Filter), _OPERANDS),
    **dict.fromkeys((exp.Is, exp.Like, exp.ILike), (*_OPERANDS, "negate")),
    **dict.fromkeys((exp.Union, exp.Intersect, exp.Except), _SET_OPERATION),
    **dict.fromkeys((exp.Alias, exp.CTE, exp.Subquery), ("this", "alias")),
    **dict.fromkeys((exp.With, exp.Order, exp.Distinct), ("expressions",)),
    **dict.fromkeys((exp.Limit, exp.Offset), ("expression",)),
    **dict.fromkeys((exp.Lag, exp.Lead), ("this", "offset")),
    exp.Select: ("expressions", "distinct", "with_", *_CLAUSES),
    exp.Table: ("this", "db", "catalog", "alias"),
    exp.TableAlias: ("this", "columns"),
    exp.Join: ("this", "on", "using", "side", "kind"),
    exp.Group: ("expressions", "all"),
    exp.Ordered: ("this", "desc", "nulls_first"),
    exp.Column: ("this", "table"),
    exp.Identifier: ("this", "quoted"),
    exp.Literal: ("this", "is_string"),
    exp.In: ("this", "expressions", "query"),
    exp.Between: ("this", "low", "high"),
    exp.Case: ("this", "ifs", "default"),
    exp.If: ("this", "true", "false"),
    exp.Coalesce: ("this", "expressions"),
    exp.DPipe: (*_OPERANDS, "safe"),
    exp.Count: ("this", "big_int"),
    exp.Window: ("this", "partition_by", "order", "spec", "over"),
    exp.WindowSpec: ("kind", "start", "start_side", "end", "end_side"),
    exp.Cast: ("this", "to"),
    exp.DataType: ("this", "expressions"),
}
_CAST_TYPES = ("DOUBLE", "DECIMAL", "DATE", "TIMESTAMPNTZ")
_NUMBER_TYPES = {"int": "INT", "long": "BIGINT", "float": "FLOAT", "double": "DOUBLE"}


def spark_text(query: str, schema: Schema) -> str | None:
    """The query in Spark's dialect, with the number types of `schema`. None if it may differ."""
    try:
        (tree,) = filter(None, sqlglot.parse(query, read="duckdb"))
        if not all(map(_is_portable, tree.walk())):
            return None
        is_computed = tree.find(*_ARITHMETIC, exp.Sum, exp.Avg, exp.Case, exp.Coalesce, exp.Union)
        # DuckDB divides and averages decimals as doubles, where Spark would round the result.
        for node in [*tree.find_all(exp.Div, exp.Avg)]:
            node.set("this", exp.cast(node.this, "DOUBLE", copy=False))
        text = tree.sql("spark", unsupported_level=ErrorLevel.RAISE, identify=True, comments=False)
    except (SqlglotError, ValueError, RecursionError):
        return None
    # Spark replaces ${name} with a setting's value, even inside a string.
    if "${" in text:
        return None
    return _with_types(text, schema) if is_computed else text


def _is_portable(node: Any) -> bool:
    allowed = _PORTABLE.get(type(node))
    if allowed is None or any(value and key not in allowed for key, value in node.args.items()):
        return False
    match node:
        case exp.DataType():
            return node.this.name in _CAST_TYPES
        case exp.Avg():
            return not isinstance(node.this, exp.Distinct)
        case exp.Like() | exp.ILike():
            # Only Spark takes a backslash in a pattern for an escape.
            return node.expression.is_string and "\\" not in node.expression.name
        case exp.Table():
            # Such a name is a file, or a nested namespace in quotes.
            return not any("." in part.name for part in node.parts)
        case exp.Select() if node.is_star:
            # Spark moves the columns of USING to the front.
            return not any(join.args.get("using") for join in node.args.get("joins") or ())
    return True


def _with_types(text: str, schema: Schema) -> str:
    """Cast the numbers, since Spark refuses a view whose types it would have to narrow."""
    names, columns = [], []
    for position, field in enumerate(schema.fields, 1):
        declared = str(field.field_type)
        number = declared.upper() if declared.startswith("decimal") else _NUMBER_TYPES.get(declared)
        names.append(f"c{position}")
        columns.append(f"CAST(c{position} AS {number})" if number else f"c{position}")
    return f"SELECT {', '.join(columns)} FROM ({text}) AS definition({', '.join(names)})"
