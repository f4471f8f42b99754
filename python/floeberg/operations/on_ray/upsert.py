"""An upsert whose rows are a Ray dataset."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from floeberg import _native, load
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.convert.omitted import OmittedValues
from floeberg.engines.provider import empty_table
from floeberg.errors import InvalidArgumentError
from floeberg.filters import to_steps
from floeberg.operations.on_ray.groups import GroupChange
from floeberg.operations.on_ray.job import job_of
from floeberg.operations.on_ray.keyed import KeyColumn, KeyedChange, Source, concatenated
from floeberg.operations.rewrite import has_lineage, rewrite
from floeberg.operations.row_snapshot import RowSnapshot, RowsRead
from floeberg.operations.writing import Input

_LACKS = "\0lacks "
"""This and a column's name is the name of a mask of the rows whose block lacked that column."""


def upsert(
    pending: PendingCommit,
    rows: Input,
    columns: pa.Schema,
    key_ids: Sequence[int],
    updates: bool,
    inserts: bool,
    settings: WriteSettings,
) -> tuple[int, int]:
    """Stage the upsert, and return the numbers of rows updated and inserted."""
    read = BranchRead(pending, settings.branch)
    paths = map(read.state.metadata.schema().find_path, key_ids)
    keys = [KeyColumn([field.name for field in path], path, True) for path in paths]
    with job_of(pending) as job:
        change = _Upsert(job, columns, rows.options, keys, inserts, False, key_ids, updates)
        source = Source(change, rows.df)
        bound = read.state.files.filter(to_steps(source.filter), case_sensitive=True)
        changes, inserted = source.apply(read.plan(bound))

    def check_new_rows(now: TableState) -> None:
        read.check_no_new_rows(now, bound, source.may_match)

    found = RowsRead(read, changes, bound, check_new_rows)
    pending.add(RowSnapshot(found, changes.rewrite(), settings, inserted))
    return changes.row_count if updates else 0, inserted.record_count


@dataclass(frozen=True)
class _Upsert(KeyedChange):
    key_ids: Sequence[int]
    updates: bool

    def read(self, block: pa.Table) -> pa.Table:
        omitted, schema = OmittedValues(), self.job.state.metadata.schema()
        frames = [empty_table(self.columns), block]  # The first frame names the columns.
        opened = load.open_input(frames, omitted, schema=schema, **self.options).read_all()
        masks = omitted.masks()
        rows = Input(block, self.options).conform_given(schema, opened, masks)
        for name, mask in masks.items():
            rows = rows.append_column(_LACKS + name, mask)
        return rows

    def settle(self, rows: pa.Table) -> pa.Table:
        try:
            self._hashed(rows)
        except InvalidArgumentError as error:  # The rows' numbers are those within the bucket.
            error.args = (re.sub(r"rows \d+ and \d+ both", "two rows", str(error), count=1),)
            raise
        return rows

    def change(self, group: bytes, rows: Iterable[pa.Table]) -> tuple[GroupChange, pa.BooleanArray]:
        state, given = self.job.state, concatenated(rows)
        source = self._hashed(given)
        matches = state.files.restore(group, source.filter).match_keys(source)
        if self.updates and len(matches.files):
            files = rewrite(self.job, matches, "merge", matches.rows(lineage=has_lineage(state)))
        else:
            files = rewrite(self.job, None, "merge")
        is_unmatched = pc.is_in(pa.arange(0, len(given)), matches.unmatched().cast(pa.int64()))
        return GroupChange(matches, files), is_unmatched

    def inserted(self, rows: pa.Table) -> Iterable[pa.RecordBatch]:
        given, schema = rows.drop_columns(_masks(rows)), self.job.state.metadata.schema()
        yield from Input(given, self.options).conform(schema, given.to_reader())

    def _hashed(self, rows: pa.Table) -> _native.UpsertRows:
        gaps = [
            (name.removeprefix(_LACKS), rows[name].combine_chunks().fill_null(False))
            for name in _masks(rows)
        ]
        return self.job.state.files.upsert_rows(rows.drop_columns(_masks(rows)), self.key_ids, gaps)


def _masks(rows: pa.Table) -> list[str]:
    return [name for name in rows.column_names if name.startswith(_LACKS)]
