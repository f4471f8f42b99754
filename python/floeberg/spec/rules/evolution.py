"""How a schema may differ from an earlier one, so that the files written before stay readable.

Making a column required, or adding a required one without a default, is not a fault. Whether that
is safe depends on the rows, and clients offer it to users who know their data.
"""

from collections.abc import Iterator, Sequence

from floeberg.errors import SchemaError
from floeberg.spec.layout import sources_of
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.properties import ADOPTED_FROM
from floeberg.spec.rules.faults import Fault, refuse_new
from floeberg.spec.schema.defaults import normalize_default
from floeberg.spec.schema.model import Schema
from floeberg.spec.schema.types import (
    Field,
    IcebergType,
    ListType,
    MapType,
    can_promote,
    children,
    dotted,
    kind_of,
    same_primitive,
    walk,
)
from floeberg.spec.transforms import describe

_SAME_FOR_DATES_AND_TIMESTAMPS = ("year", "month", "day", "void")


def check_new_schema(table: TableMetadata, new: Schema, format_version: int) -> None:
    """Refuse a schema that cannot follow the table's current one."""
    current = table.schema()
    refuse_new(_evolution_faults(current, new, format_version))
    refuse_new(_reuse_faults(table, new, format_version))
    for field_id in current.paths.keys() & new.paths.keys():
        new_type = new.paths[field_id][-1].field_type
        refuse_new(partition_value_faults(current.paths[field_id], new_type, table))


def check_branches_readable(table: TableMetadata, before: TableMetadata) -> None:
    """Refuse a switch to a schema, such as an earlier one, that cannot read the branches' files.

    Going back from `long` to `int` is fine as long as nothing was written as `long`. Tags do not
    matter, because they are read with the schema of their snapshot.
    """
    version, previous = table.format_version, before.schema()
    schemas = {schema.schema_id: schema for schema in table.schemas}
    used: dict[int | None, None] = {}
    seen: set[int] = set()
    for ref in (ref for ref in table.refs.values() if ref.type == "branch"):
        snapshot = table.snapshot_by_id(ref.snapshot_id)
        while snapshot and snapshot.snapshot_id not in seen:
            seen.add(snapshot.snapshot_id)
            used[snapshot.schema_id] = None
            snapshot = table.snapshot_by_id(snapshot.parent_snapshot_id)
    old_ids = {schema.schema_id for schema in before.schemas}
    for schema_id in used:
        written = previous if schema_id is None else schemas.get(schema_id, previous)
        existing = _evolution_faults(written, previous, version) if schema_id in old_ids else ()
        refuse_new(_evolution_faults(written, table.schema(), version), existing)


def promotion_faults(
    path: Sequence[Field], new: IcebergType, format_version: int
) -> Iterator[Fault]:
    """The fault, if any, in giving the field at `path` a type of another kind or precision."""
    old = path[-1].field_type
    if not (same_primitive(old, new) or can_promote(old, new, format_version)):
        reason = (
            f"cannot change {dotted(path)!r} from {old} to {new}. Only int to long, float to "
            "double and a wider decimal of the same scale keep old files readable; and in "
            "format version 3, date to timestamp and unknown to any type"
        )
        yield Fault(("promotion", path[-1].field_id), SchemaError(reason))


def partition_value_faults(
    path: Sequence[Field], new: IcebergType, table: TableMetadata
) -> Iterator[Fault]:
    """The partition fields whose stored values would be wrong once a column has the type `new`."""
    field_id, old = path[-1].field_id, path[-1].field_type
    if kind_of(old) != "date" or kind_of(new) == "date":
        return
    for field in (field for spec in table.partition_specs for field in spec.fields):
        if field_id in sources_of(field) and field.transform not in _SAME_FOR_DATES_AND_TIMESTAMPS:
            reason = (
                f"cannot change {dotted(path)!r} to {new}: the values of the partition field "
                f"{describe(field, table.schema())} would change"
            )
            yield Fault(("partition values", field.field_id), SchemaError(reason))


def _evolution_faults(old: Schema, new: Schema, format_version: int) -> Iterator[Fault]:
    """The ways in which `new` would misread files that were written with `old`."""
    for field_id, path in new.paths.items():
        if field_id in old.paths:
            yield from _change_faults(old.paths[field_id], path, format_version)


def _reuse_faults(table: TableMetadata, new: Schema, format_version: int) -> Iterator[Fault]:
    """The columns that `new` adds under an id that is already assigned.

    Old files would fill such a column with another column's values. A dropped column may come back
    though, under a name that it has had. An adopted table takes its ids from its source, which may
    use one that the table has left out.
    """
    added = new.paths.keys() - table.schema().paths.keys()
    earlier: dict[int, list[Sequence[Field]]] = {field_id: [] for field_id in sorted(added)}
    for schema in table.schemas if added else ():
        for field_id in added & schema.paths.keys():
            earlier[field_id].append(schema.paths[field_id])
    last_id = 0 if ADOPTED_FROM in table.properties else table.last_column_id
    for field_id, old_paths in earlier.items():
        path = new.paths[field_id]
        if any(old[-1].name == path[-1].name for old in old_paths):
            yield from _change_faults(old_paths[-1], path, format_version)
        elif old_paths or 0 < field_id <= last_id:
            owner = repr(dotted(old_paths[-1])) if old_paths else "an earlier column"
            reason = (
                f"the new column {dotted(path)!r} cannot have the id {field_id}, which was given "
                f"to {owner}"
            )
            yield Fault(("reused id", field_id), SchemaError(reason))


def _change_faults(
    old_path: Sequence[Field], new_path: Sequence[Field], format_version: int
) -> Iterator[Fault]:
    old, new = old_path[-1], new_path[-1]

    def fault(rule: str, problem: str) -> Fault:
        reason = f"cannot change {dotted(old_path)!r}: {problem}"
        return Fault((rule, old.field_id), SchemaError(reason))

    if [field.field_id for field in old_path[-2:]] != [field.field_id for field in new_path[-2:]]:
        yield fault("moved", f"its id cannot move to {dotted(new_path)!r}, in another struct")
    if isinstance(old.field_type, str) or type(old.field_type) is not type(new.field_type):
        if old.field_type != new.field_type:
            yield from promotion_faults(old_path, new.field_type, format_version)
    elif _fixed_ids(old.field_type) != _fixed_ids(new.field_type):
        yield fault(
            "fixed ids",
            "a list's element, a map's value and all of a map's key must keep their ids",
        )
    # Before version 3 defaults are no part of the format, and a client may well drop them.
    if format_version >= 3 and _changes_initial_default(old, new):
        yield fault("initial default", "its initial default is the value of older rows")


def _fixed_ids(field_type: IcebergType) -> tuple[list[int], set[int]]:
    """The ids of the parts of a list or a map, and those at any depth in a map's key."""
    parts = children(field_type) if isinstance(field_type, ListType | MapType) else ()
    in_key = walk(parts[:1]) if isinstance(field_type, MapType) else ()
    return [part.field_id for part in parts], {path[-1].field_id for path in in_key}


def _changes_initial_default(old: Field, new: Field) -> bool:
    """Clients rewrite each default in their own spelling, and convert it in a promotion."""
    if old.initial_default is None or new.initial_default is None:
        return old.initial_default is not new.initial_default
    if not same_primitive(old.field_type, new.field_type):
        return False
    try:
        before, after = (normalize_default(f.initial_default, f.field_type) for f in (old, new))
    except ValueError:
        return False  # The old default was unreadable, so it gave older rows no value.
    return bool(before != after)
