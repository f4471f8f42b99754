"""Parses dates and times as people write them, and casts between their types.

A string is first rewritten in ISO 8601. Arrow's cast then validates it and does the calendar
arithmetic. Arrow's `strptime` is not used, because it takes February 30 for March 1, cannot read
fractions of a second, and varies with the platform.
"""

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.convert.checks import CastError, every, matches, require, some, try_cast

_TRUNCATE = "pass truncate_nanoseconds=True to drop them"
_HAS_NANOSECONDS = f"it has nanoseconds; {_TRUNCATE}"
_UTC = {"utc", "etc/utc", "gmt", "etc/gmt", "z", "+00:00", "+0000", "zulu", "uct", "universal"}

_MONTHS = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sept?(?:ember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MONTH_KEYS = [name[:3] for name in _MONTHS.split("|")]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_ORDINAL = "(?:st|nd|rd|th)?"
# Korean writes AM and PM (오전, 오후) before the time.
_CLOCK = (
    r"(?:(?P<before>오전|오후) ?)?(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?"
    "(?:[ \u00a0\u202f]?(?P<after>am|pm))?"
)
_ZONE = (
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[-+])(?P<zone_hour>[0-9]{2})"
    r"(?::?(?P<zone_minute>[0-9]{2}))?)"
)
_TIME = f"(?:(?:t|,? +){_CLOCK}(?:{_ZONE})?)?"

_YEAR_FIRST = (
    r"(?P<year>[0-9]{4})(?:[-/]|\. ?|[년年] ?)(?P<month>[0-9]{1,2})(?:[-/]|\. ?|[월月] ?)"
    r"(?P<day>[0-9]{1,2})[.일日]?"
)
_DAY_NAME = (
    rf"{_WEEKDAY}(?P<day>[0-9]{{1,2}}){_ORDINAL}\.?[-/ ]?(?P<name>{_MONTHS})\.?,?[-/ ]?"
    "(?P<year>[0-9]{4}|[0-9]{2})"
)
_NAME_DAY = (
    rf"{_WEEKDAY}(?P<name>{_MONTHS})\.?[- ](?P<day>[0-9]{{1,2}}){_ORDINAL},?[- ]"
    "(?P<year>[0-9]{4})"
)
_COMPACT = "(?P<year>[0-9]{4})(?P<month>[0-9]{2})(?P<day>[0-9]{2})"
_COMPACT_TIME = "^([0-9]{8})[T ]?([0-9]{2})([0-9]{2})([0-9]{2})"
_DAY, _MONTH = "(?P<day>[0-9]{1,2})", "(?P<month>[0-9]{1,2})"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_BY_ORDER = {
    "dmy": f"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}",
    "mdy": f"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}",
    "ymd": f"(?P<year>[0-9]{{2}})[-/.]{_MONTH}[-/.]{_DAY}",
}
YEAR_LAST = "(?P<a>[0-9]{1,2})[-/.](?P<b>[0-9]{1,2})[-/.][0-9]{4}"
SHORT_YEAR = f"(?i)[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.][0-9]{{2}}{_TIME}"
ANY_DATE = "|".join(
    f"(?i:{date}{_TIME})" for date in (_YEAR_FIRST, _DAY_NAME, _NAME_DAY, YEAR_LAST)
)


def cast_datetime(values: pa.Array, target: pa.DataType, truncate_nanoseconds: bool) -> pa.Array:
    """Cast between dates and timestamps, refusing to lose a time zone or a time of day."""
    source = values.type
    zone = getattr(source, "tz", None)
    if zone and not getattr(target, "tz", None) and zone.lower() not in _UTC:
        raise CastError(f"it is in the time zone {zone}, which the column cannot hold")
    if types.is_date(source):
        values = values.cast(pa.date32()).cast(pa.timestamp("s"))
    elif zone:
        values = values.view(pa.timestamp(source.unit))
    if types.is_date(target):
        days = values.cast(target)
        require(pc.equal(days.cast(values.type), values), "it has a time of day")
        return days
    return cast_unit(values, pa.timestamp(target.unit), truncate_nanoseconds).view(target)


def cast_unit(values: pa.Array, target: pa.DataType, truncate_nanoseconds: bool) -> pa.Array:
    """Cast times or timestamps to another unit."""
    if values.type.unit != "ns" or target.unit == "ns":
        return values.cast(target)
    nanos = values.view(pa.int64())
    micros = pc.divide(nanos, 1000)
    whole = pc.multiply(micros, 1000)
    if truncate_nanoseconds:  # Round towards the past, so that 23:59:59.999999999 keeps its day.
        micros = pc.subtract(micros, pc.less(nanos, whole).cast(pa.int64()))
    else:
        require(pc.equal(whole, nanos), _HAS_NANOSECONDS)
    return micros.view(target)


def try_iso(text: pa.Array, target: pa.DataType) -> pa.Array | None:
    """Parse strings quickly, or return None unless all have the ISO 8601 form of `target`."""
    result = try_cast(text, target)
    if result is None or getattr(target, "unit", None) != "ns":
        return result
    # pyarrow 21 lets nanoseconds wrap around by centuries. A UTC offset changes at most one year.
    years = pc.utf8_slice_codeunits(text, 0, 4).cast(pa.int64())
    shift = pc.subtract(pc.year(result.view(pa.timestamp("ns"))), years)
    return result if every(pc.less_equal(pc.abs(shift), 1)) else None


