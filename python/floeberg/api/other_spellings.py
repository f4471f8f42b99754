"""What to write in place of the attributes of PyIceberg's tables and scans that floeberg lacks."""

_INSTEAD = {
    "to_bodo": "bodo.pandas.read_iceberg_table(table.to_pyiceberg())",
    "io": "table.to_pyiceberg().io",
    "location_provider": "table.to_pyiceberg().location_provider()",
    "last_sequence_number": "table.metadata.last_sequence_number",
    "last_partition_id": "table.metadata.last_partition_id",
    "update_snapshot": "add_files, or append_files with the files of a file_writer()",
    "update_location": "catalog.commit_table with the update set-location",
    "row_filter": "repr(scan), or scan.explain()",
    "partition_filters": "scan.explain()",
    "update": "the methods filter, select, use_ref and with_case_sensitive",
}


def no_such_attribute(owner: object, name: str) -> AttributeError:
    hint = f". In place of PyIceberg's {name}, use {_INSTEAD[name]}" if name in _INSTEAD else ""
    message = f"{type(owner).__name__!r} object has no attribute {name!r}{hint}"
    return AttributeError(message, name=name, obj=owner)
