"""Chooses the columns whose distinct values `statistics` estimates."""

from collections.abc import Iterable

from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.schema import Field, Schema
from floeberg.spec.schema.types import is_in_collection

_WITHOUT_BINARY_FORM = ("unknown", "variant", "geometry", "geography")


def column_names(given: str | Iterable[str] | None) -> list[str] | None:
    """Check the argument `columns`, and make a list of it."""
    if given is None:
        return None
    names = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise InvalidArgumentError(f"columns is a name or a list of names, not {given!r:.80}")
    return names


def choose_columns(
    metadata: TableMetadata,
    names: Iterable[str] | None,
    naming_id: int | None,
    snapshot_schema_id: int | None,
    case_sensitive: bool,
) -> dict[int, str]:
    """The names of the chosen columns, by field id.

    The names are those of the schema `naming_id`. For both schema ids, None is the current schema.
    """
    naming, stored = _schema(metadata, naming_id), _schema(metadata, snapshot_schema_id)
    if names is None:
        # Spark looks each sketch's column up in the current schema, so dropped ones are left out.
        current = metadata.schema().paths
        ids = (field.field_id for field in stored.fields if _can_sketch(field))
        return {at: naming.paths[at][-1].name for at in ids if at in current}
    chosen = {}
    for name in names:
        *_, field = path = naming.find_path(name, case_sensitive)
        if is_in_collection(path):
            raise SchemaError(f"cannot sketch column {name!r}: it is inside a list or a map")
        if not _can_sketch(field):
            raise SchemaError(f"cannot sketch column {name!r}: its type is {field.field_type}")
        if field.field_id not in stored.paths or not _can_sketch(stored.find_field(field.field_id)):
            raise SchemaError(f"cannot sketch column {name!r}: it is newer than the snapshot")
        chosen[field.field_id] = naming.find_column_name(field.field_id) or name
    return chosen


def _schema(metadata: TableMetadata, schema_id: int | None) -> Schema:
    found = None if schema_id is None else metadata.schema_by_id(schema_id)
    return metadata.schema() if found is None else found


def _can_sketch(field: Field) -> bool:
    kind = field.field_type
    return isinstance(kind, str) and not kind.startswith(_WITHOUT_BINARY_FORM)
