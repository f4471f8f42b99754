"""Casts batches and nested arrays to their targets, matching fields by name.

Arrow can cast nested arrays too, but only with its own casts for the leaves, which change values
(see `primitives`). It also knows neither defaults nor names in another letter case.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.convert.arrow_types import is_list, is_text
from floeberg.convert.checks import CastError, abbreviate, first_failure
from floeberg.convert.names import child_path, match_names, refuse_duplicates
from floeberg.convert.nested import map_entries, walk_arrays
from floeberg.convert.omitted import OmittedValues, split_omitted
from floeberg.convert.primitives import cast_primitive
from floeberg.convert.target import Target, default_bytes, new_target
from floeberg.convert.text import Notation
from floeberg.errors import SchemaError
from floeberg.spec.schema import to_type
from floeberg.spec.schema.model import nul_in_name

_BATCH_BYTES = 256 << 20
REPEATED_BYTES = 64 << 20
"""The most that copies of defaults and other constants may add to one batch."""


class _BadValue(Exception):
    """A value does not fit, and its row is not known yet. The arguments are path and problem."""


class Caster:
    """Casts the batches of one stream, and counts their rows so that an error can name its row.

    Args:
        targets: The columns of the result. An omitted value gets its column's default, or null.
        truncate_nanoseconds: Whether to drop the nanoseconds that a column cannot hold.
        notation: Gives the notation of the strings at a dotted path.
        omitted: If given, it records the omitted values, and required columns may have them.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        truncate_nanoseconds: bool = False,
        notation: Callable[[str], Notation] | None = None,
        omitted: OmittedValues | None = None,
    ) -> None:
        self.schema = pa.schema([target.field for target in targets])
        self.rows = 0
        self._targets, self._truncate = targets, truncate_nanoseconds
        self._notation, self._omitted = notation, omitted
        self._default_bytes = default_bytes(targets)
        self._required = [at for at, target in enumerate(targets) if not target.field.nullable]
        self._may_pass = omitted is None and not any(t.has_required_child for t in targets)

    def cast(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Cast the next batch. A large batch comes back in slices, and an empty one not at all."""
        fits = (
            self._may_pass
            and batch.schema.equals(self.schema, check_metadata=True)
            and not any(batch.column(index).null_count for index in self._required)
        )
        for piece in [batch] if fits and len(batch) else _slices(batch, self._default_bytes):
            yield piece if fits else self._batch(piece)
            self.rows += len(piece)

    def _batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        indices = match_columns(batch.schema.names, self._targets, partial=bool(self._omitted))
        given = [None if index is None else batch.column(index) for index in indices]
        if self._omitted:
            all_rows = pa.repeat(True, len(batch))
            masks = [all_rows if values is None else split_omitted(values)[1] for values in given]
            named = zip(self.schema.names, masks, strict=True)
            self._omitted.add(len(batch), {name: mask for name, mask in named if mask is not None})
        columns = [
            target.defaults(len(batch))
            if values is None
            else self.column(values, target, self.rows)
            for target, values in zip(self._targets, given, strict=True)
        ]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def column(self, values: pa.Array, target: Target, rows_before: int | None = 0) -> pa.Array:
        """Cast one column. Raise `SchemaError` if a value would change.

        The error names the row, unless `rows_before` is None because the rows have no order.
        """

        def convert(part: pa.Array) -> pa.Array:
            mask = split_omitted(part)[1] if self._omitted and target.default is None else None
            return self._field(part, target, 0 if mask is None else mask.true_count)

        try:
            return convert(values)
        except _BadValue as error:
            path, problem = error.args
        row = first_failure(values, convert, _BadValue)
        if len(values) > 1:  # Another row may have caused that error, so get this row's own.
            before = None if rows_before is None else rows_before + row
            self.column(values.slice(row, 1), target, before)
        place = "" if rows_before is None else f", row {rows_before + row + 1}"
        raise SchemaError(f"column {path!r}{place}: {problem}", column=path)

    def _field(self, values: pa.Array, target: Target, allowed_nulls: int = 0) -> pa.Array:
        """Cast the values, fill in the default, and check that a required field has no nulls."""
        values, omitted = split_omitted(values)
        result = self._values(values, target)
        if omitted is not None and target.default is not None:
            indices = pc.if_else(omitted, len(result), pa.arange(0, len(result)))
            result = pa.concat_arrays([result, target.default]).take(indices)
        if not target.field.nullable and result.null_count > allowed_nulls:
            raise _BadValue(target.path, "the value is null, but the column is required")
        return result

    def _values(self, values: pa.Array, target: Target) -> pa.Array:
        kind = target.field.type
        if values.type == kind and not target.has_required_child:
            return values
        values = _decoded(values)
        if values.null_count == len(values):
            return pa.nulls(len(values), kind)
        if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
            stored = self._values(values, new_target(pa.field(target.path, kind.storage_type)))
            return pa.ExtensionArray.from_storage(kind, stored)
        if types.is_struct(kind) and types.is_struct(values.type):
            given = values.flatten()
            indices = match_columns(values.type.names, target.children, target.path)
            children = [
                child.defaults(len(values))
                if index is None
                else self._field(given[index], child, values.null_count)
                for child, index in zip(target.children, indices, strict=True)
            ]
            return pa.StructArray.from_arrays(children, fields=list(kind), mask=_nulls(values))
        if types.is_list(kind) and is_list(values.type):
            items = self._field(values.flatten(), target.children[0])
            return pa.ListArray.from_arrays(_offsets(values), items, kind, mask=_nulls(values))
        if types.is_map(kind) and (entries := map_entries(values)) is not None:
            keys, items = map(self._field, entries.flatten().flatten(), target.children)
            return pa.MapArray.from_arrays(
                _offsets(entries), keys, items, kind, mask=_nulls(values)
            )
        return self._primitive(values, target)

    def _primitive(self, values: pa.Array, target: Target) -> pa.Array:
        kind = target.field.type
        notation = self._notation(target.path) if self._notation else Notation()

        def convert(part: pa.Array) -> pa.Array:
            return cast_primitive(part, kind, notation, self._truncate)

        try:
            return convert(values)
        except pa.ArrowInvalid as error:
            hint = f": {error}" if isinstance(error, CastError) and str(error) else ""
        culprit = values.slice(first_failure(values, convert), 1)
        if len(values) > 1:  # Another value may have caused that hint, so get this value's own.
            self._primitive(culprit, target)
        with suppress(SchemaError):  # Name the type as Iceberg does, if it has a name there.
            kind = to_type(kind)
        raise _BadValue(target.path, f"cannot store {describe(culprit)} as {kind}{hint}")


def match_columns(
    names: Sequence[str], targets: Sequence[Target], parent: str = "", *, partial: bool = False
) -> list[int | None]:
    """Return the index in `names` of each target's column, or None if the data lacks it.

    Raises:
        SchemaError: A name matches no target; or, unless the rows may be `partial`, the data
            lacks a required column that has no default.
    """
    result = match_names(names, [target.field.name for target in targets])
    missing = [target for target, index in zip(targets, result, strict=True) if index is None]
    if extra := [names[index] for index in sorted(set(range(len(names))) - set(result))]:
        refuse_duplicates(names, "the data")
        if unusable := [name for name in extra if "\0" in name]:
            raise nul_in_name(child_path(parent, unusable[0]))
        listed = ", ".join(_with_suggestion(name, missing, parent) for name in extra[:10])
        more = f" and {len(extra) - 10} more" if len(extra) > 10 else ""
        it = "it" if len(extra) == 1 else "them"
        raise SchemaError(
            f"the table has no column {listed}{more}; pass evolve=True to add {it}",
            column=child_path(parent, extra[0]),
        )
    for target in missing:
        if not partial and not target.field.nullable and target.default is None:
            raise SchemaError(
                f"the data has no column {target.path!r}, which is required", column=target.path
            )
    return result


def _with_suggestion(name: str, candidates: list[Target], parent: str) -> str:
    close = get_close_matches(name, [target.field.name for target in candidates], n=1)
    return repr(child_path(parent, name)) + (f" (did you mean {close[0]!r}?)" if close else "")


def _slices(batch: pa.RecordBatch, default_size: int) -> Iterator[pa.RecordBatch]:
    """Yield slices that are small enough for bounded memory and for 32-bit offsets."""
    size = batch.get_total_buffer_size()
    if size > _BATCH_BYTES:  # The batch may be a small slice of large buffers.
        with suppress(pa.ArrowException):  # Arrow cannot measure a slice of every type.
            size = batch.nbytes
    step = max(-(-len(batch) // (size // _BATCH_BYTES + 1)), 1)
    for start in range(0, len(batch), step):
        yield from _halves(batch.slice(start, step), default_size)


def _halves(batch: pa.RecordBatch, default_size: int) -> Iterator[pa.RecordBatch]:
    """Halve `batch` until a copy of the defaults for each row or list element is affordable."""
    rows = len(batch)
    if default_size and rows > 1:
        lengths = (len(array) for column in batch.columns for _, array in walk_arrays(column))
        if default_size * max(lengths, default=rows) > REPEATED_BYTES:
            yield from _halves(batch.slice(0, rows // 2), default_size)
            yield from _halves(batch.slice(rows // 2), default_size)
            return
    yield batch


def _decoded(values: pa.Array) -> pa.Array:
    """Remove dictionary encoding, run-end encoding, and extension types other than UUID."""
    kind = values.type
    if types.is_dictionary(kind):
        dictionary = values.dictionary
        if is_text(dictionary.type):
            dictionary = dictionary.cast(pa.large_string())
        elif types.is_binary_view(dictionary.type):
            dictionary = dictionary.cast(pa.large_binary())
        return _decoded(dictionary.take(values.indices))
    if types.is_run_end_encoded(kind):
        return _decoded(pc.run_end_decode(values))
    if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
        if kind.extension_name == "arrow.bool8":
            return pc.not_equal(values.storage, 0)
        return _decoded(values.storage)
    return values


def _offsets(lists: pa.Array) -> pa.Array:
    """Return offsets into `lists.flatten()`, which skips what slices and null lists hide."""
    ends = pc.cumulative_sum_checked(pc.list_value_length(lists).fill_null(0).cast(pa.int32()))
    return pa.concat_arrays([pa.array([0], pa.int32()), ends])


def _nulls(values: pa.Array) -> pa.Array | None:
    return values.is_null() if values.null_count else None


def describe(one: pa.Array) -> str:
    """Format the only value of an array. Arrow formats times, as Python's have no nanoseconds."""
    if types.is_timestamp(one.type):
        zone = "Z" if one.type.tz else ""
        return f"{one.view(pa.timestamp(one.type.unit)).cast(pa.string())[0]}{zone}"
    if types.is_time(one.type) or types.is_date(one.type):
        return str(one.cast(pa.string())[0])
    try:
        return abbreviate(one[0].as_py())
    except (ValueError, OverflowError):
        return f"a value of type {one.type}"
