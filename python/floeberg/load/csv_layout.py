"""The delimiter, quoting and header of a CSV file, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress, dropwhile, pairwise

import pyarrow as pa

from floeberg.convert.checks import matches, shown
from floeberg.convert.numbers import ANY_NUMBER
from floeberg.convert.storable import folded
from floeberg.convert.text import NAN_SPELLINGS, NULL_SPELLINGS
from floeberg.convert.times import ANY_DATE
from floeberg.errors import InvalidArgumentError
from floeberg.load.options import ReadOptions

_SAMPLE_BYTES = 1 << 20
_SAMPLE_ROWS = 200
_TITLE_ROWS = 30
_DELIMITERS = "\t;|,\x01"  # the last is Hive's
ONE_COLUMN = "\x1f"
# What values look like, and names do not.
_KINDS = {
    "number": ANY_NUMBER,
    "date": ANY_DATE,
    "boolean": "(?i:true|false)",
    "time": "[0-9]{1,2}:[0-9]{2}:[0-9]{2}",
    "address": r"[^@ ]+@[^@ ]+\.[a-z]+|[a-z]+://.+",
    "uuid": "(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})",
}


@dataclass(frozen=True)
class Layout:
    delimiter: str
    quote: str
    escape: str
    names: list[str]
    """Empty where the header has none."""
    start: int
    """The offset of the first data row."""
    titles: list[str]
    """Lines above the header that were guessed not to be data."""
    padded: bool
    """A space follows each delimiter."""
    row_labels: bool
    """The first column is the unnamed row number of pandas or R, which the table lacks."""
    all_quoted: bool
    """Every field has quotes, so they do not tell the empty string from null."""


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    text: str
    line: int
    end: int
    """In characters."""

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


def sniff(head: bytes, name: str, options: ReadOptions, known: Collection[str]) -> Layout | None:
    """None if the file has no rows at all. `known` are the folded names of the table's columns."""
    cut = max(head.find(b"\n", _SAMPLE_BYTES) + 1, 0) or len(head)
    text = head[:cut].decode()
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)", text)
    skipped = options.get("skip_rows", 0)
    delimiter = options.get("delimiter")
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?[\r\n]*', lines[0], re.IGNORECASE)):
        delimiter, skipped = delimiter or declared[1], max(skipped, 1)
    elif lines and not skipped and lines[0].startswith("```"):
        skipped = 1
    before, lines = sum(map(len, lines[:skipped])), lines[skipped:]
    quote = options.get("quote", '"')
    escape = options.get("escape", _escape(text, quote))
    delimiter = delimiter or _delimiter(lines, quote, escape, known)
    if "quote" not in options and delimiter == "\t" and _quotes_are_text(lines, escape):
        quote = escape = ""
    rows = list(_rows(lines, delimiter, quote, escape))
    if "column_names" in options:
        names, end, titles = list(options["column_names"]), 0, []
        body, padded = [row for row in rows if row.filled], False
    elif any(row.filled for row in rows):
        at = _header(rows, known, guess="skip_rows" not in options)
        header, body = rows[at], [row for row in rows[at + 1 :] if row.filled]
        if "skip_rows" not in options and _is_data(header, body, known):
            raise InvalidArgumentError(
                f"{name}: line {skipped + header.line} looks like data, not like column names: "
                f"{shown(header.text.strip())}; pass column_names=[...] if the file has no "
                f"header, or skip_rows={skipped + header.line - 1} if this is it"
            )
        names, end = [cell.strip() for cell in header.cells], header.end
        titles = [" ".join(row.filled) for row in rows[:at] if row.filled]
        padded = len(names) > 1 and header.text.count(f"{delimiter} ") >= len(names) - 1
    else:
        return None
    return Layout(
        delimiter,
        quote,
        escape,
        _to_width(names, body),
        len(text[: before + end].encode()),
        titles,
        padded,
        _has_row_labels(names, body, known),
        bool(quote) and all(_is_all_quoted(row, delimiter, quote) for row in body),
    )


