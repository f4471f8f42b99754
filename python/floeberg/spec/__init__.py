"""Table metadata as the Iceberg spec defines it, and the pure functions that change it.

Nothing in this package does I/O.

- `schema`, `layout` and `metadata` hold the immutable model. `codec` and `unknown` convert it to
  and from JSON, and `counters` finds the next free id of each kind.
- `updates` and `requirements` are the messages that make up a commit. `apply` and `history` apply
  the updates, and refuse those that break one of the `rules`.
- `create` defines a new table, with help from `transforms` and `borrowed` for its partitioning and
  sort order. `properties` reads and checks table properties, and `ignored` finds those that have
  no effect. `clustering` interprets the property that says how rows are clustered.
- `view` is the same for views: their model, its JSON, and their updates.
"""

from floeberg.spec.codec import decode_metadata, encode_metadata
from floeberg.spec.layout import PartitionField, PartitionSpec, SortField, SortOrder
from floeberg.spec.metadata import (
    MAIN,
    MetadataLogEntry,
    Snapshot,
    SnapshotLogEntry,
    SnapshotRef,
    TableMetadata,
)

__all__ = [
    "MAIN",
    "MetadataLogEntry",
    "PartitionField",
    "PartitionSpec",
    "Snapshot",
    "SnapshotLogEntry",
    "SnapshotRef",
    "SortField",
    "SortOrder",
    "TableMetadata",
    "decode_metadata",
    "encode_metadata",
]
