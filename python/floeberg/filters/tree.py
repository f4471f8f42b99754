"""The nodes of a filter, and the functions that visit them.

A node is never changed once it is built. Each can be matched by position, in the order of its
constructor's arguments:

    match node:
        case And(parts): ...
        case Comparison(path, "=", Date(days)): ...

A tree can be deeper than Python's recursion limit. Use `walk` or `fold`, which do not recurse.

The meaning is SQL's for nulls: a test of a null is unknown, so is its negation, and only rows for
which the filter is true are selected. It is IEEE 754's for NaN, which satisfies only `!=`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Protocol, TypeAlias, TypeVar

from floeberg.errors import FilterError
from floeberg.filters.arrays import ValueArray, to_pyarrow
from floeberg.filters.literals import Literal, literal_text, to_literal, valid_unicode

if TYPE_CHECKING:
    import pyarrow as pa

Path: TypeAlias = tuple[str, ...]
"""The name of a column, followed by the names of the struct fields to descend into."""

MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
"""For each comparison operator, the one that means the same when the two sides are swapped."""

_T = TypeVar("_T")
_Pieces: TypeAlias = "Sequence[str | Expression]"

_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_RESERVED = {"and", "between", "false", "in", "is", "like", "not", "null", "or", "true"}
_QUOTES_AND_PARENTHESES = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[()'"`]""")


class Expression:
    """A row filter, built from `floeberg.col`. It is accepted wherever filter text is.

    Combine filters with `&`, `|` and `~`. Python's `and`, `or` and `not` cannot be overloaded, so
    they raise `FilterError`. Put each comparison in parentheses, because `&` and `|` bind more
    tightly than `==` or `<`.

    `str()` gives filter text that selects the same rows. An expression can be pickled.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1, 2, 3], "city": ["Lima", "Oslo", None]})
        >>> wanted = (fb.col("id") > 1) & fb.col("city").is_not_null()
        >>> table.scan(wanted).to_arrow().to_pylist()
        [{'id': 2, 'city': 'Oslo'}]
        >>> print(wanted)
        id > 1 AND city IS NOT NULL
    """

    __slots__ = ()
    __match_args__: ClassVar[tuple[str, ...]]

    def __and__(self, other: RowFilter) -> Expression:
        """Select the rows that pass both filters: `a & b`.

        Args:
            other: Another expression, or filter text.

        Returns:
            The combined filter.

        Raises:
            FilterError: `other` is not a filter, or is text with an unmatched parenthesis or quote.

        Example:
            >>> import floeberg as fb
            >>> print((fb.col("id") > 1) & "city = 'Lima' OR city = 'Oslo'")
            id > 1 AND (city = 'Lima' OR city = 'Oslo')
        """
        return And((self, as_expression(other)))

    def __or__(self, other: RowFilter) -> Expression:
        """Select the rows that pass either filter: `a | b`.

        Args:
            other: Another expression, or filter text.

        Returns:
            The combined filter.

        Raises:
            FilterError: `other` is not a filter, or is text with an unmatched parenthesis or quote.

        Example:
            >>> import floeberg as fb
            >>> print((fb.col("id") < 10) | fb.col("id").is_null())
            id < 10 OR id IS NULL
        """
        return Or((self, as_expression(other)))

    def __invert__(self) -> Expression:
        """Select the rows for which this filter is false: `~a`.

        As in SQL, a comparison with null is neither true nor false. A row whose `id` is null passes
        neither `col("id") == 1` nor its negation.

        Returns:
            The negated filter.

        Example:
            >>> import floeberg as fb
            >>> print(~fb.col("id").isin([1, 2]))
            id NOT IN (1, 2)
        """
        return self.part if isinstance(self, Not) else Not(self)

    def __bool__(self) -> NoReturn:
        raise FilterError(
            "a filter has no truth value: combine filters with &, | and ~ instead of and, or and "
            "not, put each comparison in parentheses, and use between() for a range"
        )

    def __str__(self) -> str:
        written: list[str] = []
        pending: list[str | Expression] = [self]
        while pending:
            if isinstance(piece := pending.pop(), str):
                written.append(piece)
            else:
                pending += reversed(piece._pieces())
        return "".join(written)

    def __repr__(self) -> str:
        return f"Expression({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        # The nodes go into a flat list, because pickle would recurse once for each level.
        return _unpickled, ([(type(node), node._arguments()) for node in walk(self)],)

    def _children(self) -> Sequence[Expression]:
        return ()

    def _arguments(self) -> tuple[object, ...] | int:
        """The arguments of a leaf's constructor. For any other node, its number of children."""
        return len(self._children()) or tuple(getattr(self, name) for name in self.__match_args__)

    def _pieces(self) -> _Pieces:
        """The node's text, in which a child stands for its own text."""
        raise NotImplementedError

    def _nested_pieces(self) -> _Pieces:
        """The node's text as the operand of `AND`, `OR` or `NOT`."""
        return (self,)

    def _negated_pieces(self) -> _Pieces:
        return "NOT ", *self._nested_pieces()


