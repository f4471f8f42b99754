"""Keeps the table properties that name columns in step with the schema."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from floeberg.errors import CorruptFileError
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.properties import NAME_MAPPING, PER_COLUMN_PREFIXES
from floeberg.spec.schema import Field, Schema
from floeberg.spec.schema.types import children, dotted
from floeberg.spec.updates import RemoveProperties, SetProperties, Update


def follow_schema(metadata: TableMetadata, new: Schema) -> Iterator[Update]:
    """The property updates that go with making `new` the current schema."""
    old = metadata.properties
    removed, changed = set(), {}
    for field_id, path in metadata.schema().paths.items():
        name = new.find_column_name(field_id)
        for prefix in PER_COLUMN_PREFIXES if name != dotted(path) else ():
            if (key := prefix + dotted(path)) in old:
                removed.add(key)
                if name is not None:
                    changed[prefix + name] = old[key]
    if NAME_MAPPING in old:
        try:
            mapping = msgspec.json.decode(old[NAME_MAPPING], type=list[dict[str, Any]])
            _extend_mapping(mapping, new.fields)
        except (msgspec.DecodeError, RecursionError, TypeError, AttributeError) as error:
            raise CorruptFileError(
                f"the property {NAME_MAPPING} of the table at {metadata.location} is damaged"
            ) from error
        changed[NAME_MAPPING] = msgspec.json.encode(mapping).decode()
    if removed - changed.keys():
        yield RemoveProperties(tuple(sorted(removed - changed.keys())))
    if changed:
        yield SetProperties(changed)


def _extend_mapping(mapping: list[dict[str, Any]], fields: Sequence[Field]) -> None:
    """Add the fields' new names to a name mapping.

    A name never moves to another id, because that would change how imported files are read.
    """
    taken = {name for entry in mapping for name in entry.get("names", ())}
    by_id = {entry.get("field-id"): entry for entry in mapping}
    for field in fields:
        entry = by_id.get(field.field_id)
        if entry is None and field.name in taken:
            continue
        if entry is None:
            mapping.append(entry := {"field-id": field.field_id})
        if field.name not in taken:
            entry.setdefault("names", []).append(field.name)
        if nested := children(field.field_type):
            entry["fields"] = entry.get("fields") or []
            _extend_mapping(entry["fields"], nested)
