"""A merge whose source is a Ray dataset. Each task has a DuckDB of its own."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import pyarrow as pa

from floeberg import load
from floeberg._native import Filter, Plan
from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.convert.cast import Caster
from floeberg.convert.target import new_target
from floeberg.filters import TRUE, Expression
from floeberg.operations.data_files import new_files
from floeberg.operations.merge.change import MergeResult, RowChange
from floeberg.operations.merge.clauses import incoming_columns
from floeberg.operations.merge.run import Merge
from floeberg.operations.merge.source import KeptRows, in_plain_types
from floeberg.operations.on_ray.groups import GroupChange
from floeberg.operations.on_ray.job import job_of
from floeberg.operations.on_ray.keyed import KeyColumn, KeyedChange, Source
from floeberg.operations.on_ray.write import batches_of
from floeberg.operations.rewrite import LINEAGE, finish_rewrite, has_lineage
from floeberg.operations.row_snapshot import RowSnapshot, RowsRead
from floeberg.operations.update_schema import evolve_to_fit
from floeberg.operations.writing import Input


def merge(
    pending: PendingCommit, rows: Input, change: RowChange, settings: WriteSettings
) -> MergeResult:
    """Stage the merge."""
    if rows.columns is None:  # The dataset is empty, and the other clauses may name its columns.
        clauses = [clause for clause in change.clauses if clause.when == "not matched by source"]
        if not clauses:
            return MergeResult()
        change = replace(change, clauses=clauses, latest_by=())
    columns = in_plain_types(rows.open(pending)).schema
    if change.evolve:
        evolve_to_fit(pending, incoming_columns(change, columns))
    read = BranchRead(pending, settings.branch)
    whens = {clause.when for clause in change.clauses}
    with job_of(pending) as job:
        inserts, by_source = "not matched" in whens, "not matched by source" in whens
        tasks = _Merge(job, columns, rows.options, (), inserts, by_source, change)
        tasks = replace(tasks, keys=tasks.checked_keys())
        source = Source(tasks, rows.df)
        with tasks.merge_of((), read.plan, source.filter) as whole:
            changes, inserted = source.apply(whole.plan)
    whole.counts["insert"] = inserted.record_count

    def holds_match(plan: Plan) -> bool:
        return plan.count(1) > 0 and source.may_match(plan)

    check = partial(whole.check_new_rows, read, holds_match)
    found = RowsRead(read, changes, whole.pruning.either, check)
    pending.add(RowSnapshot(found, changes.rewrite(), settings, inserted))
    return MergeResult(changes.counts["update"], inserted.record_count, changes.counts["delete"])


@dataclass(frozen=True)
class _Merge(KeyedChange):
    statement: RowChange

    @contextmanager
    def merge_of(
        self,
        rows: Iterable[pa.Table],
        plan: Callable[[Filter], Plan] | None = None,
        key_filter: Expression | None = TRUE,
    ) -> Iterator[Merge]:
        """The merge of some source rows, by default into an empty table."""
        state, truncate = self.job.state, bool(self.options.get("truncate_nanoseconds"))
        plan = plan or partial(state.files.plan, None)
        reader = pa.RecordBatchReader.from_batches(self.columns, batches_of(rows))
        with closing(KeptRows(reader)) as source:
            yield Merge(state, plan, self.statement, source, None, truncate, key_filter)

    def checked_keys(self) -> list[KeyColumn]:
        """Run the statement on no rows, so that a mistake in it shows at once. Returns its key."""
        with self.merge_of(()) as merge:
            for _ in merge.new_rows():
                pass
        find = partial(self.job.state.metadata.schema().find_path, case_sensitive=True)
        if exact := merge.pruning.exact_keys:
            return [KeyColumn([key.source], find((key.target,)), key.nulls_match) for key in exact]
        grouping = merge.keys if self.statement.latest_by else []
        return [KeyColumn([key.source], None, key.nulls_match) for key in grouping]

    def read(self, block: pa.Table) -> pa.Table:
        """The rows keep the dataset's types, since the SQL could tell them from the table's."""
        opened = load.open_input(block, schema=self.job.state.metadata.schema(), **self.options)
        caster = Caster([*map(new_target, self.columns)])
        batches = chain.from_iterable(map(caster.cast, in_plain_types(opened)))
        return pa.Table.from_batches(batches, self.columns)

    def settle(self, rows: pa.Table) -> pa.Table:
        if not self.statement.latest_by:
            return rows
        with self.merge_of([rows]) as merge:
            return rows.filter(merge.superseded().lacks(0, len(rows)))

    def change(self, group: bytes, rows: Iterable[pa.Table]) -> tuple[GroupChange, pa.BooleanArray]:
        state = self.job.state
        with (
            self.merge_of(rows, partial(state.files.restore, group), None) as merge,
            new_files(state, lineage=has_lineage(state)) as writer,
        ):
            with closing(merge.updated_rows()) as batches:
                for batch in batches:
                    writer.write(batch)
            matches = merge.matches()
            files = finish_rewrite(self.job, matches, "merge", writer)
        return GroupChange(matches, files, **merge.counts), merge.unmatched_source()

    def inserted(self, rows: pa.Table) -> Iterator[pa.RecordBatch]:
        lineage = [*LINEAGE] if has_lineage(self.job.state) else []
        with self.merge_of([rows]) as merge, closing(merge.inserted_rows()) as batches:
            yield from (batch.drop_columns(lineage) for batch in batches)
