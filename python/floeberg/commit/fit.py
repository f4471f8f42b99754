"""Whether files that were written with one schema can be read with a later one."""

from floeberg.spec.schema import Schema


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
