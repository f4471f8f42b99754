"""The arguments and options that several commands share."""

import datetime as dt
import re
from collections.abc import Iterable
from enum import Enum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from floeberg.cli.completion import table_names

if TYPE_CHECKING:
    from floeberg.filters import Expression


class Format(str, Enum):
    table = "table"
    csv = "csv"
    json = "json"
    jsonl = "jsonl"
    parquet = "parquet"


POINT = "a snapshot id, a branch, a tag, a time or an age"
_CATALOG, _OUTPUT, _TIME_TRAVEL = "Catalog", "Output", "Time travel"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def age(text: str) -> dt.timedelta | None:
    """The age that text such as `30m` or `2d` gives, or None if the text is not an age."""
    found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smhdw])", text)
    return dt.timedelta(seconds=float(found[1]) * _SECONDS[found[2]]) if found else None


def _time_or_age(text: str | None) -> str | None:
    """Turn an age into the time that it stands for now."""
    if text is None or re.match(r"\s*[0-9]{4}-", text):
        return text
    if (given := age(text)) is None:
        raise BadParameter(f"{text!r} is not a time such as 2024-03-05, nor an age such as 1h")
    from floeberg.scan.time_travel import time_ago

    return str(time_ago(given))


TableName = Annotated[
    str,
    Argument(
        metavar="TABLE", help="The table's name, such as shop.sales.", autocompletion=table_names
    ),
]
TableOrPath = Annotated[
    str,
    Argument(
        metavar="TABLE",
        help="A table's name, such as shop.sales, or its folder or metadata file.",
        autocompletion=table_names,
    ),
]
Warehouse = Annotated[
    str | None,
    Option(
        "--warehouse",
        "-w",
        metavar="DIR",
        help="Use the embedded catalog in this folder.",
        rich_help_panel=_CATALOG,
    ),
]
CatalogName = Annotated[
    str | None,
    Option(
        "--catalog",
        metavar="NAME",
        help="Use this catalog from the configuration.",
        rich_help_panel=_CATALOG,
    ),
]
Relocate = Annotated[
    list[str] | None,
    Option(
        metavar="OLD=NEW",
        help="Read a copied table, whose paths start with NEW instead of OLD.",
        rich_help_panel=_CATALOG,
    ),
]
OutputFormat = Annotated[
    Format | None,
    Option(
        "--format",
        "-f",
        metavar="FORMAT",
        help="Print the result as table, csv, json, jsonl or parquet.",
        rich_help_panel=_OUTPUT,
    ),
]
OutputFile = Annotated[
    str | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write the result to this file. Its extension chooses the format.",
        rich_help_panel=_OUTPUT,
    ),
]
Where = Annotated[
    list[str] | None,
    Option("--where", metavar="FILTER", help="Keep only what matches this SQL condition."),
]
Columns = Annotated[
    list[str] | None, Option("--columns", "-c", metavar="A,B,...", help="Read only these columns.")
]
SnapshotId = Annotated[
    int | None,
    Option("--snapshot", metavar="ID", help="Read this snapshot.", rich_help_panel=_TIME_TRAVEL),
]
Ref = Annotated[
    str | None,
    Option("--ref", metavar="NAME", help="Read this branch or tag.", rich_help_panel=_TIME_TRAVEL),
]
AsOf = Annotated[
    str | None,
    Option(
        "--as-of",
        metavar="TIME",
        help="Read the table as it was at this time, in UTC by default, or this long ago (1h).",
        callback=_time_or_age,
        rich_help_panel=_TIME_TRAVEL,
    ),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]
Verbose = Annotated[
    bool, Option("--verbose", "-v", help="Log commits, plans and requests to standard error.")
]


def pairs(given: Iterable[str] | None, flag: str) -> dict[str, str]:
    """The values of a repeated `KEY=VALUE` option."""
    result = {}
    for item in given or ():
        key, equals, value = item.partition("=")
        if not (key.strip() and equals):
            raise BadParameter(f"expected two parts joined by =, not {item!r}", param_hint=flag)
        result[key.strip()] = value
    return result


def all_of(filters: list[str] | None) -> "Expression | None":
    """The values of a repeated `--where` as one filter."""
    from floeberg.filters import And, Text

    if not filters:
        return None
    return Text(filters[0]) if len(filters) == 1 else And(map(Text, filters))


def terms(given: Iterable[str] | None) -> list[str] | None:
    """The values of a repeated option, each split at the commas outside brackets and quotes."""
    pattern = r'(?:"[^"]*"|`[^`]*`|\([^)]*\)|[^,])+'
    found = [term.strip() for item in given or () for term in re.findall(pattern, item)]
    return [term for term in found if term] if given else None
