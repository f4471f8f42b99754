"""Reads a batch of changes, checks it against a table's schema, and joins several batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from floeberg import convert, load
from floeberg._native import Storage
from floeberg.convert.arrow_types import is_text
from floeberg.convert.cast import describe
from floeberg.convert.names import match_names
from floeberg.convert.omitted import OmittedValues
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.load.debezium import CHANGE_TYPE
from floeberg.operations.upsert import key_ids
from floeberg.spec.schema import Schema
from floeberg.spec.transforms import terms_of
from floeberg.warn import warn

if TYPE_CHECKING:
    from floeberg.load import ReadOptions

_DELETES = ("d", "delete")
_PUTS = ("c", "r", "i", "u", "insert", "update")
_COMMIT = "_commit_snapshot_id"


@dataclass(frozen=True)
class ChangeForm:
    """How the input describes its changes. A `key` of None means that its rows are appended."""

    key: Sequence[str] | None
    op: str | None
    order_by: str | None
    evolve: bool
    options: ReadOptions
    finds_op: bool = False
    """Whether a column named `op` is taken for it by default, unless the table has one too."""

    @classmethod
    def checked(
        cls,
        key: str | Sequence[str] | None,
        op: str | None,
        order_by: str | None,
        evolve: bool,
        options: ReadOptions,
    ) -> ChangeForm:
        """Validate the arguments. A missing key stands for the table's identifier fields."""
        for argument, name in {"op": op, "order_by": order_by}.items():
            if not isinstance(name, str | None):
                raise InvalidArgumentError(f"{argument} is the name of a column, not {name!r}")
        return cls(terms_of(key, "key"), op, order_by, evolve, load.checked_options(options))


@dataclass(frozen=True)
class ChangeBatch:
    """Changes in memory.

    Attributes:
        rows: The columns that belong in the table.
        deletes: For each row, whether it deletes its key.
        order: The `order_by` column, unless it is one of `rows`.
        gaps: For each column that only some rows have, which rows lack it.
        schema: The table's schema, once the rows have been converted to its types.
    """

    rows: pa.Table
    deletes: pa.BooleanArray
    order: pa.Array | None = None
    gaps: Mapping[str, pa.BooleanArray] = field(default_factory=dict)
    schema: Schema | None = None

    @classmethod
    def read(
        cls, df: object, schema: Schema | None, form: ChangeForm, storage: Storage | None = None
    ) -> ChangeBatch:
        """Read the input, and take out the columns that only describe the changes."""
        if isinstance(df, ChangeBatch):
            return df
        is_keyed, omitted = form.key is not None, OmittedValues()
        known = _all_optional(schema) if schema and is_keyed else schema
        fields = [*filter(None, [form.order_by])] if is_keyed else None
        opened = load.open_input(
            df, omitted, schema=known, envelope_fields=fields, storage=storage, **form.options
        )
        rows, gaps = opened.read_all(), omitted.masks()
        if not rows.num_rows:
            return cls(pa.table({}), pa.array([], pa.bool_()))
        deletes = pa.repeat(False, rows.num_rows)
        if not is_keyed:
            return cls(rows, deletes)
        names, stored = rows.column_names, schema.column_names if schema else []
        unstored = [
            n for n, at in zip(names, match_names(stored, names), strict=True) if at is None
        ]
        if (op := _op_column(rows, unstored, form)) is not None:
            deletes = _deletes(rows[op].combine_chunks(), op)
        order_by = None if form.order_by is None else _find(names, form.order_by, "order_by")
        order = None if order_by is None else _checked_order(rows[order_by], order_by)
        is_new_table = schema is None
        dropped = {op, CHANGE_TYPE, _COMMIT, None if is_new_table else order_by} & {*unstored}
        order = order if order_by in dropped else None
        if form.evolve and not is_new_table:
            dropped.update(name for name in unstored if _has_no_type_yet(rows[name]))
            gaps = {name: mask for name, mask in gaps.items() if name not in dropped}
        return cls(rows.drop_columns([*dropped]), deletes, order, gaps)

    def __len__(self) -> int:
        return len(self.deletes)

    def fitted(self, schema: Schema, form: ChangeForm) -> ChangeBatch:
        """Convert the rows to the table's types. Raises if a change could not be applied."""
        if self.schema == schema or not len(self):
            return self
        truncate = bool(form.options.get("truncate_nanoseconds"))
        if form.key is None:
            whole = convert.conform(self.rows.to_reader(), schema, truncate_nanoseconds=truncate)
            return replace(self, rows=whole.read_all(), schema=schema)
        rows = convert.conform(
            self.rows.to_reader(),
            _all_optional(schema),
            partial=True,
            truncate_nanoseconds=truncate,
        ).read_all()
        names = rows.column_names
        places = zip(match_names(names, [*self.gaps]), self.gaps.values(), strict=True)
        gaps = {names[at]: mask for at, mask in places if at is not None and mask.true_count}
        keys = {schema.paths[key][0].name for key in key_ids(schema, form.key, names, "key")}
        for name in keys & gaps.keys():
            row = pc.index(gaps[name], True).as_py() + 1
            raise SchemaError(f"row {row} lacks the key column {name!r}", column=name)
        for name in (f.name for f in schema.fields if f.required and f.name in names):
            if rows[name].null_count:
                # A delete needs only its key, and a gap is filled from the stored row.
                is_excused = pc.or_(self.deletes, gaps.get(name, False))
                is_null = rows[name].is_null()
                is_wrong = is_null if name in keys else pc.and_not(is_null, is_excused)
                if row := pc.index(is_wrong, True).as_py() + 1:
                    problem = "the value is null, but the column is required"
                    raise SchemaError(f"column {name!r}, row {row}: {problem}", column=name)
        return replace(self, rows=rows, gaps=gaps, schema=schema)

    def copied(self) -> ChangeBatch:
        """The same changes in memory of their own, which the caller can neither alter nor pin."""
        if not len(self):
            return self
        columns = [pa.concat_arrays(column.chunks) for column in self.rows.columns]
        order = None if self.order is None else pa.concat_arrays([self.order])
        return replace(self, rows=pa.table(columns, schema=self.rows.schema), order=order)


