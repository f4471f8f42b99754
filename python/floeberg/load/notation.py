"""Decides how each column of a text file writes its nulls, numbers and dates.

A value such as 1.234 or 01/02/2024 can be read in two ways. Other values then decide, the nearest
first: those of its column, of the same column in other files, of its file, and of all files.
"""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.convert import times
from floeberg.convert.arrow_types import is_text
from floeberg.convert.checks import CastError, every, first_where, matches, some
from floeberg.convert.names import fold_name
from floeberg.convert.nested import walk_arrays
from floeberg.convert.numbers import NOT_FINITE, are_integers
from floeberg.convert.text import Notation
from floeberg.errors import SchemaError
from floeberg.lazy import cached_property
from floeberg.load.reader import FileReader

NULL_STRINGS = (
    *("", "NA", "N/A", "n/a", "na", "#N/A", "#NA", "<NA>", "NaT"),
    *("NULL", "null", "Null", "None", "\\N"),
)
NAN_STRINGS = ("NaN", "nan", "NAN")
_SPACE = "[ \u00a0\u202f\u2009'\u2019]"
"""The spaces and apostrophes that may separate thousands."""
_MINUS = "\u2212"


def _number_pattern(mark: str, thousands: str) -> str:
    grouped = (
        f"[1-9][0-9]{{0,2}}(?:(?:[{thousands}][0-9]{{3}})+|(?:{_SPACE}[0-9]{{3}})+)|"
        f"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"  # India's 12,34,567
    )
    size = f"(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]+)?|[{mark}][0-9]+|[0-9]+[{mark}])"
    signed = f"[-+{_MINUS}]?{size}(?:[eE][-+]?[0-9]{{1,3}})?"
    return rf"{signed}|\({size}\)|{size}-|{NOT_FINITE}"


_NUMBER_BY_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
ANY_NUMBER = "|".join(_NUMBER_BY_MARK.values())

_Column = tuple[FileReader, str]
"""A file, and the folded path of a column in it."""
_Evidence = tuple[str | None, str | None]
"""The reading that some values prove, if any, and a value that can be read in both ways, if any."""


class AmbiguousError(SchemaError):
    """Only an option can say how a value is to be read."""


def _mark_evidence(text: pa.Array) -> _Evidence:
    if are_integers(text):
        return None, None
    point, comma = (matches(text, pattern) for pattern in _NUMBER_BY_MARK.values())
    if (is_point := first_where(point, pc.xor(point, comma))) is not None:
        return "." if is_point else ",", None
    return None, first_where(text, pc.and_(point, pc.match_substring_regex(text, "[.,]")))


def _order_evidence(text: pa.Array) -> _Evidence:
    parts = pc.extract_regex(text, f"^{times.YEAR_LAST}(?:$|[^0-9])")
    a, b = (part.cast(pa.int8()) for part in parts.flatten())
    if (first := first_where(a, pc.xor(pc.greater(a, 12), pc.greater(b, 12)))) is not None:
        return "dmy" if first > 12 else "mdy", None
    return None, first_where(text, pc.and_(pc.not_equal(a, b), pc.less_equal(a, 12)))


def clean_text(text: pa.Array, null_values: Sequence[str] | None, *, keep_nan: bool) -> pa.Array:
    """Strip padding, and replace the strings that mean null with nulls."""
    if null_values is None:
        if every(pc.ascii_is_decimal(text)):
            return text
        null_values = NULL_STRINGS if keep_nan else NULL_STRINGS + NAN_STRINGS
    text, nulls = pc.utf8_trim_whitespace(text), pa.array(["", *null_values])
    if every(pc.greater(pc.binary_length(text), pc.max(pc.binary_length(nulls)))):
        return text
    mask = pc.is_in(text, nulls)
    return pc.if_else(mask, None, text) if some(mask) else text


