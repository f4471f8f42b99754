"""Converts table metadata to and from JSON, for format versions 1 to 3."""

import io
import re
import zlib
from itertools import dropwhile
from typing import Any

import msgspec
from msgspec.structs import replace

from floeberg.errors import CorruptFileError, UnsupportedError
from floeberg.spec.layout import FIRST_PARTITION_FIELD_ID
from floeberg.spec.metadata import MAIN, MAX_FORMAT_VERSION, SnapshotRef, TableMetadata
from floeberg.spec.unknown import remove_unknown, restore_unknown

MAX_BYTES = 256 * 2**20
MAX_NESTING = 120
NO_SNAPSHOT = -1
"""What some writers store in place of a missing snapshot id."""
UNREADABLE = (msgspec.DecodeError, UnicodeError, OSError, EOFError, zlib.error)
"""What inflating and decoding a damaged file can raise."""

_DECODER = msgspec.json.Decoder(TableMetadata)
_BRACKETS = bytes.maketrans(b"[{]}", b"(())")
_ALL_BUT_BRACKETS_AND_QUOTES = bytes(byte for byte in range(256) if byte not in b'[{]}"')


def decode_metadata(data: bytes, source: str) -> TableMetadata:
    """Read metadata JSON, plain or gzipped. `source` names it in errors."""
    try:
        data = plain_json(data, source)
        try:
            metadata = _DECODER.decode(data)
        except msgspec.DecodeError:
            metadata = _decode_any_form(data.removeprefix(b"\xef\xbb\xbf"), source)
    except UNREADABLE as error:
        raise CorruptFileError(
            f"{source} is not valid table metadata: {error}", file=source
        ) from None
    except RecursionError:
        raise _too_deep(source) from None
    _check_version(metadata.format_version, source)
    if metadata.encryption_keys or "encryption.key-id" in metadata.properties:
        raise UnsupportedError(f"{source}: the table is encrypted, which floeberg does not support")
    metadata = _with_main_branch(_without_absent_ids(metadata))
    if fault := _broken_reference(metadata):
        raise CorruptFileError(f"{source} is not valid table metadata: {fault}", file=source)
    return metadata


def encode_metadata(metadata: TableMetadata) -> bytes:
    """The JSON of a metadata file, in the form of the table's format version."""
    version = metadata.format_version
    document = _layout(metadata)
    if metadata.table_uuid is not None:
        document["table-uuid"] = metadata.table_uuid
    if version == 1:
        document["schema"] = metadata.schema()
        document["partition-spec"] = metadata.spec().fields
    else:
        document["last-sequence-number"] = metadata.last_sequence_number
    if version >= 3:
        document["next-row-id"] = metadata.next_row_id or 0
    current = metadata.current_snapshot_id
    document |= {
        "last-updated-ms": metadata.last_updated_ms,
        "last-column-id": metadata.last_column_id,
        "last-partition-id": metadata.last_partition_id,
        # Older readers of versions 1 and 2 expect -1, not null, when there is no snapshot.
        "current-snapshot-id": NO_SNAPSHOT if current is None and version < 3 else current,
        "refs": metadata.refs,
        "snapshots": metadata.snapshots,
        "snapshot-log": metadata.snapshot_log,
        "metadata-log": metadata.metadata_log,
        "statistics": metadata.statistics,
        "partition-statistics": metadata.partition_statistics,
    }
    if metadata._unknown_keys:
        document = msgspec.to_builtins(document)
        restore_unknown(document, metadata._unknown_keys)
    return msgspec.json.encode(document)


def encode_layout(metadata: TableMetadata) -> bytes:
    """The JSON of the part of the metadata that the core needs to read and write files."""
    return msgspec.json.encode(_layout(metadata) | {"table-uuid": metadata.table_uuid})


def _layout(metadata: TableMetadata) -> dict[str, Any]:
    return {
        "format-version": metadata.format_version,
        "location": metadata.location,
        "current-schema-id": metadata.current_schema_id,
        "schemas": metadata.schemas,
        "default-spec-id": metadata.default_spec_id,
        "partition-specs": metadata.partition_specs,
        "default-sort-order-id": metadata.default_sort_order_id,
        "sort-orders": metadata.sort_orders,
        "properties": metadata.properties,
    }


def plain_json(data: bytes, source: str) -> bytes:
    """Inflate a metadata file if it is gzipped, and check that it is safe to decode."""
    if data.startswith(b"\x1f\x8b"):
        import gzip

        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    check_limits(data, source)
    return data


def check_limits(data: bytes, source: str) -> None:
    """Refuse JSON that is too large, or nests too deep, to be decoded safely."""
    if len(data) > MAX_BYTES:
        raise UnsupportedError(f"{source}: table metadata is limited to {MAX_BYTES >> 20} MiB")
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = data.translate(_BRACKETS, _ALL_BUT_BRACKETS_AND_QUOTES)
    if brackets.count(b"(") <= MAX_NESTING:
        return
    brackets = re.sub(rb'"[^"]*"', b"", brackets.replace(b'""', b""))
    # Each pass removes the innermost pairs. The decoder reports unbalanced brackets.
    for _ in range(MAX_NESTING):
        if b"()" not in brackets:
            return
        brackets = brackets.replace(b"()", b"")
    if b"()" in brackets:
        raise _too_deep(source)


