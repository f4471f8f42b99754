"""A scan as a Daft frame, through Daft's interface for data sources.

Daft applies its filter to the rows that a source returns, so the translation only prunes.
"""

import datetime as dt
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import Any

import daft
import pyarrow as pa
from daft.expressions import ExpressionVisitor
from daft.io.pushdowns import Pushdowns
from daft.io.source import DataSource, DataSourceTask
from daft.recordbatch import RecordBatch
from pyarrow import types

from floeberg.engines.provider import TableProvider
from floeberg.engines.pushdown import push_down
from floeberg.errors import FilterError
from floeberg.filters import MIRRORED, Comparison, Expression, IsNan, IsNull, Opaque, Path, is_in
from floeberg.scan.description import ScanDescription
from floeberg.scan.split import ScanSplit

_TASK_BYTES = 128 << 20
_SIGNS = {
    "equal": "=",
    "not_equal": "!=",
    "less_than": "<",
    "less_than_or_equal": "<=",
    "greater_than": ">",
    "greater_than_or_equal": ">=",
}
# Where Daft would cast a column or a value to compare them, nothing is pruned.
_COLUMNS_FOR: dict[type, Callable[[pa.DataType], bool]] = {
    bool: types.is_boolean,
    int: types.is_integer,
    float: types.is_float64,
    str: types.is_string,
    dt.date: types.is_date,
    dt.datetime: lambda kind: types.is_timestamp(kind) and kind.unit == "us",
}


def lazy_frame(scan: ScanDescription) -> daft.DataFrame:
    frame = _Source(replace(scan, limit=None)).read()
    return frame if scan.limit is None else frame.limit(scan.limit)


def _compare(path: Path, sign: str, value: object) -> Expression:
    """Daft orders a NaN by its sign, so only Daft can tell whether one passes."""
    test = Comparison(path, sign, value)
    return test | (IsNan(path) & Opaque()) if isinstance(value, float) else test


class _Source(DataSource):  # type: ignore[misc]
    def __init__(self, scan: ScanDescription) -> None:
        self._scan = scan
        self._schema = daft.Schema.from_pyarrow_schema(scan.arrow_schema())

    @property
    def name(self) -> str:
        return self._scan.state.name

    @property
    def schema(self) -> daft.Schema:
        return self._schema

    async def get_tasks(self, pushdowns: Pushdowns) -> AsyncIterator[DataSourceTask]:
        scan, provider = self._scan, TableProvider(self._scan)
        names = provider.schema.names
        if pushdowns.filters is not None:
            predicate = _Translation(provider.schema).predicate(pushdowns.filters)
            if (pushed := push_down(predicate, provider)[0]) is not None:
                scan = scan.filtered(pushed)
        if pushdowns.columns is not None and {*scan.columns} <= {"*", *names} and "*" not in names:
            needed = {*pushdowns.columns, *pushdowns.filter_required_column_names()}
            scan = replace(scan, columns=tuple([n for n in names if n in needed] or names[:1]))
        count = max(os.cpu_count() or 1, scan.explain().planned_bytes // _TASK_BYTES)
        for split in scan.splits(count, may_ask_catalog=True):
            yield _Task(split, daft.Schema.from_pyarrow_schema(scan.arrow_schema()))


class _Task(DataSourceTask):  # type: ignore[misc]
    def __init__(self, split: ScanSplit, schema: daft.Schema) -> None:
        self._split, self._schema = split, schema

    @property
    def schema(self) -> daft.Schema:
        return self._schema

    async def read(self) -> AsyncIterator[RecordBatch]:
        for batch in self._split.to_arrow_batch_reader():
            yield RecordBatch.from_arrow_table(pa.Table.from_batches([batch]))


class _Translation(ExpressionVisitor):  # type: ignore[misc]
    """A visit gives a filter, a column's path as a tuple, or a value in a list."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema

    def predicate(self, node: Any) -> Expression:
        try:
            found = self.visit(node)
        except (FilterError, ValueError, RecursionError):
            return Opaque()
        return found if isinstance(found, Expression) else Opaque()

    def visit_col(self, name: str) -> Path:
        return (name,)

    def visit_lit(self, value: Any) -> list[Any]:
        return [value]

    def visit_function(self, name: str, args: list[Any]) -> Expression:
        if name in ("and", "or"):
            left, right = map(self.predicate, args)
            return left & right if name == "and" else left | right
        if name == "not":
            return ~self.predicate(args[0])
        if name not in (*_SIGNS, "is_null", "not_null"):
            return Opaque()
        match name, [self.visit(each) for each in args]:
            case "is_null" | "not_null", [tuple(path)]:
                return IsNull(path) if name == "is_null" else ~IsNull(path)
            case _, [tuple(path), list([value])] if self._fits(path, value):
                return _compare(path, _SIGNS[name], value)
            case _, [list([value]), tuple(path)] if self._fits(path, value):
                return _compare(path, MIRRORED[_SIGNS[name]], value)
        return Opaque()

    def visit_is_in(self, column: Any, items: list[Any]) -> Expression:
        path, values = self.visit(column), [self.visit(item) for item in items]
        is_plain = all(type(each) is list and self._fits(path, each[0]) for each in values)
        return is_in(path, [each[0] for each in values]) if values and is_plain else Opaque()

    def _fits(self, path: object, value: object) -> bool:
        if not (isinstance(path, tuple) and type(value) in _COLUMNS_FOR):
            return False
        if type(value) is float and value == 0:
            return False  # Daft tells 0.0 from -0.0.
        kind = self._schema.field(path[0]).type
        is_zoned = getattr(value, "tzinfo", None) is not None
        return _COLUMNS_FOR[type(value)](kind) and is_zoned == bool(getattr(kind, "tz", None))

    def _opaque(self, *_: object) -> Expression:
        return Opaque()

    visit_alias = visit_cast = visit_try_cast = visit_coalesce = _opaque
