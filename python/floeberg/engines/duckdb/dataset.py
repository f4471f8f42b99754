"""A scan as a pyarrow dataset, the only kind of Python object that DuckDB pushes filters into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from pyarrow.dataset import InMemoryDataset

from floeberg.engines.duckdb.pushed import Pushed, to_arrow
from floeberg.engines.provider import TableProvider
from floeberg.engines.pushdown import push_down
from floeberg.errors import UnsupportedError
from floeberg.filters import TRUE, Expression, all_of

ALL_PUSHDOWN = "filter_pushdown,join_filter_pushdown"


class PushdownError(UnsupportedError):
    def __str__(self) -> str:
        setting = f"SET disabled_optimizers = '{ALL_PUSHDOWN}'"
        return f"DuckDB cannot hand over a filter: {self.args[0]}. First run: {setting}"


class ProviderDataset(InMemoryDataset):  # type: ignore[misc]
    """An empty dataset whose `scanner` method reads from a provider instead.

    It extends `InMemoryDataset` because a subclass of `Dataset` itself can crash pyarrow.

    DuckDB does not apply a pushed filter again, so every row that it gets must pass the whole
    filter. `hint` is a condition that the query applies anyway, but that DuckDB does not push down.
    """

    def __init__(self, provider: TableProvider, hint: Expression = TRUE) -> None:
        super().__init__([], schema=provider.compact_schema)
        self._provider = provider
        self._hint = hint
        self.stop = provider.stop
        self.failure: BaseException | None = None
        """The error that a read raised. DuckDB passes on only its message."""

    def scanner(
        self, columns: Sequence[str] | None = None, filter: pc.Expression | None = None, **_: Any
    ) -> "_Scanner":
        whole = self._provider.compact_schema
        schema = pa.schema([whole.field(name) for name in columns]) if columns else whole
        return _Scanner(schema, self._recording_failure(self._batches(schema, filter)))

    def _recording_failure(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        try:
            yield from batches
        except (Exception, KeyboardInterrupt) as error:
            self.failure = error
            raise

    def _batches(
        self, schema: pa.Schema, expression: pc.Expression | None
    ) -> Iterator[pa.RecordBatch]:
        pushed = None if expression is None else Pushed(expression, self._provider.schema)
        row_filter, remaining = push_down(pushed.predicate if pushed else TRUE, self._provider)
        if (hinted := push_down(self._hint, self._provider)[0]) is not None:
            row_filter = hinted if row_filter is None else row_filter & hinted
        test = to_arrow(all_of(remaining), self._provider.schema) if remaining else None
        # The filter's columns are always among those that DuckDB asks for.
        for batch in self._provider.read(row_filter, schema.names, compact=True):
            for part in [batch] if test is None else pa.table(batch).filter(test).to_batches():
                yield (
                    _without_null_float(part)
                    if pushed and pushed.has_test_of_unknown_column
                    else part
                )


@dataclass
class _Scanner:
    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]

    def to_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches)


def _without_null_float(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Apply `x <= 'NaN'`, which drops the nulls of `x`, knowing only that `x` is a float column.

    That is possible only if all the float columns of the batch are null in the same rows.
    """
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
