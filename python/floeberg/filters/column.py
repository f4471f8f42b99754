"""`col`, the public way to build a filter."""

from collections.abc import Iterable

from floeberg.errors import FilterError
from floeberg.filters.arithmetic import Operand
from floeberg.filters.arrays import to_arrays
from floeberg.filters.tree import (
    Comparison,
    Expression,
    In,
    IsNan,
    IsNull,
    Like,
    Not,
    Or,
    Path,
    StartsWith,
    path_text,
)


class Column(Expression, Operand):
    """A column to build a filter from. `floeberg.col` makes one.

    Compare it with a value through `==`, `!=`, `<`, `<=`, `>` or `>=`, or call one of its methods.
    A boolean column is also a filter on its own, which selects the rows in which it is true.

    A value can be a `bool`, `int`, `float`, `Decimal`, `str`, `bytes`, `UUID`, `date`, `time` or
    `datetime`, or a scalar of NumPy, pandas or pyarrow. Text is read as a value of the column's
    type, so `"2024-03-05"` can be compared with a date. A `datetime` without a time zone is taken
    to be in UTC. Numbers are compared with integer and decimal columns exactly, without rounding.

    A row whose column is null passes no test except `is_null`. The column's name and type are
    checked when the filter is used, which raises `FilterError` if they do not fit the table.

    For `Table.update`, a column can also give a new value, through `+`, `-`, `*`, `/` and
    `round()`. `+` also joins strings, and adds a `timedelta` to a date or a timestamp. `/` keeps
    the fraction, even between integers, and `round()` rounds halves away from zero. The result is
    null if an operand is null. Overflow and division by zero are errors.

    Example:
        >>> import datetime as dt
        >>> import floeberg as fb
        >>> print(fb.col("day") >= dt.date(2024, 3, 5))
        day >= DATE '2024-03-05'
        >>> print(fb.col("paid") & (fb.col("name") != "O'Neill"))
        paid AND name != 'O''Neill'
        >>> print(round(fb.col("price") * 1.1, 2))
        round((price * 1.1), 2)
    """

    __slots__ = __match_args__ = ("_path",)

    def __init__(self, path: Path) -> None:
        self._path = path

    def __eq__(self, value: object) -> Expression:  # type: ignore[override]
        """Select the rows in which the column equals a value: `col("x") == value`.

        Args:
            value: The value to compare with. The class lists the types that it may have.

        Returns:
            The filter.

        Raises:
            FilterError: The value is None, NaN, another column, or of an unsupported type.
        """
        return Comparison(self._path, "=", value)

    def __ne__(self, value: object) -> Expression:  # type: ignore[override]
        """Select the rows in which the column differs from a value: `col("x") != value`.

        A NaN differs from every value. A null is not selected.

        Args:
            value: The value to compare with. The class lists the types that it may have.

        Returns:
            The filter.

        Raises:
            FilterError: The value is None, NaN, another column, or of an unsupported type.
        """
        return Comparison(self._path, "!=", value)

    def __lt__(self, value: object) -> Expression:
        """Select the rows in which the column is less than a value: `col("x") < value`.

        Args:
            value: The value to compare with. The class lists the types that it may have.

        Returns:
            The filter.

        Raises:
            FilterError: The value is None, NaN, another column, or of an unsupported type.
        """
        return Comparison(self._path, "<", value)

    def __le__(self, value: object) -> Expression:
        """Select the rows in which the column is at most a value: `col("x") <= value`.

        Args:
            value: The value to compare with. The class lists the types that it may have.

        Returns:
            The filter.

        Raises:
            FilterError: The value is None, NaN, another column, or of an unsupported type.
        """
        return Comparison(self._path, "<=", value)

    def __gt__(self, value: object) -> Expression:
        """Select the rows in which the column is greater than a value: `col("x") > value`.

        Args:
            value: The value to compare with. The class lists the types that it may have.

        Returns:
            The filter.

        Raises:
            FilterError: The value is None, NaN, another column, or of an unsupported type.
        """
        return Comparison(self._path, ">", value)

    def __ge__(self, value: object) -> Expression:
        """Select the rows in which the column is at least a value: `col("x") >= value`.

        Args:
            value: The value to compare with. The class lists the types that it may have.

        Returns:
            The filter.

        Raises:
            FilterError: The value is None, NaN, another column, or of an unsupported type.
        """
        return Comparison(self._path, ">=", value)

    def between(self, low: object, high: object) -> Expression:
        """Select the rows in which the column lies in a range that includes both of its ends.

        Args:
            low: The least value to select.
            high: The greatest value to select.

        Returns:
            The filter.

        Raises:
            FilterError: A value is None, NaN, another column, or of an unsupported type.

        Example:
            >>> import floeberg as fb
            >>> print(fb.col("price").between(5, 9.5))
            price >= 5 AND price <= 9.5
        """
        return (self >= low) & (self <= high)

    def isin(self, values: Iterable[object]) -> Expression:
        """Select the rows in which the column equals one of some values.

        As in SQL, None among the values matches nothing, and makes `~isin(...)` select no row.

        Args:
            values: Any collection of values, which may be of mixed types. An array of Arrow or
                NumPy, or a series of pandas or Polars, is converted as a whole, which is fastest.
                The values are copied, so later changes to the collection have no effect.

        Returns:
            The filter. Without any values, it selects no row.

        Raises:
            FilterError: `values` is a single value, or holds NaN or a value of an unsupported type.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2, 3, 4]})
            >>> table.scan(fb.col("id").isin([2, 4, 6])).to_arrow()["id"].to_pylist()
            [2, 4]
        """
        # Iterating over a pandas frame would give the names of its columns.
        is_one_column = isinstance(values, (list, Iterable)) and getattr(values, "ndim", 1) == 1
        if isinstance(values, (str, bytes)) or not is_one_column:
            raise FilterError(
                f"isin() takes a collection of values, not one {type(values).__name__}"
            )
        return is_in(self._path, values)

    def is_null(self) -> Expression:
        """Select the rows in which the column is null. The column may be of any type.

        Returns:
            The filter.
        """
        return IsNull(self._path)

    def is_not_null(self) -> Expression:
        """Select the rows in which the column is not null. A NaN is not null.

        Returns:
            The filter.
        """
        return Not(IsNull(self._path))

    def is_nan(self) -> Expression:
        """Select the rows in which a float or double column is NaN.

        Returns:
            The filter.
        """
        return IsNan(self._path)

    def is_not_nan(self) -> Expression:
        """Select the rows in which a float or double column is neither NaN nor null.

        Returns:
            The filter.
        """
        return Not(IsNan(self._path))

    def like(self, pattern: str) -> Expression:
        """Select the rows in which a string column matches an SQL pattern. Letter case matters.

        Only the text before the pattern's first wildcard helps to skip files.

        Args:
            pattern: `%` stands for any text, and `_` for any one character. There is no escape
                character.

        Returns:
            The filter.

        Raises:
            FilterError: The pattern is not text.

        Example:
            >>> import floeberg as fb
            >>> print(fb.col("city").like("S_o%"))
            city LIKE 'S_o%'
        """
        return Like(self._path, pattern)

    def starts_with(self, prefix: str) -> Expression:
        r"""Select the rows in which a string column starts with some text. Letter case matters.

        Args:
            prefix: The text. No character in it is special, not even `%` or `_`.

        Returns:
            The filter.

        Raises:
            FilterError: The prefix is not text.

        Example:
            >>> import floeberg as fb
            >>> print(fb.col("offer").starts_with("50%"))
            offer LIKE '50\%%' ESCAPE '\'
        """
        return StartsWith(self._path, prefix)

    def _pieces(self) -> tuple[str]:
        return (path_text(self._path),)


