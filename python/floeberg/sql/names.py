"""Resolves the table names in an SQL query."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, partial
from itertools import islice

from floeberg.catalog.backend import Backend
from floeberg.catalog.names import Name, dotted, namespace_of, table_of
from floeberg.catalog.state import Identifier, TableState, ViewState
from floeberg.engines.provider import Provider, TableProvider
from floeberg.engines.sources import METADATA_TABLES, MetadataTable, Source, View
from floeberg.errors import (
    CatalogError,
    InvalidArgumentError,
    NoSuchNamespaceError,
    NoSuchTableError,
    NoSuchViewError,
    QueryError,
)
from floeberg.scan.description import ScanDescription

_MAX_NAMESPACES = 100
_ABSENT = (NoSuchTableError, NoSuchViewError, NoSuchNamespaceError, InvalidArgumentError)
_REF_KINDS = ("branch", "tag")


class TableFinder:
    """Finds the tables and views of one query. Each is loaded once, so the query sees one snapshot.

    An exact match wins. Otherwise a name matches in any letter case, and a name without a namespace
    matches in any namespace, as long as only one table matches. `tables` hide the catalog's, except
    inside a stored view. A table's name may be followed by that of a metadata table, or by
    `branch_x` or `tag_x`.

    `load` takes the place of the back end's, and `uncommitted` names more tables for it.
    With a `branch`, each table that has it is read there.

    Attributes:
        read: The catalog's tables that have been found, also through views.
    """

    def __init__(
        self,
        backend: Backend | None,
        namespace: Name | None = None,
        tables: Mapping[str, Provider] | None = None,
        *,
        load: Callable[[Identifier], TableState] | None = None,
        uncommitted: Iterable[Identifier] = (),
        branch: str | None = None,
    ) -> None:
        self._backend = backend
        self._load_table = load
        self._uncommitted = [*uncommitted]
        self._branch = branch
        self._namespace = namespace_of(namespace or ())
        self._catalog_names = {backend.name} if backend else set()
        given = {namespace_of(name): source for name, source in (tables or {}).items()}
        self._given_names = [*given]
        self._given = {dotted(name).casefold(): source for name, source in given.items()}
        # The finders of stored views share these with the query's.
        self._loaded: dict[Identifier, Source | None] = {}
        self._parts: dict[tuple[TableProvider, str], Source] = {}
        self._stored_names = cache(lambda: _every_name(backend))
        self.read: dict[Identifier, TableState] = {}

    def __call__(self, parts: tuple[str, ...], is_certain: bool) -> Source | None:
        """Find a table. If there is no single match, raise if `is_certain`, or return None."""
        if given := self._given.get(dotted(parts).casefold()):
            return given
        names = self._candidates(parts)
        if source := next(filter(None, map(self._load, names)), None):
            return source
        if len(parts) > 2 and (source := self._part_of_table(parts)):
            return source
        wanted = {dotted(name).casefold() for name in names}
        is_bare = len(names[0]) == 1
        found = [
            n for n in self._listed() if (n[-1] if is_bare else dotted(n)).casefold() in wanted
        ]
        if len(found) == 1 and (source := self._load(found[0])):
            return source
        if len(parts) == 2 and not found and (source := self._part_of_table(parts)):
            return source
        if not is_certain:
            return None
        if len(found) > 1:
            choices = " or ".join(map(dotted, found))
            raise QueryError(f"{dotted(parts)!r} could be {choices}; give the name in full")
        raise self._missing(dotted(names[0]), is_bare)

    def locate(self, parts: tuple[str, ...]) -> tuple[TableState, str | None]:
        """Find the table that a statement changes, and the branch of a name like `t.branch_x`."""
        source, branch = self(parts, True), None
        for (table, suffix), part in self._parts.items():
            if part is source and suffix.startswith("branch_"):
                source, branch = table, suffix.removeprefix("branch_")
        if isinstance(source, TableProvider) and source in self._loaded.values():
            return source.scan.state, branch
        if isinstance(source, View | MetadataTable):
            what = "a view" if isinstance(source, View) else "a metadata table"
        else:
            what = "not in the catalog" if source not in self._parts.values() else "a tag"
        raise QueryError(f"{dotted(parts)!r} is {what}, so it cannot be changed")

    def names(self, everywhere: bool) -> list[str]:
        """The given tables, and the tables and views in the default namespace or in any."""
        found = self._given_names.copy()
        if self._backend:
            is_whole = everywhere or not self._namespace
            for level in namespaces(self._backend) if is_whole else [self._namespace]:
                found += names_in(self._backend, level)
        return [*{*map(dotted, found)}]

    def _candidates(self, parts: tuple[str, ...]) -> list[Identifier]:
        """The tables that a name could mean. A quoted namespace may hold several levels."""
        if len(parts) == 1:
            return [(*self._namespace, *parts)]
        names = [(*dotted(parts[:-1]).split("."), parts[-1])]
        if len(parts) > 2 and parts[0] in self._catalog_names:
            names.append((*dotted(parts[1:-1]).split("."), parts[-1]))
        return names

    def _load(self, name: Identifier) -> Source | None:
        if source := self._given.get(dotted(name).casefold()):
            return source
        if name not in self._loaded:
            self._loaded[name] = self._stored(name) if len(name) > 1 else None
        return self._loaded[name]

    def _stored(self, name: Identifier) -> Source | None:
        if not self._backend:
            return None
        with suppress(*_ABSENT):
            state = self.read[name] = (self._load_table or self._backend.load)(table_of(name))
            ref = self._branch if self._branch in state.metadata.refs else None
            return TableProvider(ScanDescription(state, ref=ref))
        with suppress(*_ABSENT):
            return self._view(self._backend.load_view(table_of(name)))
        return None

    def _view(self, state: ViewState) -> View:
        version, inner = state.metadata.current_version(), copy(self)
        inner._namespace, inner._given, inner._given_names = (*version.default_namespace,), {}, []
        inner._catalog_names = self._catalog_names | {*filter(None, [version.default_catalog])}
        recorded = state.metadata.properties.get("spark.query-column-names", "").split(",")
        schema = state.metadata.schema().as_arrow()
        query_names = recorded if len(recorded) == len(schema) and all(recorded) else schema.names
        return View(state.name, version.queries(), schema, (*query_names,), inner)

    def _part_of_table(self, parts: tuple[str, ...]) -> Source | None:
        """The metadata table, branch or tag that the last part of a name stands for."""
        kind, _, ref = parts[-1].partition("_")
        is_ref = kind.lower() in _REF_KINDS and bool(ref)
        suffix = f"{kind.lower()}_{ref}" if is_ref else parts[-1].lower()
        if not is_ref and suffix not in METADATA_TABLES:
            return None
        if not isinstance(table := self(parts[:-1], False), TableProvider):
            return None
        if (table, suffix) not in self._parts:
            part: Source = MetadataTable(f"{table.name}.{suffix}", suffix, table.scan)
            if is_ref:
                part = TableProvider(replace(table.scan, snapshot_id=None, as_of=None, ref=ref))
            self._parts[table, suffix] = part
        return self._parts[table, suffix]

    def _listed(self) -> list[Identifier]:
        """Every name. Empty if the listing fails, since a second match could be missed."""
        if (stored := self._stored_names()) is None:
            return []
        stored = [*dict.fromkeys([*stored, *self._uncommitted])]
        return self._given_names + [n for n in stored if dotted(n).casefold() not in self._given]

    def _missing(self, name: str, is_bare: bool) -> NoSuchTableError:
        known = {(n[-1] if is_bare else dotted(n)).casefold(): dotted(n) for n in self._listed()}
        known |= {given: given for given in self._given}
        close = get_close_matches(name.casefold(), known, n=1)
        hint = f"; did you mean {known[close[0]]!r}?" if close else ""
        if is_bare and not hint and self._backend:
            hint = "; give its namespace too"
        where = f"catalog {self._backend.name!r} has" if self._backend else "there is"
        return NoSuchTableError(f"{where} no table {name!r}{hint}")


def names_in(backend: Backend, namespace: Identifier) -> list[Identifier]:
    """The tables and views of a namespace. A user who may not list its views gets its tables."""
    names = [*backend.list_tables(namespace)]
    with suppress(CatalogError):
        names += backend.list_views(namespace)
    return names


def _every_name(backend: Backend | None) -> list[Identifier] | None:
    return _everywhere(backend, partial(names_in, backend)) if backend else []


def every_table(backend: Backend) -> list[Identifier] | None:
    """The names of all tables, or None if the catalog is too large to search or refuses."""
    return _everywhere(backend, backend.list_tables)


def _everywhere(
    backend: Backend, listing: Callable[[Identifier], Iterable[Identifier]]
) -> list[Identifier] | None:
    with suppress(CatalogError):
        levels = [*islice(namespaces(backend), _MAX_NAMESPACES + 1)]
        if len(levels) <= _MAX_NAMESPACES:
            return [name for level in levels for name in sorted(listing(level))]
    return None


def namespaces(backend: Backend, parent: Identifier = ()) -> Iterator[Identifier]:
    """The namespaces below `parent`, at any depth."""
    for namespace in sorted(backend.list_namespaces(parent)):
        if len(namespace) > len(parent):
            yield namespace
            yield from namespaces(backend, namespace)
