"""Makes the names in a statement mean our tables and views, in a private database.

Each table becomes a view under the name that the statement uses, so the text stays as the user
wrote it. Only three kinds of name are replaced in the text: one with a time travel clause, one that
DuckDB cannot hold, and one inside a stored view. Their replacement ends in the table's own name,
so the table keeps its alias.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeAlias

import duckdb
from sqlglot import exp

from floeberg.engines.duckdb.constants import Parameters
from floeberg.engines.duckdb.dataset import ProviderDataset
from floeberg.engines.duckdb.dialects import duckdb_text
from floeberg.engines.duckdb.files import Use, file_queries
from floeberg.engines.duckdb.hints import Mention, key_hint, named_columns, unexplained_columns
from floeberg.engines.duckdb.references import Reference, references
from floeberg.engines.duckdb.syntax import (
    Name,
    Patch,
    dotted_names,
    fold,
    numbered,
    patched,
    quoted,
    tokens,
)
from floeberg.engines.duckdb.versions import at_version, clauses
from floeberg.engines.duckdb.views import fitted
from floeberg.engines.provider import FrameProvider, Provider, TableProvider
from floeberg.engines.sources import Finder, MetadataTable, Source, View
from floeberg.errors import NoSuchTableError, QueryError
from floeberg.filters import Expression, Opaque, any_of

Evaluate: TypeAlias = Callable[[str, Parameters, Finder], object]
"""Computes the value of an SQL expression."""

RESERVED_CATALOGS = {b"main", b"memory", b"system", b"temp"}
_OWN_SCHEMAS = {"information_schema", "pg_catalog", "system", "temp", "memory"}
_FILE_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".gz", ".zst")
_MOST_NESTED_VIEWS = 64


@dataclass
class _Table:
    name: Name
    provider: Provider
    mentions: list[Mention] = field(default_factory=list)


@dataclass
class _StoredView:
    name: Name
    view: View
    query: str
    has_star: bool


class Target(Protocol):
    """Where the tables and views are created."""

    connection: duckdb.DuckDBPyConnection

    def attach(self, catalog: str) -> None:
        """Make a catalog for names of three parts. This comes before any view."""

    def add_rows(self, name: Name, rows: duckdb.DuckDBPyRelation) -> None: ...

    def add_view(self, name: Name, query: str) -> None: ...


class Binding:
    """A statement's text for DuckDB, and what must be created before it runs.

    `prefix` is where hidden names go: perhaps a catalog, and then the start of their schemas'
    names. `uses_hints` needs a session whose time zone is UTC.

    Attributes:
        text: The statement.
        parameters: Its parameters, without those that only time travel clauses used.
        mentions: The names that the statement itself may give to tables.
        is_plain: Whether running it leaves the database unchanged.
    """

    def __init__(
        self, evaluate: Evaluate, *, prefix: Name = ("floeberg",), uses_hints: bool = True
    ) -> None:
        self._evaluate = evaluate
        self._prefix = prefix
        self.uses_hints = uses_hints
        self._trees: list[exp.Expr | None] = []
        self._by_node: dict[int, Mention] = {}
        self._tables: dict[bytes, _Table] = {}
        self._views: dict[bytes, _StoredView] = {}
        """Each comes after the views that it reads."""
        self._sources: dict[bytes, Source] = {}
        self._hidden: dict[tuple[Source, str], Name] = {}
        self.text = ""
        self.parameters: Parameters = None
        self.mentions: list[Reference] = []
        self.is_plain = True

    def set_statement(self, text: str, parameters: Parameters, find: Finder) -> None:
        self.text, self.parameters, _ = self._bind(text, parameters, find, ())

    def add_view(self, name: Name, view: View) -> None:
        self._add(name, view, Reference(name), None, ())

    def create(self, target: Target, *, may_hand_over: bool = False) -> Iterator[ProviderDataset]:
        """Create the tables and views, and yield each dataset before DuckDB first uses it.

        With `may_hand_over`, DuckDB is given the tables' files where that is safe and faster.
        """
        names = [table.name for table in self._tables.values()]
        for name in [*names, *(view.name for view in self._views.values())]:
            if len(name) == 3:
                target.attach(name[0])
        hints = {key: self._hint(table) for key, table in self._tables.items()}
        queries = self._file_queries(hints) if may_hand_over else {}
        for key, table in self._tables.items():
            if key in queries:
                target.add_view(table.name, queries[key])
            else:
                yield (dataset := ProviderDataset(table.provider, hints[key]))
                target.add_rows(table.name, dataset.relation(target.connection))
        for stored in self._views.values():
            try:
                query = fitted(target.connection, stored.view, stored.query, stored.has_star)
            except duckdb.Error as error:
                raise QueryError(f"view {stored.view.name!r} cannot be read: {error}") from None
            target.add_view(stored.name, query)

    def _hint(self, table: _Table) -> Expression:
        if not self.uses_hints or not isinstance(table.provider, TableProvider):
            return Opaque()
        if not all(mention.reference.conditions for mention in table.mentions):
            return Opaque()
        return any_of(
            mention.hint & key_hint(mention, lambda node: self._by_node.get(id(node)))
            for mention in table.mentions
        )

    def _file_queries(self, hints: dict[bytes, Expression]) -> dict[bytes, str]:
        trees = [tree for tree in self._trees if isinstance(tree, exp.Query)]
        mentions = [mention for table in self._tables.values() for mention in table.mentions]
        is_join = len(self._tables) > 1 and any(
            each.reference.joined or each.reference.node.find_ancestor(exp.Where)
            for each in mentions
            if each.reference.node
        )
        reads_all = is_join or any(tree.find(exp.AggFunc, exp.Group) for tree in trees)
        if len(trees) < len(self._trees) or not reads_all:
            return {}
        understood = {condition for mention in mentions for condition in mention.understood}
        unexplained = {name for tree in trees for name in unexplained_columns(tree, understood)}
        named = [*map(named_columns, trees)]
        uses = {}
        for key, table in self._tables.items():
            if isinstance(table.provider, TableProvider):
                names = {fold(name): name for name in table.provider.schema.names}
                columns = [n for k, n in names.items() if any(s is None or k in s for s in named)]
                uses[key] = Use(table.provider, hints[key], columns, unexplained.isdisjoint(names))
        queries = file_queries([*uses.values()], is_join)
        return dict(zip(uses, queries, strict=True)) if queries else {}

    def _bind(
        self, text: str, parameters: Parameters, find: Finder, within: tuple[View, ...]
    ) -> tuple[str, Parameters, exp.Expr | None]:
        text, parameters, versions = self._without_versions(text, parameters, find)
        found = references(text)
        self.is_plain &= found.is_plain
        self._trees.append(found.tree)
        if not within:
            self.mentions = found.mentions
            # A script may set another time zone, before it reads a view.
            self.uses_hints &= found.tree is not None
        patches: set[Patch] = set()
        qualifiers: dict[bytes, set[Name]] = defaultdict(set)
        for mention in _distinct(found.mentions):
            name = _view_name(mention.name)
            written, source = versions.get(name, (mention.name, None))
            if source is None:
                is_unfit = len(name) > 3 or (len(name) == 3 and fold(name[0]) in RESERVED_CATALOGS)
                if (within or is_unfit) and not mention.span:
                    continue
                if (source := self._find(find, mention, within)) is None:
                    continue
                if (within or is_unfit) and mention.span:
                    name = self._hidden_name(source, name[-1])
                    patches.add((*mention.span, quoted(name)))
            if mention.span and mention.alias in ("", name[-1]):
                qualifiers[fold(quoted(written))].add(name)
            self._add(name, source, mention, parameters, within)
        if patches or versions:
            patches.update(_requalified_columns(text, found.mentions, qualifiers))
        return patched(text, patches), parameters, found.tree

    def _find(self, find: Finder, mention: Reference, within: tuple[View, ...]) -> Source | None:
        try:
            return find(mention.name, mention.is_certain)
        except NoSuchTableError as error:
            if not _may_be_known_to_duckdb(mention.name):
                context = f"view {within[-1].name!r} cannot be read: " if within else ""
                raise NoSuchTableError(f"{context}{error}") from None
        self.is_plain = False  # DuckDB keeps what it has read of a file
        return None

    def _add(
        self,
        name: Name,
        source: Source,
        mention: Reference,
        parameters: Parameters,
        within: tuple[View, ...],
    ) -> None:
        key = fold(quoted(name))
        if (other := self._sources.setdefault(key, source)) is not source:
            raise QueryError(f"SQL cannot tell {other.name!r} from {source.name!r} in one query")
        if isinstance(source, View):
            if key not in self._views:
                _check_nesting(source, within)
                text = duckdb_text(source.name, source.queries)
                query, _, tree = self._bind(text, None, source.find, (*within, source))
                self._views[key] = _StoredView(name, source, query, _has_star(tree))
            return
        if key not in self._tables:
            if isinstance(source, MetadataTable):
                source = FrameProvider(source.name, source.rows())
            self._tables[key] = _Table(name, source)
        table = self._tables[key]
        table.mentions.append(Mention(mention, table.provider, parameters))
        if mention.node:
            self._by_node[id(mention.node)] = table.mentions[-1]

    def _hidden_name(self, source: Source, last: str) -> Name:
        *catalog, start = self._prefix
        name = (*catalog, f"{start} {len(self._hidden) + 1}", last)
        return self._hidden.setdefault((source, last), name)

    def _without_versions(
        self, text: str, parameters: Parameters, find: Finder
    ) -> tuple[str, Parameters, dict[Name, tuple[Name, Source]]]:
        """Replace each table that has a time travel clause with a hidden table.

        Also returns, for each hidden name, the name that it replaces and its rows.
        """
        found = [*clauses(tokens(text))]
        takes_parameters = any(word.kind == "parameter" for each in found for word in each.value)
        if takes_parameters:
            text = numbered(text)
            found = [*clauses(tokens(text))]
        patches, versions = list[Patch](), dict[Name, tuple[Name, Source]]()
        used: set[str] = set()
        for clause in found:
            expression = text[clause.value[0].start : clause.value[-1].end]
            if not clause.is_time and len(clause.value) == 1 and clause.value[0].name:
                expression = "'" + clause.value[0].name.replace("'", "''") + "'"
            used |= _parameter_names(expression)
            value = self._evaluate(
                expression, _only(parameters, _parameter_names(expression)), find
            )
            source = _at_version(find(clause.name, True), clause.is_time, value)
            name = self._hidden_name(source, clause.name[-1])
            versions[name] = clause.name, source
            patches += [(*clause.name_span, quoted(name)), (*clause.span, " ")]
        text = patched(text, patches)
        if takes_parameters:
            used -= _parameter_names(text)
            parameters = _only(parameters, _by_name(parameters).keys() - used)
        return text, parameters, versions


def _distinct(mentions: list[Reference]) -> Iterator[Reference]:
    """The mentions, in which a word that is unlikely to be a table's name comes only once."""
    seen: dict[Name, int] = defaultdict(int)
    for mention in mentions:
        seen[mention.name] += not mention.is_certain and not mention.span
        if mention.is_certain or mention.span or seen[mention.name] == 1:
            yield mention


