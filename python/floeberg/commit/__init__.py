"""The one path by which tables change.

An operation stages its changes (`change`, `snapshot`) in a `PendingCommit`. `commit` (`loop`) then
repeats three steps until the outcome is known, and waits between attempts as `retry` says:

1. Prepare a request on the latest version of the table (`pending`), checking for `conflicts`.
2. Send the request to the catalog (`outcome`).
3. After an error, find out whether the request was applied (`outcome`, `evidence`).

A write is skipped if its `idempotency` key or its `checkpoints` show that it was committed before.
One checkpoint is the record of `loaded_files`. If a catalog hides earlier snapshots, a `journal`
takes their place. Last, `cleanup` deletes the files that no request needs.

Every write takes `settings`, adds some of the `summary_keys` to its snapshot, and returns a
`result`. `fit` checks that its files suit a later schema, and `grouping` finds the snapshots that
were committed together.

A `PendingTransaction` (`transaction`) holds a `PendingCommit` for each of several tables. They go
through the same loop, in which each `attempt` then has one request for each table. `views` commits
changes to views, which have no files to track.
"""

from floeberg.catalog.request import CommitRequest
from floeberg.catalog.store import TableStore, reload
from floeberg.commit.change import Change, MetadataChange
from floeberg.commit.conflicts import BranchRead
from floeberg.commit.loop import commit
from floeberg.commit.pending import PendingCommit
from floeberg.commit.settings import WriteSettings
from floeberg.commit.snapshot import NewSnapshot
from floeberg.commit.transaction import PendingTransaction

__all__ = [
    "BranchRead",
    "Change",
    "CommitRequest",
    "MetadataChange",
    "NewSnapshot",
    "PendingCommit",
    "PendingTransaction",
    "TableStore",
    "WriteSettings",
    "commit",
    "reload",
]
