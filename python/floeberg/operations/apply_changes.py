"""Applies batches of inserts, updates and deletes by key, each at most once."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from floeberg import _native, convert
from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.commit.checkpoints import CheckpointGuard, Checkpoints, is_reached
from floeberg.commit.conflicts import branch_head
from floeberg.errors import SchemaError
from floeberg.operations.append import Append, append_files
from floeberg.operations.change_batch import ChangeBatch, ChangeForm, joined
from floeberg.operations.merge.change import MergeResult
from floeberg.operations.rewrite import has_lineage, rewrite, with_null_lineage
from floeberg.operations.row_snapshot import RowSnapshot, RowsRead
from floeberg.operations.update_schema import evolve_to_fit
from floeberg.operations.upsert import key_ids
from floeberg.operations.writing import Input
from floeberg.spec.schema import Schema


class ApplyChanges:
    """One call of `apply_changes`. It keeps the input, to be staged again after a conflict."""

    def __init__(self, df: object, form: ChangeForm, settings: WriteSettings) -> None:
        self._input, self._form, self._settings = df, form, settings

    def stage(self, pending: PendingCommit) -> MergeResult:
        if pending.skips(self._settings):
            return MergeResult()
        checkpoint = self._settings.checkpoint
        if is_reached(checkpoint, stored_checkpoints(pending, self._settings.branch, [checkpoint])):
            return MergeResult()
        self._input = batch = ChangeBatch.read(
            self._input, pending.state.metadata.schema(), self._form, pending.base.input_storage
        )
        return stage_changes(pending, [batch], self._form, self._settings)


def stored_checkpoints(
    pending: PendingCommit, branch: str, checkpoints: Sequence[Checkpoints]
) -> dict[str, int]:
    """The branch's checkpoints for the same sources. The commit conflicts if they change."""
    branch_head(pending.state, branch)
    if not (sources := {source for checkpoint in checkpoints for source in checkpoint}):
        return {}
    guard = CheckpointGuard(pending.state, branch, sources)
    pending.add(guard)
    return dict(guard.stored)


def stage_changes(
    pending: PendingCommit,
    batches: Sequence[ChangeBatch],
    form: ChangeForm,
    settings: WriteSettings,
    index: _native.KeyIndex | None = None,
) -> MergeResult:
    """Stage the batches as one snapshot. Their keys are looked up in `index`, if it is given."""
    batches = [batch for batch in batches if len(batch)]
    if not batches:
        append_files(pending, _native.Files(), settings)
        return MergeResult()
    if form.evolve:
        for columns in dict.fromkeys(batch.rows.schema for batch in batches):
            evolve_to_fit(pending, columns)
    batch = joined(batches, pending.state.metadata.schema(), form)
    if form.key is None:
        Append(Input(batch.rows, {}), settings).stage(pending)
        return MergeResult(rows_inserted=len(batch))

    read = BranchRead(pending, settings.branch)
    schema, lineage = read.state.metadata.schema(), has_lineage(read.state)
    ids = key_ids(schema, form.key, batch.rows.column_names, "key")
    keys = read.state.files.upsert_rows(batch.rows, ids, [*batch.gaps.items()], keys_only=True)
    changes = _native.ChangeRows(read.state.files, keys, batch.deletes, *_order(batch, form))
    plan = read.plan(keys.filter)
    if index is not None and index.is_due_to_shrink(plan):
        index.retain(read.plan())
    removed, merged, new, counts = changes.effects(plan, read.plan(changes.newer_filter), index)
    files = rewrite(
        pending,
        removed,
        "changes",
        *([merged.rows(lineage=lineage)] if merged.row_count else []),
        *([_whole_rows(new, schema, lineage)] if new.num_rows else []),
    )
    pending.add(RowSnapshot(RowsRead.by_key(read, removed, keys), files, settings))
    return MergeResult(*counts)


def _order(batch: ChangeBatch, form: ChangeForm) -> tuple[pa.Array | None, int | None]:
    """The values that order the changes, and the field id of the table's column for them."""
    if form.order_by is None or batch.order is not None or batch.schema is None:
        return batch.order, None
    field = batch.schema.find_path(form.order_by, False)[0]
    return batch.rows[field.name].combine_chunks(), field.field_id


def _whole_rows(new: pa.RecordBatch, schema: Schema, lineage: bool) -> Iterator[pa.RecordBatch]:
    """The rows that replace nothing. A column that they lack takes its default, or null."""
    given = new.schema.names
    for field in schema.fields:
        if field.required and field.name in given and new[field.name].null_count:
            raise SchemaError(
                f"a change that adds a new key lacks the required column {field.name!r}",
                column=field.name,
            )
    for batch in convert.conform(pa.RecordBatchReader.from_batches(new.schema, [new]), schema):
        yield with_null_lineage(batch) if lineage else batch
