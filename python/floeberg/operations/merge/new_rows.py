"""Builds the rows that a merge writes from the result of one of its queries."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from floeberg import _native, convert
from floeberg.catalog.state import TableState
from floeberg.convert.target import targets_of
from floeberg.errors import InternalError
from floeberg.operations.assignments import FieldPath, assigned
from floeberg.operations.merge.change import Action
from floeberg.operations.merge.clauses import Value
from floeberg.operations.merge.queries import CLAUSE, Query
from floeberg.operations.merge.source import has_local_zone
from floeberg.operations.merge.tables import ADDRESS
from floeberg.operations.rewrite import LINEAGE, has_lineage
from floeberg.spec.schema import Schema


class NewRows:
    """Applies the update and insert clauses of one query."""

    def __init__(
        self, state: TableState, plan: _native.Plan, query: Query, source: pa.Schema
    ) -> None:
        self._plan, self._query = plan, query
        self._zoned = {field.name: field.type for field in source if has_local_zone(field.type)}
        self._has_lineage = has_lineage(state)
        schema = state.metadata.schema()
        lineage = [pa.field(name, pa.int64()) for name in LINEAGE if self._has_lineage]
        self._schema = pa.schema([*schema.as_arrow(), *lineage])
        replaced = [
            {path[0].field_id for path, _ in clause.values if len(path) == 1}
            for clause in query.clauses
            if clause.action == "update"
        ]
        self._kept = [
            place
            for place, field in enumerate(schema.fields)
            if not all(field.field_id in ids for ids in replaced)
        ]
        """The columns of which some update keeps the stored value, or a part of it."""
        self.reads_old_rows = bool(replaced and (self._kept or self._has_lineage))

    def having(self, result: pa.Table, *actions: Action) -> pa.Table:
        """The rows of the query's result to which one of these actions applies."""
        numbers = [n for n, clause in enumerate(self._query.clauses) if clause.action in actions]
        mask = pc.is_in(result[CLAUSE], pa.array(numbers, pa.int32()))
        return result if pc.all(mask).as_py() else result.filter(mask)

    def inserted(self, result: pa.Table) -> Iterator[pa.RecordBatch]:
        for batch in result.to_batches():
            nulls = pa.nulls(len(batch), pa.int64())
            yield from self._applied(batch, dict.fromkeys(LINEAGE * self._has_lineage, nulls))

    def updated(self, result: pa.Table) -> Iterator[pa.RecordBatch]:
        """If `reads_old_rows`, the result must be in address order, without repeats."""
        if not self.reads_old_rows:
            yield from self.inserted(result)
            return
        addresses, done = _native.RowSet(), 0
        for chunk in result[ADDRESS].chunks:
            addresses.add(chunk)
        for old in self._plan.read_at(addresses, self._kept, lineage=self._has_lineage):
            at = 0
            for batch in result.slice(done, len(old)).to_batches():
                columns = old.slice(at, len(batch)).columns
                yield from self._applied(batch, dict(zip(old.schema.names, columns, strict=True)))
                at += len(batch)
            done += len(old)
        if done != len(result):
            raise InternalError(f"{len(result)} rows were to be updated, but {done} were found")

    def _applied(self, batch: pa.RecordBatch, old: dict[str, pa.Array]) -> Iterator[pa.RecordBatch]:
        numbers = sorted(batch[CLAUSE].unique().to_pylist())
        for number in numbers:
            rows, kept = batch, old
            if len(numbers) > 1:
                mask = pc.equal(batch[CLAUSE], number)
                rows, kept = batch.filter(mask), {n: c.filter(mask) for n, c in old.items()}
            values = self._query.clauses[number].values
            new = assigned(kept, ((path, self._column(path, v, rows)) for path, v in values))
            arrays = [new[name] for name in self._schema.names]
            yield pa.RecordBatch.from_arrays(arrays, schema=self._schema)

    def _column(self, path: FieldPath, value: Value | None, rows: pa.RecordBatch) -> pa.Array:
        if value is None:
            values = targets_of(Schema(path[-1:]))[0].defaults(len(rows))
        else:
            values = rows[self._query.columns[value]]
            # DuckDB turns every time zone into UTC, which a column without a zone would accept.
            if value.copies in self._zoned:
                values = values.cast(self._zoned[value.copies])
        return convert.cast_column(values, path[-1])
