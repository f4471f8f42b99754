"""Small tools for the text of statements in DuckDB's dialect. They need no successful parse."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

Name: TypeAlias = tuple[str, ...]
Patch: TypeAlias = tuple[int, int, str]
"""The start and the end of a span of text, and the text that replaces it."""

_TOKEN = re.compile(
    r"""(?P<string>[eE]'(?:[^'\\]|\\.|'')*'|[xXbBnN]?'(?:[^']|'')*'|(\$(?:[^\W\d]\w*)?\$).*?\2)
    |"(?P<quoted>(?:[^"]|"")*)"
    |(?P<parameter>\$\w+|\?[0-9]*)
    |(?P<number>[0-9][0-9_]*(?:\.[0-9_]*)?(?:[eE][+-]?[0-9]+)?)
    |(?P<word>[A-Za-z_\x80-\U0010ffff][\w$\x80-\U0010ffff]*)
    |(?P<comment>--[^\n\r]*|/\*)
    |(?P<sign>::|=>|\S)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


@dataclass(frozen=True, slots=True)
class Token:
    kind: str
    """`string`, `quoted`, `parameter`, `number`, `word` or `sign`."""
    text: str
    start: int
    end: int

    @property
    def key(self) -> str:
        """The text to compare with a keyword or a sign."""
        return self.text.upper()

    @property
    def name(self) -> str:
        """The identifier that the token spells. Empty if it is none."""
        if self.kind == "quoted":
            return self.text[1:-1].replace('""', '"')
        return self.text if self.kind == "word" else ""


def tokens(text: str) -> list[Token]:
    """Split any text into tokens, leaving out its comments."""
    found, at = [], 0
    while match := _TOKEN.search(text, at):
        at = match.end()
        if match[0] == "/*":
            depth = 1
            while depth and (mark := _COMMENT_MARK.search(text, at)):
                depth, at = depth + (1 if mark[0] == "/*" else -1), mark.end()
            at = len(text) if depth else at
        elif match.lastgroup != "comment":
            found.append(Token(match.lastgroup or "", match[0], match.start(), at))
    return found


def dotted_names(words: list[Token]) -> list[tuple[Name, int, int]]:
    """Every run of names joined by dots, with the indexes of its first and last tokens."""
    runs: list[tuple[Name, int, int]] = []
    for index, word in enumerate(words):
        if not word.name:
            continue
        if runs and runs[-1][2] == index - 2 and words[index - 1].text == ".":
            runs[-1] = ((*runs[-1][0], word.name), runs[-1][1], index)
        else:
            runs.append(((word.name,), index, index))
    return runs


def fold(name: str) -> bytes:
    """Normalise a name as DuckDB does, which ignores the case of ASCII letters only."""
    return name.encode().lower()


def quoted(name: Name) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in name)


def patched(text: str, patches: Iterable[Patch]) -> str:
    pieces, done = [], 0
    for start, end, new in sorted(patches):
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def numbered(statement: str) -> str:
    """Write each `?` as `$1`, `$2` and so on, since a syntax tree does not keep their order."""
    if "?" not in statement:
        return statement
    patches, highest = [], 0
    for word in tokens(statement):
        if word.kind == "parameter" and (word.text == "?" or word.text[1:].isdecimal()):
            number = int(word.text[1:] or highest + 1)
            highest = max(highest, number)
            patches.append((word.start, word.end, f" ${number} "))
    return patched(statement, patches)