def _rows(lines: list[str], delimiter: str, quote: str, escape: str) -> Iterator[_Row]:
    reader = csv.reader(
        (line.replace("\0", " ") for line in lines),
        delimiter=delimiter,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        escapechar=escape or None,
        skipinitialspace=delimiter != " ",
    )
    done = end = 0
    for _ in range(_SAMPLE_ROWS):
        try:
            cells = next(reader)
        except (StopIteration, csv.Error):  # the module refuses very long fields; Arrow does not
            return
        text = "".join(lines[done : reader.line_num])
        end += len(text)
        yield _Row(cells, text, done + 1, end)
        done = reader.line_num


def _escape(text: str, quote: str) -> str:
    """A backslash, if quotes inside fields follow one, as Spark and MySQL write them."""
    if not quote or f"\\{quote}" not in text:
        return ""
    q, ends = re.escape(quote), rf"[{re.escape(_DELIMITERS)}\r\n]"

    def fields_with_one(inside: str) -> int:
        whole = re.findall(rf"(?s)(?:^|(?<={ends})){q}(?:{inside})*{q}(?={ends})", text)
        return sum(field.count(f"\\{quote}") for field in whole)

    escaped, doubled = fields_with_one(rf"[^{q}\\]|\\."), fields_with_one(f"[^{q}]|{q}{q}")
    return "\\" if escaped > doubled else ""


def _quotes_are_text(lines: list[str], escape: str) -> bool:
    """Many programs write tab-separated text with no quoting at all."""
    sample = lines[:_SAMPLE_ROWS]
    if len({line.count("\t") for line in sample if line.strip()}) > 1:
        return False
    try:
        list(csv.reader(sample, delimiter="\t", escapechar=escape or None, strict=True))
    except csv.Error:
        return len(sample) == len(lines) or any('"' in line for line in sample[:-20])
    return False


def _delimiter(lines: list[str], quote: str, escape: str, known: Collection[str]) -> str:
    lines = list(dropwhile(lambda line: line.startswith("# "), lines)) or lines

    def score(delimiter: str) -> tuple[float, ...]:
        rows = [row for row in _rows(lines, delimiter, quote, escape) if row.filled]
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if not widths:
            return (0,)
        width = max(widths, key=lambda width: (widths[width], width))
        # Where the first line has no such delimiter, it must be a title above a real table.
        if len(rows[0].cells) == 1 and not _is_table(rows, width, known):
            return (0,)
        share = (widths[width] + widths.total()) / (2 * len(rows))
        splits_quotes = any(cell.count('"') % 2 for row in rows for cell in row.cells)
        # Names and numbers in a file of semicolons often have commas; the reverse is rare.
        return share, delimiter == "\t", not splits_quotes, delimiter != ",", width

    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=lambda delimiter: scores[delimiter])
    return best if scores[best][0] else ONE_COLUMN


def _is_table(rows: list[_Row], width: int, known: Collection[str]) -> bool:
    """Not one column whose values have commas, as `1,5` and `Lee, Ann` do."""
    at = next(index for index, row in enumerate(rows) if len(row.cells) == width)
    header, body = rows[at], rows[at + 1 :]
    if at > _TITLE_ROWS or sum(len(row.cells) == 1 for row in body) > 1 + len(body) // 10:
        return False
    if at > 1 or header.line > rows[0].line + 1 or _tops_values(header, body):
        return True
    first = rows[0].filled[0]
    is_name = folded(first) in known or re.fullmatch("[a-z][a-z0-9_]*", first)
    return not is_name and not re.search(r"[,;|] ", header.text) and not any(_kinds(header.filled))


def _kinds(cells: list[str]) -> list[str]:
    """For each, a key of `_KINDS` or the empty string."""
    text = pa.array([cell.strip() for cell in cells], pa.string())
    masks = [matches(text, pattern).to_pylist() for pattern in _KINDS.values()]
    return [next(compress(_KINDS, fits), "") for fits in zip(*masks, strict=True)]


def _column_kinds(body: list[_Row], width: int) -> list[str]:
    """The kind that nearly all values of each column have."""
    blank = {*NULL_SPELLINGS, *NAN_SPELLINGS}
    columns = [
        [cell for row in body[:20] for cell in row.cells[at : at + 1] if cell.strip() not in blank]
        for at in range(width)
    ]
    kinds = iter(_kinds([cell for column in columns for cell in column]))
    counts = [Counter(next(kinds) for _ in column) for column in columns]
    return [next((k for k, n in count.items() if n > 0.8 * count.total()), "") for count in counts]


