"""The metastore's entries for tables, views and databases. The numbers are Thrift field ids."""

import time
from collections.abc import Mapping
from typing import TypeAlias

from floeberg.catalog.hive import wire
from floeberg.catalog.hive_types import ENTRY_TYPES, TYPE_PARAMETERS, hive_type
from floeberg.catalog.state import State
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.view import ViewMetadata

_Metadata: TypeAlias = TableMetadata | ViewMetadata

TABLE_NAME, TABLE_DATABASE, _OWNER, _CREATED, _DESCRIPTOR, TABLE_PARAMETERS = 1, 2, 3, 4, 7, 9
_PARTITION_KEYS, _TABLE_TYPE = 8, 12
_VIEW_TEXTS = (10, 11)
_COLUMNS, _LOCATION, _INPUT_FORMAT, _OUTPUT_FORMAT, _SERDE = 1, 2, 3, 4, 7
_DATABASE_FIELDS = {"comment": 2, "location": 3}
_DATABASE_PARAMETERS = 4

_LONGEST_PARAMETER = 4000
_LONGEST_COMMENT = 256
_ZONED_TIMESTAMP = "timestamp with local time zone"
_STATISTICS = {
    "numFiles": "total-data-files",
    "numRows": "total-records",
    "totalSize": "total-files-size",
}
# Iceberg Java sets these parameters for people to read. A commit removes the stale values.
_SNAPSHOT_PARAMETERS = (
    "current-snapshot-id",
    "current-snapshot-timestamp-ms",
    "current-snapshot-summary",
)
# While an entry has this parameter, Hive answers count, min and max from its own statistics.
_STATISTICS_ARE_EXACT = "COLUMN_STATS_ACCURATE"
_HIVE_NAMES = {"gc.enabled": "external.table.purge"}
"""The table properties that Hive knows by another name."""

# The input format, output format and SerDe of a table that Hive can query, and of any other.
_ICEBERG = "org.apache.iceberg.mr.hive.HiveIceberg"
_QUERYABLE = (f"{_ICEBERG}InputFormat", f"{_ICEBERG}OutputFormat", f"{_ICEBERG}SerDe")
_PLAIN = (
    "org.apache.hadoop.mapred.FileInputFormat",
    "org.apache.hadoop.mapred.FileOutputFormat",
    "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
)


def new_entry(table: State, owner: str) -> wire.Struct:
    descriptor = _with_classes(wire.Struct({_SERDE: wire.struct({3: wire.mapping({})})}), _PLAIN)
    # Without this, the metastore lists the table's folder and counts every file as data.
    parameters = {"DO_NOT_UPDATE_STATS": "true"} if table.kind == "table" else {}
    blank = {
        TABLE_NAME: wire.text(table.identifier[-1].lower()),
        TABLE_DATABASE: wire.text(table.identifier[0].lower()),
        _OWNER: wire.text(table.metadata.properties.get("owner") or owner),
        _CREATED: wire.int32(int(time.time())),
        _DESCRIPTOR: wire.struct(descriptor),
        _PARTITION_KEYS: wire.structs([]),
        TABLE_PARAMETERS: wire.mapping(parameters),
        _TABLE_TYPE: wire.text(ENTRY_TYPES[table.kind]),
    }
    return with_columns(pointing_to(wire.Struct(blank), table, None), table.metadata)


def pointing_to(entry: wire.Struct, new: State, base: State | None) -> wire.Struct:
    """Give `entry` the new pointer and properties. Parameters that others have set stay."""
    metadata, before = new.metadata, entry.mapping(TABLE_PARAMETERS)
    stale = _stale_parameters(base.metadata if base else None, metadata)
    parameters = {key: value for key, value in before.items() if key not in stale}
    for key, value in metadata.properties.items():
        if len(key) <= _LONGEST_COMMENT and len(value) <= _LONGEST_PARAMETER:
            parameters[key] = value
    parameters.pop(_STATISTICS_ARE_EXACT, None)
    descriptor = entry.struct(_DESCRIPTOR).updated({_LOCATION: wire.text(metadata.location)})
    if isinstance(metadata, TableMetadata):
        parameters |= _table_parameters(metadata)
        # A table that never had the property keeps the classes that its creator chose.
        if _hive_engine(metadata) == "true":
            parameters["storage_handler"] = f"{_ICEBERG}StorageHandler"
            descriptor = _with_classes(descriptor, _QUERYABLE)
        elif _hive_engine(metadata) or (base and _hive_engine(base.metadata)):
            parameters.pop("storage_handler", None)
            descriptor = _with_classes(descriptor, _PLAIN)
    else:
        parameters["uuid"] = metadata.view_uuid
        if queries := metadata.current_version().queries():
            text = wire.text(queries.get("hive") or next(iter(queries.values())))
            entry = entry.updated(dict.fromkeys(_VIEW_TEXTS, text))
    if "metadata_location" in before:
        parameters["previous_metadata_location"] = before["metadata_location"]
    parameters |= {
        "table_type": TYPE_PARAMETERS[new.kind],
        "metadata_location": str(new.metadata_location),
    }
    return entry.updated(
        {TABLE_PARAMETERS: wire.mapping(parameters), _DESCRIPTOR: wire.struct(descriptor)}
    )


