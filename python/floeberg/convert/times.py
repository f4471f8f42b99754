"""Dates and times as people spell them."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.convert.checks import Misfit, every, first, matches, require, some

_TRUNCATE = "pass truncate_nanoseconds=True to drop them"
TRUNCATION_HINT = f"it has nanoseconds; {_TRUNCATE}"
DAY = 86_400_000_000

_MONTHS = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sept?(?:ember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MONTH_KEYS = [name[:3] for name in _MONTHS.split("|")]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_ORDINAL = "(?:st|nd|rd|th)?"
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
_YEAR_LAST = "(?P<a>[0-9]{1,2})[-/.](?P<b>[0-9]{1,2})[-/.][0-9]{4}"
SHORT_YEAR = f"(?i)[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.][0-9]{{2}}{_TIME}"
ANY_DATE = "|".join(
    f"(?i:{date}{_TIME})" for date in (_YEAR_FIRST, _DAY_NAME, _NAME_DAY, _YEAR_LAST)
)


class Moments(NamedTuple):
    """Columns of int64, null where the text was."""

    micros: pa.Array
    """Since 1970; in UTC where an offset was given."""
    nanos: pa.Array
    """Beyond `micros`: 0 to 999."""
    offset: pa.Array
    """Minutes east of UTC; null where none was given."""
    timed: pa.Array
    """1 where a time of day was given."""


def order_evidence(text: pa.Array) -> tuple[str | None, str | None]:
    """The order of day and month that these values prove; failing that, a value that both
    orders can read, with different results."""
    parts = pc.extract_regex(text, f"^{_YEAR_LAST}(?:$|[^0-9])")
    if parts.null_count == len(parts):
        return None, None
    a, b = (part.cast(pa.int8()) for part in parts.flatten())
    index = pc.index(pc.xor(pc.greater(a, 12), pc.greater(b, 12)), True).as_py()
    if index >= 0:
        return "dmy" if a[index].as_py() > 12 else "mdy", None
    return None, first(text, pc.and_(pc.not_equal(a, b), pc.less_equal(a, 12)))


def moments(text: pa.Array, order: str | None) -> Moments:
    """Read dates, each with or without a time. Without `order`, 01/02/2024 is not a date."""
    encoded = pc.dictionary_encode(text)
    distinct = pc.replace_substring_regex(encoded.dictionary, _COMPACT_TIME, r"\1 \2:\3:\4")
    spellings = [_YEAR_FIRST, _DAY_NAME, _NAME_DAY, _COMPACT]
    if order:
        spellings.insert(0, _BY_ORDER[order])
    result = Moments(*[pa.nulls(len(distinct), pa.int64())] * 4)
    for spelling in spellings:
        if result.micros.null_count == 0:
            break
        parts = pc.extract_regex(distinct, f"(?i)^{spelling}{_TIME}$")
        if parts.null_count < len(parts):
            found = _moments_of(_named(parts))
            result = Moments(*map(pc.coalesce, result, found))
    if result.micros.null_count:
        raise Misfit
    return Moments(*(column.take(encoded.indices) for column in result))


def iso_moments(text: pa.Array, target: pa.DataType) -> pa.Array | None:
    """The quick way, for values all in the one ISO 8601 form that Arrow reads as `target`."""
    try:
        text.drop_null().slice(0, 1).cast(target)  # failing on every value is slow
        return text.cast(target)
    except pa.ArrowInvalid:
        return None


def moment_from(
    text: pa.Array, target: pa.DataType, order: str | None, truncate_nanoseconds: bool
) -> pa.Array:
    """Read as a date or a timestamp, refusing what would lose a part."""
    read = moments(text, order)
    zoned = pa.types.is_timestamp(target) and target.tz is not None
    if not zoned:
        require(pc.equal(read.offset, 0), "it has a UTC offset, which the column cannot hold")
    if pa.types.is_timestamp(target) and target.unit == "ns":
        reach = pc.less(pc.abs(read.micros), 2**63 // 1000)
        require(reach, f"nanoseconds reach only from 1677 to 2262; {_TRUNCATE}")
        return pc.add(pc.multiply(read.micros, 1000), read.nanos).cast(target)
    if not truncate_nanoseconds:
        require(pc.equal(read.nanos, 0), TRUNCATION_HINT)
    if pa.types.is_timestamp(target):
        return read.micros.cast(target)
    days = pc.divide(read.micros, DAY)
    require(pc.equal(pc.multiply(days, DAY), read.micros), "it has a time of day")
    return days.cast(pa.int32()).cast(target)


def time_from(text: pa.Array, truncate_nanoseconds: bool) -> pa.Array:
    parts = pc.extract_regex(text, f"(?i)^{_CLOCK}$")
    if parts.null_count > text.null_count:
        raise Misfit
    micros, nanos = _clock(_named(parts))
    if not truncate_nanoseconds:
        require(pc.equal(nanos, 0), TRUNCATION_HINT)
    return micros.cast(pa.time64("us"))


def _named(parts: pa.StructArray) -> dict[str, pa.Array]:
    return dict(zip(parts.type.names, parts.flatten(), strict=True))


def _integers(digits: pa.Array) -> pa.Array:
    """A part that was left out counts as zero."""
    return pc.ascii_lpad(digits, 1, "0").cast(pa.int64())


def _moments_of(parts: dict[str, pa.Array]) -> Moments:
    year = _integers(parts["year"])
    century = pc.if_else(pc.less(year, 69), 2000, 1900)  # as POSIX reads %y
    year = pc.if_else(pc.equal(pc.binary_length(parts["year"]), 2), pc.add(year, century), year)
    if "name" in parts:
        key = pc.utf8_slice_codeunits(pc.ascii_lower(parts["name"]), 0, 3)
        month = pc.add(pc.index_in(key, pa.array(_MONTH_KEYS)), 1).cast(pa.string())
    else:
        month = parts["month"]
    iso = pc.binary_join_element_wise(
        pc.ascii_lpad(year.cast(pa.string()), 4, "0"),
        pc.ascii_lpad(month, 2, "0"),
        pc.ascii_lpad(parts["day"], 2, "0"),
        "-",
    )
    days = iso.cast(pa.date32()).cast(pa.int32()).cast(pa.int64())
    clock, nanos = _clock(parts)
    hours, minutes = _integers(parts["zone_hour"]), _integers(parts["zone_minute"])
    require(pc.and_(pc.less(hours, 24), pc.less(minutes, 60)))
    offset = pc.add(pc.multiply(hours, 60), minutes)
    offset = pc.if_else(pc.equal(parts["sign"], "-"), pc.negate(offset), offset)
    local = pc.add(pc.multiply(days, DAY), clock)
    return Moments(
        pc.subtract(local, pc.multiply(offset, 60_000_000)),
        nanos,
        pc.if_else(pc.equal(parts["zone"], ""), None, offset),
        pc.not_equal(parts["hour"], "").cast(pa.int64()),
    )


def _clock(parts: dict[str, pa.Array]) -> tuple[pa.Array, pa.Array]:
    """Microseconds since midnight, and the nanoseconds beyond them."""
    hour, minute, second = (_integers(parts[name]) for name in ("hour", "minute", "second"))
    half = pc.binary_join_element_wise(parts["before"], pc.ascii_lower(parts["after"]), "")
    twelve = pc.not_equal(half, "")
    if some(twelve):
        require(pc.or_(pc.invert(twelve), pc.less_equal(hour, 12)))
        hour = pc.if_else(pc.and_(twelve, pc.equal(hour, 12)), 0, hour)
        hour = pc.if_else(matches(half, "pm|오후"), pc.add(hour, 12), hour)
    if not (every(pc.less(hour, 24)) and every(pc.less(pc.max_element_wise(minute, second), 60))):
        raise Misfit
    fraction = pc.ascii_rpad(parts["fraction"], 9, "0").cast(pa.int64())
    micros = pc.divide(fraction, 1000)
    seconds = pc.add(pc.multiply(pc.add(pc.multiply(hour, 60), minute), 60), second)
    return (
        pc.add(pc.multiply(seconds, 1_000_000), micros),
        pc.subtract(fraction, pc.multiply(micros, 1000)),
    )
