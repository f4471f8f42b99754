"""Immutable table metadata, and the updates and requirements that change it."""

from floeberg.metadata.codec import decode_metadata, encode_metadata
from floeberg.metadata.layout import PartitionField, PartitionSpec, SortField, SortOrder
from floeberg.metadata.model import (
    MAIN,
    MetadataLogEntry,
    Snapshot,
    SnapshotLogEntry,
    SnapshotRef,
    TableMetadata,
)
from floeberg.metadata.state import TableState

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
    "TableState",
    "decode_metadata",
    "encode_metadata",
]
