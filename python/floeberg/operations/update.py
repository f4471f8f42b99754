"""Sets columns of the rows that match a filter."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from floeberg import convert
from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.convert.cast import REPEATED_BYTES
from floeberg.convert.python_values import array_of
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.filters import Expression, RowFilter
from floeberg.operations.rewrite import (
    bind_filter,
    filter_check,
    has_lineage,
    rewrite,
    stage_rewrite,
)
from floeberg.spec.schema import Field, Schema, StructType
from floeberg.spec.schema.model import column_name
from floeberg.spec.schema.types import dotted

_Path = tuple[Field, ...]


def update(
    pending: PendingCommit,
    values: Mapping[str, object],
    row_filter: RowFilter,
    case_sensitive: bool,
    settings: WriteSettings,
) -> int:
    """Stage the update, and return the number of rows that match the filter."""
    if pending.skips(settings):
        return 0
    read = BranchRead(pending, settings.branch)
    assignments = _Assignments(read.state.metadata.schema(), values, case_sensitive)
    bound = bind_filter(read.state, row_filter, case_sensitive)
    matches = read.plan(bound).match_rows()
    changed = []
    if len(matches.files):
        changed.append(assignments.applied(matches.rows(lineage=has_lineage(read.state))))
    files = rewrite(pending, matches, "update", *changed)
    check = filter_check(read, matches, bound, "update")
    stage_rewrite(pending, read, settings, matches, files, check)
    return matches.row_count


class _Assignments:
    """The new values of an update. As in SQL, each expression sees the row before the update."""

    def __init__(self, schema: Schema, values: Mapping[str, object], case_sensitive: bool) -> None:
        if not isinstance(values, Mapping) or not values:
            raise InvalidArgumentError("update takes a mapping such as {'price': 0}")
        self._targets: list[tuple[_Path, pc.Expression | pa.Array]] = []
        for name, value in values.items():
            path = schema.find_path(column_name(name), case_sensitive)
            if not all(isinstance(field.field_type, StructType) for field in path[:-1]):
                raise SchemaError(
                    f"cannot set {dotted(path)!r}, inside a list or a map", column=dotted(path)
                )
            is_expression = isinstance(value, pc.Expression)
            self._targets.append((path, value if is_expression else _constant(value, path)))
        # Sorting puts a struct just before the fields inside it, so overlaps are neighbours.
        paths = sorted((path for path, _ in self._targets), key=lambda p: [f.field_id for f in p])
        for one, other in pairwise(paths):
            if all(a.field_id == b.field_id for a, b in zip(one, other, strict=False)):
                raise InvalidArgumentError(f"cannot set both {dotted(one)!r} and {dotted(other)!r}")
        # Try an empty batch, so that a mistake in an expression is reported even if no row matches.
        self.apply(pa.RecordBatch.from_pylist([], schema.as_arrow()))

    def applied(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The updated rows, in smaller batches if long constants are repeated in them."""
        # An expression's text spells out the literals in it, so it is at least as long as they are.
        repeated = sum(
            len(str(value).encode()) if isinstance(value, pc.Expression) else value.nbytes
            for _, value in self._targets
        )
        step = max(REPEATED_BYTES // max(repeated, 1), 1)
        for batch in batches:
            for start in range(0, len(batch), step):
                yield self.apply(batch.slice(start, step))

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = batch.columns
        nested: dict[int, Field] = {}
        for path, value in self._targets:
            if isinstance(value, pc.Expression):
                new = convert.cast_column(_evaluate(value, batch, path), path[-1])
            else:
                new = value.take(pa.repeat(0, batch.num_rows))
            at = batch.schema.get_field_index(path[0].name)
            columns[at] = _with_field(columns[at], path[1:], new)
            if len(path) > 1:
                nested[at] = path[0]
        for at, field in nested.items():
            columns[at] = convert.cast_column(columns[at], field)
        return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


def _constant(value: object, path: _Path) -> pa.Array:
    """A one-element array of the column's type. A value that the cast would change is refused."""
    if isinstance(value, pa.Scalar):
        return convert.cast_column(pa.repeat(value, 1), path[-1])
    if isinstance(value, Expression):
        raise InvalidArgumentError(
            f"to compute {dotted(path)!r} from other columns, use pyarrow.compute.field"
        )
    wanted = Schema(path[-1:]).as_arrow().field(0).type
    return convert.cast_column(array_of([value], wanted, dotted(path)), path[-1])


def _evaluate(expression: pc.Expression, batch: pa.RecordBatch, path: _Path) -> pa.Array:
    from pyarrow import acero

    steps = [
        acero.Declaration("table_source", acero.TableSourceNodeOptions(pa.table(batch))),
        acero.Declaration("project", acero.ProjectNodeOptions([expression])),
    ]
    try:
        # One thread keeps the rows in order.
        result = acero.Declaration.from_sequence(steps).to_table(use_threads=False)
    except pa.ArrowException as error:
        reason = str(error).partition("\n")[0]
        if missing := re.match(r"No match for FieldRef\.Name\((.*)\) in ", reason):
            reason = f"no column is named exactly {missing[1]!r}"
        raise SchemaError(
            f"cannot compute {expression} for {dotted(path)!r}: {reason}", column=dotted(path)
        ) from None
    return result.column(0).combine_chunks()


def _with_field(column: pa.Array, path: Sequence[Field], new: pa.Array) -> pa.Array:
    """Set the field at `path` in `column`. In a null struct, the other fields become null."""
    if not path:
        return new
    names, parts = [field.name for field in column.type], column.flatten()
    at = names.index(path[0].name)
    parts[at] = _with_field(parts[at], path[1:], new)
    return pa.StructArray.from_arrays(parts, names)
