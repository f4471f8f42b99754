"""Finds the tables that a statement names, and the conditions that their rows must pass.

sqlglot parses the statement. Where it cannot, any name among the tokens may be a table's.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise, takewhile

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from floeberg.engines.duckdb.syntax import Name, Token, dotted_names, fold, numbered, tokens
from floeberg.engines.duckdb.versions import BEFORE_TABLE

_PARSED = {"SELECT", "WITH", "FROM", "(", "VALUES", "PIVOT", "UNPIVOT", "DESCRIBE", "SUMMARIZE"}
"""The first words of the statements to parse. sqlglot would log the text of some others."""
_MOST_TOKENS = 200_000
_LONGEST_REMEMBERED = 10_000
_TAKING_NAMES = {"QUERY", "QUERY_TABLE", "HISTOGRAM", "HISTOGRAM_VALUES"}
"""DuckDB's table functions that are given a table by its name, or a query as text."""


@dataclass(frozen=True, eq=False)
class Reference:
    """One mention of a table."""

    name: Name
    is_certain: bool = True
    """False if the name could also be that of something else."""
    span: tuple[int, int] | None = None
    """Where the text has the name, if that is a place for a table."""
    alias: str = ""
    conditions: tuple[exp.Expr, ...] = ()
    """What a row of the table must pass in order to affect the result."""
    node: exp.Table | None = None
    joined: tuple[exp.Expr, ...] = ()
    """The other tables of its `SELECT`."""
    other_aliases: tuple[str, ...] = ()
    has_own_names: bool = True
    """False if `USING` or `NATURAL` merges columns, which then hide those of the same name."""


@dataclass(frozen=True)
class References:
    mentions: list[Reference]
    is_plain: bool = False
    """Whether it is one query without table functions, which could change the database."""
    tree: exp.Expr | None = field(default=None, repr=False)


def references(statement: str) -> References:
    """The result may be shared with other callers, so its tree must not be changed."""
    return (_remembered if len(statement) <= _LONGEST_REMEMBERED else _references)(statement)


@lru_cache(maxsize=64)
def _remembered(statement: str) -> References:
    """Programs repeat statements with new parameters, and parsing is much of a short query."""
    return _references(statement)


def _references(statement: str) -> References:
    words = tokens(statement)
    first = _after_explain(words)
    body = words[first : len(words) - (bool(words) and words[-1].text == ";")]
    tree, places = _parsed(statement, body)
    if tree is None:
        return References([*_possible(words, set()), *_in_arguments(words)])
    tables = [*tree.find_all(exp.Table)]
    mentions = [*filter(None, (_mention(table, places) for table in tables))]
    # sqlglot reads a few rare forms differently from DuckDB, and then overlooks their tables.
    parts = [part for table in tables for part in table.parts]
    parts += [part for column in tree.find_all(exp.Column) for part in column.parts]
    known = {places[start][0] for part in parts if (start := part.meta.get("start")) in places}
    overlooked = [mention for mention in _possible(body, known) if mention.span]
    is_plain = not first and all(map(_name_of, tables)) and not tree.find(exp.Pivot)
    if any(table.this and _calls_by_name(table, body) for table in tables):
        unconditional = [replace(mention, conditions=()) for mention in mentions]
        return References([*unconditional, *overlooked, *_in_arguments(body)], False, tree)
    return References([*mentions, *overlooked], is_plain and not tree.find(exp.Lateral), tree)


def _after_explain(words: list[Token]) -> int:
    keys = [word.key for word in words[:20]]
    match keys:
        case ["EXPLAIN", "ANALYZE" | "ANALYSE", *_]:
            return 2
        case ["EXPLAIN", "(", "FORMAT" | "ANALYZE" | "ANALYSE", *rest] if ")" in rest:
            return keys.index(")") + 1
    return int(keys[:1] == ["EXPLAIN"])


def _parsed(
    statement: str, body: list[Token]
) -> tuple[exp.Expr | None, dict[int, tuple[int, int]]]:
    """The tree, and for the position of each token in the parsed text, its span in the original."""
    if not body or body[0].key not in _PARSED or len(body) > _MOST_TOKENS:
        return None, {}
    if any(word.text == ";" for word in body):  # one statement could change another's time zone
        return None, {}
    original = statement[body[0].start : body[-1].end]
    text = numbered(original)
    if text == original:
        starts = [word.start - body[0].start for word in body]
    else:
        starts = [word.start for word in tokens(text)]
    try:
        places = {at: (word.start, word.end) for at, word in zip(starts, body, strict=True)}
        return sqlglot.parse_one(text, "duckdb"), places
    except (SqlglotError, RecursionError, ValueError, TypeError, AttributeError, LookupError):
        return None, {}


def _name_of(table: exp.Table) -> Name:
    """Empty for a table function."""
    parts = table.parts
    is_name = all(isinstance(part, exp.Identifier) for part in parts)
    return tuple(part.name for part in parts) if is_name else ()


def _calls_by_name(table: exp.Table, words: list[Token]) -> bool:
    return not _name_of(table) and any(word.name.upper() in _TAKING_NAMES for word in words)


