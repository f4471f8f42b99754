"""A source in the one shape to which DuckDB hands its columns and filters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from pyarrow.dataset import InMemoryDataset

from floeberg.engines.duckdb.pushed import Pushed, to_arrow
from floeberg.engines.predicate import ALWAYS, All, Predicate, push
from floeberg.engines.source import Source
from floeberg.errors import UnsupportedError

ALL_PUSHDOWN = "filter_pushdown,join_filter_pushdown"


class PushdownError(UnsupportedError):
    def __str__(self) -> str:
        setting = f"SET disabled_optimizers = '{ALL_PUSHDOWN}'"
        return f"DuckDB cannot hand over a filter: {self.args[0]}. First run: {setting}"


class SourceDataset(InMemoryDataset):  # type: ignore[misc]
    """An empty dataset in all but `scanner`. A subclass of `Dataset` itself can crash pyarrow.

    DuckDB does not apply a pushed filter again, so every row given to it has passed all of it.
    `hint` is something that the query tests anyway, and that DuckDB would not push down.
    """

    def __init__(self, source: Source, hint: Predicate = ALWAYS) -> None:
        super().__init__([], schema=source.compact_schema)
        self._source = source
        self._hint = hint
        self.stop = source.stop
        self.failure: BaseException | None = None
        """What went wrong in reading. DuckDB passes on only its text."""

    def scanner(
        self, columns: Sequence[str] | None = None, filter: pc.Expression | None = None, **_: Any
    ) -> "_Scanner":
        whole = self._source.compact_schema
        schema = pa.schema([whole.field(name) for name in columns]) if columns else whole
        return _Scanner(schema, self._watched(self._batches(schema, filter)))

    def _watched(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        try:
            yield from batches
        except (Exception, KeyboardInterrupt) as error:
            self.failure = error
            raise

    def _batches(
        self, schema: pa.Schema, expression: pc.Expression | None
    ) -> Iterator[pa.RecordBatch]:
        pushed = None if expression is None else Pushed(expression, self._source.schema)
        row_filter, left = push(pushed.predicate if pushed else ALWAYS, self._source)
        if (hinted := push(self._hint, self._source)[0]) is not None:
            row_filter = hinted if row_filter is None else row_filter & hinted
        test = to_arrow(All(left)) if left else None
        # A filter's columns are among those that DuckDB asks for.
        for batch in self._source.read(row_filter, schema.names, compact=True):
            for part in [batch] if test is None else pa.table(batch).filter(test).to_batches():
                yield _without_null_float(part) if pushed and pushed.has_nameless_test else part


@dataclass
class _Scanner:
    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]

    def to_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches)


def _without_null_float(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Applies `x <= 'NaN'`, given only that `x` is one of the batch's floats."""
    masks = [values.is_valid() for values in _floats(batch.columns)]
    if any(not mask.equals(masks[0]) for mask in masks):
        raise PushdownError(
            "it does not say which column it tests with `<= 'NaN'`, or joins on NaN"
        )
    return batch.filter(masks[0]) if masks else batch


def _floats(columns: Sequence[pa.Array]) -> Iterator[pa.Array]:
    for column in columns:
        if types.is_struct(column.type):
            yield from _floats(column.flatten())
        elif types.is_floating(column.type):
            yield column
