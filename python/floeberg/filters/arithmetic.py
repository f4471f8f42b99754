"""Arithmetic on `col`, which gives `Table.update` the new value of a column."""

from __future__ import annotations

from typing import NoReturn

from floeberg.errors import FilterError


class Operand:
    """Gives columns, and the results of arithmetic on them, their operators."""

    __slots__ = ()

    def __add__(self, other: object) -> Arithmetic:
        return Arithmetic("+", self, other)

    def __radd__(self, other: object) -> Arithmetic:
        return Arithmetic("+", other, self)

    def __sub__(self, other: object) -> Arithmetic:
        return Arithmetic("-", self, other)

    def __rsub__(self, other: object) -> Arithmetic:
        return Arithmetic("-", other, self)

    def __mul__(self, other: object) -> Arithmetic:
        return Arithmetic("*", self, other)

    def __rmul__(self, other: object) -> Arithmetic:
        return Arithmetic("*", other, self)

    def __truediv__(self, other: object) -> Arithmetic:
        return Arithmetic("/", self, other)

    def __rtruediv__(self, other: object) -> Arithmetic:
        return Arithmetic("/", other, self)

    def __neg__(self) -> Arithmetic:
        return Arithmetic("*", -1, self)

    def __round__(self, digits: int | None = None) -> Arithmetic:
        return Arithmetic("round", self, digits or 0)


class Arithmetic(Operand):
    """A value to compute from the columns of each row. `Column` describes its meaning."""

    __slots__ = __match_args__ = ("_operator", "_left", "_right")

    def __init__(self, operator: str, left: object, right: object) -> None:
        self._operator, self._left, self._right = operator, left, right

    def __repr__(self) -> str:
        left, right = (
            str(side) if isinstance(side, Operand) else repr(side)
            for side in (self._left, self._right)
        )
        is_call = self._operator == "round"
        return f"round({left}, {right})" if is_call else f"({left} {self._operator} {right})"

    def _refuse_comparison(self, other: object) -> NoReturn:
        raise FilterError(f"a filter compares a column with a value, so it cannot test {self}")

    # Python's own `==` would quietly give False.
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_comparison
