"""JSON Lines, and JSON documents that hold rows."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pyarrow import types

from floeberg.convert.checks import shown
from floeberg.convert.records import Conversion, Digits, batch_of
from floeberg.convert.storable import KEY_LIMIT, folded
from floeberg.convert.text import NULL_SPELLINGS
from floeberg.errors import InvalidArgumentError, UnsupportedError
from floeberg.lazy import cached_property
from floeberg.load.encoding import RECORD_LIMIT, count_lines, line_blocks
from floeberg.load.part import Part

_ROWS = 20_000
_BETWEEN = re.compile(r"(?:[\s,\x1e\ufeff]+|(?://|```)[^\r\n]*[\r\n])*")
_KEY = re.compile(rb'"([^"]*)"[ \t]*:')
_ENVELOPES = ("data", "records", "results", "rows", "value")
_MANY_DIGITS = re.compile(rb"[0-9.]{17}")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        keys = [key for key, _ in pairs]
        raise KeyError(next(key for key in keys if keys.count(key) > 1))
    return result


class JsonPart(Part):
    """Arrow's reader takes the blocks that it reads without loss; Python's takes the rest:
    arrays, indented objects, values of mixed kinds, maps and very long numbers."""

    typed_by_hand = True

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        if not self._is_lines:
            yield from self._slowly(self._blocks(whole_lines=False), 1, wanted)
            return
        line, seen = 1, None
        for block in self._blocks(whole_lines=True):
            batch = _quickly(block, seen, pa.struct(wanted))
            # Arrow's reader gives null for a missing key too.
            if batch is None or (self.marks_gaps and any(map(_has_nulls, batch.columns))):
                yield from self._slowly(iter([block]), line, wanted)
            else:
                seen = batch.schema
                yield batch
            line += count_lines(block)

    def _blocks(self, *, whole_lines: bool) -> Any:
        return line_blocks(self.file, self.options.get("encoding"), self.warn, whole_lines)

    @cached_property
    def _is_lines(self) -> bool:
        """Whether it starts with two objects, each on a line of its own."""
        with closing(self._blocks(whole_lines=False)) as blocks:
            head = next(blocks, b"")
        return (
            re.match(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{[^\r\n]*\}[ \t]*[\r\n]", head) is not None
        )

    def _slowly(
        self, blocks: Iterator[bytes], line: int, wanted: Sequence[pa.Field]
    ) -> Iterator[pa.RecordBatch]:
        how = Conversion(self.options.get("null_values", NULL_SPELLINGS), self.marks_gaps)
        rows: list[dict[str, Any]] = []
        first = True
        for row in self._objects(blocks, line):
            if len(rows) == _ROWS:
                yield self._batch(rows, wanted, how)
                rows, first = [], False
            rows.append(row)
        if first and len(rows) == 1 and not self._is_lines:
            rows = self._unwrapped(rows[0], wanted)
        if rows:
            yield self._batch(rows, wanted, how)

    def _batch(
        self, rows: list[dict[str, Any]], wanted: Sequence[pa.Field], how: Conversion
    ) -> pa.RecordBatch:
        try:
            return batch_of(rows, wanted, how)
        except UnsupportedError as error:
            raise UnsupportedError(f"{self.file.name}: {error}") from None

    def _unwrapped(self, document: dict[str, Any], wanted: Sequence[pa.Field]) -> list[Any]:
        """The rows of a file that is one object."""
        if (rows := _frame_rows(document)) is not None:
            self.warn(f"{self.file.name}: read the object as a frame that pandas saved")
            return rows
        if key := _key_of_rows(document, {folded(field.name) for field in wanted}):
            self.warn(f"{self.file.name}: took the rows from the array under {key!r}")
            return list(document[key])
        if not wanted and any(type(value) in (list, dict) for value in document.values()):
            self.warn(f"{self.file.name} holds a single object, which was read as one row")
        return [document]

    def _objects(self, blocks: Iterator[bytes], line: int) -> Iterator[dict[str, Any]]:
        """Objects one after another, or in an array, decoded one at a time."""
        decode = json.JSONDecoder(parse_float=Digits, object_pairs_hook=_object).raw_decode
        text, at, in_array, found_any = "", 0, False, False

        def refuse(position: int, problem: str) -> Exception:
            number = line + count_lines(text[:position].encode())
            return InvalidArgumentError(f"{self.file.name}: line {number} {problem}")

        def refill() -> bool:
            nonlocal text, at, line
            if len(text) - at > RECORD_LIMIT:
                raise UnsupportedError(
                    f"{self.file.name} has an object of more than {RECORD_LIMIT >> 20} MB"
                )
            block = next(blocks, None)
            if block is not None:
                line += count_lines(text[:at].encode())
                text, at = text[at:] + block.decode(), 0
            return block is not None

        while True:
            at = gap.end() if (gap := _BETWEEN.match(text, at)) else at
            if text[at : at + 1] == ("]" if in_array else "["):
                at, in_array = at + 1, not in_array
                self.has_no_rows = not found_any
            elif text[at : at + 1] == "{":
                try:
                    row, at = decode(text, at)
                except json.JSONDecodeError as error:
                    cut = len(text) - error.pos < 16 or error.msg.startswith("Unterminated")
                    if not (cut and refill()):
                        problem = error.msg.removesuffix(" at").removesuffix(" starting").lower()
                        where = min(error.pos, len(text.rstrip()))
                        raise refuse(where, f"is not valid JSON: {problem}") from None
                except KeyError as error:
                    raise refuse(at, f"has an object with the key {error} twice") from None
                except (RecursionError, ValueError):
                    raise refuse(at, "nests too deeply, or has too long a number") from None
                else:
                    self.has_no_rows, found_any = False, True
                    yield row
            elif len(text) - at < 4096 and refill():
                continue
            elif text[at:].strip("`\x1a \r\n"):
                found = shown(text[at : at + 80].splitlines()[0])
                raise refuse(at, f"has {found} where a JSON object should start")
            elif in_array:
                raise refuse(len(text.rstrip()), "ends inside an array: the file is cut short")
            else:
                return


def _frame_rows(document: dict[str, Any]) -> list[dict[str, Any]] | None:
    """For pandas' orientations `columns`, which is its default, `index` and `split`."""
    values = list(document.values())
    if values and all(type(value) is dict for value in values):
        labels = list(values[0])
        if all(map(str.isdecimal, document)) and not all(map(str.isdecimal, labels)):
            return values if _are_row_numbers(list(document)) else None
        if labels and all(map(str.isdecimal, labels)) and all(list(v) == labels for v in values):
            return [{name: cells[label] for name, cells in document.items()} for label in labels]
    if document.keys() - {"index"} == {"columns", "data"} and all(type(v) is list for v in values):
        names, rows = list(map(str, document["columns"])), document["data"]
        fits = all(type(row) is list and len(row) == len(set(names)) == len(names) for row in rows)
        if fits and _are_row_numbers(document.get("index", [])):
            return [dict(zip(names, row, strict=True)) for row in rows]
    return None


