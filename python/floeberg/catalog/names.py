"""Parses and checks the names of tables and namespaces, and the locations of their files."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from floeberg.catalog.state import Identifier, TableState
from floeberg.errors import InvalidArgumentError
from floeberg.spec.properties import check_text

Name: TypeAlias = str | Sequence[str]
"""A dotted name such as `"shop.sales"`, or its parts."""


def namespace_of(name: Name) -> Identifier:
    """Parse a namespace's name into its levels. The empty name is the root."""
    parts = (name.split(".") if name else []) if isinstance(name, str) else name
    if not isinstance(parts, Sequence) or not all(isinstance(part, str) for part in parts):
        raise InvalidArgumentError(f"a name is a string or a tuple of strings, not {name!r}")
    for part in parts:
        if not part or re.search(r"[\x00-\x1f\x7f]", part):
            raise InvalidArgumentError(f"{name!r} has an empty part or a control character")
        check_text(part, f"the name {name!r}")
    return tuple(parts)


def named_namespace(name: Name) -> Identifier:
    """Like `namespace_of`, but refuse the root."""
    if levels := namespace_of(name):
        return levels
    raise InvalidArgumentError("a namespace needs a name")


def table_of(name: Name) -> Identifier:
    """Parse a table's name into the levels of its namespace, followed by its own name."""
    parts = namespace_of(name)
    if len(parts) < 2:
        raise InvalidArgumentError(
            f"a table is named with its namespace, as in 'default.{''.join(parts) or 'events'}'"
        )
    return parts


def dotted(identifier: Identifier) -> str:
    return ".".join(identifier)


def tables_of(states: Iterable[TableState]) -> str:
    """Name one or more tables in a message, as in `table 'db.a'` or `tables 'db.a', 'db.b'`."""
    names = [repr(state.name) for state in states]
    return f"{'table' if len(names) == 1 else 'tables'} {', '.join(names)}"


def folder_name(name: str) -> str:
    """Turn a name into one safe path segment. Different names may give the same segment."""
    safe = re.sub(r"^\.|[^\w.-]", "_", name)
    return safe.encode()[:160].decode(errors="ignore")


def absolute(location: str | os.PathLike[str]) -> str:
    """Make a local path absolute, and leave a URL as it is. The result has no final slash."""
    if not isinstance(location, str | os.PathLike):
        raise InvalidArgumentError(f"a location is a path or a URL, not {location!r:.80}")
    text = os.fspath(location)
    if not text:
        raise InvalidArgumentError("a location cannot be empty")
    check_text(text, f"the location {text!r}")
    if re.match(r"[A-Za-z][\w+.-]+:/", text):
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text))


def without_file_scheme(location: str) -> str:
    """The path of a `file:` location. Any other location is returned as it is."""
    return location.removeprefix("file://").removeprefix("file:")