class _PyIcebergExpression(Protocol):
    def model_dump_json(self) -> str: ...

    def __invert__(self) -> Any: ...


RowFilter: TypeAlias = str | Expression | _PyIcebergExpression


class Constant(Expression):
    """`TRUE` or `FALSE`."""

    __slots__ = __match_args__ = ("value",)

    def __init__(self, value: bool) -> None:
        self.value = value

    def _pieces(self) -> _Pieces:
        return (literal_text(self.value),)


TRUE, FALSE = Constant(True), Constant(False)


class Text(Expression):
    """Filter text as the user wrote it. The core parses it when the tree is bound."""

    __slots__ = __match_args__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text if text.isascii() else valid_unicode(text, "the filter")

    def _pieces(self) -> _Pieces:
        return (self.text,)

    def _nested_pieces(self) -> _Pieces:
        return "(", self.text, ")"


class Opaque(Expression):
    """A part of another library's filter that only that library can evaluate.

    It may be true for any row. A tree that holds one must be `widened` before it is used in a scan.
    """

    __slots__ = __match_args__ = ()

    def _pieces(self) -> _Pieces:
        return ("<opaque>",)


class _Junction(Expression):
    """`a | b | c` first nests one node in the next, so that each `|` takes constant time. The chain
    is flattened once, when `parts` is first read."""

    __slots__ = ("_parts",)
    __match_args__ = ("parts",)
    _SEPARATOR: ClassVar[str]

    def __init__(self, parts: Iterable[Expression]) -> None:
        self._parts = tuple(parts)
        for part in self._parts:
            if type(part) is Text:
                _check_balanced(part.text)

    @property
    def parts(self) -> tuple[Expression, ...]:
        """The operands, none of which is of this node's own class."""
        kind, parts = type(self), self._parts
        if kind in map(type, parts):
            flat: list[Expression] = []
            pending = [*reversed(parts)]
            while pending:
                if isinstance(part := pending.pop(), kind):
                    pending += reversed(part._parts)
                else:
                    flat.append(part)
            self._parts = parts = tuple(flat)
        return parts

    def _children(self) -> Sequence[Expression]:
        return self.parts

    def _pieces(self) -> _Pieces:
        pieces: list[str | Expression] = []
        for part in self.parts:
            pieces += self._SEPARATOR, *part._nested_pieces()
        return pieces[1:]

    def _nested_pieces(self) -> _Pieces:
        return "(", self, ")"


class And(_Junction):
    """Every one of two or more parts is true. `all_of` takes any number."""

    __slots__ = ()
    _SEPARATOR = " AND "


class Or(_Junction):
    """At least one of two or more parts is true. `any_of` takes any number."""

    __slots__ = ()
    _SEPARATOR = " OR "


class Not(Expression):
    """The part is false."""

    __slots__ = __match_args__ = ("part",)

    def __init__(self, part: Expression) -> None:
        if type(part) is Text:
            _check_balanced(part.text)
        self.part = part

    def _children(self) -> Sequence[Expression]:
        return (self.part,)

    def _pieces(self) -> _Pieces:
        return self.part._negated_pieces()


