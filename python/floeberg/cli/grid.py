"""Draws rows as a table that fits the terminal."""

from collections.abc import Iterable

import pyarrow as pa
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from floeberg.cli.messages import counted, visible
from floeberg.cli.values import text_values
from floeberg.convert.arrow_types import is_datetime, is_number

_GAP = 2
_NARROWEST_TEXT = 16
_NULL = "null"


def plain(text: str, style: str = "") -> Text:
    """Wrap a user's text so that neither Rich nor the terminal interprets it."""
    return Text(visible(text), style)


def draw(console: Console, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Draw a table for each page of about 10,000 rows.

    Long text is shortened, but numbers and times never are. The columns that do not fit are named
    below the table.
    """
    page: list[pa.RecordBatch] = []
    drawn = False
    for batch in batches:
        page.append(batch)
        if sum(map(len, page)) >= 10_000:
            _draw_page(console, pa.Table.from_batches(page))
            page, drawn = [], True
    if page or not drawn:
        _draw_page(console, pa.Table.from_batches(page, schema))


def _draw_page(console: Console, rows: pa.Table) -> None:
    names = [visible(name) for name in rows.column_names]
    columns = [
        [None if cell is None else visible(cell) for cell in text_values(array).to_pylist()]
        for array in (column.combine_chunks() for column in rows.columns)
    ]
    full = [
        max(cell_len(_NULL if cell is None else cell) for cell in (name, *cells))
        for name, cells in zip(names, columns, strict=True)
    ]
    whole = [is_number(kind) or is_datetime(kind) for kind in rows.schema.types]
    least = [n if keep else min(n, _NARROWEST_TEXT) for n, keep in zip(full, whole, strict=True)]
    widths = _widths(full, least, console.width)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name, kind, width in zip(names, rows.schema.types, widths, strict=False):
        table.add_column(
            Text(name), width=width, no_wrap=True, justify="right" if is_number(kind) else "left"
        )
    for row in zip(*columns[: len(widths)], strict=True):
        table.add_row(*(Text(_NULL, "dim italic") if cell is None else Text(cell) for cell in row))
    console.print(table)
    if hidden := names[len(widths) :]:
        console.print(Text(f"{counted(len(hidden), 'more column')}: {', '.join(hidden)}", "dim"))


def _widths(full: list[int], least: list[int], room: int) -> list[int]:
    """The widths of the columns that fit. Each gets its `least`, and they share what is left."""
    widths = [min(width, room) for width in least[:1]]
    for width in least[1:]:
        if sum(widths) + _GAP * len(widths) + width > room:
            break
        widths.append(width)
    spare = room - sum(widths) - _GAP * (len(widths) - 1)
    wanting = sorted(range(len(widths)), key=lambda at: full[at] - widths[at])
    for left, at in zip(range(len(wanting), 0, -1), wanting, strict=True):
        extra = min(full[at] - widths[at], spare // left)
        widths[at] += extra
        spare -= extra
    return widths
