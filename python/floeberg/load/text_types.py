"""Infers the type of one new column, above all from the strings of a text file.

Arrow's readers infer types too, but from the first block only. They also turn a code such as 01234
into a number, round long numbers, and know no notation but a program's.
"""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.convert import times
from floeberg.convert.arrow_types import is_datetime, is_number, is_text, supported_type, widen
from floeberg.convert.checks import (
    abbreviate,
    every,
    first_failure,
    first_where,
    matches,
    require,
    some,
    try_cast,
)
from floeberg.convert.numbers import NOT_FINITE, are_integers
from floeberg.errors import SchemaError
from floeberg.load.notation import ANY_NUMBER, AmbiguousError, ColumnNotation
from floeberg.load.plain import EXACT_DIGITS, Digits, PlainColumn, count_digits, iso_datetimes

_LEADING_ZERO = "[-+]?0[0-9].*"
# Phone numbers, footnotes, part numbers and IP addresses. They make a column text, unless it also
# has real fractions.
_CODE = (
    r"\+[0-9]{7,}|\([0-9]+\)|[0-9]+[-.]|\+?[0-9]+(?: [0-9]+)+|[0-9]+[eE][0-9]+|"
    r"[0-9]+(?:\.[0-9]+){3}"
)


class ColumnEvidence:
    """What the values of one column have shown so far, over all batches and files."""

    def __init__(self) -> None:
        self._type = pa.null()
        self._whole_digits = self._scale = 0
        # Some value has more digits than a double keeps.
        self._too_precise = False
        # Some value has an exponent, is not finite, or did not arrive as a string of digits.
        self._no_decimal = False
        # The errors to raise at the end, unless the column turns out to be text.
        self._ambiguity: str | None = None
        self._comma_ambiguity: str | None = None

    def observe(self, values: pa.Array, notation: ColumnNotation, rows_before: int) -> pa.DataType:
        """Return the type of these values. `rows_before` is -1 for the elements of lists."""
        kind = values.type
        if types.is_string(self._type):
            return self._type
        if is_text(kind) and notation.reader.is_text:
            kind = self._text_type(values.cast(pa.string()), notation, rows_before)
        elif types.is_int64(kind) or types.is_decimal(kind):
            self._no_decimal = True
            self._too_precise |= types.is_decimal(kind) or _exceed_double(values)
        kind = supported_type(kind, notation.path)
        self._type = widen(self._type, kind)
        return kind

    def observe_plain(self, plain: PlainColumn, notation: ColumnNotation) -> bool:
        """Take in parsed values as `observe` would their text. Return False if it has to."""
        kind = plain.values.type
        if types.is_string(self._type):
            return False
        try:
            if types.is_floating(kind) and notation.decimal_mark(plain.text) != ".":
                return False
        except AmbiguousError:
            return False
        self._add_digits(plain.digits)
        self._type = widen(self._type, kind)
        return True

    def final_type(self, kind: pa.DataType, input_has_points: bool) -> pa.DataType:
        """Settle the type after all values, or raise if they stayed ambiguous.

        `input_has_points` says whether some column of the input has decimal points.
        """
        if types.is_string(kind) or (self._comma_ambiguity and input_has_points):
            return pa.string()
        if problem := self._comma_ambiguity or self._ambiguity:
            raise SchemaError(problem)
        if types.is_floating(kind) and self._too_precise:
            if not self._no_decimal and self._whole_digits + self._scale <= 38:
                return pa.decimal128(38, self._scale)
            return pa.string() if self._whole_digits > EXACT_DIGITS or not self._scale else kind
        return kind

    def _text_type(self, text: pa.Array, notation: ColumnNotation, rows_before: int) -> pa.DataType:
        cleaned = notation.clean(text, keep_nan=False)
        values = cleaned.drop_null()
        has_nan = cleaned.null_count > text.null_count and (
            notation.clean(text, keep_nan=True).null_count < cleaned.null_count
        )
        self._no_decimal |= has_nan
        if not len(values):
            return pa.float64() if has_nan and is_number(self._type) else pa.null()
        with suppress(pa.ArrowInvalid):
            return self._datetime_type(values, notation)
        if notation.reader.only_strings:
            if _are_booleans(values[:16]) and _are_booleans(values):
                return pa.bool_()
            with suppress(pa.ArrowInvalid):
                kind = self._number_type(values, notation)
                if notation.has_decimal_comma and notation.reader.delimiter == ",":
                    self._comma_ambiguity = self._comma_ambiguity or _comma_error(values, notation)
                return pa.float64() if has_nan and is_number(kind) else kind
        self._warn_of_text(cleaned, notation, rows_before)
        return pa.string()

    def _number_type(self, text: pa.Array, notation: ColumnNotation) -> pa.DataType:
        """Return a numeric type, or string for codes. Raise `ArrowInvalid` for other text."""
        require(matches(text[:16], ANY_NUMBER))  # This rules out most text cheaply.
        plain = text
        if not (integers := are_integers(text)):
            try:
                plain = notation.plain_numbers(text)
            except AmbiguousError as error:
                require(matches(text, ANY_NUMBER))
                self._note(error)
                return pa.float64()
        if _any_match(text.filter(pc.less(text, "1")), _LEADING_ZERO):  # Signs sort before "1" too.
            return pa.string()
        if integers:
            return self._integer_type(text)
        if not _any_match(text, ".*[0-9].*"):  # These are names, such as Nan and Inf.
            return pa.string()
        has_fractions = types.is_floating(self._type) or _any_match(plain, r".*\.[0-9].*")
        if not has_fractions and some(matches(text, _CODE)):
            return pa.string()
        if are_integers(plain):
            return self._integer_type(plain)
        require(matches(plain.filter(pc.is_inf(plain.cast(pa.float64()))), NOT_FINITE))
        self._count_digits(plain)
        return pa.float64()

    def _integer_type(self, plain: pa.Array) -> pa.DataType:
        require(pc.invert(pc.starts_with(plain, "--")))
        digits = pc.max(pc.binary_length(pc.ascii_ltrim(plain, "-"))).as_py()
        self._whole_digits = max(self._whole_digits, digits)
        if digits > 38:
            return pa.string()
        if digits > EXACT_DIGITS:
            longs = try_cast(plain, pa.int64())
            self._too_precise |= longs is None or _exceed_double(longs)
            return pa.decimal128(38, 0) if longs is None else pa.int64()
        return pa.int64()

    def _count_digits(self, plain: pa.Array) -> None:
        positional = matches(plain, "[-0-9.]+")
        if not every(positional):
            self._no_decimal, plain = True, plain.filter(positional)
        if len(plain):
            self._add_digits(count_digits(plain))

    def _add_digits(self, digits: Digits) -> None:
        self._whole_digits = max(self._whole_digits, digits.whole)
        self._scale = max(self._scale, digits.scale)
        self._too_precise |= digits.too_precise

    def _datetime_type(self, text: pa.Array, notation: ColumnNotation) -> pa.DataType:
        """Return a date or timestamp type. Raise `ArrowInvalid` for other text."""
        options = notation.reader.options
        pattern = times.ANY_DATE + (f"|{times.SHORT_YEAR}" if "date_order" in options else "")
        require(matches(text[:16], pattern))  # This rules out most text cheaply.
        if (parsed := iso_datetimes(text)) is not None:
            return parsed.type
        text = pc.unique(text)
        require(matches(text, pattern))
        try:
            order = notation.date_order(text)
        except AmbiguousError as error:
            order = "dmy"
            self._note(error)
        _, nanos, offsets = times.split_datetimes(text, order)
        if not some(pc.match_substring(text, ":")):
            return pa.date32()
        in_nanos = not options.get("truncate_nanoseconds") and some(pc.not_equal(nanos, 0))
        zone = "UTC" if some(pc.not_equal(offsets, "Z")) else None
        return pa.timestamp("ns" if in_nanos else "us", zone)

    def _note(self, error: AmbiguousError) -> None:
        self._ambiguity = self._ambiguity or f"{error}, or name its type in column_types={{...}}"

    def _warn_of_text(self, text: pa.Array, notation: ColumnNotation, rows_before: int) -> None:
        """Warn of the value that makes text of a column that is mostly numbers or dates."""
        head, reader = text.drop_null()[:1000], notation.reader

        def warn(reason: str) -> None:
            reader.warn(notation.message(f" is stored as text, because {reason}"))

        if every(matches(head, times.SHORT_YEAR)):
            advice = 'pass date_order="dmy", "mdy" or "ymd" to store dates'
            return warn(f"the year is unclear in {head[0].as_py()!r}; {advice}")
        if is_datetime(self._type) or _most_match(head, times.ANY_DATE):
            what, infer = "date", ColumnEvidence._datetime_type
        elif reader.only_strings and (is_number(self._type) or _most_match(head, ANY_NUMBER)):
            what, infer = "number", ColumnEvidence._number_type
        else:
            return None

        def check(piece: pa.Array) -> None:
            if piece.null_count < len(piece):
                infer(ColumnEvidence(), piece.drop_null(), notation)

        at = first_failure(text, check)
        where = f"row {rows_before + at + 1}" if rows_before >= 0 else "it"
        value = abbreviate(text[at].as_py())
        return warn(f"{where} holds {value}, which is not a {what} like the others")


def _comma_error(text: pa.Array, notation: ColumnNotation) -> str | None:
    """In a comma-separated file, "1,5" is as likely to be a list as a number."""
    value = first_where(text, pc.match_substring_regex(text, "[.,]"))
    return value and notation.message(
        f": {value!r} may be a number with a decimal comma, or text; "
        'pass decimal="," for the first, or decimal="." for the second'
    )


def _are_booleans(text: pa.Array) -> bool:
    return every(pc.is_in(pc.ascii_lower(text), pa.array(["true", "false"])))


def _any_match(text: pa.Array, pattern: str) -> bool:
    return some(matches(text[:64], pattern)) or some(matches(text, pattern))


def _most_match(text: pa.Array, pattern: str) -> bool:
    return bool(2 * matches(text, pattern).true_count > len(text))


def _exceed_double(integers: pa.Array) -> bool:
    return some(pc.or_(pc.greater(integers, 2**53), pc.less(integers, -(2**53))))
