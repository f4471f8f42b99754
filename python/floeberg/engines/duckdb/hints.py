"""Works out from a statement's text which rows and columns of each table it can need.

A hint is a filter that holds for every row that can affect the result. It comes from the conditions
on the table's own columns, and from the keys of a much smaller table that it is joined to. DuckDB
finds such keys too, but since version 2 it does not pass them on.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from sqlglot import exp

from floeberg.engines.duckdb.conditions import Translator
from floeberg.engines.duckdb.constants import Parameters
from floeberg.engines.duckdb.files import recorded_rows
from floeberg.engines.duckdb.references import Reference, conjuncts
from floeberg.engines.duckdb.syntax import fold
from floeberg.engines.provider import FrameProvider, Provider, TableProvider
from floeberg.engines.pushdown import push_down
from floeberg.filters import FALSE, Expression, Opaque, Path, all_of, is_in, walk

_MOST_KEYS = 100_000
_LEAST_RATIO = 4
"""How many times larger a table must be than the one whose keys are read for it."""


@dataclass(eq=False)
class Mention:
    """A mention of a table in a statement, with its conditions translated."""

    reference: Reference
    provider: Provider
    parameters: Parameters
    hint: Expression = field(init=False)
    understood: set[int] = field(init=False, default_factory=set)
    """The ids of the conditions that the hint covers in full."""

    def __post_init__(self) -> None:
        reference = self.reference
        self.translator = Translator(
            reference.alias,
            self.provider.schema,
            self.parameters,
            bare_names=reference.has_own_names,
            other_aliases=reference.other_aliases,
        )
        parts = [*map(self.translator.row_filter, reference.conditions)]
        for condition, part in zip(reference.conditions, parts, strict=True):
            if not any(isinstance(node, Opaque) for node in walk(part)):
                self.understood.add(id(condition))
        self.hint = all_of(parts)


def key_hint(mention: Mention, others: Callable[[exp.Expr], Mention | None]) -> Expression:
    """A hint from the keys of smaller tables. `others` finds the mention of a table's node."""
    provider = mention.provider
    if not isinstance(provider, TableProvider) or not _has_several_files(provider):
        return Opaque()
    most, parts = min(_MOST_KEYS, recorded_rows(provider.scan) // _LEAST_RATIO), []
    for own, node, theirs in _equalities(mention):
        if not (column := mention.translator.column(own)) or not (other := others(node)):
            continue
        key = other.translator.column(theirs)
        if key and len(key[0]) == 1 and _are_alike(column[1], key[1]):
            parts.append(_among_keys(column[0], other, key[0][0], most))
    return all_of(parts)


def _has_several_files(provider: TableProvider) -> bool:
    snapshot = provider.scan.version()[0]
    return snapshot is not None and snapshot.summary.get("total-data-files") != "1"


def _equalities(mention: Mention) -> Iterator[tuple[exp.Expr, exp.Expr, exp.Expr]]:
    """Yield `(a, table, b)` for each condition that may equate our column `a` with `table.b`."""
    for condition in mention.reference.conditions:
        if isinstance(condition, exp.EQ):
            for table in mention.reference.joined:
                yield condition.left, table, condition.right
                yield condition.right, table, condition.left
        if isinstance(condition, exp.In) and (query := condition.args.get("query")):
            inner = query.unnest()
            start = inner.args.get("from_") if isinstance(inner, exp.Select) else None
            if start and len(inner.selects) == 1:
                yield condition.this, start.this, inner.selects[0].unalias()


def _are_alike(own: pa.DataType, theirs: pa.DataType) -> bool:
    """Whether DuckDB finds two values equal exactly if a scan does."""
    if types.is_signed_integer(own) and types.is_signed_integer(theirs):
        return True
    if own == pa.string():
        return theirs in (own, pa.large_string(), pa.string_view())
    is_exact = own in (pa.date32(), pa.uuid(), pa.binary()) or types.is_decimal(own)
    return bool(own == theirs and (is_exact or (types.is_timestamp(own) and own.unit == "us")))


def _among_keys(path: Path, other: Mention, name: str, most: int) -> Expression:
    provider, row_filter = other.provider, None
    if isinstance(provider, TableProvider):
        row_filter = push_down(other.hint, provider)[0]
        scan = provider.scan if row_filter is None else provider.scan.filtered(row_filter)
        is_small = 0 < recorded_rows(scan) <= most
        if not is_small and (row_filter is None or scan.plan.data_files().record_count > most):
            return Opaque()
    elif not isinstance(provider, FrameProvider) or (provider.row_count or most + 1) > most:
        return Opaque()
    chunks = [batch.column(0) for batch in provider.read(row_filter, [name])]
    keys = pa.chunked_array(chunks, provider.schema.field(name).type)
    if keys.type == pa.string_view():
        keys = keys.cast(pa.large_string())
    return is_in(path, pc.drop_null(keys)) if keys.null_count < len(keys) else FALSE


def unexplained_columns(tree: exp.Expr, understood: set[int]) -> set[bytes]:
    """The names of the columns that have a condition of their own which no hint covers."""
    names = set()
    for node in tree.find_all(exp.Where, exp.Having, exp.Join):
        for condition in conjuncts(
            node.args.get("on") if isinstance(node, exp.Join) else node.this
        ):
            if id(condition) not in understood and not condition.find(exp.AggFunc, exp.Select):
                columns = {(fold(c.table), fold(c.name)) for c in condition.find_all(exp.Column)}
                names |= {name for _, name in columns if len(columns) == 1}
    renamed = (each for each in tree.find_all(exp.Alias) if isinstance(each.this, exp.Column))
    return names | {fold(each.this.name) for each in renamed if fold(each.alias) in names}


def named_columns(tree: exp.Expr | None) -> set[bytes] | None:
    """The names that a statement may use for columns, or None if it may read any column."""
    if tree is None:
        return None
    names, tables, columns = set[bytes](), set[bytes](), set[bytes]()
    for node in tree.walk():
        match node:
            case exp.Identifier():
                names.add(fold(node.name))
            case exp.Column() if not node.table:
                columns.add(fold(node.name))
            case exp.Table():
                tables.add(fold(node.alias_or_name))
                if node.alias_column_names:
                    return None
            case exp.Star() if not isinstance(node.parent, exp.Count):
                if not (node.parent and isinstance(node.parent.parent, exp.Exists)):
                    return None
            case exp.Join() if node.method == "NATURAL":
                return None
            case exp.Columns() | exp.Pivot() | exp.PositionalColumn():
                return None
    return None if tables & columns else names  # a table's name stands for its whole row