class Comparison(Expression):
    """A column on the left, an operator that is a key of `MIRRORED`, and a literal on the right.

    The constructor takes any value that `to_literal` does, except a null.
    """

    __slots__ = __match_args__ = ("path", "operator", "value")

    def __init__(self, path: Path, operator: str, value: object) -> None:
        if isinstance(value, Expression):
            raise FilterError(f"a column can be compared with a value only, not with {value}")
        if (literal := to_literal(value)) is None:
            raise FilterError(
                f"{path_text(path)} {operator} None is never true; use is_null() or is_not_null()"
            )
        self.path = path
        self.operator = operator
        self.value: Literal = literal

    def _pieces(self) -> _Pieces:
        return (f"{path_text(self.path)} {self.operator} {literal_text(self.value)}",)


class _KeywordTest(Expression):
    """A test whose negation SQL writes inside it, as in `IS NOT NULL` or `NOT IN`."""

    __slots__ = ("path",)

    def __init__(self, path: Path) -> None:
        self.path = path

    def _test_text(self, negation: str) -> str:
        """What follows the column's name. `negation` is either `"NOT "` or empty."""
        raise NotImplementedError

    def _pieces(self) -> _Pieces:
        return path_text(self.path), " ", self._test_text("")

    def _negated_pieces(self) -> _Pieces:
        return path_text(self.path), " ", self._test_text("NOT ")


class IsNull(_KeywordTest):
    """The column is null. This is the only test that is never unknown."""

    __slots__ = ()
    __match_args__ = ("path",)

    def _test_text(self, negation: str) -> str:
        return f"IS {negation}NULL"


class IsNan(_KeywordTest):
    """The column is NaN."""

    __slots__ = ()
    __match_args__ = ("path",)

    def _test_text(self, negation: str) -> str:
        return f"IS {negation}NAN"


class In(_KeywordTest):
    """The column equals one of the values in an array, which may hold nulls.

    The array must be as `floeberg.filters.arrays` describes. `is_in` takes any collection.
    """

    __slots__ = ("array",)
    __match_args__ = ("path", "values")

    def __init__(self, path: Path, array: ValueArray) -> None:
        self.path = path
        self.array = array

    @property
    def values(self) -> pa.Array:
        """The array as a pyarrow object."""
        return to_pyarrow(self.array)

    def _test_text(self, negation: str) -> str:
        import pyarrow as pa

        # Python's own types would lose the nanoseconds and the far years of dates and times.
        values = self.values
        is_temporal = pa.types.is_temporal(values.type)
        literals = map(to_literal, values) if is_temporal else values.to_pylist()
        return f"{negation}IN ({', '.join(map(literal_text, literals))})"


class Like(_KeywordTest):
    """The column matches an SQL pattern, which may have an escape character."""

    __slots__ = ("escape", "pattern")
    __match_args__ = ("path", "pattern", "escape")

    def __init__(self, path: Path, pattern: str, escape: str | None = None) -> None:
        super().__init__(path)
        self.pattern = _text_argument(pattern, "a pattern")
        self.escape = escape

    def _test_text(self, negation: str) -> str:
        escape = "" if self.escape is None else f" ESCAPE {literal_text(self.escape)}"
        return f"{negation}LIKE {literal_text(self.pattern)}{escape}"


class StartsWith(_KeywordTest):
    """The column starts with a prefix, in which no character is special."""

    __slots__ = ("prefix",)
    __match_args__ = ("path", "prefix")

    def __init__(self, path: Path, prefix: str) -> None:
        super().__init__(path)
        self.prefix = _text_argument(prefix, "a prefix")

    def _test_text(self, negation: str) -> str:
        escaped, count = re.subn(r"[%_\\]", r"\\\g<0>", self.prefix)
        return Like(self.path, f"{escaped}%", "\\" if count else None)._test_text(negation)


class Borrowed(Expression):
    """One of PyIceberg's predicates, whose meaning depends on the type of its column.

    `test` is the name of its class, such as `NotIn`. Each value comes with the name of its
    literal's class. `pyiceberg.resolved` replaces the node once the schema is known.
    """

    __slots__ = __match_args__ = ("test", "column", "values")

    def __init__(self, test: str, column: str | int, values: Sequence[tuple[str, Any]]) -> None:
        self.test, self.column, self.values = test, column, values

    def _pieces(self) -> _Pieces:
        arguments = (self.column, *(value for _, value in self.values))
        return (f"{self.test}({', '.join(map(repr, arguments))})",)


