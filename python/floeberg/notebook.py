"""Builds the HTML that notebooks show. All markup is made here, and all text is escaped here."""

from collections.abc import Iterable, Mapping, Sequence

_CELL = ' style="text-align: left"'
_NO_FORMULAS = ' class="tex2jax_ignore mathjax_ignore"'
"""Keeps Jupyter from reading two dollar signs as a formula."""


def card(title: str, facts: Mapping[str, object], *parts: str) -> str:
    """A title, a table of the facts that are not empty, and parts made by `grid` or `lines`."""
    rows = "".join(
        f"<tr><th{_CELL}>{_text(name)}</th><td{_CELL}>{_text(value)}</td></tr>"
        for name, value in facts.items()
        if value not in ("", None)
    )
    table = f"<table>{rows}</table>" if rows else ""
    return f"<div{_NO_FORMULAS}><b>{_text(title)}</b>{table}{''.join(parts)}</div>"


def sections(parts: Iterable[tuple[str, Iterable[tuple[str, str]]]]) -> str:
    """One table with several sections, each of which is a title above its labels and values."""
    rows = []
    for title, pairs in parts:
        rows.append(f'<tr><th colspan="2"{_CELL}>{_text(title)}</th></tr>')
        rows += [_row("td", pair) for pair in pairs]
    return f"<table{_NO_FORMULAS}>{''.join(rows)}</table>"


def grid(header: Sequence[str], rows: Iterable[Sequence[object]], left_out: int = 0) -> str:
    """A table with a header. `left_out` is the number of further rows, which it only mentions."""
    body = "".join(_row("td", cells) for cells in rows)
    more = f"<p>and {left_out:,} more</p>" if left_out > 0 else ""
    return f"<table><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>{more}"


def lines(text: str) -> str:
    """Preformatted text."""
    from html import escape

    return f"<pre>{escape(text)}</pre>"


def bar(label: str, done: int, total: int) -> str:
    """A progress bar before a label. Without a total, it shows only that work is going on."""
    filled = f' value="{done:d}" max="{total:d}"' if total else ""
    return f"<div{_NO_FORMULAS}><progress{filled}></progress> {_text(label)}</div>"


def _row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}{_CELL}>{_text(c)}</{tag}>" for c in cells) + "</tr>"


def _text(value: object) -> str:
    from html import escape

    return "" if value is None else escape(f"{value:,}" if type(value) is int else str(value))
