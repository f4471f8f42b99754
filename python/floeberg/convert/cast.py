"""Arrays of any depth into a target's type, by name and without changing a value."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.convert.checks import FAILURES, Misfit, first_failure, shown
from floeberg.convert.gaps import Gaps, split_gaps
from floeberg.convert.primitives import cast_primitive, is_text
from floeberg.convert.storable import is_list, joined, refuse_duplicates
from floeberg.convert.target import Target, new_target, pair_up, type_name
from floeberg.convert.text import Spelling, Strict
from floeberg.errors import SchemaError
from floeberg.spec.schema.model import nul_in_name


class _Refusal(Exception):
    """A value that does not fit, before its row is known."""

    def __init__(self, target: Target, problem: str) -> None:
        self.target, self.problem = target, problem


class Caster:
    """Where a row says nothing about a column, it gets the column's default, or null.

    Given `gaps`, it records those places there, and lets them pass even in a required column.
    """

    def __init__(
        self,
        truncate_nanoseconds: bool = False,
        spelling: Callable[[str], Spelling] = lambda path: Strict(),
        gaps: Gaps | None = None,
    ) -> None:
        self._gaps = gaps
        self._truncate_nanoseconds = truncate_nanoseconds
        self._spelling = spelling

    def batch(
        self, batch: pa.RecordBatch, targets: Sequence[Target], rows_before: int
    ) -> list[pa.Array]:
        """One array for each target."""
        indices = sources(batch.schema.names, targets, whole=self._gaps is None)
        if self._gaps is not None:
            all_rows = pa.repeat(True, len(batch))
            masks = {
                target.field.name: all_rows if index is None else split_gaps(batch.column(index))[1]
                for target, index in zip(targets, indices, strict=True)
            }
            self._gaps.add(len(batch), {n: mask for n, mask in masks.items() if mask is not None})
        return [
            target.filler(len(batch))
            if index is None
            else self.column(batch.column(index), target, rows_before)
            for target, index in zip(targets, indices, strict=True)
        ]

    def column(self, values: pa.Array, target: Target, rows_before: int = 0) -> pa.Array:
        def convert(part: pa.Array) -> pa.Array:
            stay_null = self._gaps is not None and target.default is None
            gaps = split_gaps(part)[1] if stay_null else None
            return self._checked(part, target, 0 if gaps is None else gaps.true_count)

        try:
            return convert(values)
        except _Refusal as refusal:
            found = refusal
        row = first_failure(values, convert, _Refusal)
        try:
            convert(values.slice(row, 1))
        except _Refusal as refusal:
            found = refusal
        raise SchemaError(
            f"column {found.target.path!r}, row {rows_before + row + 1}: {found.problem}"
        )

    def _checked(self, values: pa.Array, target: Target, allowed_nulls: int) -> pa.Array:
        values, gaps = split_gaps(values)
        result = self._cast(values, target)
        if gaps is not None and target.default is not None:
            places = pc.if_else(gaps, len(result), pa.array(range(len(result)), pa.int64()))
            result = pa.concat_arrays([result, target.default]).take(places)
        if not target.field.nullable and result.null_count > allowed_nulls:
            raise _Refusal(target, "the value is null, but the column is required")
        return result

    def _cast(self, values: pa.Array, target: Target) -> pa.Array:
        kind = target.field.type
        if values.type == kind and not target.requires_inside:
            return values
        values = _decoded(values)
        if values.null_count == len(values):
            return pa.nulls(len(values), kind)
        if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
            stored = self._cast(values, new_target(pa.field(target.path, kind.storage_type)))
            return pa.ExtensionArray.from_storage(kind, stored)
        source = values.type
        if types.is_struct(kind) and types.is_struct(source):
            return self._struct(values, target)
        if types.is_list(kind) and is_list(source):
            items = self._checked(values.flatten(), target.children[0], allowed_nulls=0)
            return pa.ListArray.from_arrays(_offsets(values), items, kind, mask=_nulls(values))
        if types.is_map(kind) and (entries := as_entries(values)) is not None:
            return self._map(entries, target)
        return self._primitive(values, target)

    def _struct(self, values: pa.StructArray, target: Target) -> pa.Array:
        given = values.flatten()
        indices = sources(values.type.names, target.children, target.path)
        children = [
            child.filler(len(values))
            if index is None
            else self._checked(given[index], child, values.null_count)
            for child, index in zip(target.children, indices, strict=True)
        ]
        return pa.StructArray.from_arrays(
            children, fields=list(target.field.type), mask=_nulls(values)
        )

    def _map(self, entries: pa.Array, target: Target) -> pa.Array:
        keys, items = (
            self._checked(part, child, allowed_nulls=0)
            for part, child in zip(entries.flatten().flatten(), target.children, strict=True)
        )
        return pa.MapArray.from_arrays(
            _offsets(entries), keys, items, target.field.type, mask=_nulls(entries)
        )

    def _primitive(self, values: pa.Array, target: Target) -> pa.Array:
        kind, spelling = target.field.type, self._spelling(target.path)

        def convert(part: pa.Array) -> pa.Array:
            if part.null_count == len(part):
                return pa.nulls(len(part), kind)
            if types.is_nested(part.type):
                raise Misfit
            return cast_primitive(part, kind, spelling, self._truncate_nanoseconds)

        try:
            return convert(values)
        except FAILURES:
            culprit = values.slice(first_failure(values, convert, *FAILURES), 1)
        problem = f"cannot store {_shown(culprit)} as {type_name(kind)}"
        try:
            convert(culprit)
        except FAILURES as failure:
            if isinstance(failure, Misfit) and str(failure):
                problem += f": {failure}"
        raise _Refusal(target, problem)


def sources(
    names: Sequence[str], targets: Sequence[Target], parent: str = "", *, whole: bool = True
) -> list[int | None]:
    """For each target, which of `names` feeds it. Refuses a name that feeds none. If the rows
    must be `whole`, also refuses a required target that has neither a source nor a default."""
    result = pair_up(names, [target.field.name for target in targets])
    if extra := [names[index] for index in sorted(set(range(len(names))) - set(result))]:
        refuse_duplicates(names, "the data")
        if unusable := [name for name in extra if "\0" in name]:
            raise nul_in_name(joined(parent, unusable[0]))
        unfed = [t.field.name for t, index in zip(targets, result, strict=True) if index is None]
        listed = ", ".join(_with_hint(name, unfed, parent) for name in extra[:10])
        more = f" and {len(extra) - 10} more" if len(extra) > 10 else ""
        it = "it" if len(extra) == 1 else "them"
        raise SchemaError(f"the table has no column {listed}{more}; pass evolve=True to add {it}")
    for target, index in zip(targets, result, strict=True):
        if whole and index is None and not target.field.nullable and target.default is None:
            raise SchemaError(f"the data has no column {target.path!r}, which is required")
    return result


def _with_hint(name: str, candidates: list[str], parent: str) -> str:
    close = get_close_matches(name, candidates, n=1)
    return repr(joined(parent, name)) + (f" (did you mean {close[0]!r}?)" if close else "")


def as_entries(values: pa.Array) -> pa.Array | None:
    """A map, or a list of `key` and `value` pairs, as such a list."""
    kind = values.type
    if types.is_map(kind):
        return pa.Array.from_buffers(
            pa.list_(kind.field(0)),
            len(values),
            values.buffers()[:2],
            offset=values.offset,
            children=[values.values],
        )
    pairs = is_list(kind) and types.is_struct(kind.value_type)
    return values if pairs and kind.value_type.names == ["key", "value"] else None


def _decoded(values: pa.Array) -> pa.Array:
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
    """Offsets into `lists.flatten()`, which leaves out what slices and null lists hide."""
    ends = pc.cumulative_sum_checked(pc.list_value_length(lists).fill_null(0).cast(pa.int32()))
    return pa.concat_arrays([pa.array([0], pa.int32()), ends])


def _nulls(values: pa.Array) -> pa.Array | None:
    return values.is_null() if values.null_count else None


def _shown(one: pa.Array) -> str:
    if types.is_timestamp(one.type):  # Python's own times have no nanoseconds
        zone = "Z" if one.type.tz else ""
        return f"{one.view(pa.timestamp(one.type.unit)).cast(pa.string())[0]}{zone}"
    if types.is_time(one.type) or types.is_date(one.type):
        return str(one.cast(pa.string())[0])
    try:
        return shown(one[0].as_py())
    except (ValueError, OverflowError):
        return f"a value of type {one.type}"
