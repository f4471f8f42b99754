"""The one path by which tables change: stage in a `Draft`, revalidate, commit, retry."""

from floeberg.commit.change import Change, MetadataChange
from floeberg.commit.conflicts import BranchRead
from floeberg.commit.draft import Draft
from floeberg.commit.retry import Backoff
from floeberg.commit.snapshot import NewSnapshot, WriteSettings
from floeberg.commit.store import TableStore

__all__ = [
    "Backoff",
    "BranchRead",
    "Change",
    "Draft",
    "MetadataChange",
    "NewSnapshot",
    "TableStore",
    "WriteSettings",
]
