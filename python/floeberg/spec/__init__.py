"""Immutable table metadata, and the updates and requirements that change it."""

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
