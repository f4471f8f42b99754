"""Reads the tokens of a statement, and cuts out the pieces that are for DuckDB."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import NamedTuple, NoReturn, TypeVar

from floeberg.errors import QueryError
from floeberg.operations.sql_values import quoted_name
from floeberg.sql.statements.tokens import Script, Token

_Item = TypeVar("_Item")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "CASE": "END"}
_BEFORE_NAMES = (".", "AS", "DISTINCT")
"""No clause starts after these, as `t.when`, `AS end` and `IS DISTINCT FROM` show."""


class Sql(NamedTuple):
    """A piece of the user's text, in which each parameter has the form `$name`."""

    text: str
    parameters: dict[str, object]


class Cursor:
    """A position in a run of tokens. A phrase is words in capitals, or symbols, between spaces."""

    def __init__(self, script: Script, tokens: Sequence[Token], after: Token) -> None:
        self.script = script
        self._tokens = tokens
        self._end = Token("end", after.text, after.start, after.end)
        self._at = 0

    @staticmethod
    def parse(text: str, read: Callable[[Cursor], _Item]) -> _Item:
        """Parse a string that holds a piece of SQL, such as a table's name."""
        try:
            script = Script(text, None)
            cursor = Cursor(script, script.tokens, script.end)
            found = read(cursor)
            cursor.finish()
        except QueryError as error:
            raise QueryError(f"in the string {text!r:.80}, {error}") from None
        return found

    def copy(self) -> Cursor:
        """A cursor on the remaining tokens, with which to look ahead."""
        return Cursor(self.script, self.remaining(), self._end)

    def remaining(self) -> Sequence[Token]:
        return self._tokens[self._at :]

    @property
    def is_done(self) -> bool:
        return self._at >= len(self._tokens)

    def peek(self, ahead: int = 0) -> Token:
        at = self._at + ahead
        return self._tokens[at] if at < len(self._tokens) else self._end

    def next(self) -> Token:
        token = self.peek()
        self._at += 1
        return token

    # Keywords and symbols

    def at(self, *phrases: str) -> str:
        """The first of the phrases that comes next, or an empty string."""
        for phrase in phrases:
            if all(self.peek(ahead).key == key for ahead, key in enumerate(phrase.split())):
                return phrase
        return ""

    def take(self, *phrases: str) -> str:
        """Like `at`, but also move past the phrase."""
        phrase = self.at(*phrases)
        self._at += len(phrase.split())
        return phrase

    def expect(self, *phrases: str) -> str:
        shown = (phrase if phrase[0].isalpha() else f"'{phrase}'" for phrase in phrases)
        return self.take(*phrases) or self.expected(" or ".join(shown))

    def finish(self) -> None:
        """Refuse whatever is left."""
        if self.peek().kind == "word":
            self.refuse(f"{self.peek().key} at this point")
        if not self.is_done:
            self.expected("the end of the statement or clause")

    # Names and constants

    def name(self) -> str:
        if self.peek().kind not in ("word", "quoted") or not self.peek().text:
            self.expected("a name")
        return self.next().text

    def dotted_name(self) -> tuple[str, ...]:
        parts = [self.name()]
        while self.take("."):
            parts.append(self.name())
        return tuple(parts)

    def list_of(self, item: Callable[[Cursor], _Item]) -> list[_Item]:
        """Read items between commas. The list may be in parentheses."""
        is_enclosed = self.take("(")
        items = [item(self)]
        while self.take(",") and not (is_enclosed and self.at(")")):
            items.append(item(self))
        if is_enclosed:
            self.expect(")")
        return items

    def literal(self) -> object:
        """Read a constant or a parameter. As in Spark, a string may be in double quotes."""
        token = self.peek()
        if token.kind == "parameter":
            return self.script.values[self.next().text]
        if token.kind in ("string", "quoted"):
            return self.next().text
        if word := self.take("TRUE", "FALSE", "NULL"):
            return None if word == "NULL" else word == "TRUE"
        sign = self.take("-")
        if self.peek().kind != "number":
            self.expected("a string, a number or a parameter")
        try:
            number = Decimal(sign + self.next().text)
        except InvalidOperation:
            self.fail("this is not a number", token)
        self.take("L")
        return int(number) if number.as_tuple().exponent == 0 else float(number)

    def string(self) -> str:
        token, value = self.peek(), self.literal()
        return value if isinstance(value, str) else self.fail("expected a string", token)

    def integer(self) -> int:
        token, value = self.peek(), self.literal()
        return value if type(value) is int else self.fail("expected a whole number", token)

    # Runs of tokens

    def until(self, *phrases: str) -> Cursor:
        """Move to the first of the phrases outside brackets and CASE, or else to the end.

        Returns a cursor on the tokens that were passed.
        """
        start, opened = self._at, list[Token]()
        firsts = {phrase.split()[0] for phrase in phrases}
        while not self.is_done:
            token = self.peek()
            previous = self._tokens[self._at - 1].key if self._at > start else ""
            is_name = previous in _BEFORE_NAMES and token.kind == "word"
            key = "" if is_name and (previous, token.key) != ("DISTINCT", "CASE") else token.key
            if not opened and key in firsts and self.at(*phrases):
                break
            if key in _CLOSERS:
                opened.append(token)
            elif opened and key == _CLOSERS[opened[-1].key]:
                opened.pop()
            elif key in (")", "]", "}"):
                self.fail(
                    f"expected {_CLOSERS[opened[-1].key]}" if opened else f"{key} closes nothing"
                )
            self._at += 1
        if opened:
            self.fail(f"this {opened[-1].key} is not closed", opened[-1])
        return Cursor(self.script, self._tokens[start : self._at], self.peek())

    def enclosed(self) -> Cursor:
        """Move past a pair of parentheses, and return a cursor on what is between them."""
        self.expect("(")
        inside = self.until(")")
        self.expect(")")
        return inside

    def split(self) -> list[Cursor]:
        """The remaining tokens, cut at the commas outside brackets. A last comma is allowed."""
        parts = [self.until(",")]
        while self.take(",") and not self.is_done:
            parts.append(self.until(","))
        return parts

    def is_only(self, phrase: str) -> bool:
        return bool(self.at(phrase)) and self.peek(len(phrase.split())).kind == "end"

    def sql(self, check_as: str | None = "SELECT ({})") -> Sql:
        """Take the remaining tokens as text. Its syntax is checked in the query `check_as`."""
        tokens, text = self.remaining(), self.script.text
        if not tokens:
            self.expected("an expression" if check_as != "{}" else "a query")
        self._at = len(self._tokens)
        pieces, start, parameters = [], tokens[0].start, {}
        for token in tokens:
            if token in self.script.omitted:
                spelling = ""
            elif token.kind == "parameter":
                parameters[token.text] = self.script.values[token.text]
                spelling = f"${token.text}" + " " * text[token.end : token.end + 1].isalnum()
            elif token.kind == "quoted":
                spelling = quoted_name(token.text)
            else:
                continue
            pieces += [text[start : token.start], spelling]
            start = token.end
        found = "".join([*pieces, text[start : tokens[-1].end]])
        # Spark's time travel is not DuckDB's syntax, so it can be checked only when it runs.
        if check_as and not any((a.key, b.key) == ("AS", "OF") for a, b in pairwise(tokens)):
            self.script.queries.append((check_as.format(found), tokens[0]))
        return Sql(found, parameters)

    def parameters(self) -> dict[str, object]:
        """The values of all the parameters among the tokens, even those that were passed."""
        names = (token.text for token in self._tokens if token.kind == "parameter")
        return {name: self.script.values[name] for name in names}

    # Errors

    def fail(self, message: str, token: Token | None = None) -> NoReturn:
        self.script.fail((token or self.peek()).start, message)

    def expected(self, what: str) -> NoReturn:
        token = self.peek()
        shown = self.script.text[token.start : token.end][:40]
        found = "a string" if token.kind == "string" else repr(shown)
        self.fail(f"expected {what}, but found {found if shown else 'the end'}")

    def refuse(self, what: str, hint: str = "", token: Token | None = None) -> NoReturn:
        self.fail(f"{what} is not supported{f'; {hint}' if hint else ''}", token)

    def refuse_any(self, *phrases: str, hint: str = "") -> None:
        """Refuse the phrases, if one comes next."""
        if phrase := self.at(*phrases):
            self.refuse(phrase.removesuffix(" ("), hint)

    def refuse_next(self, after: str = "") -> NoReturn:
        """Refuse a form of statement, and name it by `after` and the word that comes next."""
        if self.peek().kind != "word":
            self.expected("a keyword" if after else "a statement")
        self.refuse(f"{after} {self.peek().key}".strip())

    def refuse_in_transaction(self, what: str) -> None:
        if self.script.open_transaction:
            self.refuse(f"{what} inside a transaction", token=self._tokens[0])