class _Choice:
    """One choice that every column makes: its decimal mark, or its order of day and month.

    Attributes:
        settled: The reading of each column that has been decided. Later values must follow it.
    """

    def __init__(
        self, readers: Sequence[FileReader], pattern: str, evidence: Callable[[pa.Array], _Evidence]
    ) -> None:
        self._readers, self._pattern, self._find_evidence = readers, pattern, evidence
        self.settled: dict[_Column, str] = {}

    def decide(self, column: _Column, text: pa.Array) -> _Evidence:
        """Return the column's reading, and the value for which other columns had to be asked."""
        if column in self.settled:
            return self.settled[column], None
        reading, ambiguous = self._evidence(text)
        if not ambiguous:
            return reading, None
        if column in self._proved:
            return self._proved[column], None
        readings = (
            {found for (_, path), found in self._proved.items() if path == column[1]}
            or {found for (reader, _), found in self._proved.items() if reader is column[0]}
            or set(self._proved.values())
        )
        return readings.pop() if len(readings) == 1 else None, ambiguous

    def _evidence(self, text: pa.Array) -> _Evidence:
        """The first few values usually prove a reading, which spares looking at the rest."""
        early = self._find_evidence(text[:64])
        return early if early[0] or len(text) <= 64 else self._find_evidence(text)

    @cached_property
    def _proved(self) -> dict[_Column, str]:
        """The reading that each column's own values prove. This reads the whole input once more."""
        proved: dict[_Column, str] = {}
        done: set[_Column] = set()
        for reader in self._readers:
            for batch in reader.batches(reader.known) if reader.is_text else ():
                for path, values in walk_arrays(batch.to_struct_array()):
                    column = reader, fold_name(path)
                    if column in done or column in proved or not is_text(values.type):
                        continue
                    null_values = reader.options.get("null_values")
                    text = pc.unique(
                        clean_text(values.cast(pa.string()), null_values, keep_nan=False)
                    )
                    fitting = matches(text, self._pattern)
                    if fitting.false_count > fitting.true_count:
                        done.add(column)  # It holds other text, which proves nothing.
                    elif reading := self._evidence(text)[0]:
                        proved[column] = reading
        return proved


class Notations:
    """The decimal marks and date orders of all columns of all files of one input."""

    def __init__(self, readers: Sequence[FileReader]) -> None:
        self.marks = _Choice(readers, ANY_NUMBER, _mark_evidence)
        self.orders = _Choice(readers, times.ANY_DATE, _order_evidence)


class ColumnNotation(Notation):
    """The lenient notation of one column of one file."""

    def __init__(self, notations: Notations, reader: FileReader, path: str) -> None:
        self.reader, self.path = reader, path
        self._all, self._column = notations, (reader, fold_name(path))

    @property
    def has_decimal_comma(self) -> bool:
        """Whether the values, rather than an option, have shown the mark to be a comma."""
        return self._all.marks.settled.get(self._column) == ","

    def message(self, problem: str) -> str:
        """Put the names of the file and the column before a problem."""
        return f"{self.reader.file.name}: column {self.path!r}{problem}"

    def clean(self, text: pa.Array, *, keep_nan: bool) -> pa.Array:
        return clean_text(text, self.reader.options.get("null_values"), keep_nan=keep_nan)

    def plain_numbers(self, text: pa.Array) -> pa.Array:
        if are_integers(text):
            return text
        mark = self.decimal_mark(text)
        if mark == "." and every(matches(text, r"-?[0-9]+(?:\.[0-9]+)?")):
            return text
        if not every(matches(text, _NUMBER_BY_MARK[mark])):
            other_mark = every(matches(text, ANY_NUMBER))
            raise CastError(f"the decimal mark of this column is {mark!r}" if other_mark else "")
        thousands = "," if mark == "." else "."
        text = pc.replace_substring_regex(text, rf"^\+|[{thousands}]|{_SPACE}", "")
        text = pc.replace_substring_regex(text, rf"^(?:\((.*)\)|(.*)-|{_MINUS}(.*))$", r"-\1\2\3")
        return text if mark == "." else pc.replace_substring(text, ",", ".")

    def decimal_mark(self, text: pa.Array) -> str:
        """Return the column's mark, which these values may settle. Raise if it is ambiguous."""
        if given := self.reader.options.get("decimal"):
            return given
        mark, ambiguous = self._all.marks.decide(self._column, text)
        if ambiguous:
            delimiter = self.reader.delimiter
            usual = "." if delimiter == "," or ("." in ambiguous and delimiter != ";") else None
            if usual and not mark and delimiter in ("\t", "|"):
                advice = 'pass decimal="," if it separates thousands'
                self.reader.warn(
                    self.message(
                        f": took the point in {ambiguous!r} for the decimal mark; {advice}"
                    )
                )
            # Another column's decimal comma is too weak a proof in JSON or between commas.
            if (mark == "," and delimiter in (",", "")) or not (mark := mark or usual):
                advice = 'pass decimal="." or decimal=","'
                raise AmbiguousError(
                    self.message(f": {ambiguous!r} may have decimals or thousands; {advice}")
                )
        if mark:
            self._all.marks.settled[self._column] = mark
        return mark or "."

    def date_order(self, text: pa.Array) -> str | None:
        if "date_order" in self.reader.options:
            return self.reader.options["date_order"]
        if some(matches(text, times.SHORT_YEAR)):
            raise CastError('its year has two digits; pass date_order="dmy", "mdy" or "ymd"')
        order, ambiguous = self._all.orders.decide(self._column, text)
        if order:
            self._all.orders.settled[self._column] = order
        elif ambiguous:
            advice = 'pass date_order="dmy" or date_order="mdy"'
            raise AmbiguousError(
                self.message(f": day and month are ambiguous in {ambiguous!r}; {advice}")
            )
        return order or "dmy"  # If no value is ambiguous, both orders give the same dates.
