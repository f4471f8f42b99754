"""A scan as a pyarrow dataset, the only kind of Python object that DuckDB pushes filters into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from pyarrow.dataset import InMemoryDataset

from floeberg.engines.duckdb.pushed import Pushed
from floeberg.engines.duckdb.syntax import quoted
from floeberg.engines.provider import Provider
from floeberg.engines.pushdown import push_down
from floeberg.errors import UnsupportedError
from floeberg.filters import TRUE, Expression

ALL_PUSHDOWN = "filter_pushdown,join_filter_pushdown"
IS_VERSION_1 = duckdb.__version__.startswith("1.")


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

    def __init__(self, provider: Provider, hint: Expression = TRUE) -> None:
        super().__init__([], schema=provider.compact_schema)
        self._provider = provider
        self._hint = hint
        self.stop = provider.stop
        self.failure: BaseException | None = None
        """The error that a read raised. DuckDB passes on only its message."""

    def relation(self, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        """The rows in DuckDB, which keeps those filters to itself that it should not push down.

        These are the filters on uuids and nanoseconds, whose values it does not hand over intact,
        and all filters if the provider can apply none. A column that passes through a struct is
        not copied, and DuckDB pushes nothing through it.
        """
        rows, is_filtering = connection.from_arrow(self), self._provider.accepts(TRUE)
        shielded = [
            "struct_pack(v := {0}).v AS {0}".format(quoted((name,)))
            for name, kind in zip(rows.columns, self.schema.types, strict=True)
            if not is_filtering or _is_altered_in_filters(kind)
        ]
        return rows.project(f"* REPLACE ({', '.join(shielded)})") if shielded else rows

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
        provider = self._provider
        pushed = None if expression is None else Pushed(expression, provider.schema)
        row_filter, remaining = push_down(pushed.predicate if pushed else TRUE, provider)
        if (hinted := push_down(self._hint, provider)[0]) is not None:
            row_filter = hinted if row_filter is None else row_filter & hinted
        drops_null_float = IS_VERSION_1 and pushed and pushed.has_bare_true
        if not remaining and not drops_null_float:
            yield from provider.read(row_filter, schema.names, compact=True)
            return
        tested = _tested_columns(expression, provider.schema) if remaining else []
        names = [*dict.fromkeys([*schema.names, *tested])]
        for batch in provider.read(row_filter, names, compact=True):
            rows = _passing(batch, expression, tested, provider.schema) if remaining else batch
            yield (_without_null_float(rows) if drops_null_float else rows).select(schema.names)


def _is_altered_in_filters(kind: pa.DataType) -> bool:
    if types.is_struct(kind):
        return any(_is_altered_in_filters(field.type) for field in kind)
    return bool(kind == pa.uuid() or (types.is_timestamp(kind) and kind.unit == "ns"))


def _tested_columns(expression: pc.Expression, schema: pa.Schema) -> list[str]:
    """The columns without which pyarrow cannot evaluate the filter."""

    def is_needed(index: int) -> bool:
        try:
            InMemoryDataset([], schema=schema.remove(index)).scanner(filter=expression)
        except pa.ArrowInvalid:
            return True
        return False

    return [name for index, name in enumerate(schema.names) if is_needed(index)]


def _passing(
    batch: pa.RecordBatch, expression: pc.Expression, tested: list[str], schema: pa.Schema
) -> pa.RecordBatch:
    """Have pyarrow evaluate a filter that the scan could not apply in full."""
    columns = batch.select(tested).cast(pa.schema(map(schema.field, tested)))
    if IS_VERSION_1 and any(values.is_nan().true_count for values in _floats(columns.columns)):
        raise PushdownError("pyarrow would have to evaluate it, and orders NaN differently")
    passes = InMemoryDataset(columns).to_table(columns={"passes": expression})["passes"]
    return batch.filter(passes.combine_chunks())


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
