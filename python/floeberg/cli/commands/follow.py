"""The part of the command `changes` that goes on printing new commits."""

import math
import sys
from collections.abc import Iterator, Mapping
from itertools import chain, repeat
from typing import Any

import pyarrow as pa

from floeberg import Table
from floeberg.cli.output import Output
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.scan.changes import Changes
from floeberg.scan.following import CONSUMER_TAG


def follow_changes(
    table: Table,
    start: int | None,
    everything: bool,
    branch: str,
    consumer: str | None,
    selection: Mapping[str, Any],
    out: Output,
) -> None:
    """Print a branch's changes until the process is interrupted.

    They start after the snapshot `start`. Without one, they start where the consumer stopped, or
    else with `everything` that the table has, or else with the next commit.
    """
    out.check_can_follow()
    if branch != "main" and (branch not in table.refs() or table.refs()[branch].type != "branch"):
        raise InvalidArgumentError(f"only a branch can be followed, and {branch!r} is not one")
    if start is None:
        held = table.snapshot_by_name(CONSUMER_TAG + consumer) if consumer else None
        first = held or (None if everything else table.snapshot_by_name(branch))
        start = first.snapshot_id if first else None
    polls = _polls(table, start, branch, {"consumer": consumer, **selection})
    readers = (changes.to_arrow_batch_reader() for changes in polls)
    head = next(readers)
    if out.is_table or out.is_self_describing:
        for reader in chain([head], readers):
            if (batch := next(reader, None)) is not None:
                out.rows(pa.RecordBatchReader.from_batches(reader.schema, chain([batch], reader)))
            sys.stdout.flush()
    else:
        batches = _same_columns(head.schema, chain([head], readers))
        out.rows(pa.RecordBatchReader.from_batches(head.schema, batches))


def _polls(
    table: Table, start: int | None, branch: str, arguments: Mapping[str, Any]
) -> Iterator[Changes]:
    """The changes so far, and then those of each new commit. Asking for more moves the consumer."""
    # Format version 1 has no checkpoints, and nor do the snapshots from before an upgrade.
    first = table.snapshot_by_id(start) if start is not None else table.snapshot_by_name(branch)
    resumes = table.format_version > 1 and (first is None or first.sequence_number > 0)
    checkpoint = first.sequence_number if first and start is not None else 0
    for wait in chain([0.0], repeat(math.inf)):
        if resumes:
            changes = table.changes(None, branch, checkpoint=checkpoint, wait=wait, **arguments)
        else:
            changes = table.changes(start, branch, wait=wait, **arguments)
        yield changes
        start, checkpoint = changes.snapshot_id, changes.checkpoint


def _same_columns(
    schema: pa.Schema, readers: Iterator[pa.RecordBatchReader]
) -> Iterator[pa.RecordBatch]:
    """CSV has one header, so it cannot go on once the columns have changed."""
    for reader in readers:
        if reader.schema != schema:
            raise SchemaError("the table's columns have changed; --format jsonl can follow that")
        yield from reader
        sys.stdout.flush()
