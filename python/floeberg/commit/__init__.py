"""The one path by which tables change.

Changes are staged in a `PendingCommit`. `commit` then repeats three steps until the outcome is
known: prepare a request, send it, and find out what became of it. A last step cleans up.
"""

from floeberg.catalog.request import CommitRequest
from floeberg.catalog.store import TableStore, reload
from floeberg.commit.change import Change, MetadataChange
from floeberg.commit.conflicts import BranchRead
from floeberg.commit.loop import commit
from floeberg.commit.pending import PendingCommit
from floeberg.commit.settings import WriteSettings
from floeberg.commit.snapshot import NewSnapshot

__all__ = [
    "BranchRead",
    "Change",
    "CommitRequest",
    "MetadataChange",
    "NewSnapshot",
    "PendingCommit",
    "TableStore",
    "WriteSettings",
    "commit",
    "reload",
]
