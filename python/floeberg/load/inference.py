"""Infers the columns of an input, and the types of the new ones, from all of its rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from floeberg.convert.arrow_types import refuse_too_many, supported_type, widen_fields
from floeberg.convert.names import child_path, fold_name
from floeberg.convert.nested import replace_leaves
from floeberg.convert.target import Target, find_targets
from floeberg.load.ahead import map_ahead
from floeberg.load.notation import ColumnNotation, Notations
from floeberg.load.plain import PlainColumn, parse_plain
from floeberg.load.reader import FileReader
from floeberg.load.text_types import ColumnEvidence


class Examined(NamedTuple):
    """A batch as its reader gave it, and the columns that were parsed to find their types."""

    batch: pa.RecordBatch
    parsed: dict[int, pa.Array]

    def closest_to(self, targets: Sequence[Target]) -> pa.RecordBatch:
        """Return the batch with those parsed columns that have the type of their target."""
        names, columns = self.batch.schema.names, self.batch.columns
        matched = find_targets(targets, names)
        for at, values in self.parsed.items():
            if (target := matched[at]) and target.field.type == values.type:
                columns[at] = values
        return pa.RecordBatch.from_arrays(columns, names) if self.parsed else self.batch

    def size(self) -> int:
        parts = (self.batch, *self.parsed.values())
        return sum(part.get_total_buffer_size() for part in parts)


class SchemaInference:
    """Merges what each file or batch shows into one list of fields.

    The values of the `known` columns are not examined, because their types are given.
    """

    def __init__(self, notations: Notations, known: Sequence[Target]) -> None:
        self._notations, self._known = notations, known
        self._fields: list[pa.Field] = []
        self._columns: dict[str, ColumnEvidence] = defaultdict(ColumnEvidence)

    def add_schema(self, schema: pa.Schema) -> None:
        """Take in the types that a file declares."""
        fields = [field.with_type(supported_type(field.type, field.name)) for field in schema]
        self._fields = widen_fields(self._fields, fields)

    def examine(self, reader: FileReader) -> Iterator[Examined]:
        """Read a file, and take in the values of each batch before it is yielded."""
        batches, rows = reader.batches(reader.known), 0
        if reader.only_strings:
            for batch, plain in map_ahead(partial(self._parse_plain, reader), batches, reader):
                yield Examined(batch, self._add_strings(reader, batch, plain, rows))
                rows += len(batch)
            return
        for batch in batches:
            row_type = self._struct_type(reader, batch.to_struct_array(), "", self._known, rows)
            self._fields = widen_fields(self._fields, list(row_type))
            _refuse_too_wide(pa.struct(self._fields), "")
            yield Examined(batch, {})
            rows += len(batch)

    def fields(self) -> list[pa.Field]:
        """Return the result. Raise `SchemaError` if the values of a column stayed ambiguous."""
        has_points = "." in self._notations.marks.settled.values()

        def final_type(kind: pa.DataType, path: str) -> pa.DataType:
            if types.is_null(kind) or types.is_struct(kind):  # No value showed what it holds.
                return pa.string()
            return self._columns[fold_name(path)].final_type(kind, has_points)

        return [f.with_type(replace_leaves(f.type, final_type, f.name)) for f in self._fields]

    def _parse_plain(
        self, reader: FileReader, batch: pa.RecordBatch
    ) -> tuple[pa.RecordBatch, list[PlainColumn | None]]:
        null_values = reader.options.get("null_values")
        pairs = zip(batch.columns, find_targets(self._known, batch.schema.names), strict=True)
        return batch, [None if known else parse_plain(text, null_values) for text, known in pairs]

    def _add_strings(
        self, reader: FileReader, batch: pa.RecordBatch, plain: list[PlainColumn | None], row: int
    ) -> dict[int, pa.Array]:
        """Take in a batch of strings. Return the parsed columns that are valid, by position."""
        names, fields, parsed = batch.schema.names, [], {}
        for at, known in enumerate(find_targets(self._known, names)):
            name, column = names[at], plain[at]
            notation = ColumnNotation(self._notations, reader, name)
            if column and self._columns[fold_name(name)].observe_plain(column, notation):
                parsed[at], kind = column.values, column.values.type
            else:
                kind = self._type(reader, batch.column(at), name, known, row)
            fields.append(pa.field(name, kind))
        self._fields = widen_fields(self._fields, fields)
        return parsed

    def _struct_type(
        self, reader: FileReader, values: pa.Array, path: str, known: Sequence[Target], row: int
    ) -> pa.DataType:
        names = values.type.names
        children = zip(names, values.flatten(), find_targets(known, names), strict=True)
        return pa.struct(
            (name, self._type(reader, child, child_path(path, name), target, row))
            for name, child, target in children
        )

    def _type(
        self, reader: FileReader, values: pa.Array, path: str, known: Target | None, row: int
    ) -> pa.DataType:
        """`row` is the number of rows before `values`, or -1 inside a list."""
        inner = known.children if known else ()
        if types.is_struct(values.type):
            return self._struct_type(reader, values, path, inner, row)
        if types.is_list(values.type):
            # A map arrives as a list of entries, whose fields are the map's own children.
            is_map = known and types.is_map(known.field.type)
            element = known if is_map else next(iter(inner), None)
            path = child_path(path, "element")
            return pa.list_(self._type(reader, values.flatten(), path, element, -1))
        if known:
            return pa.null()
        notation = ColumnNotation(self._notations, reader, path)
        return self._columns[fold_name(path)].observe(values, notation, row)


def _refuse_too_wide(kind: pa.DataType, path: str) -> None:
    if types.is_struct(kind):
        refuse_too_many(kind.num_fields, path)
        for field in kind:
            _refuse_too_wide(field.type, child_path(path, field.name))
    elif types.is_list(kind):
        _refuse_too_wide(kind.value_type, child_path(path, "element"))
