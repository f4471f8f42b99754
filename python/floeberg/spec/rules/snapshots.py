"""What makes a snapshot, a branch, a tag or the record of a statistics file valid."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from floeberg.errors import InvalidArgumentError, UnsupportedError
from floeberg.spec import counters
from floeberg.spec.codec import NO_SNAPSHOT, check_limits
from floeberg.spec.metadata import MAIN, YEAR_10000_MS, Snapshot, SnapshotRef, TableMetadata
from floeberg.spec.rules.faults import Fault, refuse_new

_OPERATIONS = ("append", "replace", "overwrite", "delete")
_RETENTION_BITS = {"max_ref_age_ms": 63, "max_snapshot_age_ms": 63, "min_snapshots_to_keep": 31}

_Int = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)]
_Long = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_Size = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Blob(msgspec.Struct, rename="kebab"):
    type: str
    snapshot_id: _Long
    sequence_number: _Long
    fields: list[_Int]
    properties: dict[str, str] | None = None


class PartitionStatisticsFile(msgspec.Struct, rename="kebab"):
    """The keys that the record of a partition statistics file must have."""

    snapshot_id: _Long
    statistics_path: Annotated[str, msgspec.Meta(min_length=1)]
    file_size_in_bytes: _Size


class StatisticsFile(PartitionStatisticsFile):
    """The keys that the record of a Puffin statistics file must have."""

    file_footer_size_in_bytes: _Size
    blob_metadata: list[_Blob]


def check_snapshot(snapshot: Snapshot, format_version: int, has_parent: bool) -> None:
    """Refuse a snapshot that no table of this format version could hold.

    The id of a parent that the table already has is not checked: some writers use unsigned ids.
    """
    if snapshot.key_id is not None:
        raise UnsupportedError("floeberg does not support table encryption")
    if problem := _snapshot_problem(snapshot, format_version, has_parent):
        raise InvalidArgumentError(f"cannot add snapshot {snapshot.snapshot_id}: {problem}")


def check_plausible(snapshot: Snapshot, table: TableMetadata) -> None:
    """Refuse a time or a sequence number that is far too high, because neither can ever go back."""
    for name, number, limit, current in (
        ("timestamp-ms", snapshot.timestamp_ms, YEAR_10000_MS, counters.last_updated_ms),
        ("sequence-number", snapshot.sequence_number, 2**62, counters.last_sequence_number),
    ):
        if number >= limit > current(table):
            raise InvalidArgumentError(
                f"cannot add snapshot {snapshot.snapshot_id}: its {name}, {number}, is too high"
            )


def check_ref(name: str, ref: SnapshotRef, before: SnapshotRef | None) -> None:
    """Refuse a branch or tag that is invalid in a way in which the ref `before` it was not."""
    refuse_new(_ref_faults(name, ref), _ref_faults(name, before) if before else ())


def check_statistics(file: dict[str, Any], form: type[PartitionStatisticsFile]) -> None:
    """Refuse the record of a statistics file that other engines could not parse."""
    try:
        msgspec.convert(file, form)
    except msgspec.ValidationError as error:
        raise InvalidArgumentError(f"not a valid statistics file: {error}") from None
    # Keys that floeberg does not know are stored too, two levels down in the metadata file.
    check_limits(msgspec.json.encode([[file]]), "a statistics file")


def _snapshot_problem(snapshot: Snapshot, format_version: int, has_parent: bool) -> str | None:
    ids = snapshot.snapshot_id, 0 if has_parent else snapshot.parent_snapshot_id or 0
    if snapshot.snapshot_id == NO_SNAPSHOT or not all(-(2**63) <= n < 2**63 for n in ids):
        return "a snapshot id is a signed 64-bit integer other than -1"
    first_row_id, added_rows = snapshot.first_row_id or 0, snapshot.added_rows or 0
    for name, number in (
        ("timestamp-ms", snapshot.timestamp_ms),
        ("sequence-number", snapshot.sequence_number),
        ("first-row-id", first_row_id),
        ("added-rows", added_rows),
        ("last row id", first_row_id + added_rows),
    ):
        if not 0 <= number < 2**63:
            return f"its {name}, {number}, is out of range"
    if format_version == 1 and snapshot.sequence_number:
        return "format version 1 has no sequence numbers"
    if format_version >= 3 and snapshot.first_row_id is not None and snapshot.added_rows is None:
        return "it lacks added-rows"
    lists_manifests = format_version == 1 and snapshot.manifests is not None
    if snapshot.manifest_list == "" or (snapshot.manifest_list is None and not lists_manifests):
        return "it lacks a manifest list"
    operation = snapshot.summary.get("operation")
    if operation not in _OPERATIONS and (operation is not None or format_version > 1):
        return f"its operation must be one of {', '.join(_OPERATIONS)}, not {operation!r:.80}"
    return None


def _ref_faults(name: str, ref: SnapshotRef) -> Iterator[Fault]:
    if not name:
        yield Fault("name", InvalidArgumentError("a branch or tag needs a name"))
    if name == MAIN and ref.type != "branch":
        yield Fault("main", InvalidArgumentError("main must be a branch"))
    for limit, bits in _RETENTION_BITS.items():
        if (value := getattr(ref, limit)) is None:
            continue
        if not (type(value) is int and 0 < value < 2**bits):
            reason = f"{limit} must be a positive whole number, not {value!r}"
            yield Fault((limit, repr(value)), InvalidArgumentError(reason))
        if ref.type == "tag" and limit != "max_ref_age_ms":
            reason = f"{limit} applies to branches, and {name!r} is a tag"
            yield Fault((limit, "tag", repr(value)), InvalidArgumentError(reason))
