"""Reads the log of a Delta Lake table, through `deltalake`."""

from __future__ import annotations

import base64
import re
import struct
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from floeberg import _native
from floeberg.adopt.local_copy import LocalCopy, library_errors, local_copy, sizes_in
from floeberg.adopt.logged import LoggedSource
from floeberg.adopt.source import DeletionVector
from floeberg.adopt.source_columns import NO_ID
from floeberg.errors import InvalidArgumentError, NoSuchFileError, UnsupportedError
from floeberg.extras import require
from floeberg.load.table_folders import DELTA_LOG
from floeberg.spec.create import TableDefinition
from floeberg.spec.schema import Field, IcebergType, ListType, MapType, StructType
from floeberg.spec.schema.types import kind_of

_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}
_TYPES = {
    **dict.fromkeys(["byte", "short", "integer"], "int"),
    **{name: name for name in ("long", "float", "double", "boolean", "date")},
    **{name: name for name in ("string", "binary", "variant")},
    "timestamp": "timestamptz",
    "timestamp_ntz": "timestamp",
    "void": "string",
}
_MAPPING = "delta.columnMapping."
_LOG_FILE = re.compile(rf"{DELTA_LOG}/(\d{{20}})\.(checkpoint\..*)?(json|parquet)")
# Python decodes Z85 only from 3.13 on. It is Base85 with another alphabet.
_Z85_TO_BASE85 = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
)


class DeltaSource(LoggedSource):
    title = "Delta table"
    cleaner = "VACUUM"
    dictates_layout = True

    def define(
        self, partition_by: Sequence[str] | None, properties: Mapping[str, str]
    ) -> TableDefinition:
        if partition_by is not None:
            raise InvalidArgumentError(
                "a Delta table is partitioned as its log says; leave partition_by out"
            )
        return super().define(None, properties)


def read_delta(storage: _native.Storage, folder: str) -> DeltaSource:
    """Read the latest version of the Delta table in a folder."""
    deltalake = require("deltalake", "delta", "adopting a Delta table")
    with local_copy(storage, folder) as copy, library_errors("deltalake", folder, copy.root):
        _download_log(copy)
        table = deltalake.DeltaTable(str(copy.root))
        features = _checked_features(table.protocol(), folder)
        metadata, version = table.metadata(), table.version()
        columns = msgspec.json.decode(table.schema().to_json())["fields"]
        actions = pa.table(table.get_add_actions())
    mode = metadata.configuration.get(f"{_MAPPING}mode", "none").lower()
    mode = mode if "columnMapping" in features else "none"
    if mode not in ("none", "name", "id"):
        raise UnsupportedError(f"the Delta table at {folder} has the column mapping {mode!r}")
    reader = _SchemaReader(mode != "none")
    fields = reader.fields(columns)
    stored_names = {reader.names.get(each.field_id, each.name): each.name for each in fields}
    partition_by = [stored_names[name] for name in metadata.partition_columns]
    locations = [_location(folder, path) for path in actions["path"].to_pylist()]
    values = [_as_text(actions, name) for name in metadata.partition_columns]
    files = {location: rest for location, *rest in zip(locations, *values, strict=True)}
    if len(files) < len(locations):
        raise UnsupportedError(f"the log of the Delta table at {folder} lists a data file twice")
    return DeltaSource(
        storage,
        folder,
        f"{version} of {metadata.id} at {folder}",
        fields,
        partition_by,
        files,
        given=partition_by,
        names=reader.names,
        last_id=int(metadata.configuration.get(f"{_MAPPING}maxColumnId", 0)),
        matches_by_id=mode == "id",
        vectors=dict(_vectors(folder, locations, actions)),
        has_vectors="deletionVectors" in features,
    )


def _download_log(copy: LocalCopy) -> None:
    """Copy the last checkpoint with its sidecar files, and the commits from there on."""
    try:
        hint = copy.storage.read(f"{copy.folder}/{DELTA_LOG}/_last_checkpoint")
        first = int(msgspec.json.decode(hint)["version"])
    except (NoSuchFileError, ValueError, LookupError, TypeError):
        first = 0  # The protocol makes the hint optional, and does not trust it.
    listed = sizes_in(copy.storage, copy.folder, DELTA_LOG, recursive=False)
    found = [*filter(None, map(_LOG_FILE.fullmatch, listed))]
    if not any(int(name[1]) == first and name[2] for name in found):
        first = 0
    needed = [name for name in found if int(name[1]) >= first]
    copy.download(name[0] for name in needed)
    sidecars = (path for name in needed if name[2] for path in _sidecars(copy.root / name[0]))
    copy.download(
        {f"{DELTA_LOG}/_sidecars/{unquote(path).rpartition('/')[2]}" for path in sidecars}
    )


