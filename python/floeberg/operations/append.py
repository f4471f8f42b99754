"""Appends rows as new data files, which needs no knowledge of the table's existing rows."""

import pyarrow as pa

from floeberg._native import Files
from floeberg.catalog.state import TableState
from floeberg.commit import NewSnapshot, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.convert.names import match_names
from floeberg.filters import RowFilter
from floeberg.operations.rewrite import bind_filter
from floeberg.operations.writing import Input


class Append:
    """One append. It can be staged again after a conflict, although its input is read only once.

    Data files refer to columns by id. So if another writer takes the ids that `evolve` gave to new
    columns, or creates the table first, the rows are read back from the files and written again.
    A row that does not match `within` is refused.
    """

    def __init__(
        self, rows: Input, settings: WriteSettings, within: RowFilter | None = None
    ) -> None:
        self._rows, self._settings, self._within = rows, settings, within
        self._written: tuple[NewSnapshot, TableState, list[str]] | None = None

    def stage(self, pending: PendingCommit, opened: pa.RecordBatchReader | None = None) -> None:
        """Write the rows and stage them. `opened` is the input, if the caller has opened it."""
        if pending.skips(self._settings):
            return
        branch_head(pending.state, self._settings.branch)
        rows = self._rows
        if self._written:
            rows = Input(_read_back(*self._written), {}, rows.evolve)
        reader = rows.open(pending) if opened is None else opened
        state = pending.state
        bound = None if self._within is None else bind_filter(state, self._within, False)
        change = append_files(pending, rows.write(pending, reader, bound), self._settings)
        self._written = (change, state, reader.schema.names)


def append_files(pending: PendingCommit, files: Files, settings: WriteSettings) -> NewSnapshot:
    """Stage files that are already written. A failure deletes them only if `pending` owns them."""
    change = NewSnapshot(pending.state, settings, "append", files)
    pending.add(change)
    return change


def _read_back(change: NewSnapshot, state: TableState, given: list[str]) -> pa.RecordBatchReader:
    """The rows of an append that was not committed, with only the columns that it was given."""
    reader = change.plan_added(state).read()
    places = match_names(reader.schema.names, given)
    kept = pa.schema([reader.schema.field(at) for at in places if at is not None])
    return pa.RecordBatchReader.from_batches(kept, (batch.select(kept.names) for batch in reader))
