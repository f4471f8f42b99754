"""The target and the source of a merge, as tables that DuckDB can query."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg import _native
from floeberg.convert.arrow_types import is_list
from floeberg.convert.names import fold_name
from floeberg.engines.duckdb.syntax import fold
from floeberg.engines.provider import Provider
from floeberg.engines.sources import Finder, Source
from floeberg.errors import SchemaError, UnsupportedError
from floeberg.filters import Expression
from floeberg.operations.merge.source import KeptRows

TARGET, SOURCE = "floeberg target", "floeberg source"
ADDRESS, ROW_NUMBER = "floeberg address", "floeberg row"


class _Table:
    """A `Provider` that leaves all filters to DuckDB. Its last column identifies each row."""

    def __init__(self, name: str, what: str, fields: Iterable[pa.Field], last: str) -> None:
        self.name = name
        self.schema = self.compact_schema = pa.schema([*fields, pa.field(last, pa.int64())])
        self._is_stopped = False
        seen: dict[bytes, str] = {}
        for column in self.schema.names:
            if (other := seen.get(fold(column))) is not None:
                raise UnsupportedError(
                    f"SQL cannot tell {what}'s columns {other!r} and {column!r} apart"
                )
            seen[fold(column)] = column

    def accepts(self, row_filter: Expression) -> bool:
        return False

    def stop(self) -> None:
        self._is_stopped = True

    def _selected(
        self, batches: Iterable[pa.RecordBatch], columns: Sequence[str], safe: bool = True
    ) -> Iterator[pa.RecordBatch]:
        """Select the columns, in the types that DuckDB expects."""
        schema = pa.schema([self.schema.field(name) for name in columns])
        for batch in batches:
            if self._is_stopped:
                raise KeyboardInterrupt
            arrays = [_cast(batch.column(field.name), field, safe) for field in schema]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)


class TargetTable(_Table):
    """The rows of a plan, each with its address."""

    def __init__(self, plan: _native.Plan, schema: pa.Schema) -> None:
        super().__init__(TARGET, "the table", schema, ADDRESS)
        self._plan = plan

    def read(
        self,
        row_filter: Expression | None,
        columns: Sequence[str],
        limit: int | None = None,
        *,
        compact: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        stored = [name for name in columns if name != ADDRESS]
        reader = self._plan.read_with_addresses([*map(self.schema.get_field_index, stored)])
        return self._selected((b.rename_columns([*stored, ADDRESS]) for b in reader), columns)


class SourceTable(_Table):
    """The rows of a source, each with its number, apart from those in any of the sets `without`.

    `stored` is the table's schema. `truncate` allows dropping nanoseconds that it cannot hold.
    """

    def __init__(
        self,
        source: KeptRows,
        stored: pa.Schema,
        truncate: bool,
        without: Sequence[_native.RowSet] = (),
    ) -> None:
        is_exact = {fold_name(field.name): shown(field) != field for field in stored}
        any_exact = any(is_exact.values())
        fields = [
            shown(field, "ns" if is_exact.get(fold_name(field.name), any_exact) else "us")
            for field in source.schema
        ]
        super().__init__(SOURCE, "the source", fields, ROW_NUMBER)
        self._source, self._stored, self._truncate = source, stored, truncate
        self._without = without
        self.row_count = source.row_count

    def without(self, numbers: _native.RowSet) -> "SourceTable":
        return SourceTable(self._source, self._stored, self._truncate, [*self._without, numbers])

    def read(
        self,
        row_filter: Expression | None,
        columns: Sequence[str],
        limit: int | None = None,
        *,
        compact: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        return self._selected(self._batches(columns), columns, not self._truncate)

    def _batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        first, kept = 0, {*columns, ROW_NUMBER}
        for batch in self._source:
            count = len(batch)
            batch = batch.append_column(ROW_NUMBER, pa.arange(first, first + count))
            batch = batch.select([name for name in batch.schema.names if name in kept])
            masks = [numbers.lacks(first, count) for numbers in self._without if len(numbers)]
            yield batch.filter(reduce(pc.and_, masks)) if masks else batch
            first += count


class WithTables:
    """A `Finder` of these tables by the first part of a name, and of those that `others` finds."""

    def __init__(self, others: Finder | None, tables: Sequence[Provider]) -> None:
        self._others = others
        self._tables = {table.name: table for table in tables}

    def __call__(self, parts: tuple[str, ...], is_certain: bool) -> Source | None:
        if parts[0] in self._tables:
            return self._tables[parts[0]]
        return self._others(parts, is_certain) if self._others else None

    def names(self, everywhere: bool) -> list[str]:
        return self._others.names(everywhere) if self._others else []


def shown(field: pa.Field, unit: Literal["ns", "us"] = "ns") -> pa.Field:
    """A column as DuckDB is given it.

    DuckDB would silently drop the nanoseconds of a timestamp with a time zone. So such a timestamp
    loses its zone instead, which is UTC. With `unit="us"` it keeps the zone, and is cast safely.
    """

    def nested(child: pa.Field) -> pa.Field:
        return shown(child, unit)

    kind = field.type
    if types.is_timestamp(kind) and kind.unit == "ns" and kind.tz:
        return field.with_type(pa.timestamp("ns") if unit == "ns" else pa.timestamp("us", kind.tz))
    if types.is_struct(kind):
        return field.with_type(pa.struct(map(nested, kind)))
    if types.is_map(kind):
        return field.with_type(pa.map_(nested(kind.key_field), nested(kind.item_field)))
    if is_list(kind) and (element := nested(kind.value_field)) != kind.value_field:
        return field.with_type(pa.list_(element))
    return field


def _cast(values: pa.Array, field: pa.Field, safe: bool) -> pa.Array:
    try:
        return values if values.type == field.type else values.cast(field.type, safe=safe)
    except pa.ArrowInvalid:
        raise SchemaError(
            f"the source's column {field.name!r} has nanoseconds, which the table cannot hold; "
            "pass truncate_nanoseconds=True to drop them",
            column=field.name,
        ) from None
