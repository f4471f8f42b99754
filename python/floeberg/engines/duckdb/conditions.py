"""Translates a condition, as sqlglot parses it, into a filter that can prune a table's files.

The filter only has to hold for every row that DuckDB keeps, since DuckDB still applies the
condition itself. Whatever is not understood in every detail becomes `Opaque`.

The translation assumes DuckDB's default collation, and that its time zone is UTC.
"""

from collections.abc import Collection, Iterable

import pyarrow as pa
from pyarrow import types
from sqlglot import exp

from floeberg.engines.duckdb.constants import Parameters, comparable, constant
from floeberg.engines.duckdb.syntax import fold
from floeberg.engines.pushdown import compare, compare_day, compare_span
from floeberg.filters import (
    MIRRORED,
    Comparison,
    Date,
    Expression,
    IsNull,
    Literal,
    Opaque,
    Path,
    StartsWith,
    Timestamp,
    all_of,
    any_of,
    is_in,
)

_SIGNS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "!=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def row_filter(
    condition: exp.Expr,
    alias: str,
    schema: pa.Schema,
    parameters: Parameters = None,
    *,
    bare_names: bool = True,
    other_aliases: Collection[str] | None = None,
) -> Expression:
    """A filter that holds for every row of a table for which DuckDB finds the condition true.

    Args:
        condition: The condition. A `?` prunes only if `syntax.numbered` has given it its number.
        alias: The table's name in the condition.
        schema: The table's columns.
        parameters: The values of the statement's parameters.
        bare_names: Whether a name without a table is this table's if it has such a column. That
            is so unless `USING` or `NATURAL` merges columns, or the table is out of scope.
        other_aliases: The names of all other tables in scope. Without them, `a.b` is not taken
            for a field of the struct `a`.
    """
    translator = Translator(
        alias, schema, parameters, bare_names=bare_names, other_aliases=other_aliases
    )
    return translator.row_filter(condition)