def _mention(table: exp.Table, places: dict[int, tuple[int, int]]) -> Reference | None:
    name = _name_of(table)
    if not name or not all(name) or (is_cte := len(name) == 1 and _is_cte(table)):
        return None
    first, last = (places.get(table.parts[end].meta.get("start", -1)) for end in (0, -1))
    span = (first[0], last[1]) if first and last else None
    mention = Reference(name, is_cte is not None, span, table.alias or name[-1], node=table)
    return _with_conditions(mention, table)


def _is_cte(table: exp.Table) -> bool | None:
    """None if a query of that name is defined nearby, but should not be visible from here."""
    name, path = fold(table.name), list[exp.Expr]([table])
    while path[-1].parent is not None:
        path.append(path[-1].parent)
    within, is_near = {*map(id, path)}, False
    for node in path:
        if not isinstance(ctes := node.args.get("with_"), exp.With):
            continue
        is_near |= any(fold(cte.alias) == name for cte in ctes.expressions)
        for cte in ctes.expressions:
            is_inside, body = id(cte) in within, cte.this.unnest()
            recurs = ctes.recursive and isinstance(body, exp.Union) and id(body.right) in within
            if fold(cte.alias) == name and (recurs or not is_inside):
                return True
            if is_inside:
                break
    return None if is_near else False


def _with_conditions(mention: Reference, table: exp.Table) -> Reference:
    """Add the `WHERE` of the table's `SELECT`, and the `ON` of its joins, where they drop its rows
    without changing what becomes of the others."""
    select = table.parent_select
    if not select or not (start := select.args.get("from_")) or select.args.get("sample"):
        return mention
    joins = [*(start.this.args.get("joins") or ()), *(select.args.get("joins") or ())]
    sources = [start.this, *(join.this for join in joins)]
    place = next((at for at, source in enumerate(sources) if source is table), None)
    if (
        place is None
        or table.args.get("sample")
        or table.alias_column_names
        or any(node.args.get("pivots") for node in [select, *sources, *joins])
        or any(source.args.get("joins") for source in sources[1:])
        or any(join.method not in ("", "NATURAL") for join in joins)
    ):
        return mention
    own, later = joins[place - 1] if place else None, joins[place:]
    is_inner = not own or (not own.side and own.kind in ("", "INNER", "CROSS"))
    filtering = [own] if own and own.side in ("", "LEFT") else []
    conditions = []
    if is_inner and all(join.side in ("", "LEFT") for join in later):
        conditions.append(where.this if (where := select.args.get("where")) else None)
        # After a comma, a name in an `ON` belongs to the tables that follow the comma.
        for join in takewhile(lambda join: join.args.get("on") or join.args.get("using"), later):
            filtering += [join] if not join.side and join.kind in ("", "INNER", "SEMI") else []
    for join in filtering:
        conditions.append(join.args.get("on"))
        if len(sources) == 2 and all(source.alias_or_name for source in sources):
            conditions += [
                exp.column(key.name, sources[0].alias_or_name).eq(
                    exp.column(key.name, sources[1].alias_or_name)
                )
                for key in join.args.get("using") or ()
            ]
    parts = [node for source in sources for node in source.walk()] + joins
    aliases = {node.alias_or_name for node in parts if isinstance(node, exp.Table | exp.TableAlias)}
    merges = (isinstance(n, exp.Join) and (n.method or n.args.get("using")) for n in parts)
    return replace(
        mention,
        conditions=tuple(part for whole in conditions for part in conjuncts(whole)),
        joined=tuple(source for source in sources if source is not table),
        other_aliases=tuple(alias for alias in aliases if fold(alias) != fold(mention.alias)),
        has_own_names=not any(merges),
    )


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """The parts of a condition that must all be true."""
    pending = [condition] if condition else []
    while pending:
        match node := pending.pop():
            case exp.And():
                pending += [node.right, node.left]
            case exp.Paren():
                pending.append(node.this)
            case _:
                yield node


def _possible(words: list[Token], known: set[int]) -> Iterator[Reference]:
    """Every name that does not start at one of the `known` positions."""
    for name, first, last in dotted_names(words):
        if words[first].start not in known:
            is_call = last + 1 < len(words) and words[last + 1].text == "("
            is_keyword = words[first].key in ("SELECT", "LATERAL", "ONLY", *BEFORE_TABLE)
            is_placed = first and words[first - 1].key in BEFORE_TABLE
            is_placed = is_placed and not is_call and not (is_keyword and first == last)
            span = (words[first].start, words[last].end) if is_placed else None
            yield Reference(name, is_certain=False, span=span)


def _in_arguments(words: list[Token]) -> Iterator[Reference]:
    """The names that may be given to a function of `_TAKING_NAMES`, bare or within strings."""
    depth = 0
    arguments: list[Token] = []
    for before, word in pairwise(words):
        if depth or (word.text == "(" and before.name.upper() in _TAKING_NAMES):
            depth += (word.text == "(") - (word.text == ")")
            arguments.append(word)
    strings = [
        tokens(w.text.strip("$'").replace("''", "'")) for w in arguments if w.kind == "string"
    ]
    for group in (arguments, *strings):
        yield from (Reference(name, is_certain=False) for name, _, _ in dotted_names(group))
