"""Errors, warnings, questions and progress bars. All of them go to standard error."""

import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

import typer

from floeberg.errors import InvalidArgumentError, hide_url_secrets

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_VALUED = "encoding|delimiter|quote|escape|skip_rows|skip_footer|decimal|date_order|file_format"
_VALUED += "|if_changed"
_FLAGS = [
    (rf'\b({_VALUED})="(\w+|[.,])"', r"--\1 \2"),
    (rf'\b({_VALUED})="([^"]*)"', r"--\1 '\2'"),
    (rf"\b({_VALUED})=(\d+)", r"--\1 \2"),
    (r"\b(evolve|truncate_nanoseconds|rewrite_logs)=True", r"--\1"),
    (r"\bsource_format=\.\.\.", "--source-format"),
    (
        r"\bmaintenance\.compact\(rewrite_all=True\)",
        "`floeberg maintain TABLE compact --rewrite-all`",
    ),
    (r"\bcolumn_names=\[\.\.\.\]", "--column-names A,B,..."),
    (r"\bcolumn_types=\{\.\.\.\}", "--type COLUMN=TYPE"),
    (r"\bwith cluster_by\b", "with --cluster-by"),
    (r"\bpass only warehouse=", "pass --warehouse DIR"),
    (r"\b(?:with|see) (?:update_spec|update_sort_order|set_properties)\b", "with `floeberg alter`"),
]


class PipeClosed(Exception):
    """Raised instead of BrokenPipeError, which Typer and Rich would catch and exit with 1 on."""


def visible(text: str) -> str:
    """Escape the characters that would move the cursor or recolour a terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def visible_json(text: str) -> str:
    """Like `visible`, with JSON's own escapes, so that the text still means the same."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def crash(_: object, failure: BaseException, __: object) -> None:
    """Print the traceback of an unexpected error. It may quote values, so it is escaped too."""
    for line in "".join(traceback.format_exception(failure)).rstrip().split("\n"):
        note(line)


def with_flags(message: str) -> str:
    """Replace the Python arguments that a library message suggests with command-line flags."""
    for pattern, flag in _FLAGS:
        message = re.sub(pattern, flag, message)
    return re.sub(r"(?<= )--[a-z_]+", lambda found: found[0].replace("_", "-"), message)


def note(message: str) -> None:
    print(visible(hide_url_secrets(message)), file=sys.stderr)


def warning(message: str) -> None:
    _labelled("warning", "yellow", with_flags(message))


def error(message: str) -> None:
    _labelled("error", "red", message)


def _labelled(label: str, colour: str, message: str) -> None:
    from rich.console import Console
    from rich.text import Text

    line = visible(re.sub(r"\s*\n\s*", " ", hide_url_secrets(message).strip()))
    text = Text.assemble((f"{label}:", f"bold {colour}"), " ", line)
    Console(stderr=True).print(text, soft_wrap=True)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A suggestion to append to an error message. It is empty if no known name is close."""
    by_case = {other.casefold(): other for other in known}
    close = get_close_matches(name.casefold(), by_case, n=1)
    return f"; did you mean {by_case[close[0]]!r}?" if close else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def confirm(action: str, yes: bool) -> None:
    """Ask the user to confirm `action`, such as "drop the table t", and raise if they do not."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise InvalidArgumentError(f"this would {action}; pass --yes to do it")
    print(visible(f"{action[0].upper()}{action[1:]}? [y/N] "), end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise typer.Abort


@contextmanager
def progress(after: float = 0) -> Iterator[Callable[[str, int, int], None]]:
    """Show a progress bar while the block runs, if standard error is a terminal.

    The bar appears after `after` seconds, and is erased at the end. It shows the progress that the
    library reports, and the block can report its own through the function that is yielded.
    """
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from floeberg.progress_bar import terminal_bar

    with terminal_bar(after, visible) as show:
        yield show