def _tops_values(row: _Row, body: list[_Row]) -> bool:
    """Whether a cell stands above values of another kind, as a name does."""
    below = _column_kinds(body, len(row.cells))
    return any(
        kind and kind != own and cell.strip() not in NULL_SPELLINGS
        for cell, own, kind in zip(row.cells, _kinds(row.cells), below, strict=True)
    )


def _header(rows: list[_Row], known: Collection[str], *, guess: bool) -> int:
    filled = [at for at, row in enumerate(rows) if row.filled]
    if not guess:
        return filled[0]
    candidates = filled[:_TITLE_ROWS]
    hits = {at: sum(folded(cell) in known for cell in rows[at].filled) for at in candidates}
    best = max(candidates, key=lambda at: hits[at])
    if 2 * hits[best] > len(rows[best].filled) and (hits[best] > 1 or best == filled[0]):
        return best
    used = Counter(column for at in filled for column in _filled_columns(rows[at]))
    width = Counter(len(rows[at].cells) for at in reversed(filled)).most_common(1)[0][0]
    full = sum(column < width for column in used)
    for place, at in enumerate(candidates):
        row, above = rows[at], [rows[earlier] for earlier in candidates[:place]]
        if row.text.startswith("# ") or len(row.filled) < full - (not row.cells[0].strip()):
            continue
        body = [rows[later] for later in filled[place + 1 :]]
        if _is_detail(row, body):
            continue
        if not above:
            return at
        if len(above) == 1 and len(above[0].filled) == full > 1 and not _tops_values(row, body):
            break  # a header behind a comment sign, as NumPy writes it
        sparse = all(2 * len(r.filled) <= max(full, 2) or r.text[0] == "#" for r in above)
        apart = not rows[at - 1].filled
        names = not any(_kinds(row.filled))
        if _tops_values(row, body) or (names and (sparse or apart)) or (sparse and apart):
            return at
        break
    return filled[0]


def _is_detail(row: _Row, below: list[_Row]) -> bool:
    """`Exported,2024-12-31` above a table of two columns is as wide as a header."""
    if len(row.cells) > 2 or len(below) < 2 or len(below[0].filled) < len(row.cells):
        return False
    stands_out = below[0].line > row.line + 1 or any(_kinds(row.filled))
    return stands_out and not any(_kinds(below[0].filled)) and _tops_values(below[0], below[1:])


def _filled_columns(row: _Row) -> Iterator[int]:
    return (column for column, cell in enumerate(row.cells) if cell.strip())


def _is_data(header: _Row, body: list[_Row], known: Collection[str]) -> bool:
    if any(folded(cell) in known for cell in header.filled) or _tops_values(header, body):
        return False
    if len(header.cells) == len(known) > 1:
        return True
    own = _kinds(header.cells)
    whole = [int(cell) for cell in header.filled if re.fullmatch("[0-9]{1,9}", cell)]
    steps = {later - earlier for earlier, later in pairwise(whole)}
    if len(steps) == 1 and len(whole) == sum(map(bool, own)):
        step = steps.pop()
        if (step == 1 and whole[0] == 0) or (step > 0 and 1800 <= whole[0] <= 2200):
            return False  # numbered columns, or one for each year
    below = _column_kinds(body, len(own))
    return any(kind and kind == other for kind, other in zip(own, below, strict=True))


def _has_row_labels(names: list[str], body: list[_Row], known: Collection[str]) -> bool:
    others = len(names) > 1 and all(folded(name) in known for name in names[1:])
    is_unnamed = others and not names[0] and "column_1" not in known
    return is_unnamed and all(row.cells[0].isdecimal() for row in body)


def _to_width(names: list[str], body: list[_Row]) -> list[str]:
    """Allow for a delimiter at the end of the header only, or of the data rows only."""
    widths = Counter(len(row.cells) for row in body)
    width = widths.most_common(1)[0][0] if widths else len(names)
    if width < len(names) and not any(names[width:]):
        return names[:width]
    if width > len(names) and not any(any(row.cells[len(names) :]) for row in body):
        return names + [""] * (width - len(names))
    return names


def _is_all_quoted(row: _Row, delimiter: str, quote: str) -> bool:
    quoted = (quote + cell.replace(quote, quote * 2) + quote for cell in row.cells)
    return delimiter.join(quoted).replace(" ", "") == row.text.rstrip("\r\n").replace(" ", "")