class Translator:
    """Translates the conditions on one table. The arguments are those of `row_filter`."""

    def __init__(
        self,
        alias: str,
        schema: pa.Schema,
        parameters: Parameters,
        *,
        bare_names: bool,
        other_aliases: Collection[str] | None,
    ) -> None:
        self._alias = fold(alias)
        self._columns = _by_name(schema)
        self._parameters = parameters
        self._bare_names = bare_names
        self._other_aliases = None if other_aliases is None else {*map(fold, other_aliases)}

    def row_filter(self, condition: exp.Expr) -> Expression:
        try:
            return self._rows(condition, True)
        except RecursionError:
            return Opaque()

    def _rows(self, node: exp.Expr, truth: bool) -> Expression:
        """The rows for which the node may have this truth value. Null is neither of the two."""
        truth ^= bool(node.args.get("negate"))
        match node:
            case exp.Paren():
                return self._rows(node.this, truth)
            case exp.Not():
                return self._rows(node.this, not truth)
            case exp.And() | exp.Or():
                combine = all_of if isinstance(node, exp.And) == truth else any_of
                return combine(self._rows(part, truth) for part in node.flatten(unnest=False))
            case exp.Is() if isinstance(node.expression, exp.Null):
                if column := self.column(node.this):
                    return IsNull(column[0]) if truth else ~IsNull(column[0])
            case exp.In() if node.expressions:
                return self._one_of(node.this, node.expressions, truth)
            case exp.Between() if not node.args.get("symmetric"):
                bounds = (">=", node.args["low"]), ("<=", node.args["high"])
                return self._compare(node.this, bounds, truth)
            case exp.Like() | exp.StartsWith() if truth:
                return self._prefix(node)
            case _ if sign := _SIGNS.get(type(node)):
                found = self._compare(node.this, [(sign, node.expression)], truth)
                if isinstance(found, Opaque):
                    return self._compare(node.expression, [(MIRRORED[sign], node.this)], truth)
                return found
            case _ if (column := self.column(node)) and column[1] == pa.bool_():
                return Comparison(column[0], "=", truth)
        return Opaque()

    def _compare(
        self, subject: exp.Expr, tests: Collection[tuple[str, exp.Expr]], truth: bool
    ) -> Expression:
        """The rows for which all the tests of one subject are true, or else one is false."""
        if not (found := self._operands(subject, [value for _, value in tests])):
            return Opaque()
        path, kind, values = found
        signs = [sign if truth else _OPPOSITE[sign] for sign, _ in tests]
        terms = [_term(path, kind, *test) for test in zip(signs, values, strict=True)]
        return all_of(terms) if truth else any_of(terms)

    def _one_of(self, subject: exp.Expr, listed: list[exp.Expr], truth: bool) -> Expression:
        if not (found := self._operands(subject, listed)):
            return Opaque()
        path, kind, values = found
        if types.is_timestamp(kind) and (kind.unit == "ns" or isinstance(values[0], Date)):
            terms = [_term(path, kind, "=" if truth else "!=", value) for value in values]
            return any_of(terms) if truth else all_of(terms)
        return is_in(path, values) if truth else ~is_in(path, values)

    def _operands(
        self, subject: exp.Expr, nodes: list[exp.Expr]
    ) -> tuple[Path, pa.DataType, list[Literal]] | None:
        """A column, and the constants that it is compared with. For a timestamp's date, they are
        dates. DuckDB casts all of them to one type, so each must be understood."""
        inner = _inside_date(subject)
        if not (column := self.column(inner or subject)):
            return None
        path, kind = column
        # DuckDB rounds nanoseconds when it casts them to a date.
        if inner and not (kind == pa.date32() or (types.is_timestamp(kind) and kind.unit == "us")):
            return None
        compared = pa.date32() if inner else kind
        values = [comparable(constant(node, self._parameters), compared) for node in nodes]
        known = [value for value in values if value is not None]
        return (path, kind, known) if len(known) == len(values) else None

    def _prefix(self, node: exp.Like | exp.StartsWith) -> Expression:
        column, text = self.column(node.this), constant(node.expression, self._parameters)
        if not column or column[1] != pa.string() or comparable(text, pa.string()) is None:
            return Opaque()
        prefix = str(text)
        if isinstance(node, exp.Like):
            prefix = prefix.partition("%")[0].partition("_")[0]
        return StartsWith(column[0], prefix) if prefix else Opaque()

    def column(self, node: exp.Expr) -> tuple[Path, pa.DataType] | None:
        """The path and the type of the table's column that the node certainly is, if any."""
        names = _dotted_name(node.unnest() if isinstance(node, exp.Paren) else node)
        others = self._other_aliases
        if not names or (others and others.intersection(names[:-1])):
            return None
        if len(names) > 1 and names[0] == self._alias:
            names = names[1:]
        elif not self._bare_names or (len(names) > 1 and others is None):
            return None
        path, fields = list[str](), self._columns
        for name in names:
            if name not in fields:
                return None
            path.append(fields[name].name)
            kind = fields[name].type
            fields = _by_name(kind) if types.is_struct(kind) else {}
        return tuple(path), kind


def _by_name(fields: Iterable[pa.Field]) -> dict[bytes, pa.Field]:
    """Empty if two names differ only in letter case, since DuckDB then renames columns."""
    listed = [*fields]
    named = {fold(field.name): field for field in listed}
    return named if len(named) == len(listed) else {}


def _term(path: Path, kind: pa.DataType, sign: str, value: Literal) -> Expression:
    match value:
        case Date(days) if types.is_timestamp(kind):
            return compare_day(path, kind, sign, days)
        case Timestamp(nanos) if kind.unit == "ns":
            # DuckDB may compare in microseconds, so allow for its rounding in either direction.
            if sign == "!=":
                return Opaque()
            first, last = nanos - 1000, nanos + 1000
            return compare_span(path, kind, sign if "=" in sign else f"{sign}=", first, last)
    return compare(path, sign, value)


def _inside_date(node: exp.Expr) -> exp.Expr | None:
    """The `x` of `x::date` or `date(x)`."""
    is_cast = isinstance(node, exp.Cast) and node.to.is_type("date")
    is_call = isinstance(node, exp.Date) and len([*node.iter_expressions()]) == 1
    return node.this if is_cast or is_call else None


def _dotted_name(node: exp.Expr) -> list[bytes]:
    """The parts of a name such as `t.a.b`. Empty for any other expression."""
    if isinstance(node, exp.Column):
        parts = [node.args.get(key) for key in ("catalog", "db", "table", "this")]
        if all(part is None or isinstance(part, exp.Identifier) for part in parts):
            return [fold(part.name) for part in parts if part]
    is_field = isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier)
    if is_field and (outer := _dotted_name(node.this)):
        return [*outer, fold(node.expression.name)]
    return []