def _at_version(source: Source | None, is_time: bool, value: object) -> Source:
    if isinstance(source, TableProvider):
        return TableProvider(at_version(source.scan, is_time, value))
    if isinstance(source, MetadataTable):
        return replace(source, scan=at_version(source.scan, is_time, value))
    name = source.name if source else ""
    raise QueryError(f"{name!r} is not an Iceberg table, so it has no snapshots to choose from")


def _check_nesting(view: View, within: tuple[View, ...]) -> None:
    if view in within:
        cycle = " -> ".join(each.name for each in (*within[within.index(view) :], view))
        raise QueryError(f"view {view.name!r} reads itself, in the cycle {cycle}")
    if len(within) == _MOST_NESTED_VIEWS:
        raise QueryError(f"view {within[0].name!r} nests more than {_MOST_NESTED_VIEWS} views")


def _has_star(tree: exp.Expr | None) -> bool:
    """Whether the query's columns may depend on those that its tables have now."""
    return not isinstance(tree, exp.Query) or any(
        column.is_star or column.find(exp.Columns) for column in tree.selects
    )


def _requalified_columns(
    text: str, mentions: list[Reference], qualifiers: Mapping[bytes, set[Name]]
) -> Iterator[Patch]:
    """Change the `shop.sales` of `shop.sales.id` to the table's hidden name.

    `qualifiers` has the names that each table without an alias now has. The short form `sales.id`
    would not do, since a subquery's table `staging.sales` could then capture it.
    """
    words = tokens(text)
    tables = {mention.span[0] for mention in mentions if mention.span}
    for name, first, last in dotted_names(words):
        has_star = [word.text for word in words[last + 1 : last + 3]] == [".", "*"]
        for size in range(2, len(name) + has_star):
            names = qualifiers.get(fold(quoted(name[:size])))
            if not names or words[first].start in tables:
                continue
            if len(names) > 1:
                raise QueryError(
                    f"the query reads several versions of {'.'.join(name[:size])!r}; "
                    "give each an alias, and name their columns by those"
                )
            yield words[first].start, words[first + 2 * (size - 1)].end, quoted(*names)
            break


def _parameter_names(text: str) -> set[str]:
    return {word.text[1:].lower() for word in tokens(text) if word.kind == "parameter"}


def _by_name(parameters: Parameters) -> dict[str, object]:
    if isinstance(parameters, Mapping):
        return {str(name).lower(): value for name, value in parameters.items()}
    return {str(number): value for number, value in enumerate(parameters or (), 1)}


def _only(parameters: Parameters, names: set[str]) -> dict[str, object]:
    return {name: value for name, value in _by_name(parameters).items() if name in names}


def _view_name(name: Name) -> Name:
    """DuckDB finds a temporary view by its bare name, and in the schemas `temp` and `main`."""
    return name[1:] if len(name) == 2 and name[0].lower() in ("temp", "main") else name


def _may_be_known_to_duckdb(name: Name) -> bool:
    """Whether DuckDB may know the name: as one of its own views, or as a file."""
    if len(name) > 1:
        return name[0].lower() in _OWN_SCHEMAS
    is_file = "/" in name[0] or name[0].lower().endswith(_FILE_ENDINGS)
    return is_file or name[0].lower().startswith(("duckdb_", "sqlite_", "pg_"))
