"""Infers the columns of an input, and the types of the new ones, from all of its rows."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa
from pyarrow import types

from floeberg.convert.arrow_types import refuse_too_many, supported_type, widen_fields
from floeberg.convert.names import child_path, fold_name
from floeberg.convert.nested import replace_leaves
from floeberg.convert.target import Target, find_targets
from floeberg.load.notation import ColumnNotation, Notations
from floeberg.load.reader import FileReader
from floeberg.load.text_types import ColumnEvidence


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

    def add_batch(self, reader: FileReader, batch: pa.RecordBatch, rows_before: int) -> None:
        """Take in the values of a batch."""
        row_type = self._struct_type(reader, batch.to_struct_array(), "", self._known, rows_before)
        self._fields = widen_fields(self._fields, list(row_type))
        if not reader.only_strings:
            _refuse_too_wide(pa.struct(self._fields), "")

    def fields(self) -> list[pa.Field]:
        """Return the result. Raise `SchemaError` if the values of a column stayed ambiguous."""
        has_points = "." in self._notations.marks.settled.values()

        def final_type(kind: pa.DataType, path: str) -> pa.DataType:
            if types.is_null(kind) or types.is_struct(kind):  # No value showed what it holds.
                return pa.string()
            return self._columns[fold_name(path)].final_type(kind, has_points)

        return [f.with_type(replace_leaves(f.type, final_type, f.name)) for f in self._fields]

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
