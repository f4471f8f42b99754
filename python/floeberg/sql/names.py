"""Resolves the table names in an SQL query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice

from floeberg.catalog.backend import Backend
from floeberg.catalog.names import Name, dotted, namespace_of, table_of
from floeberg.catalog.state import Identifier
from floeberg.engines.provider import TableProvider
from floeberg.errors import (
    CatalogError,
    InvalidArgumentError,
    NoSuchNamespaceError,
    NoSuchTableError,
    QueryError,
)
from floeberg.lazy import cached_property
from floeberg.scan.description import ScanDescription

_MAX_NAMESPACES = 100


class TableFinder:
    """Finds the tables of one query. Each is loaded once, so the query sees one snapshot of it.

    An exact match wins. Otherwise a name matches in any letter case, and a name without a namespace
    matches in any namespace, as long as only one table matches. `tables` hide the catalog's.
    """

    def __init__(
        self,
        backend: Backend | None,
        namespace: Name | None = None,
        tables: Mapping[str, TableProvider] | None = None,
    ) -> None:
        self._backend = backend
        self._namespace = namespace_of(namespace or ())
        given = {namespace_of(name): source for name, source in (tables or {}).items()}
        self._given_names = [*given]
        self._given = {dotted(name).casefold(): source for name, source in given.items()}
        self._loaded: dict[Identifier, TableProvider | None] = {}

    def __call__(self, parts: tuple[str, ...], is_certain: bool) -> TableProvider | None:
        """Find a table. If there is no single match, raise if `is_certain`, or return None."""
        if source := self._given.get(dotted(parts).casefold()):
            return source
        names = self._candidates(parts)
        if source := next(filter(None, map(self._load, names)), None):
            return source
        wanted = {dotted(name).casefold() for name in names}
        is_bare = len(names[0]) == 1
        found = [n for n in self._listed if (n[-1] if is_bare else dotted(n)).casefold() in wanted]
        if len(found) == 1 and (source := self._load(found[0])):
            return source
        if not is_certain:
            return None
        if len(found) > 1:
            choices = " or ".join(map(dotted, found))
            raise QueryError(f"{dotted(parts)!r} could be {choices}; give the name in full")
        raise self._missing(dotted(names[0]), is_bare)

    def names(self, everywhere: bool) -> list[str]:
        """The given tables, and those in the default namespace or, with `everywhere`, in any."""
        found = self._given_names.copy()
        if self._backend:
            is_whole = everywhere or not self._namespace
            for level in namespaces(self._backend) if is_whole else [self._namespace]:
                found += self._backend.list_tables(level)
        return [*{*map(dotted, found)}]

    def _candidates(self, parts: tuple[str, ...]) -> list[Identifier]:
        """The tables that a name could mean.

        An SQL name has at most three parts, so a quoted namespace may hold several levels.
        """
        if len(parts) == 1:
            return [(*self._namespace, *parts)]
        names = [(*dotted(parts[:-1]).split("."), parts[-1])]
        if len(parts) == 3 and self._backend and parts[0] == self._backend.name:
            names += self._candidates(parts[1:])
        return names

    def _load(self, name: Identifier) -> TableProvider | None:
        if source := self._given.get(dotted(name).casefold()):
            return source
        if name not in self._loaded:
            self._loaded[name] = None
            if self._backend and len(name) > 1:
                with suppress(NoSuchTableError, NoSuchNamespaceError, InvalidArgumentError):
                    state = self._backend.load(table_of(name))
                    self._loaded[name] = TableProvider(ScanDescription(state))
        return self._loaded[name]

    @cached_property
    def _listed(self) -> list[Identifier]:
        """Every table's name. Empty if the listing fails, since a second match could be missed."""
        stored = every_table(self._backend) if self._backend else []
        if stored is None:
            return []
        return self._given_names + [n for n in stored if dotted(n).casefold() not in self._given]

    def _missing(self, name: str, is_bare: bool) -> NoSuchTableError:
        known = {(n[-1] if is_bare else dotted(n)).casefold(): dotted(n) for n in self._listed}
        known |= {given: given for given in self._given}
        close = get_close_matches(name.casefold(), known, n=1)
        hint = f"; did you mean {known[close[0]]!r}?" if close else ""
        if is_bare and not hint and self._backend:
            hint = "; give its namespace too"
        where = f"catalog {self._backend.name!r} has" if self._backend else "there is"
        return NoSuchTableError(f"{where} no table {name!r}{hint}")


def every_table(backend: Backend) -> list[Identifier] | None:
    """The names of all tables, or None if the catalog is too large to search or refuses."""
    with suppress(CatalogError):
        levels = [*islice(namespaces(backend), _MAX_NAMESPACES + 1)]
        if len(levels) <= _MAX_NAMESPACES:
            return [name for level in levels for name in sorted(backend.list_tables(level))]
    return None


def namespaces(backend: Backend, parent: Identifier = ()) -> Iterator[Identifier]:
    """The namespaces below `parent`, at any depth."""
    for namespace in sorted(backend.list_namespaces(parent)):
        if len(namespace) > len(parent):
            yield namespace
            yield from namespaces(backend, namespace)