def _are_row_numbers(labels: list[Any]) -> bool:
    """Other labels are data, which must not be dropped."""
    return all(str(label) == str(number) for number, label in enumerate(labels))


def _key_of_rows(document: dict[str, Any], columns: set[str]) -> str | None:
    """Where an envelope such as `{"count": 2, "results": [{...}, {...}]}` has its rows."""
    keys = [
        key
        for key, rows in document.items()
        if type(rows) is list and rows and all(type(row) is dict for row in rows)
    ]
    if len(keys) != 1:
        return None
    [key] = keys
    if folded(key) in columns:
        return key if len(document) == 1 and any(key in row for row in document[key]) else None
    fits = columns.isdisjoint(map(folded, document)) and columns & set(
        map(folded, document[key][0])
    )
    return key if fits or len(document) == 1 or folded(key) in _ENVELOPES else None


def _quickly(block: bytes, seen: pa.Schema | None, wanted: pa.DataType) -> pa.RecordBatch | None:
    table = _read(block, seen) if seen else None
    # Arrow would make a field as long as the block for each key, and keys may be data.
    if table is None and len(set(_KEY.findall(block))) <= KEY_LIMIT:
        table = _read(block, None)
    if table is None or not table.num_rows or not table.num_columns:
        return None
    # Arrow's own timestamps forget their offset, and whether they were dates.
    as_text = _as_text(pa.struct(table.schema))
    if as_text != pa.struct(table.schema):
        table = _read(block, pa.schema(as_text))
        if table is None:
            return None
    batch = table.combine_chunks().to_batches()[0]
    if len(batch) != block.count(b"}\n") + (block.count(b"}\r") if b"\r" in block else 0):
        return None  # Arrow takes a line of `null` for a row
    return None if _loses(batch.to_struct_array(), wanted, block) else batch


def _read(block: bytes, schema: pa.Schema | None) -> pa.Table | None:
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


def _has_nulls(values: pa.Array) -> bool:
    if values.null_count:
        return True
    if types.is_list(values.type):
        return _has_nulls(values.flatten())
    return types.is_struct(values.type) and any(map(_has_nulls, values.flatten()))


def _as_text(kind: pa.DataType) -> pa.DataType:
    if types.is_struct(kind):
        return pa.struct([field.with_type(_as_text(field.type)) for field in kind])
    if types.is_list(kind):
        return pa.list_(_as_text(kind.value_type))
    return pa.string() if types.is_timestamp(kind) else kind


def _loses(values: pa.Array, wanted: pa.DataType, block: bytes) -> bool:
    """Whether the way from these values to `wanted` would lose what the text had."""
    kind = values.type
    if types.is_null(kind) or types.is_string(kind):
        return False
    if types.is_map(wanted) or types.is_string(wanted):
        return True
    if types.is_struct(kind):
        inner = {folded(f.name): f.type for f in wanted} if types.is_struct(wanted) else {}
        return any(
            _loses(child, inner.get(folded(name), pa.null()), block)
            for name, child in zip(kind.names, values.flatten(), strict=True)
        )
    if types.is_list(kind):
        element = wanted.value_type if types.is_list(wanted) else pa.null()
        return _loses(values.flatten(), element, block)
    if not types.is_floating(kind):
        return False
    if types.is_decimal(wanted) and _MANY_DIGITS.search(block):
        return True
    return bool((pc.max(pc.abs(values)).as_py() or 0) >= 2**53)
