"""Reads a CSV file as batches of strings.

Arrow parses the fields. It is given one block of whole records at a time, so that quotes can be
checked first and errors can name a line.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from floeberg.convert.checks import abbreviate, every, matches, some
from floeberg.convert.names import fold_name, refuse_duplicates
from floeberg.errors import InvalidArgumentError
from floeberg.lazy import cached_property
from floeberg.load.ahead import map_ahead
from floeberg.load.characters import characters_of, is_character, quotes_enclose_fields
from floeberg.load.csv_layout import Layout, detect_layout
from floeberg.load.encoding import RECORD_LIMIT, count_lines, text_blocks
from floeberg.load.notation import ANY_NUMBER
from floeberg.load.reader import FileReader

_NULLS = ("", "\\N")  # Hive, MySQL and PostgreSQL write the second.
_TOTAL = re.compile(
    r"(?i)(?:(?:grand |sub)?totals?|sum|summe|gesamt(?:summe)?|totale|totaal|"
    r"합 ?계|총 ?계|총합|合計|合计)\s*:?"
)
_Blocks = Iterator[tuple[int, bytes]]
"""Blocks of text, each with the number of its first line."""


class CsvReader(FileReader):
    format = "csv"
    is_text = only_strings = True

    @cached_property
    def _layout(self) -> Layout | None:
        """The layout, or None if the file has no rows at all."""
        name, known = self.file.name, {fold_name(field.name) for field in self.known}
        with closing(text_blocks(self)) as blocks:
            layout = detect_layout(next(blocks, (1, b""))[1], name, self.options, known)
        if layout is None:
            return None
        self.delimiter = layout.delimiter
        refuse_duplicates(filter(None, layout.names), name)
        if titles := layout.titles:
            more = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
            self.warn(f"{name}: skipped the line {abbreviate(titles[0])}{more} above the header")
        if layout.has_row_numbers:
            self.warn(f"{name}: left out the unnamed first column, of row numbers")
        return layout

    def declared_schema(self) -> pa.Schema | None:
        """Return None if a column has no name, since only its values tell whether it exists."""
        names = self._layout.names if self._layout else []
        return pa.schema([(name, pa.null()) for name in names]) if all(names) else None

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        if (layout := self._layout) is None:
            return
        footer = self.options.get("skip_footer")
        # Each batch is held back until the next, so that the last can be checked for totals.
        held, rows = _with_names(self._parse(b"", 0, layout), layout), 0

        def parse(numbered: tuple[int, bytes]) -> tuple[pa.RecordBatch, bool]:
            line, block = numbered
            parsed = self._parse(block, line, layout)
            if _are_all_data(parsed, layout):
                return parsed, False
            parsed = _without_blanks(parsed)
            kept = _without_headers(parsed, layout)
            return kept, len(kept) < len(parsed)

        blocks = _without_footer(self._record_blocks(layout), footer or 0, layout)
        for batch, had_headers in map_ahead(parse, blocks, self):
            if had_headers:
                self.warn(f"{self.file.name}: skipped the rows that repeat the header")
            if len(batch):
                if rows:
                    yield held
                held, rows = _with_names(batch, layout), rows + len(batch)
        if footer is None and rows > 1:
            self._refuse_totals(held, rows)
        yield held

    def _record_blocks(self, layout: Layout) -> _Blocks:
        """Yield blocks of whole records.

        Arrow reads a stray quote as the start of one long value, and would silently lose rows. A
        pattern for correctly quoted fields rules that out, and shows where records end.
        """
        d, q, e = _regex_characters(layout)
        unclosed = f"{q}(?:[^{q}{e}]|{q}{q}{f'|{e}.' if e else ''})*"
        fields = rf"(?s)(?:(?:{unclosed}{q} *|[^{q}{d}\r\n][^{d}\r\n]*)?[{d}\r\n])*"
        quote, first_line, pending = layout.quote.encode(), 1, b""

        is_simple = not layout.escape and (layout.delimiter + layout.quote).isascii()

        def is_whole(text: bytes) -> bool:
            if not quote or quote not in text:
                return True
            are_few = text.count(quote, 0, 1 << 16) < 1 << 12  # With more, the pattern is quicker.
            if (
                is_simple
                and are_few
                and quotes_enclose_fields(text, layout.delimiter, layout.quote)
            ):
                return True
            return some(matches(_as_array(text), fields))

        blocks = _from_offset(text_blocks(self), layout.start)
        for line, block, whole in map_ahead(lambda b: (*b, is_whole(b[1])), blocks, self):
            checked = block
            if pending:
                # A block that continues a quoted field is checked as if the field began with it.
                checked = quote + block
                whole = is_whole(checked)
            else:
                first_line = line
            pending += block
            if whole:
                yield first_line, pending
                pending = b""
            elif len(pending) > RECORD_LIMIT or not some(
                matches(_as_array(checked), fields + unclosed)
            ):
                break
        if pending:
            rest = pc.replace_substring_regex(_as_array(pending), f"^(?:{fields})", "")[0].as_py()
            line = first_line + count_lines(pending[: -len(rest)])
            raise InvalidArgumentError(
                f"{self.file.name}: line {line} has a quote that is not closed at the end of its "
                'field; pass quote="" if quotes are ordinary text, or escape="\\" if inner ones '
                "follow a backslash"
            )

    def _parse(self, block: bytes, line: int, layout: Layout) -> pa.RecordBatch:
        """Parse a block into columns that are named by their position."""
        schema = pa.schema([(str(column), pa.string()) for column in range(len(layout.names))])
        if not block or block.isspace():
            return pa.RecordBatch.from_pylist([], schema)
        ragged = []

        def on_ragged(row: Any) -> str:
            if row.text.replace(layout.delimiter, "").strip() in ("", "```", "\x1a"):
                return "skip"
            ragged.append(row)
            return "error"

        null_values = self.options.get("null_values", _NULLS)
        data = _with_literal_escapes_doubled(block, layout)
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=schema.names, block_size=len(data) + 1, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.delimiter,
                    quote_char=layout.quote or False,
                    escape_char=layout.escape or False,
                    newlines_in_values=True,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=schema,
                    check_utf8=False,
                    null_values=null_values,
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=layout.all_quoted or "null_values" in self.options,
                ),
            )
        except pa.ArrowInvalid as error:
            problem = _describe_ragged(ragged[0], data, line) if ragged else error
            raise InvalidArgumentError(f"{self.file.name}: {problem}") from None
        columns = [_one_array(column) for column in table.columns]
        if layout.padded:
            columns = [_unpadded(column, layout.quote, null_values) for column in columns]
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    def _refuse_totals(self, batch: pa.RecordBatch, row: int) -> None:
        cells = [(column[-1].as_py() or "").strip() for column in batch.columns]
        label, *rest = [cell for cell in cells if cell] or [""]
        if rest and _TOTAL.fullmatch(label) and every(matches(pa.array(rest), ANY_NUMBER)):
            raise InvalidArgumentError(
                f"{self.file.name}: row {row}, the last, starts with {label!r} and looks like a "
                "row of totals; pass skip_footer=1 to leave it out, or skip_footer=0 to keep it"
            )


def _describe_ragged(row: Any, block: bytes, line: int) -> str:
    """Arrow numbers records, not lines, so the row's text is looked up in the block."""
    found = re.search(rb"(?:^|(?<=[\r\n]))" + re.escape(row.text.encode()) + rb"[\r\n]", block)
    start, end = found.span() if found else (0, 0)
    hint = "" if block[end:].strip() else "; pass skip_footer=1 if it is not data"
    return (
        f"line {line + count_lines(block[:start])} has {row.actual_columns} fields where the "
        f"header has {row.expected_columns}: {abbreviate(row.text)}{hint}"
    )


