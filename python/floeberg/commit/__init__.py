"""The one path by which tables change: stage in a `PendingCommit`, revalidate, commit, retry."""

from floeberg.commit.change import Change, MetadataChange
from floeberg.commit.conflicts import BranchRead
from floeberg.commit.pending import PendingCommit
from floeberg.commit.retry import Backoff
from floeberg.commit.snapshot import NewSnapshot, WriteSettings
from floeberg.commit.store import TableStore

__all__ = [
    "Backoff",
    "BranchRead",
    "Change",
    "MetadataChange",
    "NewSnapshot",
    "PendingCommit",
    "TableStore",
    "WriteSettings",
]