def _hive_engine(metadata: _Metadata) -> str:
    return metadata.properties.get("engine.hive.enabled", "").lower()


def _with_classes(descriptor: wire.Struct, classes: tuple[str, str, str]) -> wire.Struct:
    reader, writer, serde = map(wire.text, classes)
    serde = wire.struct(descriptor.struct(_SERDE).updated({2: serde}))
    return descriptor.updated({_INPUT_FORMAT: reader, _OUTPUT_FORMAT: writer, _SERDE: serde})


def _stale_parameters(base: _Metadata | None, new: _Metadata) -> set[str]:
    stale = {*_SNAPSHOT_PARAMETERS, *_STATISTICS, *(base.properties if base else ())}
    stale |= {name for key, name in _HIVE_NAMES.items() if key in stale}
    if base and base.schema() != new.schema():
        stale.add("current-schema")
    if isinstance(base, TableMetadata) and isinstance(new, TableMetadata):
        if base.spec() != new.spec():
            stale.add("default-partition-spec")
        if base.sort_order() != new.sort_order():
            stale.add("default-sort-order")
    return stale


def _table_parameters(metadata: TableMetadata) -> dict[str, str]:
    parameters = {"EXTERNAL": "TRUE", "snapshot-count": str(len(metadata.snapshots))}
    properties = metadata.properties
    parameters |= {name: properties[key] for key, name in _HIVE_NAMES.items() if key in properties}
    if snapshot := metadata.current_snapshot():
        summary = snapshot.summary
        parameters |= {name: summary[key] for name, key in _STATISTICS.items() if key in summary}
        parameters["current-snapshot-id"] = str(snapshot.snapshot_id)
        parameters["current-snapshot-timestamp-ms"] = str(snapshot.timestamp_ms)
    if metadata.table_uuid:
        parameters["uuid"] = metadata.table_uuid
    return parameters


def with_columns(entry: wire.Struct, metadata: _Metadata) -> wire.Struct:
    descriptor = entry.struct(_DESCRIPTOR)
    # Only Hive 3 and later have a timestamp with a zone. Keep that type, but never introduce it.
    zoned = {
        c.text(1): c.text(2) for c in descriptor.structs(_COLUMNS) if _ZONED_TIMESTAMP in c.text(2)
    }
    columns = []
    for field in metadata.schema().fields:
        spelled, known = hive_type(field.field_type), zoned.get(field.name.lower(), "")
        spelled = known if known.replace(_ZONED_TIMESTAMP, "timestamp") == spelled else spelled
        column = {1: wire.text(field.name), 2: wire.text(spelled)}
        if field.doc:
            column[3] = wire.text(field.doc[:_LONGEST_COMMENT])
        columns.append(column)
    descriptor[_COLUMNS] = wire.structs(columns)
    return entry.updated({_DESCRIPTOR: wire.struct(descriptor)})


def with_another_partition_key(entry: wire.Struct) -> wire.Struct:
    """A change to a table's entry that every metastore refuses."""
    key = {1: wire.text("floeberg_probe"), 2: wire.text("string")}
    return entry.updated({_PARTITION_KEYS: wire.structs([*entry.structs(_PARTITION_KEYS), key])})


def database_properties(entry: wire.Struct) -> dict[str, str]:
    fields = {key: entry.text(id_) for key, id_ in _DATABASE_FIELDS.items() if entry.text(id_)}
    return entry.mapping(_DATABASE_PARAMETERS) | fields


def with_properties(database: wire.Struct, properties: Mapping[str, str]) -> wire.Struct:
    changed = wire.Struct({k: v for k, v in database.items() if k != _DATABASE_FIELDS["comment"]})
    for key in _DATABASE_FIELDS.keys() & properties.keys():
        changed[_DATABASE_FIELDS[key]] = wire.text(properties[key])
    parameters = {key: value for key, value in properties.items() if key not in _DATABASE_FIELDS}
    return changed.updated({_DATABASE_PARAMETERS: wire.mapping(parameters)})