def joined(batches: Sequence[ChangeBatch], schema: Schema, form: ChangeForm) -> ChangeBatch:
    """Join batches that are not empty, in their order. A column that one lacks is a gap in it."""
    batches = [batch.fitted(schema, form) for batch in batches]
    if len(batches) == 1:
        return batches[0]
    runs = [[*run] for _, run in groupby(batches, lambda batch: batch.rows.schema)]
    tables = [pa.concat_tables(batch.rows for batch in run).combine_chunks() for run in runs]
    names = {name for table in tables for name in table.column_names}
    common = Schema(tuple(f for f in _all_optional(schema).fields if f.name in names))
    rows = pa.concat_tables(convert.conform(t.to_reader(), common).read_all() for t in tables)
    partial = {name for table in tables for name in names.difference(table.column_names)}
    gaps = {
        name: pa.concat_arrays(
            batch.gaps[name]
            if name in batch.gaps
            else pa.repeat(name not in batch.rows.column_names, len(batch))
            for batch in batches
        )
        for name in partial.union(*(batch.gaps for batch in batches))
    }
    deletes = pa.concat_arrays(batch.deletes for batch in batches)
    return ChangeBatch(rows, deletes, _joined_order(batches, form), gaps, schema)


def _joined_order(batches: Sequence[ChangeBatch], form: ChangeForm) -> pa.Array | None:
    if form.order_by is None or all(batch.order is None for batch in batches):
        return None
    parts = [
        batch.rows[_find(batch.rows.column_names, form.order_by, "order_by")]
        if batch.order is None
        else batch.order
        for batch in batches
    ]
    try:
        table = pa.concat_tables([pa.table({"": p}) for p in parts], promote_options="permissive")
    except pa.ArrowException as error:
        raise SchemaError(f"the column {form.order_by!r} has types that differ: {error}") from None
    return table.column(0).combine_chunks()


def _op_column(rows: pa.Table, unstored: Sequence[str], form: ChangeForm) -> str | None:
    """The column with the kind of each change. `unstored` are the columns that the table lacks."""
    names = rows.column_names
    [place] = match_names(names, [form.op or "op"])
    named = None if place is None else names[place]
    if CHANGE_TYPE in unstored and not (form.op and named in unstored):
        return CHANGE_TYPE
    if form.op is not None:
        return _find(names, form.op, "op")
    if named is None or (form.finds_op and named in unstored):
        return named
    # Without `op` every row is put, which would store deletes as rows.
    try:
        has_deletes = _deletes(rows[named].combine_chunks(), named).true_count > 0
    except InvalidArgumentError:
        return None
    hint = f"pass --op {named}" if form.finds_op else f"pass op={named!r}"
    if named in unstored:
        raise SchemaError(f"the column {named!r} holds kinds of change; {hint}", column=named)
    if has_deletes:
        warn(f"every row is put, although the column {named!r} has deletes; to apply them, {hint}")
    return None


def _has_no_type_yet(values: pa.ChunkedArray) -> bool:
    """A source's new column starts with nulls. Adding it as text would fix the wrong type."""
    is_default = pa.types.is_null(values.type) or is_text(values.type)
    return is_default and values.null_count == len(values)


def _all_optional(schema: Schema) -> Schema:
    return Schema(tuple(msgspec.structs.replace(f, required=False) for f in schema.fields))


def _find(names: Sequence[str], wanted: str, argument: str) -> str:
    [place] = match_names(names, [wanted])
    if place is None:
        raise SchemaError(f"{argument} is {wanted!r}, but the changes have only {[*names]}")
    return names[place]


def _deletes(ops: pa.Array, name: str) -> pa.BooleanArray:
    """Tell for each row whether it is a delete. Raises for the first op that is not known."""
    if pa.types.is_dictionary(ops.type):
        ops = ops.dictionary_decode()
    text = ops.cast(pa.string()) if is_text(ops.type) else pa.nulls(len(ops), pa.string())
    lower = pc.ascii_lower(text)
    if row := pc.index(pc.is_in(lower, pa.array(_DELETES + _PUTS)), False).as_py() + 1:
        where = "" if name == CHANGE_TYPE else f"column {name!r}, "
        raise InvalidArgumentError(
            f"{where}row {row}: the op {describe(ops.slice(row - 1, 1))} is unknown. "
            f"{' and '.join(_DELETES)} delete a row, and {', '.join(_PUTS)} put it"
        )
    return pc.is_in(lower, pa.array(_DELETES))


def _checked_order(values: pa.ChunkedArray, name: str) -> pa.Array:
    order = values.combine_chunks()
    if pa.types.is_dictionary(order.type):
        order = order.dictionary_decode()
    if pa.types.is_nested(order.type):
        raise SchemaError(f"cannot order changes by {name!r}, which is nested", column=name)
    if row := pc.index(order.is_null(nan_is_null=True), True).as_py() + 1:
        raise InvalidArgumentError(
            f"column {name!r}, row {row}: the value is null, so the change cannot be ordered"
        )
    return order
