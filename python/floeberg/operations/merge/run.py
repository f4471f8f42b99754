"""Carries out a `RowChange`, and stages its snapshot."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import NoReturn

import pyarrow as pa

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.convert.cast import describe
from floeberg.convert.names import match_names
from floeberg.engines.duckdb.query import stream
from floeberg.engines.sources import Finder
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.filters import Expression
from floeberg.operations.data_files import new_files
from floeberg.operations.merge.change import MergeResult, RowChange, When
from floeberg.operations.merge.clauses import bind_clauses, incoming_columns
from floeberg.operations.merge.new_rows import NewRows
from floeberg.operations.merge.pruning import Pruning, keys_of
from floeberg.operations.merge.queries import CLAUSE, clause_query, superseded_query
from floeberg.operations.merge.results import result_chunks
from floeberg.operations.merge.source import KeptRows
from floeberg.operations.merge.syntax import check_expression, used_parameters
from floeberg.operations.merge.tables import (
    ADDRESS,
    ROW_NUMBER,
    SourceTable,
    TargetTable,
    WithTables,
    shown,
)
from floeberg.operations.rewrite import finish_rewrite, has_lineage
from floeberg.operations.row_snapshot import RowSnapshot, RowsRead
from floeberg.operations.update_schema import evolve_to_fit
from floeberg.spec.properties import ISOLATION


def stage(
    pending: PendingCommit, change: RowChange, settings: WriteSettings, finder: Finder
) -> MergeResult:
    """Stage an SQL statement. `finder` finds the tables of its source and of its subqueries."""
    if pending.skips(settings):
        return MergeResult()
    branch_head(pending.state, settings.branch)
    if change.command != "merge":
        return stage_with_source(pending, change, settings, None, finder)
    query = f"{change.with_clause}\nSELECT * FROM {change.source}"
    with stream(query, used_parameters(query, change.parameters), finder, exact=True) as rows:
        source = KeptRows(rows)
    with closing(source):
        return stage_with_source(pending, change, settings, source, finder)


def stage_with_source(
    pending: PendingCommit,
    change: RowChange,
    settings: WriteSettings,
    source: KeptRows | None,
    finder: Finder | None = None,
    truncate_nanoseconds: bool = False,
) -> MergeResult:
    """Stage a change whose source, if it has one, has been read."""
    if source is not None and change.evolve:
        evolve_to_fit(pending, incoming_columns(change, source.schema))
    read = BranchRead(pending, settings.branch)
    merge = Merge(read.state, read.plan, change, source, finder, truncate_nanoseconds)
    with new_files(read.state, lineage=has_lineage(read.state)) as writer:
        with closing(merge.new_rows()) as batches:
            for batch in batches:
                writer.write(batch)
        matches = merge.matches()
        files = finish_rewrite(pending, matches, change.command, writer)
    check = partial(merge.check_new_rows, read, merge.pruning.holds_match)
    pending.add(RowSnapshot(RowsRead(read, matches, merge.pruning.either, check), files, settings))
    return MergeResult(merge.counts["update"], merge.counts["insert"], merge.counts["delete"])


class Merge:
    """One run of a change, on the files that `plan` gives for a filter.

    `key_filter` is as for `Pruning`.
    """

    def __init__(
        self,
        state: TableState,
        plan: Callable[[_native.Filter], _native.Plan],
        change: RowChange,
        source: KeptRows | None,
        finder: Finder | None,
        truncate: bool,
        key_filter: Expression | None = None,
    ) -> None:
        self._state, self._change, self._finder = state, change, finder
        schema = state.metadata.schema()
        given = [] if source is None else source.schema.names
        self._clauses = bind_clauses(change, schema, given)
        self._whens = {clause.when for clause in self._clauses}
        self.keys = [] if source is None else keys_of(change, schema.column_names, given)
        for sql in change.expressions():
            aliases = [change.target_name[-1], change.source_name[-1]]
            check_expression(sql, aliases, [*schema.column_names, *given])
        self._given = pa.schema([]) if source is None else source.schema
        visible = pa.schema(map(shown, schema.as_arrow()))
        self._source = None if source is None else SourceTable(source, schema.as_arrow(), truncate)
        self.pruning = Pruning(state, change, visible, self._source, self.keys, key_filter)
        self.plan = self.pruning.narrowed(plan(self.pruning.either))
        self._target = TargetTable(self.plan, visible)
        self._changed = _native.RowSet()
        """The addresses of the rows that are updated or deleted."""
        self._seen = _native.RowSet()
        """The addresses of the rows that match or change."""
        self._matched_source = _native.RowSet()
        self.counts = Counter[str]()

    def new_rows(self) -> Generator[pa.RecordBatch, None, None]:
        """Run the queries, and yield the updated and the inserted rows."""
        if self._source is not None and self._change.latest_by:
            self._source = self._source.without(self.superseded())
        yield from self.updated_rows()
        yield from self.inserted_rows()

    def updated_rows(self) -> Generator[pa.RecordBatch, None, None]:
        """Find the table's rows that match or change, and yield the new versions."""
        if self._whens & {"matched", "not matched"}:
            yield from self._run("matched", self._source)
        if "not matched by source" in self._whens:
            yield from self._run("not matched by source", self._source)

    def inserted_rows(self) -> Generator[pa.RecordBatch, None, None]:
        """Yield the new rows, for the source rows for which `updated_rows` has found no match."""
        if self._source is not None and "not matched" in self._whens:
            yield from self._run("not matched", self._source.without(self._matched_source))

    def unmatched_source(self) -> pa.BooleanArray:
        """Which source rows those are."""
        return self._matched_source.lacks(0, self._source.row_count if self._source else 0)

    def matches(self) -> _native.Matches:
        """The rows that decided the result. Call it after `updated_rows` has ended."""
        return self.plan.match_addresses(self._changed, self._seen)

    def check_new_rows(
        self, read: BranchRead, holds_match: Callable[[_native.Plan], bool], now: TableState
    ) -> None:
        """Raise a conflict if other writers have added rows that the change should have seen."""
        serializable = ISOLATION[self._change.command].of(read.state.metadata) == "serializable"
        # If another writer has inserted one of the keys, inserting it too would duplicate it. So
        # that is a conflict at any isolation level.
        if serializable or self.counts["insert"]:
            read.check_no_new_rows(now, self.pruning.matching, holds_match)
        if serializable:
            read.check_no_new_rows(now, self.pruning.unmatched)

    def superseded(self) -> _native.RowSet:
        """The numbers of the source rows that `latest_by` leaves out."""
        source = self._source
        assert source is not None
        wanted, names = self._change.latest_by, source.schema.names
        if not self.keys:
            raise InvalidArgumentError(
                "latest_by needs a key: pass `on`, or a predicate such as 't.id = s.id'"
            )
        if None in (places := match_names(names, wanted)):
            raise SchemaError(f"the source has no column {wanted[places.index(None)]!r}")
        query = superseded_query(self.keys, [names[at] for at in places if at is not None])
        numbers = _native.RowSet()
        results = result_chunks(self._state, query, {}, WithTables(None, [source]))
        with closing(results):
            for result in results:
                _add(numbers, result[0])
        return numbers

    def _run(self, when: When, source: SourceTable | None) -> Iterator[pa.RecordBatch]:
        state, change = self._state, self._change
        clauses = [clause for clause in self._clauses if clause.when == when]
        query = clause_query(change, when, clauses, self.keys)
        rows = NewRows(state, self.plan, query, self._given)
        finder = WithTables(self._finder, [self._target, *filter(None, [source])])
        # However many source rows match, the effect of such a clause is the same.
        may_repeat = [(c.action, c.condition) for c in clauses] == [("delete", None)]
        # DuckDB knows no sizes, and would build the join's hash table from the narrower side.
        keep_sides = change.command == "merge" and when != "not matched"
        options = {"keep_sides": keep_sides, "by_address": rows.reads_old_rows}
        results = result_chunks(state, query.sql, change.parameters, finder, **options)
        with closing(results):
            for result in results:
                if when == "not matched":
                    inserts = rows.having(result, "insert")
                    self.counts["insert"] += len(inserts)
                    yield from rows.inserted(inserts)
                    continue
                _add(self._seen, result[ADDRESS])
                if ROW_NUMBER in result.column_names and "not matched" in self._whens:
                    _add(self._matched_source, result[ROW_NUMBER])
                changes = rows.having(result.select([CLAUSE, ADDRESS]), "update", "delete")
                before = len(self._changed)
                repeated = _add(self._changed, changes[ADDRESS])
                if repeated is not None and not may_repeat:
                    self._refuse_repeat(repeated)
                updates = rows.having(result, "update")
                self.counts["update"] += len(updates)
                self.counts["delete"] += len(self._changed) - before - len(updates)
                yield from rows.updated(updates)

    def _refuse_repeat(self, address: int) -> NoReturn:
        schema, addresses = self._state.metadata.schema(), _native.RowSet()
        names = {key.target for key in self.keys}
        names = names or {schema.paths[key][0].name for key in schema.identifier_field_ids}
        places = [at for at, name in enumerate(schema.column_names) if name in names or not names]
        addresses.add(pa.array([address], pa.int64()))
        row = self.plan.read_at(addresses, places[:5]).read_all().to_batches()[0]
        key = ", ".join(f"{name} = {describe(row[name])}" for name in row.schema.names)
        hint = "; latest_by can choose one" if self._change.source is None else ""
        hint = "" if self._change.latest_by else hint
        raise InvalidArgumentError(f"more than one source row changes the row with {key}{hint}")


def _add(numbers: _native.RowSet, column: pa.ChunkedArray) -> int | None:
    """Add all the numbers, and return one that was in the set already, if there is any."""
    repeats = [numbers.add(chunk) for chunk in column.chunks]
    return next((number for number in repeats if number is not None), None)
