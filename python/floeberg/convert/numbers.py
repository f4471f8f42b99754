"""Parses plain numbers: those with a leading minus, a decimal point and no thousands separators."""

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.convert.checks import every, matches, require, some

NOT_FINITE = "(?i:[+-]?(?:nan|inf|infinity))"
_PARTS = r"^(?P<sign>-?)(?P<whole>[0-9]*)\.?(?P<fraction>[0-9]*)(?:[eE]\+?(?P<power>-?[0-9]+))?$"


def are_integers(text: pa.Array) -> bool:
    """Return whether all strings are digits after any minus signs. Far cheaper than a regex."""
    return all(
        every(pc.ascii_is_decimal(part)) or every(pc.ascii_is_decimal(pc.ascii_ltrim(part, "-")))
        for part in (text[:16], text)
    )


def parse_numbers(text: pa.Array, target: pa.DataType) -> pa.Array:
    """Parse plain numbers exactly or, for a floating-point target, to the nearest value."""
    if pa.types.is_integer(target):
        return (text if are_integers(text) else _unscaled(text, 0, 19)).cast(target)
    if pa.types.is_floating(target):
        return _parse_floats(text, target)
    whole = target.precision - target.scale
    fits = f"-?(?:[0-9]{{1,{whole}}}|0)" if whole else "-?0"
    if target.scale:
        fits += rf"(?:\.[0-9]{{1,{target.scale}}})?"
    if every(matches(text, fits)):
        return text.cast(target)
    decimal = pa.decimal128 if pa.types.is_decimal128(target) else pa.decimal256
    digits = _unscaled(text, target.scale, target.precision)
    return digits.cast(decimal(target.precision, 0)).view(target)


def _unscaled(text: pa.Array, scale: int, precision: int) -> pa.Array:
    """Multiply each number by `10**scale`, and require an integer of at most `precision` digits.

    This works on the digits, because Arrow's own parser of decimals can overflow or round to zero
    without an error.
    """
    parts = pc.extract_regex(text, _PARTS)
    require(pc.equal(parts.is_valid(), text.is_valid()))
    sign, whole, fraction, power = parts.flatten()
    leading = pc.ascii_rtrim(pc.binary_join_element_wise(whole, fraction, ""), "0")
    digits = pc.ascii_ltrim(leading, "0")
    shift = pc.add(pc.ascii_lpad(power, 1, "0").cast(pa.int64()), scale)
    zeros = pc.add(shift, pc.subtract(pc.binary_length(whole), pc.binary_length(leading)))
    zeros = pc.if_else(pc.equal(digits, ""), 1, zeros)
    require(pc.greater_equal(zeros, 0))
    require(pc.less_equal(pc.add(pc.binary_length(digits), zeros), precision))
    return pc.binary_join_element_wise(sign, digits, pc.binary_repeat("0", zeros.fill_null(0)), "")


def _parse_floats(text: pa.Array, target: pa.DataType) -> pa.Array:
    result = text.cast(target)
    large = pc.greater_equal(pc.abs(result), 2.0**53 if target == pa.float64() else 2.0**24)
    if some(large):
        written, parsed = text.filter(large), result.filter(large)
        require(pc.or_(pc.is_finite(parsed), matches(written, NOT_FINITE)), "it is too large")
        # A long run of digits is an identifier, whose last digits matter as much as its first.
        whole, exact = matches(written, "-?[0-9]{1,19}"), pa.decimal128(38, 0)
        same = pc.equal(written.filter(whole).cast(exact), parsed.filter(whole).cast(exact))
        require(same, "it would be rounded")
    return result
