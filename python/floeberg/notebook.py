"""HTML for notebooks. All text is escaped here, and nowhere else is any markup made."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

_CELL = ' style="text-align: left"'


def card(title: str, facts: Mapping[str, object], *sections: str) -> str:
    """A title, the facts that are not empty, and sections made by `grid` or `lines`."""
    rows = "".join(
        f"<tr><th{_CELL}>{_text(name)}</th><td{_CELL}>{_text(value)}</td></tr>"
        for name, value in facts.items()
        if value not in ("", None)
    )
    table = f"<table>{rows}</table>" if rows else ""
    # These classes keep Jupyter from reading two dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{_text(title)}</b>'
        f"{table}{''.join(sections)}</div>"
    )


def grid(header: Sequence[str], rows: Iterable[Sequence[object]], left_out: int = 0) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}{_CELL}>{_text(c)}</{tag}>" for c in cells) + "</tr>"

    body = "".join(row("td", cells) for cells in rows)
    more = f"<p>and {left_out:,} more</p>" if left_out > 0 else ""
    return f"<table><thead>{row('th', header)}</thead><tbody>{body}</tbody></table>{more}"


def lines(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def _text(value: object) -> str:
    return "" if value is None else escape(f"{value:,}" if type(value) is int else str(value))
