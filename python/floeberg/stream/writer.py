"""Checks the writes of a stream, and commits them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit, TableStore, WriteSettings, commit, reload
from floeberg.commit.checkpoints import Checkpoints, checkpoints_of, is_reached
from floeberg.commit.conflicts import branch_head
from floeberg.commit.retry import Turn
from floeberg.errors import CommitConflictError, SchemaError
from floeberg.operations.apply_changes import stage_changes, stored_checkpoints
from floeberg.operations.change_batch import ChangeBatch, ChangeForm
from floeberg.operations.update_schema import evolve_to_fit
from floeberg.operations.upsert import key_ids


@dataclass(frozen=True)
class Write:
    """The rows and the checkpoint of one call of `Stream.write`."""

    batch: ChangeBatch
    checkpoint: Checkpoints


class StreamWriter:
    """The part of a stream that knows the table. It has no thread of its own.

    Attributes:
        turn: Held for the whole of each commit. The stream's upkeep holds it for each attempt at a
            commit of its own, so neither is ever overtaken by the other.
    """

    def __init__(
        self,
        store: TableStore,
        known: TableState,
        on_version: Callable[[TableState], None],
        form: ChangeForm,
        settings: WriteSettings,
        index_bytes: int,
    ) -> None:
        store.check_writable(known)
        self.store, self.settings, self.state = store, settings, reload(store, known)
        branch_head(self.state, settings.branch)
        if form.key is not None:
            key_ids(self.state.metadata.schema(), form.key, None, "key")
        self.turn, self.is_keyed = Turn(), form.key is not None
        self.index = _native.KeyIndex(index_bytes) if self.is_keyed and index_bytes else None
        self._on_version, self._form = on_version, form
        self._expected = self.state
        """The table with the columns that the writes so far add."""
        # The caller resumes its sources from the version that it knows.
        metadata = known.metadata
        self._committed = checkpoints_of(metadata, metadata.snapshot_by_name(settings.branch))
        self._accepted = dict(self._committed)

    def prepare(self, df: object, checkpoint: Checkpoints) -> Write:
        """Read and convert the input, so that bad rows are refused before they are buffered."""
        is_reached(checkpoint, self._accepted)
        table = self._expected
        batch = ChangeBatch.read(df, table.metadata.schema(), self._form, table.input_storage)
        try:
            batch = self._fitted(batch, self._expected)
        except SchemaError:  # Another writer may have changed the columns to suit these rows.
            batch = self._fitted(batch, self._latest())
        self._accepted = _advanced(self._accepted, checkpoint)
        return Write(batch.copied(), checkpoint)

    def commit(self, writes: Sequence[Write]) -> bool:
        """Commit the writes as one snapshot. Returns False if they came to nothing."""
        with self.turn:
            base = reload(self.store, self.state)
            pending = PendingCommit(self.store, base, check=False)
            reached, self.state = commit(pending, lambda p: self._stage(p, writes), redo=True)
        self._committed |= reached
        self._on_version(self.state)
        return self.state.metadata_location != base.metadata_location

    def _fitted(self, batch: ChangeBatch, table: TableState) -> ChangeBatch:
        if self._form.evolve and len(batch):
            table = self._evolved(table, batch.rows.schema)
        batch = batch.fitted(table.metadata.schema(), self._form)
        self._expected = table
        return batch

    def _latest(self) -> TableState:
        """The table's latest version, with the columns that the buffered writes will add."""
        committed, latest = self.state.metadata.schema(), reload(self.store, self.state)
        expected = self._expected.metadata.schema().as_arrow()
        added = [field for field in expected if field.name not in committed.column_names]
        return self._evolved(latest, pa.schema(added)) if self._form.evolve and added else latest

    def _evolved(self, table: TableState, columns: pa.Schema) -> TableState:
        trial = PendingCommit(self.store, table, check=False)
        evolve_to_fit(trial, columns)
        return trial.state

    def _stage(self, pending: PendingCommit, writes: Sequence[Write]) -> Checkpoints:
        """Stage the writes that the table lacks, and return its checkpoints afterwards."""
        checkpoints = [write.checkpoint for write in writes]
        stored = stored_checkpoints(pending, self.settings.branch, checkpoints)
        for source in {source for each in checkpoints for source in each} & {*self._committed}:
            if source not in stored or stored[source] < self._committed[source]:
                raise CommitConflictError(
                    f"table {pending.base.name!r} was rolled back, and lacks changes from "
                    f"{source!r} that it had; refresh it, and resume from its checkpoints()"
                )
        reached, batches = stored, []
        for write in writes:
            if not is_reached(write.checkpoint, reached):
                reached = _advanced(reached, write.checkpoint)
                batches.append(write.batch)
        if batches:
            moved = {source: at for source, at in reached.items() if stored.get(source) != at}
            settings = replace(self.settings, checkpoint=moved)
            stage_changes(pending, batches, self._form, settings, self.index)
        return reached


def _advanced(checkpoints: Checkpoints, more: Checkpoints) -> dict[str, int]:
    return {
        **checkpoints,
        **{name: max(at, checkpoints.get(name, at)) for name, at in more.items()},
    }
