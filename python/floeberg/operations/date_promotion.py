"""Checks that a table's dates fit the timestamp type to which their column is promoted."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.catalog.state import TableState
from floeberg.errors import SchemaError
from floeberg.filters import Column, to_steps
from floeberg.spec.metadata import Snapshot
from floeberg.spec.schema import Field, ListType, MapType, Schema
from floeberg.spec.schema.types import dotted, is_in_collection

_MOST_DAYS = {"timestamp": 2**63 // 86_400_000_000, "timestamp_ns": 2**63 // 86_400_000_000_000}
"""How many days before or after 1970 each type reaches."""
_RANGES = {"timestamp": "about 292,000 years from 1970", "timestamp_ns": "1677-09-22 to 2262-04-11"}
_SAFE_DATES = {
    "timestamp": ("0001-01-01", "9999-12-31"),
    "timestamp_ns": ("1677-09-22", "2262-04-11"),
}
"""Files whose bounds lie between these dates need not be read."""


def check_dates_fit(state: TableState, new: Schema) -> None:
    """Raise `SchemaError` if a branch stores a date that its column's type in `new` cannot hold.

    Tags and older snapshots are not checked, because they are read with the types that they had.
    """
    metadata = state.metadata
    for field_id, path in metadata.schema().paths.items():
        if path[-1].field_type != "date" or field_id not in new.paths:
            continue
        kind = str(new.paths[field_id][-1].field_type)
        if kind not in _MOST_DAYS:
            continue
        for branch, ref in metadata.refs.items():
            if ref.type != "branch":
                continue
            for dates in _stored_dates(state, metadata.snapshot_by_name(branch), path, kind):
                ends = pc.min_max(dates.cast(pa.int32())).as_py().values()
                if any(day is not None and abs(day) > _MOST_DAYS[kind] for day in ends):
                    raise SchemaError(
                        f"cannot change {dotted(path)!r} to {kind}: the files of branch {branch!r} "
                        f"hold a date outside that type's range, {_RANGES[kind]}. Update or delete "
                        "those rows first, and then compact the table"
                    )


def _stored_dates(
    state: TableState, head: Snapshot | None, path: Sequence[Field], kind: str
) -> Iterator[pa.Array]:
    """Yield the dates that may not fit. Deleted rows count, since a scan decodes them too."""
    suspects = None
    if not is_in_collection(path):
        column = Column(tuple(field.name for field in path))
        first, last = _SAFE_DATES[kind]
        outside = (column < first) | (column > last)
        suspects = state.files.filter(to_steps(outside), case_sensitive=True)
    top = path[0].name
    for batch in state.plan(head, suspects).without_deletes().read([top], case_sensitive=True):
        values = batch.column(top)
        for parent, child in pairwise(path):
            values = _child_values(values, parent, child)
        yield values


def _child_values(values: pa.Array, parent: Field, child: Field) -> pa.Array:
    if isinstance(parent.field_type, ListType):
        return values.flatten()
    if isinstance(parent.field_type, MapType):
        return values.items  # The keys of a map are never promoted.
    return pc.struct_field(values, [values.type.get_field_index(child.name)])
