"""Sets columns of the rows that match a filter."""

from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from floeberg import convert
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.convert.cast import REPEATED_BYTES
from floeberg.convert.python_values import array_of
from floeberg.errors import InvalidArgumentError
from floeberg.filters import RowFilter
from floeberg.operations.assignments import FieldPath, assigned, check_assignable
from floeberg.operations.computing import Computed, Computer
from floeberg.operations.rewrite import bind_filter, has_lineage, rewrite
from floeberg.operations.row_snapshot import RowSnapshot, RowsRead
from floeberg.spec.schema import Schema
from floeberg.spec.schema.model import column_name
from floeberg.spec.schema.types import dotted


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
    new_values = _NewValues(read.state, values, case_sensitive)
    bound = bind_filter(read.state, row_filter, case_sensitive)
    matches = read.plan(bound).match_rows()
    changed = []
    if len(matches.files):
        changed.append(new_values.applied(matches.rows(lineage=has_lineage(read.state))))
    files = rewrite(pending, matches, "update", *changed)
    pending.add(RowSnapshot(RowsRead.by_filter(read, matches, bound, "update"), files, settings))
    return matches.row_count


class _NewValues:
    """The new values of an update. As in SQL, each expression sees the row before the update."""

    def __init__(
        self, state: TableState, values: Mapping[str, object], case_sensitive: bool
    ) -> None:
        if not isinstance(values, Mapping) or not values:
            raise InvalidArgumentError("update takes a mapping such as {'price': 0}")
        schema = state.metadata.schema()
        paths = [schema.find_path(column_name(name), case_sensitive) for name in values]
        check_assignable(paths)
        self._computer = Computer(state, case_sensitive)
        self._values: list[tuple[FieldPath, Computed | pa.Array]] = [
            (path, value if isinstance(value, Computed) else _constant(value, path))
            for path, value in zip(paths, values.values(), strict=True)
        ]
        # Try an empty batch, so that a mistake in an expression is reported even if no row matches.
        self.apply(pa.RecordBatch.from_pylist([], schema.as_arrow()))

    def applied(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The updated rows, in smaller batches if long constants are repeated in them."""
        # An expression's text spells out the literals in it, so it is at least as long as they are.
        repeated = sum(
            value.nbytes if isinstance(value, pa.Array) else len(str(value).encode())
            for _, value in self._values
        )
        step = max(REPEATED_BYTES // max(repeated, 1), 1)
        for batch in batches:
            for start in range(0, len(batch), step):
                yield self.apply(batch.slice(start, step))

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        old = dict(zip(batch.schema.names, batch.columns, strict=True))
        new = ((path, self._column(path, value, batch)) for path, value in self._values)
        return pa.RecordBatch.from_arrays([*assigned(old, new).values()], schema=batch.schema)

    def _column(
        self, path: FieldPath, value: Computed | pa.Array, batch: pa.RecordBatch
    ) -> pa.Array:
        if isinstance(value, pa.Array):
            return value.take(pa.repeat(0, batch.num_rows))
        return convert.cast_column(self._computer.compute(value, batch, path), path[-1])


def _constant(value: object, path: FieldPath) -> pa.Array:
    """A one-element array of the column's type. A value that the cast would change is refused."""
    if isinstance(value, pa.Scalar):
        return convert.cast_column(pa.repeat(value, 1), path[-1])
    wanted = Schema(path[-1:]).as_arrow().field(0).type
    return convert.cast_column(array_of([value], wanted, dotted(path)), path[-1])
