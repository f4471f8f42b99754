"""Reads JSON Lines, and JSON documents that hold rows.

Arrow's reader takes each block of JSON Lines that it can read without loss. Python's takes the
rest: arrays, indented objects, values of mixed types, maps and very long numbers.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pyarrow import types

from floeberg.convert.arrow_types import KEY_LIMIT
from floeberg.convert.names import fold_name
from floeberg.convert.nested import replace_leaves, type_finder, walk_arrays
from floeberg.convert.python_values import Conversion, batch_of
from floeberg.errors import UnsupportedError
from floeberg.lazy import cached_property
from floeberg.load.encoding import text_blocks
from floeberg.load.json_objects import envelope_key, pandas_rows, parse_objects
from floeberg.load.notation import NULL_STRINGS
from floeberg.load.reader import FileReader

_ROWS = 20_000
_KEY = re.compile(rb'"([^"]*)"[ \t]*:')
_MANY_DIGITS = re.compile(rb"[0-9.]{17}")
_TWO_LINES = re.compile(rb"(?:\s*\{[^\r\n]*\}[ \t]*[\r\n]){2}")


class JsonReader(FileReader):
    format = "json"
    is_text = True

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        if not self._is_json_lines:
            blocks = (block for _, block in text_blocks(self, whole_lines=False))
            yield from self._read_with_python(blocks, 1, wanted)
            return
        last_schema = None
        for line, block in text_blocks(self):
            batch = _read_with_arrow(block, last_schema, pa.struct(wanted))
            # Arrow's reader gives null for a missing key too.
            if batch is None or (self.marks_omitted and _has_nulls(batch)):
                yield from self._read_with_python(iter([block]), line, wanted)
            else:
                last_schema = batch.schema
                yield batch

    @cached_property
    def _is_json_lines(self) -> bool:
        """Whether the file starts with two objects, each on a line of its own."""
        with closing(text_blocks(self, whole_lines=False)) as blocks:
            return _TWO_LINES.match(next(blocks, (1, b""))[1]) is not None

    def _read_with_python(
        self, blocks: Iterator[bytes], line: int, wanted: Sequence[pa.Field]
    ) -> Iterator[pa.RecordBatch]:
        how = Conversion(self.options.get("null_values", NULL_STRINGS), self.marks_omitted)
        objects = parse_objects(self, blocks, line)
        rows = list(islice(objects, _ROWS))
        if len(rows) == 1 and not self._is_json_lines:
            rows = self._rows_of_document(rows[0], wanted)
        while rows:
            try:
                yield batch_of(rows, wanted, how)
            except UnsupportedError as error:
                raise UnsupportedError(f"{self.file.name}: {error}") from None
            rows.clear()  # Free these rows before the next are parsed.
            rows += islice(objects, _ROWS)

    def _rows_of_document(self, document: dict[str, Any], wanted: Sequence[pa.Field]) -> list[Any]:
        """Return the rows of a file that is a single object."""
        if (rows := pandas_rows(document)) is not None:
            self.warn(f"{self.file.name}: read the object as a frame that pandas saved")
            return rows
        if key := envelope_key(document, {fold_name(field.name) for field in wanted}):
            self.warn(f"{self.file.name}: took the rows from the array under {key!r}")
            return list(document[key])
        if not wanted and any(type(value) in (list, dict) for value in document.values()):
            self.warn(f"{self.file.name} holds a single object, which was read as one row")
        return [document]


def _read_with_arrow(
    block: bytes, last_schema: pa.Schema | None, wanted: pa.DataType
) -> pa.RecordBatch | None:
    """Return None if Arrow cannot read the block, or if its result would lose something."""
    table = _read_json(block, last_schema) if last_schema else None
    # Keys may be data, and Arrow would make a column as long as the block for each of them.
    if table is None and len(set(_KEY.findall(block))) <= KEY_LIMIT:
        table = _read_json(block, None)
    if table is None or not table.num_rows or not table.num_columns:
        return None
    # Arrow's own timestamps forget their offset, and whether they were dates.
    row_type = pa.struct(table.schema)
    as_text = replace_leaves(row_type, lambda t, _: pa.string() if types.is_timestamp(t) else t)
    if as_text != row_type and (table := _read_json(block, pa.schema(as_text))) is None:
        return None
    batch = table.combine_chunks().to_batches()[0]
    if len(batch) != block.count(b"}\n") + (block.count(b"}\r") if b"\r" in block else 0):
        return None  # Arrow has read a line of `null` as a row.
    return None if _is_lossy(batch.to_struct_array(), wanted, block) else batch


def _read_json(block: bytes, schema: pa.Schema | None) -> pa.Table | None:
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(block_size=len(block) + 1, use_threads=False),
            pyarrow.json.ParseOptions(
                explicit_schema=schema, unexpected_field_behavior="error" if schema else "infer"
            ),
        )
    except pa.ArrowException:
        return None


def _has_nulls(batch: pa.RecordBatch) -> bool:
    return any(values.null_count for _, values in walk_arrays(batch.to_struct_array()))


def _is_lossy(values: pa.Array, wanted: pa.DataType, block: bytes) -> bool:
    """Return whether casting these values to `wanted` would lose something that the text had."""
    kind = values.type
    if types.is_null(kind) or types.is_string(kind):
        return False
    if types.is_map(wanted) or types.is_string(wanted):
        return True
    if types.is_struct(kind):
        type_of = type_finder(wanted if types.is_struct(wanted) else ())
        return any(
            _is_lossy(child, type_of(name), block)
            for name, child in zip(kind.names, values.flatten(), strict=True)
        )
    if types.is_list(kind):
        element = wanted.value_type if types.is_list(wanted) else pa.null()
        return _is_lossy(values.flatten(), element, block)
    if not types.is_floating(kind):
        return False
    if types.is_decimal(wanted) and _MANY_DIGITS.search(block):
        return True
    return bool((pc.max(pc.abs(values)).as_py() or 0) >= 2**53)