def _borrow(root: Any) -> Expression:
    """Convert an expression of PyIceberg's, which is recognised by the names of its classes."""
    nodes, pending = [], [root]
    while pending:
        nodes.append(node := pending.pop())
        pending += [
            getattr(node, part) for part in ("left", "right", "child") if hasattr(node, part)
        ]
    built: list[Expression] = []
    for node in reversed(nodes):
        match name := type(node).__name__.removeprefix("Bound"):
            case "And" | "Or":
                built.append((And if name == "And" else Or)([built.pop(), built.pop()][::-1]))
            case "Not":
                built.append(Not(built.pop()))
            case "AlwaysTrue" | "AlwaysFalse":
                built.append(Constant(name == "AlwaysTrue"))
            case _ if hasattr(node, "term"):
                term = node.term
                column = term.field.field_id if hasattr(term, "field") else term.name
                literals = (
                    [node.literal] if hasattr(node, "literal") else getattr(node, "literals", ())
                )
                values = [(type(each).__name__, each.value) for each in literals]
                built.append(Borrowed(name, column, values))
            case _:
                raise FilterError(f"PyIceberg's {name} is not a filter")
    return built[0]


def as_expression(row_filter: RowFilter | None) -> Expression:
    """Convert the argument that a user gave as a filter. None selects every row."""
    if isinstance(row_filter, str):
        return Text(row_filter)
    if isinstance(row_filter, Expression):
        return row_filter
    if row_filter is None:
        return TRUE
    kind = type(row_filter)
    if kind.__module__.startswith("pyiceberg.expressions"):
        return _borrow(row_filter)
    raise FilterError(
        f'a filter is SQL text such as "id > 3", or is built with floeberg.col(); '
        f"this is a {kind.__module__}.{kind.__qualname__}"
    )


def all_of(parts: Iterable[Expression]) -> Expression:
    """The `AND` of any number of filters. That of none is `TRUE`."""
    listed = [*parts] or [TRUE]
    return listed[0] if len(listed) == 1 else And(listed)


def any_of(parts: Iterable[Expression]) -> Expression:
    """The `OR` of any number of filters. That of none is `FALSE`."""
    listed = [*parts] or [FALSE]
    return listed[0] if len(listed) == 1 else Or(listed)


def walk(root: Expression) -> Iterator[Expression]:
    """Yield every node, each before its children, from left to right."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += node._children()[::-1]


def fold(root: Expression, combine: Callable[[Expression, list[_T]], _T]) -> _T:
    """Compute a result from the leaves up. `combine` gets a node and its children's results."""
    results: list[_T] = []
    for node in reversed([*walk(root)]):
        results.append(combine(node, [results.pop() for _ in node._children()]))
    return results[0]


def path_text(path: Path) -> str:
    """The path as filter text, with quotes around each name that needs them."""
    return ".".join(
        name
        if _PLAIN_NAME.fullmatch(name) and name.lower() not in _RESERVED
        else '"' + name.replace('"', '""') + '"'
        for name in path
    )


def _text_argument(value: object, what: str) -> str:
    if not isinstance(text := to_literal(value), str):
        raise FilterError(f"{what} is text, not a value of type {type(value).__name__}")
    return text


def _check_balanced(text: str) -> None:
    """Refuse text such as `a = 1) OR (b = 2` as an operand.

    The core parses each text on its own, and would refuse it too. But `str()` of the whole tree
    would be a valid filter, in which the text has escaped from the parentheses around it.
    """
    opened: list[re.Match[str]] = []
    for mark in _QUOTES_AND_PARENTHESES.finditer(text):
        if mark[0] == ")" and opened:
            opened.pop()
        elif len(mark[0]) == 1:
            opened.append(mark)
            if mark[0] != "(":
                break
    if opened:
        mark, position = opened[-1], opened[-1].start() + 1
        raise FilterError(
            f"unmatched {mark[0]}, at position {position} of the filter", position=position
        )


def _unpickled(nodes: list[tuple[Any, tuple[object, ...] | int]]) -> Expression:
    built: list[Expression] = []
    for kind, arguments in reversed(nodes):
        if isinstance(arguments, int):
            children = [built.pop() for _ in range(arguments)]
            built.append(Not(*children) if kind is Not else kind(children))
        else:
            built.append(kind(*arguments))
    return built[0]
