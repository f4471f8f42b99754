"""The highest ids and numbers that a table has handed out.

Table metadata stores a counter for each, but some writers leave it lower than the ids that the
metadata itself uses. Whatever assigns a new id takes it from here. The fields of `TableMetadata`
keep the stored values, because a requirement must assert what the catalog has stored.
"""

import re

from floeberg.spec.layout import FIRST_PARTITION_FIELD_ID, sources_of
from floeberg.spec.metadata import Snapshot, TableMetadata
from floeberg.spec.properties import NAME_MAPPING

FIRST_RESERVED_FIELD_ID = 2**31 - 200
"""Field ids from here on belong to the format's metadata columns."""


def last_column_id(metadata: TableMetadata) -> int:
    """The highest field id in use. Specs, sort orders and the name mapping outlive a column."""
    ids = [field_id for schema in metadata.schemas for field_id in schema.paths]
    ids += [n for spec in metadata.partition_specs for f in spec.fields for n in sources_of(f)]
    ids += [n for order in metadata.sort_orders for f in order.fields for n in sources_of(f)]
    mapping = metadata.properties.get(NAME_MAPPING, "")
    ids += map(int, re.findall(r'"field-id"\s*:\s*(\d{1,10})', mapping))
    return max([metadata.last_column_id, *(n for n in ids if n < FIRST_RESERVED_FIELD_ID)])


def last_partition_id(metadata: TableMetadata) -> int:
    ids = (field.field_id for spec in metadata.partition_specs for field in spec.fields)
    return max(metadata.last_partition_id, FIRST_PARTITION_FIELD_ID - 1, *ids)


def last_sequence_number(metadata: TableMetadata) -> int:
    return max([metadata.last_sequence_number, *(s.sequence_number for s in metadata.snapshots)])


def next_row_id(metadata: TableMetadata) -> int:
    ends = (_row_ids_end(s) for s in metadata.snapshots if s.first_row_id is not None)
    return max([metadata.next_row_id or 0, *ends])


def last_updated_ms(metadata: TableMetadata) -> int:
    times = [entry.timestamp_ms for entry in metadata.snapshot_log[-1:]]
    times += [entry.timestamp_ms for entry in metadata.metadata_log[-1:]]
    return max([metadata.last_updated_ms, *times])


def _row_ids_end(snapshot: Snapshot) -> int:
    """The id after a snapshot's last row. Early version 3 writers did not record `added-rows`."""
    rows = snapshot.added_rows
    if rows is None:
        text = snapshot.summary.get("added-records", "")
        rows = int(text) if text.isdecimal() else 0
    return (snapshot.first_row_id or 0) + rows
