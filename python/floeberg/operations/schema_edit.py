"""Edits a schema step by step, and refuses the steps that existing files could not follow."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, pairwise
from typing import Any

from msgspec.structs import replace

from floeberg.convert.names import match_names
from floeberg.errors import SchemaError
from floeberg.spec import counters
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.rules.evolution import partition_value_faults, promotion_faults
from floeberg.spec.rules.faults import refuse_new
from floeberg.spec.schema import (
    ColumnName,
    Field,
    IcebergType,
    ListType,
    MapType,
    Schema,
    StructType,
)
from floeberg.spec.schema.defaults import promote_default
from floeberg.spec.schema.types import (
    can_promote,
    children,
    dotted,
    kind_of,
    renumber,
    same_primitive,
    with_children,
)

Path = tuple[Field, ...]


class SchemaEdit:
    """Edits a table's current schema. A path is valid until the next edit; `()` is the table.

    Rebuilding a schema takes time in proportion to its size. So a change that leaves all names and
    positions alone, such as a promotion, is only noted, and `result` applies all of those at once.
    """

    def __init__(self, metadata: TableMetadata, allow_incompatible: bool = False) -> None:
        self._original = self._structure = metadata.schema()
        self._noted: dict[int, dict[str, Any]] = {}
        """For each field id, the attributes that differ from those in `_structure`."""
        self._undo: list[tuple[int, dict[str, Any]]] = []
        self._metadata = metadata
        self._allow_incompatible = allow_incompatible
        self._last_old_id = counters.last_column_id(metadata)
        self._ids = count(self._last_old_id + 1)

    def result(self) -> Schema:
        """The schema after all edits."""

        def rebuilt(field: Field) -> Field:
            field = self._with_noted(field)
            if isinstance(field.field_type, str):
                return field
            parts = [*map(rebuilt, children(field.field_type))]
            return replace(field, field_type=with_children(field.field_type, parts))

        if not self._noted:
            return self._structure
        return replace(self._structure, fields=tuple(map(rebuilt, self._structure.fields)))

    def path_of(self, field_id: int) -> Path:
        """The path to a field, whose own attributes are up to date."""
        *above, field = self._structure.paths[field_id]
        return (*above, self._with_noted(field))

    def find(self, name: ColumnName, case_sensitive: bool) -> Path:
        """The path to the column that has this name now, or else had it before the first edit."""
        try:
            return self.path_of(self._structure.find_field(name, case_sensitive).field_id)
        except SchemaError as error:
            try:
                return self.path_of(self._original.find_field(name, case_sensitive).field_id)
            except (SchemaError, KeyError):
                raise error from None

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Take back the edits of the block if it fails."""
        structure, done = self._structure, len(self._undo)
        try:
            yield
        except Exception:
            self._structure = structure
            self._noted.update(reversed(self._undo[done:]))
            raise

    def set_identifier_fields(self, field_ids: tuple[int, ...]) -> None:
        self._structure = replace(self._structure, identifier_field_ids=field_ids)

    def add(self, parent: Path, field: Field) -> None:
        new = self._new_field(parent, field, {sibling.name for sibling in self._children(parent)})
        self._edit(parent, lambda fields: [*fields, new])

    def drop(self, path: Path) -> None:
        self._check_in_struct(path, "drop")
        self._edit(path[:-1], lambda fields: [f for f in fields if f.field_id != path[-1].field_id])

    def rename(self, path: Path, name: str) -> None:
        self._check_in_struct(path, "rename")
        self._replace(path, name=name)

    def move(self, path: Path, anchor: Path | None, after: bool) -> None:
        """Put a field before or after `anchor`. Without an anchor, it goes first."""
        self._check_in_struct(path, "move")
        if anchor is not None and not _are_siblings(anchor, path):
            raise SchemaError(
                f"cannot move {dotted(path)!r} beside {dotted(anchor)!r}: that must be another "
                "field of the same struct"
            )
        fields = [*self._children(path[:-1])]
        ids = [field.field_id for field in fields]
        moved = fields.pop(ids.index(path[-1].field_id))
        ids.remove(moved.field_id)
        fields.insert(0 if anchor is None else ids.index(anchor[-1].field_id) + after, moved)
        self._edit(path[:-1], lambda _: fields)

    def set_required(self, path: Path, required: bool) -> None:
        field = path[-1]
        if required == field.required:
            return
        self._check_not_in_key(path)
        was = self._original.paths.get(field.field_id)
        safe = was[-1].required if was else field.initial_default is not None
        if required and not safe and not (len(path) > 1 and self._is_new(path[-2])):
            self._refuse_unless_allowed(
                f"cannot make {dotted(path)!r} required: rows may hold nulls in it"
            )
        self.set(path, required=required)

    def promote(self, path: Path, new: IcebergType) -> None:
        field, old = path[-1], path[-1].field_type
        if same_primitive(old, new):
            return
        self._check_not_in_key(path)
        refuse_new(promotion_faults(path, new, self._metadata.format_version))
        refuse_new(partition_value_faults(path, new, self._metadata))
        try:
            initial_default = promote_default(field.initial_default, old, new)
            write_default = promote_default(field.write_default, old, new)
        except ValueError:
            raise SchemaError(
                f"cannot change {dotted(path)!r} to {new}: its default is outside that type's range"
            ) from None
        if isinstance(new, str):
            self.set(path, field_type=new)
        else:
            self._replace(path, field_type=with_children(new, renumber(children(new), self._ids)))
        self.set(path, initial_default=initial_default, write_default=write_default)

    def set(self, path: Path, **attributes: Any) -> None:
        """Change a field's attributes, other than its name and the fields inside it."""
        field_id = path[-1].field_id
        before = self._noted.get(field_id, {})
        self._undo.append((field_id, before))
        self._noted[field_id] = before | attributes

    def union(self, parent: Path, given: Sequence[Field], *, for_data: bool, exact: bool) -> None:
        """Add the fields of `given` that are missing, as optional, and widen the others.

        With `for_data`, `given` describes rows to write, whose types and nullability may only be a
        reader's guess. Then no type is refused and no column is made optional here; the values are
        checked when they are written. With `exact`, names must match in letter case.
        """
        siblings = self._children(parent)
        names, wanted = [field.name for field in siblings], [field.name for field in given]
        taken, added = {*names}, []
        for field, at in zip(given, match_names(names, wanted), strict=True):
            if at is not None and (names[at] == field.name or not exact):
                self._merge((*parent, self._with_noted(siblings[at])), field, for_data, exact)
            else:
                added.append(self._new_field(parent, replace(field, required=False), taken))
                taken.add(field.name)
        if added:
            self._edit(parent, lambda fields: [*fields, *added])

    def _new_field(self, parent: Path, field: Field, taken: Container[str]) -> Field:
        """Check that a field may be added beside the `taken` names, and give it new ids."""
        name = dotted((*parent, field))
        self._check_not_in_key((*parent, field))
        if parent and not isinstance(parent[-1].field_type, StructType):
            raise SchemaError(f"cannot add {name!r}: {dotted(parent)!r} is not a struct")
        if field.name in taken:
            raise SchemaError(f"cannot add {name!r}: there is already a column of that name")
        has_old_rows = not parent or not self._is_new(parent[-1])
        if field.required and field.initial_default is None and has_old_rows:
            self._refuse_unless_allowed(
                f"cannot add the required column {name!r} without a default: older rows have no "
                "value for it"
            )
        return renumber([field], self._ids)[0]

    def _merge(self, path: Path, given: Field, for_data: bool, exact: bool) -> None:
        field = path[-1]
        old, new = field.field_type, given.field_type
        if not isinstance(old, str) and type(old) is type(new):
            self.union(path, children(new), for_data=for_data, exact=exact)
        elif for_data:
            widens = can_promote(old, new, self._metadata.format_version) and old != "date"
            if widens and not _is_in_key(path):
                self.promote(path, new)
        elif not can_promote(new, old, self._metadata.format_version):
            self.promote(path, new)
        if for_data:
            return
        keys = [self._structure.paths.get(key, ()) for key in self._structure.identifier_field_ids]
        if given.optional and all(field.field_id != f.field_id for key in keys for f in key):
            self.set_required(path, False)
        if given.doc is not None:
            self.set(path, doc=given.doc)

    def _children(self, parent: Path) -> Sequence[Field]:
        return children(parent[-1].field_type) if parent else self._structure.fields

    def _with_noted(self, field: Field) -> Field:
        noted = self._noted.get(field.field_id)
        return replace(field, **noted) if noted else field

    def _replace(self, path: Path, **changes: Any) -> None:
        target = path[-1].field_id
        self._edit(
            path[:-1],
            lambda fields: [replace(f, **changes) if f.field_id == target else f for f in fields],
        )

    def _edit(self, parent: Path, change: Callable[[Sequence[Field]], Sequence[Field]]) -> None:
        def descend(fields: Sequence[Field], rest: Path) -> Sequence[Field]:
            if not rest:
                return change(fields)
            return [
                replace(f, field_type=with_children(kind, descend(children(kind), rest[1:])))
                if f.field_id == rest[0].field_id
                else f
                for f in fields
                for kind in [f.field_type]
            ]

        fields = descend(self._structure.fields, parent)
        self._structure = replace(self._structure, fields=tuple(fields))

    def _is_new(self, field: Field) -> bool:
        return field.field_id > self._last_old_id

    def _refuse_unless_allowed(self, reason: str) -> None:
        if not self._allow_incompatible:
            raise SchemaError(f"{reason}. If you know better, pass allow_incompatible_changes=True")

    def _check_in_struct(self, path: Path, verb: str) -> None:
        self._check_not_in_key(path)
        if len(path) > 1 and isinstance(path[-2].field_type, ListType | MapType):
            kind = kind_of(path[-2].field_type)
            raise SchemaError(f"cannot {verb} {dotted(path)!r}: it is a fixed part of the {kind}")

    @staticmethod
    def _check_not_in_key(path: Path) -> None:
        if _is_in_key(path):
            raise SchemaError(f"cannot change {dotted(path)!r}: the keys of a map must not change")


def _are_siblings(one: Path, other: Path) -> bool:
    ids, other_ids = ([field.field_id for field in path] for path in (one, other))
    return ids[:-1] == other_ids[:-1] and ids != other_ids


def _is_in_key(path: Path) -> bool:
    return any(
        isinstance(outer.field_type, MapType) and inner.field_id == outer.field_type.key_id
        for outer, inner in pairwise(path)
    )
