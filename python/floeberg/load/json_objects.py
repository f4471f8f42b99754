"""Parses JSON with Python's `json` module, and finds the rows in a document that is one object."""

import json
import re
from collections.abc import Iterator
from typing import Any

from floeberg.convert.checks import abbreviate
from floeberg.convert.names import fold_name
from floeberg.convert.python_values import JsonNumber
from floeberg.errors import InvalidArgumentError, UnsupportedError
from floeberg.load.encoding import RECORD_LIMIT, count_lines
from floeberg.load.reader import FileReader

_BETWEEN = re.compile(r"(?:[\s,\x1e\ufeff]+|(?://|```)[^\r\n]*[\r\n])*")
"""What may stand between objects: spaces, commas, separators, comments and Markdown fences."""
_ENVELOPES = ("data", "records", "results", "rows", "value")


def parse_objects(
    reader: FileReader, blocks: Iterator[bytes], line: int, *, skips_null: bool = False
) -> Iterator[dict[str, Any]]:
    """Yield the objects in `blocks`, whether they follow each other or stand in an array.

    `line` is the number of the first line. Only the current block is held in memory. With
    `skips_null`, a `null` in place of an object is left out.
    """
    decode = json.JSONDecoder(parse_float=JsonNumber, object_pairs_hook=_unique_keys).raw_decode
    text, at, in_array, found_any = "", 0, False, False

    def refuse(position: int, problem: str) -> Exception:
        number = line + count_lines(text[:position].encode())
        return InvalidArgumentError(f"{reader.file.name}: line {number} {problem}")

    def refill() -> bool:
        """Drop the text that has been parsed and append the next block, if there is one."""
        nonlocal text, at, line
        if len(text) - at > RECORD_LIMIT:
            raise UnsupportedError(
                f"{reader.file.name} has an object of more than {RECORD_LIMIT >> 20} MB"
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
            reader.is_empty_array = not found_any
        elif text[at : at + 1] == "{":
            try:
                row, at = decode(text, at)
            except json.JSONDecodeError as error:
                is_cut = len(text) - error.pos < 16 or error.msg.startswith("Unterminated")
                if not (is_cut and refill()):
                    problem = error.msg.removesuffix(" at").removesuffix(" starting").lower()
                    where = min(error.pos, len(text.rstrip()))
                    raise refuse(where, f"is not valid JSON: {problem}") from None
            except KeyError as error:
                raise refuse(at, f"has an object with the key {error} twice") from None
            except (RecursionError, ValueError):
                raise refuse(at, "nests too deeply, or has too long a number") from None
            else:
                reader.is_empty_array, found_any = False, True
                yield row
        elif skips_null and text.startswith("null", at):
            at += len("null")
        elif len(text) - at < 4096 and refill():
            continue
        elif text[at:].strip("`\x1a \r\n"):
            found = abbreviate(text[at : at + 80].splitlines()[0])
            raise refuse(at, f"has {found} where a JSON object should start")
        elif in_array:
            raise refuse(len(text.rstrip()), "ends inside an array: the file is cut short")
        else:
            return


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        keys = [key for key, _ in pairs]
        raise KeyError(next(key for key in keys if keys.count(key) > 1))
    return result


def pandas_rows(document: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return the rows if pandas saved the object with `orient` as `columns`, `index` or `split`."""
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
    """Any other index labels are data, which must not be dropped."""
    return all(str(label) == str(number) for number, label in enumerate(labels))


def envelope_key(document: dict[str, Any], columns: set[str]) -> str | None:
    """Return the key of the rows in an envelope such as `{"count": 2, "results": [{...}, {...}]}`.

    `columns` are the folded names of the table's columns.
    """
    keys = [
        key
        for key, rows in document.items()
        if type(rows) is list and rows and all(type(row) is dict for row in rows)
    ]
    if len(keys) != 1:
        return None
    [key] = keys
    if fold_name(key) in columns:
        return key if len(document) == 1 and any(key in row for row in document[key]) else None
    outer, inner = ({*map(fold_name, row)} for row in (document, document[key][0]))
    fits = columns.isdisjoint(outer) and not columns.isdisjoint(inner)
    return key if fits or len(document) == 1 or fold_name(key) in _ENVELOPES else None
