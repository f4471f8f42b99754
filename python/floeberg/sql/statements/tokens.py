"""Splits a script into tokens, and matches its parameters with their values."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, NoReturn

from sqlglot import TokenType
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import TokenError

from floeberg.errors import InvalidArgumentError, QueryError
from floeberg.spec.properties import check_text

_Kind = Literal["word", "quoted", "string", "number", "parameter", "symbol", "end"]
_KINDS: dict[TokenType, _Kind] = {
    TokenType.VAR: "word",
    TokenType.IDENTIFIER: "quoted",
    TokenType.STRING: "string",
    TokenType.BYTE_STRING: "string",
    TokenType.HEREDOC_STRING: "string",
    TokenType.NATIONAL_STRING: "string",
    TokenType.NUMBER: "number",
    TokenType.PLACEHOLDER: "parameter",
}


class Token(NamedTuple):
    kind: _Kind
    text: str
    """A string or a name without its quotes, or the name or the number of a parameter."""
    start: int
    end: int
    key: str = ""
    """What the grammar looks for: a symbol, or a word in capitals. Empty for other kinds."""


class _Tokenizer(DuckDB.Tokenizer):
    """DuckDB's strings and comments, and Spark's backticks. Keywords are left to our grammar."""

    IDENTIFIERS: ClassVar = ['"', "`"]
    KEYWORDS: ClassVar = {}
    COMMANDS: ClassVar = set()


class Script:
    """The text of a script, and what its statements share while they are parsed."""

    def __init__(self, text: str, parameters: object) -> None:
        self.text = text
        if "\0" in text:  # DuckDB would take it for the end of the text.
            self.fail(text.index("\0"), "a script cannot hold a NUL character; use a parameter")
        self.tokens = [*self._tokens()]
        self.end = Token("end", "", len(text), len(text))
        self.values = self._values(parameters)
        """The value of each parameter. The first `?` has the name "1", as `$1` does."""
        self.open_transaction: Token | None = None
        """The BEGIN before the statement that is being parsed, unless it has been ended."""
        self.omitted: set[Token] = set()
        """The tokens to leave out of the text for DuckDB."""
        self.queries: list[tuple[str, Token]] = []
        """A query for each piece that DuckDB will run, so that it can check the syntax first."""

    def place(self, offset: int) -> str:
        line = self.text.count("\n", 0, offset) + 1
        column = offset - self.text.rfind("\n", 0, offset)
        return f"line {line}, column {column}"

    def fail(self, offset: int, message: str) -> NoReturn:
        raise QueryError(f"{self.place(offset)}: {message}", position=offset + 1) from None

    def _tokens(self) -> Iterator[Token]:
        tokenizer = _Tokenizer(dialect="duckdb")
        try:
            found = iter(tokenizer.tokenize(self.text))
        except TokenError:
            done = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
            offset = len(self.text) - len(self.text[done:].lstrip())
            self.fail(offset, "a string, a quoted name or a comment is not closed")
        marks = 0
        for token in found:
            kind, text, end = _KINDS.get(token.token_type, "symbol"), token.text, token.end + 1
            if kind == "parameter":
                marks += 1
                text = str(marks)
            elif kind == "symbol" and text == "$":
                name = next(found, None)
                if name is None or name.start != end or not name.text.replace("_", "a").isalnum():
                    self.fail(token.start, "expected the name or the number of a parameter after $")
                kind, text, end = "parameter", name.text.lower(), name.end + 1
            key = text.upper() if kind in ("word", "symbol") else ""
            yield Token(kind, text, token.start, end, key)

    def _values(self, given: object) -> dict[str, object]:
        if isinstance(given, Mapping):
            values = {str(name).lower(): value for name, value in given.items()}
        elif given is None or (isinstance(given, Sequence) and not isinstance(given, str | bytes)):
            values = {str(number): value for number, value in enumerate(given or (), 1)}
        else:
            raise InvalidArgumentError(
                f"parameters are a list or a dict, not a {type(given).__name__}"
            )
        used = [token for token in self.tokens if token.kind == "parameter"]
        for token in used:
            if self.text[token.start] != self.text[used[0].start]:
                self.fail(token.start, "use either ? or $ for the parameters of a script")
            if token.text not in values:
                self.fail(token.start, f"no value was given for the parameter ${token.text}")
        for name, value in values.items():
            if isinstance(value, str):
                check_text(value, f"the parameter ${name}")
        names = {token.text for token in used}
        if unused := [name for name in values if name not in names]:
            hint = "; write $ in place of the colon" * (f":{unused[0]}" in self.text.lower())
            raise QueryError(
                f"a value was given for ${unused[0]}, which the script does not have{hint}"
            )
        return values
