"""CSV as batches of strings."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from functools import reduce
from itertools import cycle
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from floeberg.convert.checks import every, matches, shown, some
from floeberg.convert.numbers import ANY_NUMBER
from floeberg.convert.storable import refuse_duplicates
from floeberg.errors import InvalidArgumentError
from floeberg.lazy import cached_property
from floeberg.load.csv_layout import Layout, sniff
from floeberg.load.encoding import RECORD_LIMIT, count_lines, line_blocks
from floeberg.load.options import ReadOptions
from floeberg.load.part import Part
from floeberg.load.paths import InputFile

_NULLS = ("", "\\N")  # the second is that of Hive, MySQL and PostgreSQL
_TOTAL = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|summe|gesamt(?:summe)?|totale|totaal|"
    r"합 ?계|총 ?계|총합|合計|合计)"
    r"\s*:?",
    re.IGNORECASE,
)


class CsvPart(Part):
    typed_by_hand = True
    only_strings = True

    def __init__(self, file: InputFile, options: ReadOptions, known: Collection[str]) -> None:
        super().__init__(file, options)
        self._known = known

    @cached_property
    def _layout(self) -> Layout | None:
        with closing(self._lines()) as blocks:
            head = next(blocks, b"")
        layout = sniff(head, self.file.name, self.options, self._known)
        if layout is None:
            return None
        self.delimiter = layout.delimiter
        refuse_duplicates(filter(None, layout.names), self.file.name)
        if layout.titles:
            more = f" and {len(layout.titles) - 1} more" if len(layout.titles) > 1 else ""
            self.warn(
                f"{self.file.name}: skipped the line {shown(layout.titles[0])}{more} "
                "above the header"
            )
        if layout.row_labels:
            self.warn(f"{self.file.name}: left out the unnamed first column, of row numbers")
        return layout

    def declared(self) -> pa.Schema | None:
        """None while a column has no name: only its values tell whether it exists."""
        names = self._layout.names if self._layout else []
        return pa.schema([(name, pa.string()) for name in names]) if all(names) else None

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        layout = self._layout
        if layout is None:
            return
        footer = self.options.get("skip_footer")
        held: list[pa.RecordBatch] = []
        rows = 0
        # The rows of a footer may be of any width, so a ragged row is judged only at the end.
        blocks = self._records(layout)
        ahead = next(blocks, None)
        while ahead is not None:
            (line, block), ahead = ahead, next(blocks, None)
            if ahead is not None and footer and count_lines(ahead[1].strip()) < footer:
                ahead = line, block + ahead[1]
                continue
            if ahead is None and footer:
                block = _without_last(block, footer, layout.delimiter)
            batch = _without_blank_rows(self._parse(block, line, layout))
            batch = self._without_headers(batch, layout.names)
            if len(batch):
                yield from held
                held, rows = [_named(batch, layout)], rows + len(batch)
        if held and footer is None and rows > 1:
            self._refuse_totals(held[0], rows)
        yield from held or [_named(self._parse(b"", 0, layout), layout)]

    def _lines(self) -> Any:
        return line_blocks(self.file, self.options.get("encoding"), self.warn)

    def _records(self, layout: Layout) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole records, each with the number of its first line.

        Arrow reads a stray quote as the start of one long value, and so would lose rows without
        a word. The pattern of a well-quoted block rules that out, and shows where records end.
        """
        closed, opened = _quoting(layout)
        quote = layout.quote.encode()
        line, pending, start = 1, b"", layout.start
        for block in self._lines():
            line, block, start = line + count_lines(block[:start]), block[start:], 0
            checked = (quote if pending else b"") + block
            pending += block
            if not quote or quote not in checked or _is(checked, closed):
                yield line, pending
                line, pending = line + count_lines(pending), b""
            elif not _is(checked, opened) or len(pending) > RECORD_LIMIT:
                break
        if pending:
            raise self._stray_quote(pending, line, layout)

    def _stray_quote(self, block: bytes, line: int, layout: Layout) -> Exception:
        reader = csv.reader(
            io.StringIO(block.decode().replace("\0", " "), newline=""),
            delimiter=layout.delimiter,
            quotechar=layout.quote,
            escapechar=layout.escape or None,
            strict=True,
        )
        done = 0
        try:
            for _ in reader:
                done = reader.line_num
        except csv.Error:
            pass
        return InvalidArgumentError(
            f"{self.file.name}: line {line + done} has a quote that is not closed at the end of "
            'its field; pass quote="" if quotes are ordinary text, or escape="\\" if inner ones '
            "follow a backslash"
        )

    def _parse(self, block: bytes, line: int, layout: Layout) -> pa.RecordBatch:
        names = [str(column) for column in range(len(layout.names))]
        schema = pa.schema([(name, pa.string()) for name in names])
        if not block.strip():
            return pa.RecordBatch.from_pylist([], schema)
        ragged = []

        def on_ragged(row: Any) -> str:
            if row.text.replace(layout.delimiter, "").strip() in ("", "```", "\x1a"):
                return "skip"
            ragged.append(row)
            return "error"

        null_values = self.options.get("null_values", _NULLS)
        data = _with_plain_escapes_doubled(block, layout)
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=len(data) + 1, use_threads=False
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
            if not ragged:
                raise InvalidArgumentError(f"{self.file.name}: {error}") from error
            raise self._ragged(ragged[0], data, line, layout) from None
        columns = [column.combine_chunks() for column in table.columns]
        if layout.padded:
            columns = [_unpadded(column, layout.quote, null_values) for column in columns]
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    def _ragged(self, row: Any, block: bytes, line: int, layout: Layout) -> Exception:
        found = re.search(rb"(?:^|(?<=[\r\n]))" + re.escape(row.text.encode()) + rb"[\r\n]", block)
        start, end = found.span() if found else (0, 0)
        hint = "" if block[end:].strip() else "; pass skip_footer=1 if it is not data"
        return InvalidArgumentError(
            f"{self.file.name}: line {line + count_lines(block[:start])} has "
            f"{row.actual_columns} fields where the header has {row.expected_columns}: "
            f"{shown(row.text)}{hint}"
        )

    def _without_headers(self, batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
        """Files that were joined end to end repeat their header."""
        named = [(column, name) for column, name in zip(batch.columns, names, strict=True) if name]
        masks = []
        for column, name in named:
            masks.append(pc.fill_null(pc.equal(pc.utf8_trim(column, " \ufeff"), name), False))
            if len(named) < 2 or not some(masks[-1]):
                return batch
        if not masks or not some(repeated := reduce(pc.and_, masks)):
            return batch
        self.warn(f"{self.file.name}: skipped the rows that repeat the header")
        return batch.filter(pc.invert(repeated))

    def _refuse_totals(self, batch: pa.RecordBatch, row: int) -> None:
        cells = [(column[-1].as_py() or "").strip() for column in batch.columns]
        label, *rest = [cell for cell in cells if cell] or [""]
        if rest and _TOTAL.fullmatch(label) and every(matches(pa.array(rest), ANY_NUMBER)):
            raise InvalidArgumentError(
                f"{self.file.name}: row {row}, the last, starts with {label!r} and looks like a "
                "row of totals; pass skip_footer=1 to leave it out, or skip_footer=0 to keep it"
            )


def _quoting(layout: Layout) -> tuple[str, str]:
    """Patterns for whole records, and for the same ending inside a quoted field."""
    d, q, e = (
        f"\\x{ord(sign):02x}" if sign else ""
        for sign in (layout.delimiter, layout.quote, layout.escape)
    )
    escaped = f"|{e}." if e else ""
    inside = f"{q}(?:[^{q}{e}]|{q}{q}{escaped})*"
    bare = rf"[^{q}{d}\r\n][^{d}\r\n]*"
    fields = rf"(?s)(?:(?:{inside}{q} *|{bare})?[{d}\r\n])*"
    return fields, fields + inside


def _with_plain_escapes_doubled(block: bytes, layout: Layout) -> bytes:
    """Arrow drops an escape wherever it stands, and so would make `C:dir` of a path.

    One counts only inside quotes, or anywhere if the file has no quoting; and only before
    a character that needs it.
    """
    escape = layout.escape.encode()
    if not escape or escape not in block or layout.escape == layout.quote:
        return block
    e, q, d = (re.escape(sign.encode()) for sign in (layout.escape, layout.quote, layout.delimiter))
    meant = re.compile(rb"(%b[%b%b%b\r\n])|%b" % (e, e, q, d, e))

    def doubled(text: bytes) -> bytes:
        return meant.sub(lambda found: found[1] or escape * 2, text) if escape in text else text

    if not q:
        return doubled(block)
    quoted = rb"(?s)((?<![^%b\r\n])%b(?:[^%b%b]|%b.|%b%b)*%b)" % (d, q, q, e, e, q, q, q)
    return b"".join(
        doubled(piece) if is_quoted else piece.replace(escape, escape * 2)
        for piece, is_quoted in zip(re.split(quoted, block), cycle((False, True)))
    )


def _is(block: bytes, pattern: str) -> bool:
    return some(matches(pa.array([block], pa.large_binary()), pattern))


def _without_last(block: bytes, count: int, delimiter: str) -> bytes:
    lines = block.splitlines(keepends=True)
    while lines and count:
        count -= bool(lines.pop().replace(delimiter.encode(), b"").strip())
    return b"".join(lines)


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    if batch.num_columns == 1:  # Arrow has skipped the empty lines; `""` is a value
        return batch.filter(pc.fill_null(pc.invert(pc.ascii_is_space(batch.column(0))), True))
    masks = []
    for column in batch.columns:
        masks.append(pc.fill_null(pc.equal(pc.ascii_trim_whitespace(column), ""), True))
        if not some(masks[-1]):
            return batch
    return batch.filter(pc.invert(reduce(pc.and_, masks)))


def _unpadded(column: pa.Array, quote: str, null_values: Sequence[str]) -> pa.Array:
    text = pc.ascii_ltrim(column, " ")
    text = pc.if_else(pc.is_in(text, pa.array(null_values, pa.string())), None, text)
    if not quote:
        return text
    # After a space, Arrow takes quotes for text.
    quoted = matches(column, f"(?s) +{re.escape(quote)}.*{re.escape(quote)}")
    inner = pc.replace_substring(pc.utf8_slice_codeunits(text, 1, -1), quote * 2, quote)
    return pc.if_else(quoted, inner, text)


def _named(batch: pa.RecordBatch, layout: Layout) -> pa.RecordBatch:
    """A column without a name is numbered, or left out while it has no values."""
    kept = [
        (name or f"column_{number}", column)
        for number, (name, column) in enumerate(zip(layout.names, batch.columns, strict=True), 1)
        if number > layout.row_labels
        if name or some(pc.not_equal(pc.ascii_trim_whitespace(column), ""))
    ]
    return pa.RecordBatch.from_arrays([column for _, column in kept], [name for name, _ in kept])
