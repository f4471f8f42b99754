"""Whether files that were written with one schema can be read with a later one."""

from floeberg.spec.metadata import MAX_FORMAT_VERSION
from floeberg.spec.schema import Schema
from floeberg.spec.schema.types import IcebergType, can_promote, same_primitive


def stricter_columns(written: Schema, now: Schema) -> list[str]:
    """The top-level columns of `now` that allow fewer values than they did in `written`."""
    if written is now:
        return []
    names = []
    for field_id, path in now.paths.items():
        new = path[-1]
        if field_id in written.paths:
            old = written.paths[field_id][-1]
            # Timestamps cover a shorter range of years than dates do.
            is_promoted_date = old.field_type == "date" and new.field_type != "date"
            is_stricter = is_promoted_date or (new.required and not old.required)
        else:
            is_stricter = new.required and new.initial_default is None
        if is_stricter:
            names.append(path[0].name)
    return [*dict.fromkeys(names)]


def retyped_columns(written: Schema, now: Schema) -> list[str]:
    """The top-level columns whose type has changed other than by a promotion."""
    if written is now:
        return []
    shared = (path for field_id, path in now.paths.items() if field_id in written.paths)
    return [
        path[0].name
        for path in shared
        if not _can_read(written.paths[path[-1].field_id][-1].field_type, path[-1].field_type)
    ]


def _can_read(old: IcebergType, new: IcebergType) -> bool:
    """The fields inside a nested type are not compared."""
    if isinstance(old, str):
        return same_primitive(old, new) or can_promote(old, new, MAX_FORMAT_VERSION)
    return type(old) is type(new)