def _regex_characters(layout: Layout) -> list[str]:
    """Return the delimiter, quote and escape for use in a pattern. The last two may be empty."""
    return [c and f"\\x{ord(c):02x}" for c in (layout.delimiter, layout.quote, layout.escape)]


def _as_array(block: bytes) -> pa.Array:
    """Return an array whose one value is the block, without copying it."""
    offsets = pa.array([0, len(block)], pa.int64()).buffers()[1]
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(block)])


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _with_literal_escapes_doubled(block: bytes, layout: Layout) -> bytes:
    """Double the escape characters that escape nothing, which Arrow would drop from `C:\\dir`.

    An escape counts only before a character that needs it and, if the file has quoting, only
    inside quotes.
    """
    if layout.escape in ("", layout.quote) or layout.escape.encode() not in block:
        return block
    d, q, e = _regex_characters(layout)
    quoted_field = rf"(?:^|[{d}\r\n]){q}(?:[^{q}{e}]|{e}.|{q}{q})*{q}"
    text = _as_array(block)
    # Each pass copies what its pattern matches, and doubles the escapes in between.
    for kept in [quoted_field] * bool(q) + [rf"{e}[{e}{q}{d}\r\n]"]:
        text = pc.replace_substring_regex(text, f"(?s)({kept})|({e})", r"\1\2\2")
    return bytes(text[0].as_py())


