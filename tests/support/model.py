"""What a filter means, row by row, in SQL's three-valued logic: True, False or None.

A filter is a tuple: `("not", f)`, `("and", f, g)`, `("or", f, g)`, or
`(operator, column, *literals)`.
"""

import datetime as dt
import operator
import re
import uuid
from decimal import Decimal

from tests.support.manifests import is_nan

COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_EPOCH = dt.datetime(1970, 1, 1)


def _not(truth):
    return None if truth is None else not truth


def _any(truths):
    truths = list(truths)
    return True if True in truths else None if None in truths else False


def _all(truths):
    return _not(_any(map(_not, truths)))


def truth(expression, row):
    match expression:
        case ("not", inner):
            return _not(truth(inner, row))
        case ("and", *terms):
            return _all(truth(term, row) for term in terms)
        case ("or", *terms):
            return _any(truth(term, row) for term in terms)
        case (word, *rest) if "NOT " in word:
            return _not(truth((word.replace("NOT ", ""), *rest), row))
        case ("IS NULL", column):
            return row[column] is None
        case ("IS NAN", column):
            return None if row[column] is None else is_nan(row[column])
        case ("IN", column, *literals):
            return _any(truth(("=", column, literal), row) for literal in literals)
        case ("BETWEEN", column, low, high):
            return truth(("and", (">=", column, low), ("<=", column, high)), row)
        case (_, column, literal) if row[column] is None or literal is None:
            return None
        case ("LIKE", column, pattern):
            parts = ({"%": ".*", "_": "."}.get(letter) or re.escape(letter) for letter in pattern)
            return re.fullmatch("".join(parts), row[column], re.DOTALL) is not None
        case (word, column, literal):
            return COMPARISONS[word](row[column], literal)
    raise ValueError(expression)


def text(expression, types):
    """The filter in SQL, given each column's Iceberg type."""
    word, *rest = expression
    if word == "not":
        return f"NOT ({text(rest[0], types)})"
    if word in ("and", "or"):
        return f" {word.upper()} ".join(f"({text(term, types)})" for term in rest)
    column, *values = rest
    literals = [literal(types[column], value) for value in values]
    if word.endswith("IN"):
        return f"{column} {word} ({', '.join(literals)})"
    return f"{column} {word} {' AND '.join(literals)}"


def literal(kind, value):
    if value is None:
        return "NULL"
    if kind == "date":
        return f"DATE '{(_EPOCH + dt.timedelta(days=value)).date()}'"
    if kind == "time":
        return f"'{(_EPOCH + dt.timedelta(microseconds=value)).time()}'"
    if kind.startswith("timestamp"):
        digits = 9 if kind.endswith("_ns") else 6
        seconds, fraction = divmod(value, 10**digits)
        return f"'{_EPOCH + dt.timedelta(seconds=seconds)}.{fraction:0{digits}}'"
    if kind == "uuid":
        return f"'{uuid.UUID(bytes=value)}'"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return f"{value:f}" if isinstance(value, Decimal) else repr(value)
