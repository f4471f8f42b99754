"""What makes one schema valid, whatever schemas came before it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from floeberg.errors import SchemaError
from floeberg.spec.counters import FIRST_RESERVED_FIELD_ID
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.rules.faults import Fault, refuse_new
from floeberg.spec.schema.defaults import normalize_default
from floeberg.spec.schema.model import MAX_DEPTH, Schema, nul_in_name, too_deep
from floeberg.spec.schema.types import (
    V3_KINDS,
    Field,
    StructType,
    dotted,
    is_in_collection,
    is_primitive,
    kind_of,
    walk,
)

_LINEAGE_NAMES = {"_row_id", "_last_updated_sequence_number"}
_NOT_IDENTIFIERS = ("float", "double", "struct", "list", "map", "variant", "unknown")


def check_schema(schema: Schema, format_version: int, before: TableMetadata | None = None) -> None:
    """Refuse a schema that floeberg will not give to a table. `before` is None for a new table."""
    existing = _strict_faults(before.schema(), before.format_version) if before else ()
    # A change may add a struct first and its fields later. Until then, writes are refused.
    added = schema.paths.keys() - before.schema().paths.keys() if before else ()
    may_be_empty = {("empty", field_id) for field_id in added}
    faults = _strict_faults(schema, format_version)
    refuse_new((fault for fault in faults if fault.key not in may_be_empty), existing)


def schema_faults(schema: Schema, format_version: int) -> Iterator[Fault]:
    """The ways in which a schema breaks the format's rules, or nests too deep to be read."""
    seen: dict[int, Sequence[Field]] = {}
    for path in walk(schema.fields):
        field_id = path[-1].field_id
        if (first := seen.setdefault(field_id, path)) is not path:
            reason = f"the columns {dotted(first)!r} and {dotted(path)!r} share the id {field_id}"
            yield Fault(("duplicate id", field_id), SchemaError(reason))
        if len(path) == MAX_DEPTH + 1:
            yield Fault(("depth", path[0].field_id), too_deep(path[0].name))
        yield from _field_faults(path, format_version)
    for struct_id, owner, fields in _structs(schema):
        for name, count in Counter(field.name for field in fields).items():
            if count > 1:
                reason = f"{owner} cannot have two columns named {name!r}"
                yield Fault(("duplicate name", struct_id, name), SchemaError(reason))
    for field_id in schema.identifier_field_ids:
        if field_id not in schema.paths:
            reason = f"the identifier field {field_id} is not a column of the schema"
            yield Fault(("identifier", field_id), SchemaError(reason))
        elif problem := _identifier_problem(schema.paths[field_id]):
            name = dotted(schema.paths[field_id])
            reason = f"column {name!r} cannot be an identifier field: {problem}"
            yield Fault(("identifier", field_id), SchemaError(reason))


def _strict_faults(schema: Schema, format_version: int) -> Iterator[Fault]:
    """The format's rules, and those that Iceberg Java does not enforce but floeberg needs."""
    yield from schema_faults(schema, format_version)
    for struct_id, owner, fields in _structs(schema):
        if not fields:
            yield Fault(("empty", struct_id), SchemaError(f"{owner} needs at least one column"))
        if not all(field.name for field in fields):
            reason = f"{owner} cannot have a column with an empty name"
            yield Fault(("empty name", struct_id), SchemaError(reason))
    for field_id, path in schema.paths.items():
        field = path[-1]
        if "\0" in field.name:
            yield Fault(("nul", field_id, field.name), nul_in_name(dotted(path)))
        if format_version < 3 and (field.initial_default, field.write_default) != (None, None):
            error = _needs_version_3(path, "a default value", format_version)
            yield Fault(("early default", field_id), error)
    for name in sorted(_LINEAGE_NAMES.intersection(schema.column_names)):
        if format_version >= 3:
            reason = f"format version 3 keeps the name {name!r} for row lineage"
            yield Fault(("lineage name", name), SchemaError(reason))


def _field_faults(path: Sequence[Field], format_version: int) -> Iterator[Fault]:
    field = path[-1]
    field_id, field_type, kind = field.field_id, field.field_type, kind_of(field.field_type)

    def fault(rule: object, problem: str) -> Fault:
        return Fault((rule, field_id), SchemaError(f"column {dotted(path)!r} {problem}"))

    if not 0 <= field_id < FIRST_RESERVED_FIELD_ID:
        yield fault("id", f"has the id {field_id}; ids are 0 to {FIRST_RESERVED_FIELD_ID - 1}")
    if isinstance(field_type, str) and not is_primitive(field_type):
        yield fault(("type", field_type), f"has the type {field_type!r:.80}, which Iceberg lacks")
        return
    if format_version < 3 and kind in V3_KINDS:
        error = _needs_version_3(path, f"the type {kind}", format_version)
        yield Fault(("early type", field_id, kind), error)
    if format_version < 3 and field.initial_default is not None:
        error = _needs_version_3(path, "a default value", format_version)
        yield Fault(("early initial default", field_id), error)
    if kind == "unknown" and field.required:
        yield fault("required unknown", "of type unknown cannot be required")
    for which, default in (("initial", field.initial_default), ("write", field.write_default)):
        try:
            normalize_default(default, field_type)
        except ValueError:
            yield fault(which, f"of type {field_type} cannot default to {default!r:.80}")


def _needs_version_3(path: Sequence[Field], what: str, format_version: int) -> SchemaError:
    return SchemaError(
        f"column {dotted(path)!r}: {what} needs format version 3, and the table has "
        f"{format_version}; see upgrade_table_version and the property format-version"
    )


def _structs(schema: Schema) -> Iterator[tuple[int | None, str, Sequence[Field]]]:
    """The table and each struct in it: its field id, its name in messages, and its fields."""
    yield None, "a table", schema.fields
    for field_id, path in schema.paths.items():
        if isinstance(struct := path[-1].field_type, StructType):
            yield field_id, f"the struct {dotted(path)!r}", struct.fields


def _identifier_problem(path: Sequence[Field]) -> str | None:
    if (kind := kind_of(path[-1].field_type)) in _NOT_IDENTIFIERS:
        return f"it is of type {kind}"
    if is_in_collection(path):
        return "it is inside a list or a map"
    return next((f"{field.name!r} is optional" for field in path if not field.required), None)