def parse_datetimes(
    text: pa.Array, target: pa.DataType, order: str | None, truncate_nanoseconds: bool
) -> pa.Array:
    """Parse strings as dates or timestamps, refusing to lose any part of them."""
    encoded = pc.dictionary_encode(text)
    stamps, nanos, offsets = split_datetimes(encoded.dictionary, order)
    if not getattr(target, "tz", None):
        require(matches(offsets, "Z|.00:00"), "it has a UTC offset, which the column cannot hold")
    if getattr(target, "unit", None) == "ns":
        micros = stamps.view(pa.int64())
        in_range = pc.less(pc.abs(micros), 2**63 // 1000)
        require(in_range, f"nanoseconds reach only from 1677 to 2262; {_TRUNCATE}")
        return pc.add(pc.multiply(micros, 1000), nanos).view(target).take(encoded.indices)
    if not truncate_nanoseconds:
        require(pc.equal(nanos, 0), _HAS_NANOSECONDS)
    return cast_datetime(stamps, target, truncate_nanoseconds).take(encoded.indices)


def parse_times(text: pa.Array, truncate_nanoseconds: bool) -> pa.Array:
    """Parse times of day."""
    parts = pc.extract_regex(text, f"(?i)^{_CLOCK}$")
    require(pc.equal(parts.is_valid(), text.is_valid()))
    stamps = _concat("1970-01-01T", *_iso_clock(_by_name(parts))).cast(pa.timestamp("ns"))
    return cast_unit(stamps, pa.timestamp("us"), truncate_nanoseconds).view(pa.time64("us"))


def split_datetimes(text: pa.Array, order: str | None) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Parse dates, each with or without a time. `text` must have no nulls.

    Without an `order`, a date such as 01/02/2024 is refused.

    Returns:
        The timestamps in UTC, to the microsecond; the remaining nanoseconds, from 0 to 999; and
        the UTC offsets, as `+09:00`, or as `Z` where none was written.
    """
    text = pc.replace_substring_regex(text, _COMPACT_TIME, r"\1 \2:\3:\4")
    iso = pa.nulls(len(text), pa.string())
    ordered = [_BY_ORDER[order]] if order else []
    for date in (*ordered, _YEAR_FIRST, _DAY_NAME, _NAME_DAY, _COMPACT):
        if iso.null_count:
            parts = pc.extract_regex(text, f"(?i)^{date}{_TIME}$")
            if parts.null_count < len(parts):
                iso = pc.coalesce(iso, _iso_datetime(_by_name(parts)))
    require(iso.is_valid())
    stamps = pc.binary_replace_slice(iso, 26, 29, "").cast(pa.timestamp("us", "UTC"))
    nanos, offsets = (pc.binary_slice(iso.view(pa.binary()), *at) for at in [(26, 29), (29, 35)])
    return stamps, nanos.cast(pa.int64()), offsets.view(pa.string())


def _iso_datetime(parts: dict[str, pa.Array]) -> pa.Array:
    """Write `2024-03-05T13:05:00.000000000+09:00`, with `Z` in place of a missing offset."""
    # Years of two digits run from 1969 to 2068, as in POSIX.
    century = pc.if_else(pc.less(parts["year"], "69"), "20", "19")
    year = pc.utf8_slice_codeunits(_concat(century, parts["year"]), -4)
    if "name" in parts:
        key = pc.utf8_slice_codeunits(pc.ascii_lower(parts["name"]), 0, 3)
        parts["month"] = pc.add(pc.index_in(key, pa.array(_MONTH_KEYS)), 1).cast(pa.string())
    month, day, hours, minutes = _two_digits(parts, "month", "day", "zone_hour", "zone_minute")
    offset = "Z"
    if some(has_zone := pc.not_equal(parts["zone"], "")):
        sign = pc.ascii_lpad(parts["sign"], 1, "+")
        offset = pc.if_else(has_zone, _concat(sign, hours, ":", minutes), offset)
    return _concat(year, "-", month, "-", day, "T", *_iso_clock(parts), offset)


def _iso_clock(parts: dict[str, pa.Array]) -> list[pa.Array | str]:
    """Return the pieces of `13:05:00.000000000`. A part that was left out counts as zero."""
    half = _concat(parts["before"], pc.ascii_lower(parts["after"]))
    has_half = pc.not_equal(half, "")
    if some(has_half):
        hours = pc.ascii_lpad(parts["hour"], 1, "0").cast(pa.int64())
        require(pc.or_(pc.invert(has_half), pc.less_equal(hours, 12)))
        hours = pc.if_else(pc.and_(has_half, pc.equal(hours, 12)), 0, hours)
        hours = pc.if_else(matches(half, "pm|오후"), pc.add(hours, 12), hours)
        parts["hour"] = hours.cast(pa.string())
    hour, minute, second = _two_digits(parts, "hour", "minute", "second")
    return [hour, ":", minute, ":", second, ".", pc.ascii_rpad(parts["fraction"], 9, "0")]


def _by_name(parts: pa.StructArray) -> dict[str, pa.Array]:
    return dict(zip(parts.type.names, parts.flatten(), strict=True))


def _two_digits(parts: dict[str, pa.Array], *names: str) -> list[pa.Array]:
    return [pc.ascii_lpad(parts[name], 2, "0") for name in names]


def _concat(*strings: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*strings, "")