def _from_offset(blocks: _Blocks, start: int) -> _Blocks:
    """Drop the first `start` bytes of the first block."""
    for line, block in blocks:
        yield line + count_lines(block[:start]), block[start:]
        start = 0


def _without_footer(blocks: _Blocks, rows: int, layout: Layout) -> _Blocks:
    """Drop the last `rows` lines that are not blank. They may have any number of fields."""
    line, held = next(blocks, (1, b""))
    for next_line, block in blocks:
        if rows and count_lines(block.strip()) < rows:
            held += block
        else:
            yield line, held
            line, held = next_line, block
    lines = held.splitlines(keepends=True) if rows else [held]
    while lines and rows:
        rows -= bool(lines.pop().replace(layout.delimiter.encode(), b"").strip())
    yield line, b"".join(lines)


def _without_rows(batch: pa.RecordBatch, masks: Iterable[pa.Array]) -> pa.RecordBatch:
    """Drop the rows where all masks are true. Usually the first mask shows that there are none."""
    for dropped in accumulate(masks, pc.and_):
        if not some(dropped):
            return batch
    return batch.filter(pc.invert(dropped))


def _are_all_data(batch: pa.RecordBatch, layout: Layout) -> bool:
    """Return whether the first byte of each row proves that none is blank or repeats the header."""
    name, column = layout.names[0], batch.column(0)
    if not name or column.null_count or not pc.min(pc.binary_length(column)).as_py():
        return False
    first = pc.take(*characters_of(column))
    is_header = any(some(is_character(first, start)) for start in (name, "\ufeff"))
    return not is_header and pc.min(first).as_py() > ord(" ")


def _without_headers(batch: pa.RecordBatch, layout: Layout) -> pa.RecordBatch:
    """Drop the repeats of the header that files have when they were joined end to end."""
    named = [pair for pair in zip(batch.columns, layout.names, strict=True) if pair[1]]
    masks = (pc.equal(pc.utf8_trim(c, " \ufeff"), name).fill_null(False) for c, name in named)
    return _without_rows(batch, masks) if len(named) > 1 else batch


def _without_blanks(batch: pa.RecordBatch) -> pa.RecordBatch:
    if batch.num_columns == 1:  # Arrow has skipped the empty lines, and `""` is a value.
        return _without_rows(batch, [pc.ascii_is_space(batch.column(0)).fill_null(False)])
    return _without_rows(batch, map(_is_blank, batch.columns))


def _is_blank(column: pa.Array) -> pa.Array:
    return pc.equal(pc.ascii_trim_whitespace(column), "").fill_null(True)


def _unpadded(column: pa.Array, quote: str, null_values: Sequence[str]) -> pa.Array:
    """Remove the spaces after a delimiter. Arrow has no option for this."""
    text = pc.ascii_ltrim(column, " ")
    text = pc.if_else(pc.is_in(text, pa.array(null_values, pa.string())), None, text)
    if not quote:
        return text
    # After a space, Arrow reads quotes as text.
    quoted = matches(column, f"(?s) +{re.escape(quote)}.*{re.escape(quote)}")
    inner = pc.replace_substring(pc.utf8_slice_codeunits(text, 1, -1), quote * 2, quote)
    return pc.if_else(quoted, inner, text)


def _with_names(batch: pa.RecordBatch, layout: Layout) -> pa.RecordBatch:
    """Name the columns. One without a name is numbered, or left out if it has no values."""
    kept = [
        (name or f"column_{number}", column)
        for number, (name, column) in enumerate(zip(layout.names, batch.columns, strict=True), 1)
        if number > layout.has_row_numbers and (name or not every(_is_blank(column)))
    ]
    return pa.RecordBatch.from_arrays([column for _, column in kept], [name for name, _ in kept])
