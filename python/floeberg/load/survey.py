"""The types of new columns, from all of their values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.convert import numbers, times
from floeberg.convert.checks import FAILURES, every, first, first_failure, matches, shown, some
from floeberg.convert.primitives import is_moment, is_number, is_text
from floeberg.convert.storable import (
    folded,
    joined,
    refuse_too_many,
    storable_type,
    widen,
    widen_fields,
)
from floeberg.convert.target import Target, pair_up
from floeberg.errors import SchemaError
from floeberg.load.conventions import Ambiguous, ColumnSpelling, Conventions
from floeberg.load.part import Part

_LEADING_ZERO = "[-+]?0[0-9].*"
# Phone numbers, footnotes, part numbers and addresses, unless true fractions stand beside them.
_CODE = (
    r"\+[0-9]{7,}|\([0-9]+\)|[0-9]+[-.]|\+?[0-9]+(?: [0-9]+)+|[0-9]+[eE][0-9]+|"
    r"[0-9]+(?:\.[0-9]+){3}"
)
_DOUBLE_DIGITS = 17
_Reading = Callable[[pa.Array], pa.DataType]


@dataclass
class _Column:
    kind: pa.DataType
    whole_digits: int = 0
    scale: int = 0
    exact: bool = False
    """Some value has more digits than a double keeps."""
    floating: bool = False
    """Some value has an exponent or is not finite."""
    doubt: str | None = None
    comma_in_commas: str | None = None
    """The refusal that awaits a decimal comma in a comma-separated file."""


class Survey:
    def __init__(self, conventions: Conventions, known: Sequence[Target]) -> None:
        self._conventions, self._known = conventions, known
        self._fields: list[pa.Field] = []
        self._columns: dict[str, _Column] = {}

    def declare(self, schema: pa.Schema) -> None:
        fields = [pa.field(field.name, storable_type(field.type, field.name)) for field in schema]
        self._fields = widen_fields(self._fields, fields)

    def observe(self, part: Part, batch: pa.RecordBatch, rows_before: int) -> None:
        kind = self._struct(part, batch.schema.names, batch.columns, "", self._known, rows_before)
        self._fields = widen_fields(self._fields, list(kind))
        if not part.only_strings:
            _refuse_wide(pa.struct(self._fields), "")

    def fields(self) -> list[pa.Field]:
        return [field.with_type(self._final(field.type, field.name)) for field in self._fields]

    def _struct(
        self,
        part: Part,
        names: list[str],
        children: list[pa.Array],
        path: str,
        known: Sequence[Target],
        rows_before: int,
    ) -> pa.DataType:
        matched = pair_up([target.field.name for target in known], names)
        return pa.struct(
            (name, self._type(part, child, joined(path, name), target, rows_before))
            for name, child, index in zip(names, children, matched, strict=True)
            for target in [None if index is None else known[index]]
        )

    def _type(
        self, part: Part, values: pa.Array, path: str, known: Target | None, rows_before: int
    ) -> pa.DataType:
        kind = values.type
        inner = known.children if known else ()
        if known and types.is_map(known.field.type) and types.is_list(kind):
            inner = (known,)  # it comes as a list of entries, whose fields are the map's children
        if types.is_struct(kind):
            return self._struct(part, kind.names, values.flatten(), path, inner, rows_before)
        if types.is_list(kind):
            element = inner[0] if inner else None
            return pa.list_(
                self._type(part, values.flatten(), joined(path, "element"), element, -1)
            )
        if known:
            return pa.null()
        column = self._columns.setdefault(folded(path), _Column(pa.null()))
        if types.is_string(column.kind):
            return column.kind
        if is_text(kind) and part.typed_by_hand:
            kind = self._text(part, values.cast(pa.string()), path, column, rows_before)
        elif types.is_int64(kind) or types.is_decimal(kind):
            column.floating = True  # its digits are not counted, so only text can hold both
            column.exact |= types.is_decimal(kind) or some(_beyond_double(values))
        kind = storable_type(kind, path)
        column.kind = widen(column.kind, kind)
        return kind

    def _text(
        self, part: Part, text: pa.Array, path: str, column: _Column, rows_before: int
    ) -> pa.DataType:
        spelling = self._conventions.spelling(part, path)
        cleaned = spelling.cleaned(text, keep_nan=False)
        values = cleaned.drop_null()
        has_nan = cleaned.null_count > text.null_count and (
            spelling.cleaned(text, keep_nan=True).null_count < cleaned.null_count
        )
        if not len(values):
            column.floating |= has_nan
            return pa.float64() if has_nan and is_number(column.kind) else pa.null()
        readings: list[_Reading] = [lambda values: self._moment(values, spelling, column)]
        if part.only_strings:
            readings += [_boolean, lambda values: self._number(values, spelling, column)]
        for reading in readings:
            try:
                kind = reading(values)
            except FAILURES:
                continue
            if is_number(kind) and has_nan:
                kind, column.floating = pa.float64(), True
            if is_number(kind) and part.delimiter == "," and not column.comma_in_commas:
                column.comma_in_commas = self._comma_in_commas(part, values, path)
            return kind
        self._explain(part, cleaned, path, column, rows_before)
        return pa.string()

    def _number(self, text: pa.Array, spelling: ColumnSpelling, column: _Column) -> pa.DataType:
        _require_start(text, numbers.ANY_NUMBER)
        if numbers.are_integers(text):
            zeros = text.filter(pc.less(text, "1"))  # and negative numbers
            if some(matches(zeros, _LEADING_ZERO)):
                return pa.string()
            return _integer(text, column)
        try:
            plain = spelling.plain_numbers(text)
        except Ambiguous as doubt:
            _require(every(matches(text, numbers.ANY_NUMBER)))
            column.doubt = column.doubt or str(doubt)
            return pa.float64()
        if _any_is(text.filter(pc.less(text, "1")), _LEADING_ZERO):
            return pa.string()
        if not _any_is(text, ".*[0-9].*"):  # names such as Nan and Inf
            return pa.string()
        fractions = types.is_floating(column.kind) or _any_is(plain, r".*\.[0-9].*")
        if not fractions and some(matches(text, _CODE)):
            return pa.string()
        if numbers.are_integers(plain):
            return _integer(plain, column)
        not_finite = plain.filter(pc.invert(pc.is_finite(plain.cast(pa.float64()))))
        _require(every(matches(not_finite, numbers.NOT_FINITE)))
        _count_digits(plain, column)
        return pa.float64()

    def _moment(self, text: pa.Array, spelling: ColumnSpelling, column: _Column) -> pa.DataType:
        short_years = "date_order" in self._conventions.options
        grammar = times.ANY_DATE + (f"|{times.SHORT_YEAR}" if short_years else "")
        _require_start(text, grammar)
        for kind in (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            if times.iso_moments(text, kind) is not None:
                return kind
        text = pc.unique(text)
        _require(every(matches(text, grammar)))
        try:
            order = spelling.date_order(text)
        except Ambiguous as doubt:
            column.doubt, order = column.doubt or str(doubt), "dmy"
        read = times.moments(text, order)
        if not some(pc.equal(read.timed, 1)):
            return pa.date32()
        truncate = self._conventions.options.get("truncate_nanoseconds")
        unit = "ns" if not truncate and some(pc.not_equal(read.nanos, 0)) else "us"
        return pa.timestamp(unit, "UTC" if read.offset.null_count < len(text) else None)

    def _comma_in_commas(self, part: Part, text: pa.Array, path: str) -> str | None:
        if self._conventions.marks.settled.get((part, folded(path))) != ",":
            return None
        value = first(text, pc.match_substring_regex(text, "[.,]"))
        return value and (
            f"{part.file.name}: column {path!r}: {value!r} may be a number with a decimal comma, "
            'or text; pass decimal="," for the first, or decimal="." for the second'
        )

    def _explain(
        self, part: Part, text: pa.Array, path: str, column: _Column, rows_before: int
    ) -> None:
        """Warn of the value that makes text of a column that is mostly something else."""
        spelling = self._conventions.spelling(part, path)
        head = text.drop_null().slice(0, 1000)
        if every(matches(head, times.SHORT_YEAR)):
            part.warn(
                f"{part.file.name}: column {path!r} is stored as text, because the year is unclear "
                f'in {head[0].as_py()!r}; pass date_order="dmy", "mdy" or "ymd" to store dates'
            )
            return
        if is_moment(column.kind) or _mostly(head, times.ANY_DATE):
            what, reading = "date", self._moment
        elif part.only_strings and (is_number(column.kind) or _mostly(head, numbers.ANY_NUMBER)):
            what, reading = "number", self._number
        else:
            return

        def check(piece: pa.Array) -> None:
            if piece.null_count < len(piece):
                reading(piece.drop_null(), spelling, _Column(pa.null()))

        at = first_failure(text, check, *FAILURES)
        where = f"row {rows_before + at + 1}" if rows_before >= 0 else "it"
        part.warn(
            f"{part.file.name}: column {path!r} is stored as text, because {where} holds "
            f"{shown(text[at].as_py())}, which is not a {what} like the others"
        )

    def _final(self, kind: pa.DataType, path: str) -> pa.DataType:
        if types.is_struct(kind) and kind.num_fields:
            return pa.struct((f.name, self._final(f.type, joined(path, f.name))) for f in kind)
        if types.is_list(kind):
            return pa.list_(self._final(kind.value_type, joined(path, "element")))
        if types.is_null(kind) or types.is_struct(kind):
            return pa.string()
        column = self._columns.get(folded(path))
        if column is None or types.is_string(kind):
            return kind
        if column.comma_in_commas:
            if "." in self._conventions.marks.settled.values():
                return pa.string()
            raise SchemaError(column.comma_in_commas)
        if column.doubt:
            raise SchemaError(f"{column.doubt}, or name its type in column_types={{...}}")
        if types.is_floating(kind) and column.exact:
            if not column.floating and column.whole_digits + column.scale <= 38:
                return pa.decimal128(38, column.scale)
            return pa.string() if column.whole_digits > 15 or not column.scale else kind
        return kind


def _refuse_wide(kind: pa.DataType, path: str) -> None:
    if types.is_struct(kind):
        refuse_too_many(kind.num_fields, path)
        for field in kind:
            _refuse_wide(field.type, joined(path, field.name))
    elif types.is_list(kind):
        _refuse_wide(kind.value_type, joined(path, "element"))


def _require(condition: bool) -> None:
    if not condition:
        raise pa.ArrowInvalid


def _require_start(text: pa.Array, grammar: str) -> None:
    """Rules out most readings at the cost of a few values."""
    _require(every(matches(text.slice(0, 16), grammar)))


def _any_is(text: pa.Array, grammar: str) -> bool:
    return some(matches(text.slice(0, 64), grammar)) or some(matches(text, grammar))


def _mostly(text: pa.Array, grammar: str) -> bool:
    return bool(2 * matches(text, grammar).true_count > len(text))


def _boolean(text: pa.Array) -> pa.DataType:
    _require_start(text, "(?i)true|false")
    _require(every(pc.is_in(pc.ascii_lower(text), pa.array(["true", "false"]))))
    return pa.bool_()


def _beyond_double(integers: pa.Array) -> pa.Array:
    return pc.or_(pc.greater(integers, 2**53), pc.less(integers, -(2**53)))


def _integer(plain: pa.Array, column: _Column) -> pa.DataType:
    _require(not some(pc.starts_with(plain, "--")))
    digits = pc.max(pc.binary_length(pc.ascii_ltrim(plain, "-"))).as_py()
    column.whole_digits = max(column.whole_digits, digits)
    if digits > 38:
        return pa.string()
    if digits > 15:
        try:
            column.exact |= some(_beyond_double(plain.cast(pa.int64())))
        except pa.ArrowInvalid:
            column.exact = True
            return pa.decimal128(38, 0)
    return pa.int64()


def _count_digits(plain: pa.Array, column: _Column) -> None:
    positional = matches(plain, "[-0-9.]+")
    if not every(positional):
        column.floating, plain = True, plain.filter(positional)
    if not len(plain):
        return
    digits = pc.ascii_ltrim(plain, "-")
    length, point = pc.binary_length(digits), pc.find_substring(digits, ".")
    is_whole = pc.less(point, 0)
    whole = pc.if_else(is_whole, length, point)
    column.whole_digits = max(column.whole_digits, pc.max(whole).as_py())
    column.scale = max(column.scale, pc.max(pc.subtract(length, whole)).as_py() - 1)
    if pc.max(length).as_py() > 15:
        significant = pc.binary_length(pc.ascii_trim(pc.replace_substring(digits, ".", ""), "0"))
        column.exact |= some(pc.greater(significant, _DOUBLE_DIGITS))
        column.exact |= some(pc.and_(is_whole, pc.greater(length, 15)))
