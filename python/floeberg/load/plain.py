"""Parses a column of text that is written as programs write it, in one step.

Most columns hold integers, numbers with a decimal point, or ISO 8601 dates and times. For these,
a few cheap kernels give both the type and the values that `text_types` and `floeberg.convert` would
find with regular expressions. Every other column is left to them. Nothing here depends on earlier
rows, so it can run on any thread.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.convert.checks import some, try_cast
from floeberg.convert.numbers import parse_numbers
from floeberg.load.characters import characters_of, is_character
from floeberg.load.notation import NULL_STRINGS, clean_text

EXACT_DIGITS = 15
"""A double holds every number of this many digits."""
_DOUBLE_DIGITS = 17
_NULLS = {None, *NULL_STRINGS}
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
# Arrow's cast also takes forms that `times.ANY_DATE` does not, such as an hour without minutes.
_DATE = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII
)


class Digits(NamedTuple):
    """The most digits that some numbers have before and after the point.

    `too_precise` says whether one of them has more digits than a double keeps.
    """

    whole: int = 0
    scale: int = 0
    too_precise: bool = False


class PlainColumn(NamedTuple):
    """A column's parsed `values`, and the `text` of those that are not null."""

    values: pa.Array
    text: pa.Array
    digits: Digits = Digits()


def parse_plain(text: pa.Array, null_values: Sequence[str] | None) -> PlainColumn | None:
    """Return None unless the column has values, and all of them are plain and of one type.

    The values of a column with points are right only if its decimal mark proves to be the point.
    """
    first = next((value for value in text[:8].to_pylist() if value not in _NULLS), None)
    if first is not None and not (_NUMBER.fullmatch(first) or _DATE.match(first)):
        return None
    if null_values is not None:
        return _parse(clean_text(text, null_values, keep_nan=False))
    if plain := _parse(text):
        return plain
    is_null = pc.is_in(text, pa.array(NULL_STRINGS))
    if not some(is_null):
        return None
    # Given a single null instead, pyarrow 21 garbles the strings of a sliced array.
    return _parse(pc.if_else(is_null, pa.nulls(len(text), text.type), text))


def _parse(text: pa.Array) -> PlainColumn | None:
    if not len(present := text.drop_null()):
        return None
    first = present[0].as_py()
    if _DATE.match(first) and all(map(_DATE.fullmatch, present[:16].to_pylist())):
        values = iso_datetimes(text)
        return None if values is None else PlainColumn(values, present)
    return _parse_numbers(text, present) if _NUMBER.fullmatch(first) else None


def iso_datetimes(text: pa.Array) -> pa.Array | None:
    """Parse ISO 8601 as the first of date, timestamp and zoned timestamp that fits every value."""
    kinds = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"))
    return next((found for kind in kinds if (found := try_cast(text, kind)) is not None), None)


def _parse_numbers(text: pa.Array, present: pa.Array) -> PlainColumn | None:
    characters, starts = characters_of(present)
    # This leaves only - . / and digits. The cast then refuses all that is not a number.
    lowest, highest = (end.as_py() or 0 for end in pc.min_max(characters).values())
    if lowest < ord("-") or highest > ord("9"):
        return None
    has_points = lowest < ord("0") and some(is_character(characters, "."))
    try:
        values = parse_numbers(text, pa.float64()) if has_points else text.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    signs = is_character(characters.take(starts), "-").cast(pa.int32())
    length, whole = _lengths(present, signs, has_points)
    has_zero_first = is_character(characters.take(pc.add(starts, signs)), "0")
    if some(pc.and_(has_zero_first, pc.greater(whole, _int32(1)))):
        return None
    if not has_points:
        digits = Digits(pc.max(whole).as_py())
        return PlainColumn(values, present, digits) if digits.whole <= EXACT_DIGITS else None
    # Digits must stand on both sides of a point.
    if pc.min(whole).as_py() == 0 or some(pc.equal(pc.subtract(length, whole), _int32(1))):
        return None
    return PlainColumn(values, present, _digits(present, length, whole))


def _int32(number: int) -> pa.Scalar:
    """A Python integer would make Arrow widen the other operand to 64 bits first."""
    return pa.scalar(number, pa.int32())


def count_digits(text: pa.Array) -> Digits:
    """Count the digits of one or more numbers that have no exponent and no plus sign."""
    return _digits(text, *_lengths(text, pc.starts_with(text, "-").cast(pa.int32()), True))


def _lengths(text: pa.Array, signs: pa.Array, has_points: bool) -> tuple[pa.Array, pa.Array]:
    """Return the length of each number without its sign, and that of its whole part."""
    length = pc.subtract(pc.binary_length(text), signs)
    if not has_points:
        return length, length
    point = pc.find_substring(text, ".")
    return length, pc.if_else(pc.less(point, _int32(0)), length, pc.subtract(point, signs))


def _digits(text: pa.Array, length: pa.Array, whole: pa.Array) -> Digits:
    too_precise = False
    if pc.max(length).as_py() > EXACT_DIGITS:
        significant = pc.ascii_trim(pc.replace_substring(text, ".", ""), "-0")
        too_precise = some(pc.greater(pc.binary_length(significant), _DOUBLE_DIGITS))
        too_precise |= some(pc.and_(pc.equal(length, whole), pc.greater(length, EXACT_DIGITS)))
    scale = pc.max(pc.subtract(length, whole)).as_py() - 1
    return Digits(pc.max(whole).as_py(), scale, too_precise)