def _sidecars(checkpoint: Path) -> list[str]:
    """The paths of the files in which a checkpoint keeps its actions."""
    if checkpoint.suffix == ".json":
        actions = msgspec.json.Decoder().decode_lines(checkpoint.read_bytes())
    else:
        with pq.ParquetFile(checkpoint) as file:
            actions = file.read(["sidecar"]).drop_null().to_pylist()
    return [action["sidecar"]["path"] for action in actions if action.get("sidecar")]


def _checked_features(protocol: Any, folder: str) -> set[str]:
    """The features that readers must support. Raises if floeberg does not know one of them."""
    version = protocol.min_reader_version
    features = {"columnMapping"} if version == 2 else {*(protocol.reader_features or ())}
    unknown = sorted(features - _READER_FEATURES) + [f"reader version {version}"] * (version > 3)
    if unknown:
        raise UnsupportedError(
            f"the Delta table at {folder} needs a reader feature that floeberg lacks: "
            + ", ".join(unknown)
        )
    return features


class _SchemaReader:
    """Converts Delta's JSON schema to fields with their stored names."""

    def __init__(self, is_mapped: bool) -> None:
        self._is_mapped = is_mapped
        self.names: dict[int, str] = {}

    def fields(self, columns: Sequence[Mapping[str, Any]]) -> tuple[Field, ...]:
        return tuple(map(self._field, columns))

    def _field(self, column: Mapping[str, Any]) -> Field:
        notes, name, field_id = column.get("metadata") or {}, column["name"], NO_ID
        if self._is_mapped:
            field_id, name = int(notes[f"{_MAPPING}id"]), notes[f"{_MAPPING}physicalName"]
            self.names[field_id] = column["name"]
        kind = self._type(column["type"], name, notes.get(f"{_MAPPING}nested.ids") or {})
        comment = notes.get("comment")
        doc = comment if isinstance(comment, str) else None
        return Field(field_id, name, kind, not column["nullable"], doc)

    def _type(self, given: Any, path: str, part_ids: Mapping[str, int]) -> IcebergType:
        """`part_ids` has the ids of list elements, keys and values, if the table gives them any."""

        def part(name: str) -> tuple[int, IcebergType]:
            inner = f"{path}.{name}"
            return part_ids.get(inner, NO_ID), self._type(given[f"{name}Type"], inner, part_ids)

        match given:
            case {"type": "struct"}:
                return StructType(self.fields(given["fields"]))
            case {"type": "array"}:
                return ListType(*part("element"), not given["containsNull"])
            case {"type": "map"}:
                return MapType(*part("key"), *part("value"), not given["valueContainsNull"])
            case str() if kind_of(given) == "decimal":
                return re.sub(", *", ", ", given)
            case str() if given in _TYPES:
                return _TYPES[given]
        raise UnsupportedError(f"the Delta column {path!r} is {given}, which floeberg cannot adopt")


def _location(folder: str, path: str) -> str:
    """A path in the log is a URI, which is absolute in a shallow clone."""
    is_absolute = re.match(r"/|[A-Za-z][\w+.-]*:/", path)
    return unquote(path) if is_absolute else f"{folder}/{unquote(path)}"


def _as_text(actions: pa.Table, name: str) -> list[str | None]:
    """Each file's value for a partition column."""
    if not actions.num_rows:
        return []
    values = actions["partition"].combine_chunks().field(name)
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))
    texts: list[str | None] = values.cast(pa.string()).to_pylist()
    return texts


def _vectors(
    folder: str, locations: Sequence[str], actions: pa.Table
) -> Iterator[tuple[str, DeletionVector]]:
    """Find the deletion vector of each data file that has one.

    A stored vector has its length before it and its checksum after it, as Iceberg's has.
    """
    if "deletion_vector" not in actions.column_names:
        return
    for location, vector in zip(locations, actions["deletion_vector"].to_pylist(), strict=True):
        if vector is None:
            continue
        text, size, start = vector["pathOrInlineDv"], vector["sizeInBytes"], vector["offset"] or 1
        blob: tuple[str, int, int] | bytes
        match vector["storageType"]:
            case "i":
                bitmap = _from_z85(text)[:size]
                blob = struct.pack(f">I{size}sI", size, bitmap, zlib.crc32(bitmap))
            case "u":
                name = f"deletion_vector_{uuid.UUID(bytes=_from_z85(text[-20:]))}.bin"
                blob = "/".join(filter(None, [folder, text[:-20], name])), start, start + size + 8
            case "p":
                blob = _location(folder, text), start, start + size + 8
            case other:
                raise UnsupportedError(f"{location} has a deletion vector of the type {other!r}")
        yield location, (blob, vector["cardinality"])


def _from_z85(text: str) -> bytes:
    return base64.b85decode(text.translate(_Z85_TO_BASE85))
