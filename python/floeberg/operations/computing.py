"""Computes the expressions of an update on a batch: those of `col`, and those of pyarrow."""

import datetime as dt
import re
from decimal import Decimal
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.catalog.state import TableState
from floeberg.errors import SchemaError
from floeberg.filters import Arithmetic, Column, Expression, Path, to_steps
from floeberg.operations.assignments import FieldPath
from floeberg.spec.schema.types import dotted, is_in_collection

Computed: TypeAlias = pc.Expression | Expression | Arithmetic
_Operand: TypeAlias = pa.Array | pa.Scalar

_FLOATS = {"float": pa.float32(), "double": pa.float64()}
_KERNELS = {
    "+": pc.add_checked,
    "-": pc.subtract_checked,
    "*": pc.multiply_checked,
    "/": pc.divide_checked,
}


class Computer:
    """Computes expressions on batches that start with all the columns of a table."""

    def __init__(self, state: TableState, case_sensitive: bool) -> None:
        self._state, self._case_sensitive = state, case_sensitive

    def compute(self, expression: Computed, batch: pa.RecordBatch, path: FieldPath) -> pa.Array:
        """Return, for each row, the value to store in the field at `path`."""
        column, floats = dotted(path), _FLOATS.get(str(path[-1].field_type))
        try:
            if floats and isinstance(expression, Arithmetic):
                return self._value(expression, batch, in_floats=True).cast(floats)
            return self._value(expression, batch)
        except (pa.ArrowException, OverflowError) as error:
            reason = str(error).partition("\n")[0]
            if missing := re.match(r"No match for FieldRef\.Name\((.*)\) in ", reason):
                reason = f"no column is named exactly {missing[1]!r}"
            raise SchemaError(
                f"cannot compute {expression} for {column!r}: {reason}", column=column
            ) from None

    def _value(self, node: object, batch: pa.RecordBatch, in_floats: bool = False) -> _Operand:
        """Arithmetic is exact, unless it is `in_floats`."""
        match node:
            case pc.Expression():
                return _projected(node, batch)
            case Column(path):
                return self._column(path, batch)
            case Expression():
                is_true, is_false = (self._test(test, batch) for test in (node, ~node))
                return pc.if_else(pc.or_(is_true, is_false), is_true, None)
            case Arithmetic("round", value, int(digits)):
                return _rounded(self._value(value, batch, in_floats), digits)
            case Arithmetic(operator, left, right) if operator in _KERNELS:
                sides = [self._value(side, batch, in_floats) for side in (left, right)]
                return _arithmetic(operator, *(map(_as_float, sides) if in_floats else sides))
        return node if isinstance(node, pa.Scalar) else pa.scalar(node)

    def _column(self, names: Path, batch: pa.RecordBatch) -> pa.Array:
        schema = self._state.metadata.schema()
        path = schema.find_path(".".join(names) if len(names) == 1 else names, self._case_sensitive)
        if is_in_collection(path):
            raise SchemaError(f"cannot read {dotted(path)!r}, inside a list or a map")
        values = batch.column(path[0].name)
        return pc.struct_field(values, [field.name for field in path[1:]]) if path[1:] else values

    def _test(self, test: Expression, batch: pa.RecordBatch) -> pa.Array:
        files = self._state.files
        bound = files.filter(to_steps(test), case_sensitive=self._case_sensitive)
        return files.test_rows(bound, batch)


def _projected(expression: pc.Expression, batch: pa.RecordBatch) -> pa.Array:
    from pyarrow import acero

    steps = [
        acero.Declaration("table_source", acero.TableSourceNodeOptions(pa.table(batch))),
        acero.Declaration("project", acero.ProjectNodeOptions([expression])),
    ]
    # One thread keeps the rows in order.
    result = acero.Declaration.from_sequence(steps).to_table(use_threads=False)
    return result.column(0).combine_chunks()


def _arithmetic(operator: str, left: _Operand, right: _Operand) -> pa.Array:
    if operator == "+" and types.is_string(left.type) and types.is_string(right.type):
        return pc.binary_join_element_wise(left, right, "")
    left, right = _adapted(left, right.type), _adapted(right, left.type)
    if operator == "/" and types.is_integer(left.type) and types.is_integer(right.type):
        # The quotient of large integers is exact only as a decimal.
        left, right = (side.cast(pa.decimal256(20, 0)) for side in (left, right))
    return _KERNELS[operator](left, right)


def _as_float(operand: _Operand) -> _Operand:
    is_exact = types.is_integer(operand.type) or types.is_decimal(operand.type)
    return operand.cast(pa.float64(), safe=False) if is_exact else operand


def _adapted(operand: _Operand, other: pa.DataType) -> _Operand:
    """Give an operand the type that keeps the arithmetic with `other` exact."""
    if types.is_decimal(other) and isinstance(operand, pa.DoubleScalar) and operand.is_valid:
        operand = pa.scalar(Decimal(repr(operand.as_py())))
    if types.is_decimal128(kind := operand.type):
        return operand.cast(pa.decimal256(kind.precision, kind.scale))
    if isinstance(operand, pa.DurationScalar) and operand.is_valid and types.is_date(other):
        # In seconds, no date overflows.
        is_whole = not operand.as_py() % dt.timedelta(seconds=1)
        return operand.cast(pa.duration("s")) if is_whole else operand
    return operand


def _rounded(values: pa.Array, digits: int) -> pa.Array:
    if types.is_decimal(kind := values.type):  # Rounding up can take one more digit.
        values = values.cast(pa.decimal256(min(kind.precision + 1, 76), kind.scale))
    return pc.round(values, digits, round_mode="half_towards_infinity")