def _too_deep(source: str) -> UnsupportedError:
    return UnsupportedError(f"{source}: table metadata may nest at most {MAX_NESTING} levels deep")


def _check_version(version: object, source: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise CorruptFileError(
            f"{source} is not valid table metadata: it has no format-version", file=source
        )
    if version > MAX_FORMAT_VERSION:
        raise UnsupportedError(
            f"{source} has format version {version}; floeberg supports 1 to {MAX_FORMAT_VERSION}"
        )


def _decode_any_form(data: bytes, source: str) -> TableMetadata:
    """Decode more slowly, allowing version 1's older forms and keys that floeberg does not know."""
    document = msgspec.json.decode(data, type=dict[str, Any])
    _check_version(document.get("format-version"), source)
    document = {key: value for key, value in document.items() if value is not None}
    try:
        _fill_in_version_1(document)
    except (KeyError, TypeError, AttributeError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else "a value is misshapen"
        raise msgspec.ValidationError(fault) from None
    unknown = remove_unknown(document, TableMetadata)
    return replace(msgspec.convert(document, TableMetadata), _unknown_keys=unknown)


def _fill_in_version_1(document: dict[str, Any]) -> None:
    """Add what version 1 lets writers leave out, and mend other writers' known deviations."""
    if "schemas" not in document:
        document["schemas"] = [document["schema"]]
    if "current-schema-id" not in document:
        document["current-schema-id"] = document["schema"].get("schema-id", 0)
    if "partition-specs" not in document:
        document["partition-specs"] = [{"spec-id": 0, "fields": document["partition-spec"]}]
        document["default-spec-id"] = 0
    if document["format-version"] == 1:
        document.setdefault("default-spec-id", 0)
    document.pop("schema", None)
    document.pop("partition-spec", None)
    highest = FIRST_PARTITION_FIELD_ID - 1
    for spec in document["partition-specs"]:
        for field_id, field in enumerate(spec["fields"], FIRST_PARTITION_FIELD_ID):
            highest = max(highest, field.setdefault("field-id", field_id))
    document.setdefault("last-partition-id", highest)
    document["sort-orders"] = document.get("sort-orders") or [{"order-id": 0, "fields": []}]
    document.setdefault("default-sort-order-id", 0)
    for order in document["sort-orders"]:
        for field in order["fields"]:
            field["direction"] = field["direction"].lower()
            field["null-order"] = field["null-order"].lower()
    # Some writers leave numbers and booleans unquoted in these maps of strings.
    summaries = [snapshot.get("summary") for snapshot in document.get("snapshots", ())]
    for strings in filter(None, [document.get("properties"), *summaries]):
        for key, value in strings.items():
            if isinstance(value, int | float):
                strings[key] = msgspec.json.encode(value).decode()


def _without_absent_ids(metadata: TableMetadata) -> TableMetadata:
    """Remove the id -1, which some writers store for a missing current snapshot, parent or ref."""
    if metadata.current_snapshot_id == NO_SNAPSHOT:
        metadata = replace(metadata, current_snapshot_id=None)
    if any(snapshot.parent_snapshot_id == NO_SNAPSHOT for snapshot in metadata.snapshots):
        snapshots = tuple(
            replace(s, parent_snapshot_id=None) if s.parent_snapshot_id == NO_SNAPSHOT else s
            for s in metadata.snapshots
        )
        metadata = replace(metadata, snapshots=snapshots)
    refs = {name: ref for name, ref in metadata.refs.items() if ref.snapshot_id != NO_SNAPSHOT}
    log = tuple(dropwhile(lambda entry: entry.snapshot_id == NO_SNAPSHOT, metadata.snapshot_log))
    return replace(metadata, refs=refs, snapshot_log=log)


def _with_main_branch(metadata: TableMetadata) -> TableMetadata:
    current = metadata.current_snapshot_id
    if current is None:
        main = metadata.refs.get(MAIN)
        return replace(metadata, current_snapshot_id=main.snapshot_id if main else None)
    if MAIN not in metadata.refs:
        return replace(metadata, refs={**metadata.refs, MAIN: SnapshotRef(current, "branch")})
    return metadata


def _broken_reference(metadata: TableMetadata) -> str | None:
    if metadata.schema_by_id(metadata.current_schema_id) is None:
        return f"it lacks its current schema, {metadata.current_schema_id}"
    if metadata.default_spec_id not in metadata.specs():
        return f"it lacks its default partition spec, {metadata.default_spec_id}"
    if metadata.format_version >= 3 and metadata.next_row_id is None:
        return "it lacks next-row-id"
    for name, ref in metadata.refs.items():
        if name == MAIN and ref.snapshot_id != metadata.current_snapshot_id:
            return "its current snapshot is not the head of the branch main"
        snapshot = metadata.snapshot_by_id(ref.snapshot_id)
        if snapshot is None:
            return f"it lacks snapshot {ref.snapshot_id}, which {name!r} points to"
        if snapshot.manifest_list is None and snapshot.manifests is None:
            return f"snapshot {ref.snapshot_id} has no manifest list"
    return None
