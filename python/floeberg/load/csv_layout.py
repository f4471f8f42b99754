"""Detects the delimiter, quoting and header of a CSV file from its first 200 rows.

Arrow detects none of these. `csv.Sniffer` knows nothing of titles above the header or of a table's
column names, and can take a decimal comma for the delimiter.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import compress, dropwhile, pairwise
from typing import NamedTuple

import pyarrow as pa

from floeberg.convert.checks import abbreviate, matches
from floeberg.convert.names import fold_name
from floeberg.convert.times import ANY_DATE
from floeberg.errors import InvalidArgumentError
from floeberg.load.notation import ANY_NUMBER, NAN_STRINGS, NULL_STRINGS
from floeberg.load.options import ReadOptions

_SAMPLE_BYTES = 1 << 20
_SAMPLE_ROWS = 200
_TITLE_ROWS = 30
_DELIMITERS = "\t;|,\x01"  # The last is Hive's.
_ONE_COLUMN = "\x1f"
"""The delimiter of a file that has one column: a character that text does not contain."""
# The patterns that values match and column names do not.
_KINDS = {
    "number": ANY_NUMBER,
    "date": ANY_DATE,
    "boolean": "(?i:true|false)",
    "time": "[0-9]{1,2}:[0-9]{2}:[0-9]{2}",
    "address": r"[^@ ]+@[^@ ]+\.[a-z]+|[a-z]+://.+",
    "uuid": "(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})",
}


class Layout(NamedTuple):
    """How a CSV file is laid out.

    Attributes:
        delimiter: The character between fields.
        quote: The character around fields, or the empty string for none.
        escape: The escape character, or the empty string for none.
        names: The name of each column. It is empty where the header has none.
        start: The offset in bytes of the first data row.
        titles: The lines above the header that were judged not to be data.
        padded: Whether a space follows each delimiter.
        has_row_numbers: Whether the first column is the unnamed row number that pandas or R
            writes, and the table lacks it.
        all_quoted: Whether every field has quotes, so that they do not tell `""` from null.
    """

    delimiter: str
    quote: str
    escape: str
    names: list[str]
    start: int
    titles: list[str]
    padded: bool
    has_row_numbers: bool
    all_quoted: bool


class _Row(NamedTuple):
    """A record of the sample.

    Attributes:
        cells: Its fields.
        filled: The fields that are not blank, without their padding.
        text: Its lines, as they are in the file.
        line: The number of its first line.
        end: The offset of its end, in characters.
    """

    cells: list[str]
    filled: list[str]
    text: str
    line: int
    end: int


def detect_layout(
    head: bytes, name: str, options: ReadOptions, known: Collection[str]
) -> Layout | None:
    """Return the layout of the file that starts with `head`, or None if it has no rows at all.

    `known` are the folded names of the table's columns.
    """
    text = head[: head.find(b"\n", _SAMPLE_BYTES) + 1 or None].decode()
    lines = io.StringIO(text, newline="").readlines()
    skipped = options.get("skip_rows", 0)
    delimiter = options.get("delimiter")
    # Excel may name the delimiter in the first line, and pasted Markdown starts with a fence.
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?[\r\n]*', lines[0], re.IGNORECASE)):
        delimiter, skipped = delimiter or declared[1], max(skipped, 1)
    elif lines and not skipped and lines[0].startswith("```"):
        skipped = 1
    before, lines = sum(map(len, lines[:skipped])), lines[skipped:]
    quote = options.get("quote", '"')
    escape = options.get("escape", _detect_escape(text, quote))
    delimiter = delimiter or _detect_delimiter(lines, quote, escape, known)
    if "quote" not in options and delimiter == "\t" and _quotes_are_text(lines, escape):
        quote = escape = ""
    rows = list(_sample_rows(lines, delimiter, quote, escape))
    if "column_names" in options:
        names, end, titles = list(options["column_names"]), 0, []
        body, padded = [row for row in rows if row.filled], False
    elif any(row.filled for row in rows):
        at = _find_header(rows, known, guess="skip_rows" not in options)
        header, body = rows[at], [row for row in rows[at + 1 :] if row.filled]
        if "skip_rows" not in options and _is_data(header, body, known):
            raise InvalidArgumentError(
                f"{name}: line {skipped + header.line} looks like data, not like column names: "
                f"{abbreviate(header.text.strip())}; pass column_names=[...] if the file has no "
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
        _has_row_numbers(names, body, known),
        bool(quote) and all(_is_all_quoted(row, delimiter, quote) for row in body),
    )


def _sample_rows(lines: list[str], delimiter: str, quote: str, escape: str) -> Iterator[_Row]:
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
        except (StopIteration, csv.Error):  # Unlike Arrow, `csv` refuses very long fields.
            return
        text = "".join(lines[done : reader.line_num])
        end += len(text)
        yield _Row(cells, list(filter(None, map(str.strip, cells))), text, done + 1, end)
        done = reader.line_num


def _detect_escape(text: str, quote: str) -> str:
    """Return a backslash if one precedes the quotes inside fields, as from Spark and MySQL."""
    if not quote or f"\\{quote}" not in text:
        return ""
    q, ends = re.escape(quote), rf"[{re.escape(_DELIMITERS)}\r\n]"

    def escapes_in_fields(inside: str) -> int:
        whole = re.findall(rf"(?s)(?:^|(?<={ends})){q}(?:{inside})*{q}(?={ends})", text)
        return sum(field.count(f"\\{quote}") for field in whole)

    escaped, doubled = escapes_in_fields(rf"[^{q}\\]|\\."), escapes_in_fields(f"[^{q}]|{q}{q}")
    return "\\" if escaped > doubled else ""


def _quotes_are_text(lines: list[str], escape: str) -> bool:
    """Return whether tab-separated text has no quoting at all, as many programs write it."""
    sample = lines[:_SAMPLE_ROWS]
    if len({line.count("\t") for line in sample if line.strip()}) > 1:
        return False
    try:
        list(csv.reader(sample, delimiter="\t", escapechar=escape or None, strict=True))
    except csv.Error:
        return len(sample) == len(lines) or any('"' in line for line in sample[:-20])
    return False


def _detect_delimiter(lines: list[str], quote: str, escape: str, known: Collection[str]) -> str:
    """Return the delimiter that gives the most rows the same width."""
    lines = list(dropwhile(lambda line: line.startswith("# "), lines)) or lines

    def score(delimiter: str) -> tuple[float, ...]:
        rows = [row for row in _sample_rows(lines, delimiter, quote, escape) if row.filled]
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if not widths:
            return (0,)
        width = max(widths, key=lambda width: (widths[width], width))
        # If the first line lacks this delimiter, it must be a title above a real table.
        if len(rows[0].cells) == 1 and not _is_table(rows, width, known):
            return (0,)
        share = (widths[width] + widths.total()) / (2 * len(rows))
        splits_quotes = any(cell.count('"') % 2 for row in rows for cell in row.cells)
        # Names and numbers in a file of semicolons often have commas; the reverse is rare.
        return share, delimiter == "\t", not splits_quotes, delimiter != ",", width

    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=lambda delimiter: scores[delimiter])
    return best if scores[best][0] else _ONE_COLUMN


def _is_table(rows: list[_Row], width: int, known: Collection[str]) -> bool:
    """Tell a table under a title from one column of values such as `1,5` or `Lee, Ann`."""
    at = next(index for index, row in enumerate(rows) if len(row.cells) == width)
    header, body = rows[at], rows[at + 1 :]
    if at > _TITLE_ROWS or sum(len(row.cells) == 1 for row in body) > 1 + len(body) // 10:
        return False
    if at > 1 or header.line > rows[0].line + 1 or _heads_values(header, body):
        return True
    first = rows[0].filled[0]
    is_name = fold_name(first) in known or re.fullmatch("[a-z][a-z0-9_]*", first)
    return not is_name and not re.search(r"[,;|] ", header.text) and not any(_kinds(header.filled))


def _kinds(cells: list[str]) -> list[str]:
    """Return the key of `_KINDS` that each cell matches, or the empty string."""
    text = pa.array([cell.strip() for cell in cells], pa.string())
    masks = [matches(text, pattern).to_pylist() for pattern in _KINDS.values()]
    return [next(compress(_KINDS, fits), "") for fits in zip(*masks, strict=True)]


def _column_kinds(body: list[_Row], width: int) -> list[str]:
    """Return the kind that nearly all values of each column have, or the empty string."""
    blank = {*NULL_STRINGS, *NAN_STRINGS}
    columns = [
        [cell for row in body[:20] for cell in row.cells[at : at + 1] if cell.strip() not in blank]
        for at in range(width)
    ]
    kinds = iter(_kinds([cell for column in columns for cell in column]))
    counts = [Counter(next(kinds) for _ in column) for column in columns]
    return [next((k for k, n in count.items() if n > 0.8 * count.total()), "") for count in counts]


def _heads_values(row: _Row, body: list[_Row]) -> bool:
    """Return whether some cell of `row` stands above values of another kind, as a name does."""
    below = _column_kinds(body, len(row.cells))
    return any(
        kind and kind != own and cell.strip() not in NULL_STRINGS
        for cell, own, kind in zip(row.cells, _kinds(row.cells), below, strict=True)
    )


def _find_header(rows: list[_Row], known: Collection[str], *, guess: bool) -> int:
    """Return the index of the header. Without `guess`, it is the first row that is not blank.

    The best sign is that a row has the table's column names. Otherwise the header is the first row
    that fills every column, if the rows above it look like titles.
    """
    filled = [at for at, row in enumerate(rows) if row.filled]
    if not guess:
        return filled[0]
    candidates = filled[:_TITLE_ROWS]
    hits = {at: sum(fold_name(cell) in known for cell in rows[at].filled) for at in candidates}
    best = max(candidates, key=lambda at: hits[at])
    if 2 * hits[best] > len(rows[best].filled) and (hits[best] > 1 or best == filled[0]):
        return best
    used = {column for row in rows for column, cell in enumerate(row.cells) if cell.strip()}
    width = Counter(len(rows[at].cells) for at in reversed(filled)).most_common(1)[0][0]
    full = sum(column < width for column in used)
    for place, at in enumerate(candidates):
        row, above = rows[at], [rows[earlier] for earlier in candidates[:place]]
        if row.text.startswith("# ") or len(row.filled) < full - (not row.cells[0].strip()):
            continue
        body = [rows[later] for later in filled[place + 1 :]]
        if _is_export_note(row, body):
            continue
        if not above:
            return at
        if len(above) == 1 and len(above[0].filled) == full > 1 and not _heads_values(row, body):
            break  # The row above is a header behind a comment sign, as NumPy writes it.
        sparse = all(2 * len(r.filled) <= max(full, 2) or r.text[0] == "#" for r in above)
        apart = not rows[at - 1].filled
        names = not any(_kinds(row.filled))
        if _heads_values(row, body) or (names and (sparse or apart)) or (sparse and apart):
            return at
        break
    return filled[0]


def _is_export_note(row: _Row, below: list[_Row]) -> bool:
    """Recognize `Exported,2024-12-31`, which is as wide as the header of two columns below it."""
    if len(row.cells) > 2 or len(below) < 2 or len(below[0].filled) < len(row.cells):
        return False
    stands_out = below[0].line > row.line + 1 or any(_kinds(row.filled))
    return stands_out and not any(_kinds(below[0].filled)) and _heads_values(below[0], below[1:])


def _is_data(header: _Row, body: list[_Row], known: Collection[str]) -> bool:
    """Return whether the supposed header is a row of values, so that the file has no header."""
    if any(fold_name(cell) in known for cell in header.filled) or _heads_values(header, body):
        return False
    if len(header.cells) == len(known) > 1:
        return True
    own = _kinds(header.cells)
    whole = [int(cell) for cell in header.filled if re.fullmatch("[0-9]{1,9}", cell)]
    steps = {later - earlier for earlier, later in pairwise(whole)}
    if len(steps) == 1 and len(whole) == sum(map(bool, own)):
        step = steps.pop()
        if (step == 1 and whole[0] == 0) or (step > 0 and 1800 <= whole[0] <= 2200):
            return False  # The columns are numbered, or there is one for each year.
    below = _column_kinds(body, len(own))
    return any(kind and kind == other for kind, other in zip(own, below, strict=True))


def _has_row_numbers(names: list[str], body: list[_Row], known: Collection[str]) -> bool:
    others = len(names) > 1 and all(fold_name(name) in known for name in names[1:])
    is_unnamed = others and not names[0] and "column_1" not in known
    return is_unnamed and all(row.cells[0].isdecimal() for row in body)


def _to_width(names: list[str], body: list[_Row]) -> list[str]:
    """Fit the names to the rows, if only the header or only the rows end in a delimiter."""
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