def col(name: str, *fields: str) -> Column:
    """Refer to a column, in order to build a filter from it.

    Prefer this to filter text whenever a value comes from outside your program. The value stays a
    value, so it needs no quoting and cannot change what the filter means.

    Args:
        name: The name of the column. If it is the only argument, dots in it lead into struct
            columns, as in `"address.city"`.
        *fields: The names of the struct fields to descend into. If any is given, every name is
            taken as it is, with any dots in it.

    Returns:
        The column.

    Raises:
        FilterError: A name is not text.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> rows = [{"id": 1, "address": {"city": "Lima"}}, {"id": 2, "address": {"city": "Oslo"}}]
        >>> table = catalog.write("shop.customers", rows)
        >>> table.scan(fb.col("address.city") == "Oslo").to_arrow()["id"].to_pylist()
        [2]
    """
    path = (name, *fields)
    for part in path:
        if not isinstance(part, str):
            raise FilterError(f"col() takes names, not a value of type {type(part).__name__}")
    return Column(tuple(name.split(".")) if not fields and "." in name else path)


def is_in(path: Path, values: Iterable[object]) -> Expression:
    """Build the `In` for any collection of values.

    An Arrow array has one type, so values of mixed types give an `Or` with an `In` for each type.
    That has the same meaning, with nulls too, and the core merges it into one set again.
    """
    arrays, left_out = to_arrays(values)
    if len(arrays) == 1 and not left_out:
        return In(path, arrays[0])
    lists = [In(path, array) for array in arrays]
    return Or([*lists, *(Comparison(path, "=", value) for value in left_out)])
