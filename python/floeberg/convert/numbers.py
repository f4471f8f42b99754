"""Numbers as people spell them."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.convert.checks import Misfit, every, first, matches, require, some

_SPACE = "[ \u00a0\u202f\u2009'\u2019]"
_MINUS = "\u2212"
NOT_FINITE = "(?i:[+-]?(?:nan|inf|infinity))"
_PLAIN = r"-?[0-9]+(?:\.[0-9]+)?"


def _grammar(mark: str, thousands: str) -> str:
    grouped = "|".join(
        [
            f"[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+",
            f"[1-9][0-9]{{0,2}}(?:{_SPACE}[0-9]{{3}})+",
            f"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}",  # lakh and crore
        ]
    )
    size = f"(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]+)?|[{mark}][0-9]+|[0-9]+[{mark}])"
    signed = f"[-+{_MINUS}]?{size}(?:[eE][-+]?[0-9]{{1,3}})?"
    return rf"{signed}|\({size}\)|{size}-|{NOT_FINITE}"


GRAMMAR = {".": _grammar(".", ","), ",": _grammar(",", ".")}
ANY_NUMBER = f"{GRAMMAR['.']}|{GRAMMAR[',']}"


def are_integers(text: pa.Array) -> bool:
    """Whether all are bare digits after any minus sign. Far cheaper than a pattern."""
    return all(
        every(pc.ascii_is_decimal(part)) or every(pc.ascii_is_decimal(pc.ascii_ltrim(part, "-")))
        for part in (text.slice(0, 16), text)
    )


def mark_evidence(text: pa.Array) -> tuple[str | None, str | None]:
    """The decimal mark that these values prove; failing that, a value that both marks can read,
    with different results."""
    if are_integers(text):
        return None, None
    if len(text) > 64 and (early := mark_evidence(text.slice(0, 64))[0]):
        return early, None
    point, comma = matches(text, GRAMMAR["."]), matches(text, GRAMMAR[","])
    index = pc.index(pc.xor(point, comma), True).as_py()
    if index >= 0:
        return "." if point[index].as_py() else ",", None
    return None, first(text, pc.and_(point, pc.match_substring_regex(text, "[.,]")))


def plain_numbers(text: pa.Array, mark: str) -> pa.Array:
    """Respell as programs do: a leading minus, a decimal point, no thousands."""
    if are_integers(text) or (mark == "." and every(matches(text, _PLAIN))):
        return text
    require(matches(text, GRAMMAR[mark]))
    thousands = "," if mark == "." else "."
    text = pc.replace_substring_regex(text, rf"^\+|[{thousands}]|{_SPACE}", "")
    text = pc.replace_substring_regex(text, rf"^(?:\((.*)\)|(.*)-|{_MINUS}(.*))$", r"-\1\2\3")
    return text if mark == "." else pc.replace_substring(text, ",", ".")


def without_exponents(text: pa.Array) -> pa.Array:
    """Plain numbers in positional notation, without the zeros that carry nothing."""
    scientific = pc.fill_null(matches(text, "[-0-9.]+[eE][-+]?[0-9]{1,3}"), False)
    if some(scientific):
        # Arrow's own reading of an exponent can overflow or round to zero without an error.
        spelled = pc.dictionary_encode(text.filter(scientific))
        full = pa.array([format(Decimal(item), "f") for item in spelled.dictionary.to_pylist()])
        text = pc.replace_with_mask(text, scientific, full.take(spelled.indices))
    text = pc.replace_substring_regex(text, r"^(-?)\.", r"\10.")
    return pc.replace_substring_regex(
        text, r"^(-?)0*([0-9]+)(?:(\.[0-9]*[1-9])0*|\.0*)?$", r"\1\2\3"
    )


def number_from(text: pa.Array, target: pa.DataType) -> pa.Array:
    """Read plain numbers: exactly, or for a float as the nearest value."""
    if pa.types.is_integer(target):
        if not are_integers(text):
            text = without_exponents(text)
            require(matches(text, "-?[0-9]+"))
        return text.cast(target)
    if pa.types.is_decimal(target):
        whole = target.precision - target.scale
        fits = f"-?(?:[0-9]{{1,{whole}}}|0)" if whole else "-?0"
        if target.scale:
            fits += rf"(?:\.[0-9]{{1,{target.scale}}})?"
        if not every(matches(text, fits)):
            text = without_exponents(text)
            require(matches(text, fits))
        return text.cast(target)
    return _float_from(text, target)


def _float_from(text: pa.Array, target: pa.DataType) -> pa.Array:
    result = text.cast(target)
    limit = 2.0**53 if target == pa.float64() else 2.0**24
    large = pc.greater_equal(pc.abs(result), limit)
    if some(large):
        spelled, read = text.filter(large), result.filter(large)
        require(pc.or_(pc.is_finite(read), matches(spelled, NOT_FINITE)), "it is too large")
        # A long run of digits is an identifier, whose last digits matter as much as its first.
        whole = matches(spelled, "-?[0-9]{1,19}")
        exact = pa.decimal128(38, 0)
        if not spelled.filter(whole).cast(exact).equals(read.filter(whole).cast(exact)):
            raise Misfit("it would be rounded")
    return result
