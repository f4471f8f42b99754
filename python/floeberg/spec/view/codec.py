"""Converts view metadata to and from JSON."""

from typing import Any

import msgspec
from msgspec.structs import replace

from floeberg.errors import CorruptFileError, UnsupportedError
from floeberg.spec.codec import UNREADABLE, plain_json
from floeberg.spec.unknown import remove_unknown, restore_unknown
from floeberg.spec.view.metadata import FORMAT_VERSION, ViewMetadata, representation_fault


def decode_view(data: bytes, source: str) -> ViewMetadata:
    """Read a view's metadata JSON, plain or gzipped. `source` names it in errors."""
    try:
        text = plain_json(data, source).removeprefix(b"\xef\xbb\xbf")
        document = msgspec.json.decode(text, type=dict[str, Any])
        version = document.get("format-version")
        if "view-uuid" in document and isinstance(version, int) and version != FORMAT_VERSION:
            raise UnsupportedError(
                f"{source} has view format version {version}; floeberg supports {FORMAT_VERSION}"
            )
        unknown = remove_unknown(document, ViewMetadata)
        view = replace(msgspec.convert(document, ViewMetadata), _unknown_keys=unknown)
        if fault := _fault(view):
            raise msgspec.ValidationError(fault)
    except UNREADABLE as error:
        raise CorruptFileError(
            f"{source} is not valid view metadata: {error}", file=source
        ) from None
    return view


def encode_view(view: ViewMetadata) -> bytes:
    """The JSON of a view's metadata file."""
    document = msgspec.to_builtins(replace(view, _unknown_keys=()))
    restore_unknown(document, view._unknown_keys)
    return msgspec.json.encode(document)


def _fault(view: ViewMetadata) -> str | None:
    if all(version.version_id != view.current_version_id for version in view.versions):
        return f"it lacks its current version, {view.current_version_id}"
    schema_id = view.current_version().schema_id
    if all(schema.schema_id != schema_id for schema in view.schemas):
        return f"it lacks its current schema, {schema_id}"
    return next(filter(None, map(representation_fault, view.versions)), None)
