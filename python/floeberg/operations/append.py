"""Append: new files, whatever else has happened to the table."""

from dataclasses import replace
from hashlib import sha256

import pyarrow as pa

from floeberg._native import Files
from floeberg.commit import Backoff, NewSnapshot, PendingCommit, TableStore, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.commit.pending import reload
from floeberg.errors import CommitConflictError
from floeberg.ingest.target import pair_up
from floeberg.metadata.state import TableState
from floeberg.operations.writing import Input


def append(pending: PendingCommit, rows: Input, settings: WriteSettings) -> None:
    if not pending.has_key(settings.idempotency_key):
        branch_head(pending.state, settings.branch)
        append_files(pending, rows.write(pending, rows.open(pending)), settings)


def append_files(pending: PendingCommit, files: Files, settings: WriteSettings) -> None:
    """Stage files that are already written. A failure deletes them only if `pending` owns them."""
    pending.add(NewSnapshot(pending.state, settings, "append", files))


def append_written(pending: PendingCommit, files: Files, settings: WriteSettings) -> None:
    """The files stay the caller's. Unless there is a key, their names are one."""
    if len(files) and settings.idempotency_key is None:
        names = "\n".join(sorted(files.paths())).encode()
        settings = replace(settings, idempotency_key=f"files-{sha256(names).hexdigest()[:32]}")
    if not pending.has_key(settings.idempotency_key):
        branch_head(pending.state, settings.branch)
        append_files(pending, files, settings)


def commit_append(
    store: TableStore, state: TableState, rows: Input, settings: WriteSettings
) -> TableState:
    """Append in a commit of its own.

    Files name columns by id. So if another writer takes the ids that `evolve` gave to new columns,
    the rows are read back and written again.
    """
    backoff = Backoff(state.metadata)
    attempts = [PendingCommit(store, state)]
    try:
        while not (pending := attempts[-1]).has_key(settings.idempotency_key):
            branch_head(state, settings.branch)
            reader = rows.open(pending)
            evolved = pending.state is not state
            append_files(pending, rows.write(pending, reader), settings)
            if not evolved:
                return pending.commit(backoff)
            written = pending.state
            try:
                return pending.try_commit(backoff)
            except CommitConflictError as conflict:
                if backoff.exhausted:
                    raise
                backoff.wait(conflict)
            rows = Input(read_back(written, state, reader.schema), {}, evolve=True)
            state = reload(store, state)
            attempts.append(PendingCommit(store, state))
        return state
    finally:
        for pending in attempts:
            pending.abort()


def read_back(written: TableState, before: TableState, given: pa.Schema) -> pa.RecordBatchReader:
    """The columns in `given`, of the rows that an uncommitted append wrote on top of `before`."""
    new = written.metadata.snapshots[len(before.metadata.snapshots) :]
    reader = written.plan(new[-1] if new else None, added="data").read()
    places = pair_up(reader.schema.names, given.names)
    kept = pa.schema([reader.schema.field(at) for at in places if at is not None])
    return pa.RecordBatchReader.from_batches(kept, (batch.select(kept.names) for batch in reader))
