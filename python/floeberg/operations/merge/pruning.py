"""Works out which rows of the table a merge can concern, from its conditions and its keys."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
from msgspec.structs import replace
from pyarrow import types
from sqlglot import exp

from floeberg import _native, convert
from floeberg.catalog.state import TableState
from floeberg.convert.arrow_types import is_bytes, is_text
from floeberg.convert.names import match_names
from floeberg.engines.duckdb.conditions import row_filter
from floeberg.engines.provider import TableProvider
from floeberg.engines.pushdown import push_down
from floeberg.errors import FilterError, SchemaError
from floeberg.filters import (
    FALSE,
    TRUE,
    Expression,
    all_of,
    any_of,
    to_steps,
)
from floeberg.operations.keys import among, in_range_of
from floeberg.operations.merge.change import RowChange, When
from floeberg.operations.merge.syntax import column_of, parsed, without_namespace
from floeberg.operations.merge.tables import SourceTable
from floeberg.scan.description import ScanDescription

_LISTED_KEYS = 1 << 20
"""With more keys than this, files are pruned by the range of each run of this many."""
_MERGES_COLUMNS = re.compile(r"\b(USING|NATURAL)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Key:
    """A column of the table and one of the source that are equal in all rows that match."""

    target: str
    source: str
    nulls_match: bool = False


def keys_of(change: RowChange, target: Sequence[str], source: Sequence[str]) -> list[Key]:
    """Find the keys among the join columns, and among the `AND` terms of the ON condition."""
    keys, wanted = [], change.join_columns
    places = zip(wanted, match_names(target, wanted), match_names(source, wanted), strict=True)
    for name, in_target, in_source in places:
        if in_target is None or in_source is None:
            side = "table" if in_target is None else "source"
            raise SchemaError(f"the {side} has no column {name!r} to match rows on", column=name)
        keys.append(Key(target[in_target], source[in_source]))
    terms = [parsed(change.condition)]
    for term in terms:
        if isinstance(term, exp.And):
            terms += [term.left.unnest(), term.right.unnest()]
        elif isinstance(term, exp.EQ | exp.NullSafeEQ):
            for one, other in (term.left, term.right), (term.right, term.left):
                column = column_of(one, change.target_name, target)
                if column and (given := column_of(other, change.source_name, source)):
                    keys.append(Key(column, given, isinstance(term, exp.NullSafeEQ)))
    return keys


class Pruning:
    """The rows that a merge has to read. A `key_filter` is used in place of the source's keys.

    Attributes:
        matching: A filter that passes every row that can match a source row and matter.
        unmatched: One that passes every row that a NOT MATCHED BY SOURCE clause can apply to.
        either: The `OR` of the two.
        exact_keys: The keys whose two columns are equal only if they have the same value.
    """

    def __init__(
        self,
        state: TableState,
        change: RowChange,
        schema: pa.Schema,
        source: SourceTable | None,
        keys: Sequence[Key],
        key_filter: Expression | None = None,
    ) -> None:
        self._state, self._change, self._schema = state, change, schema
        self._provider = TableProvider(ScanDescription(state))
        self._keys: _native.UpsertRows | None = None
        whens = {clause.when for clause in change.clauses}
        # A row that matches keeps its source row from being inserted, even if it does not change.
        matching = TRUE if "not matched" in whens else self._any_clause("matched")
        matching &= self._hint(change.condition)
        self.exact_keys: list[Key] = []
        if source is not None:
            given = source.schema
            self.exact_keys = [
                k
                for k in keys
                if _is_exact(schema.field(k.target).type, given.field(k.source).type)
            ]
            matching &= self._key_filter(source) if key_filter is None else key_filter
        unmatched = self._any_clause("not matched by source")
        self._keys_decide = "not matched by source" not in whens
        self.matching = self._bound(matching)
        self.unmatched = self._bound(unmatched)
        self.either = self.matching if self._keys_decide else self._bound(matching | unmatched)

    def narrowed(self, plan: _native.Plan) -> _native.Plan:
        """Drop more files from a plan that was made with `either`."""
        return plan.files_allowing(self._keys) if self._keys and self._keys_decide else plan

    def holds_match(self, plan: _native.Plan) -> bool:
        """Whether a plan that was made with `matching` may hold a row that matches."""
        return (plan.match_keys(self._keys).row_count if self._keys else plan.count(1)) > 0

    def _bound(self, test: Expression) -> _native.Filter:
        return self._state.files.filter(to_steps(test), case_sensitive=True)

    def _any_clause(self, when: When) -> Expression:
        clauses = (c for c in self._change.clauses if c.when == when and c.action != "nothing")
        return any_of(self._hint(clause.condition) for clause in clauses)

    def _hint(self, condition: str | None) -> Expression:
        if condition is None:
            return TRUE
        change = self._change
        is_merge = change.command == "merge"
        found = row_filter(
            without_namespace(parsed(condition), change.target_name),
            change.target_name[-1],
            self._schema,
            change.parameters,
            bare_names=is_merge or not _MERGES_COLUMNS.search(change.source or ""),
            other_aliases=change.source_name[-1:] if is_merge else None if change.source else [],
        )
        pushed = push_down(found, self._provider)[0]
        return TRUE if pushed is None else pushed

    def _key_filter(self, source: SourceTable) -> Expression:
        if not source.row_count:
            return FALSE
        usable = {key.target: key for key in self.exact_keys}
        if not usable:
            return TRUE
        runs = _runs(source.read(None, [*{key.source for key in usable.values()}]))
        if source.row_count > _LISTED_KEYS:
            return any_of(
                all_of(
                    in_range_of((k.target,), run[k.source], k.nulls_match) for k in usable.values()
                )
                for run in runs
            )
        [rows], columns, terms = runs, {}, []
        fields = [f for f in self._state.metadata.schema().fields if f.name in usable]
        for field in fields:
            key, path = usable[field.name], (field.name,)
            with suppress(SchemaError, FilterError):  # Such a value does not fit the column.
                values = convert.cast_column(rows[key.source], replace(field, required=False))
                terms.append(among(path, values, key.nulls_match))
                columns[field.name] = values
        if ids := [field.field_id for field in fields if field.name in columns]:
            self._keys = self._state.files.upsert_rows(pa.table(columns), ids, keys_only=True)
        return all_of(terms)


def _is_exact(stored: pa.DataType, given: pa.DataType) -> bool:
    """Whether DuckDB finds values of these types equal only if they are the same value."""
    if types.is_timestamp(stored) and types.is_timestamp(given):
        is_finer = given.unit == "ns" != stored.unit
        return (stored.tz is None) == (given.tz is None) and not (is_finer and stored.tz)
    if any(same(stored) and same(given) for same in (types.is_integer, types.is_decimal, is_text)):
        return True
    is_plain = types.is_temporal(stored) or is_bytes(stored) or stored in (pa.uuid(), pa.bool_())
    return bool(is_plain and stored == given)


def _runs(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    run, count = list[pa.RecordBatch](), 0
    for batch in batches:
        if count + len(batch) > _LISTED_KEYS:
            yield pa.Table.from_batches(run)
            run, count = [], 0
        run.append(batch)
        count += len(batch)
    yield pa.Table.from_batches(run)
