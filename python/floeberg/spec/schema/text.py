"""Parses type strings, such as `map<string, list<decimal(9, 2) not null>>`."""

import re
from typing import NoReturn

from floeberg.errors import SchemaError
from floeberg.spec.schema.model import MAX_DEPTH
from floeberg.spec.schema.types import Field, IcebergType, ListType, MapType, StructType

_PLAIN = (
    *("boolean", "int", "long", "float", "double", "date", "time", "timestamp", "timestamptz"),
    *("timestamp_ns", "timestamptz_ns", "string", "uuid", "binary", "unknown", "variant"),
)
_ALIASES = {
    "bool": "boolean",
    "integer": "int",
    "int32": "int",
    "bigint": "long",
    "int64": "long",
    "float32": "float",
    "float64": "double",
    "array": "list",
}
_EDGES = ("spherical", "vincenty", "thomas", "andoyer", "karney")


def parse_type(text: str) -> IcebergType:
    """The type that a string names. Its field ids are all 0."""
    parser = _Parser(text)
    parsed = parser.type(depth=0)
    parser.expect(r"\Z", "the end")
    return parsed


def parse_column_type(text: str) -> tuple[IcebergType, bool]:
    """Parse a type string. Also returns whether it ends in `not null`."""
    parser = _Parser(text)
    parsed = parser.type(depth=0), parser.not_null()
    parser.expect(r"\Z", "the end")
    return parsed


def decimal_type(precision: int, scale: int) -> str:
    if not (1 <= precision <= 38 and 0 <= scale <= precision):
        raise SchemaError(
            f"decimal({precision}, {scale}): the precision must be 1 to 38, and the scale 0 to "
            "the precision"
        )
    return f"decimal({precision}, {scale})"


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    def take(self, pattern: str) -> re.Match[str] | None:
        found = re.compile(rf"\s*(?:{pattern})", re.IGNORECASE).match(self.text, self.position)
        if found:
            self.position = found.end()
        return found

    def expect(self, pattern: str, what: str) -> re.Match[str]:
        return self.take(pattern) or self.fail(f"expected {what} at position {self.position + 1}")

    def fail(self, reason: str) -> NoReturn:
        raise SchemaError(f"cannot read the type {self.text[:200]!r}: {reason}")

    def not_null(self) -> bool:
        return self.take(r"not\s+null\b") is not None

    def type(self, depth: int) -> IcebergType:
        if depth > MAX_DEPTH:
            self.fail(f"it nests more than {MAX_DEPTH} deep")
        word = self.expect(r"(\w+)", "a type")[1].lower()
        word = _ALIASES.get(word, word)
        if word not in ("struct", "list", "map"):
            return self.primitive(word)
        self.expect("<", "'<'")
        nested: IcebergType
        if word == "list":
            nested = ListType(0, self.type(depth + 1), self.not_null())
        elif word == "map":
            key = self.type(depth + 1)
            self.expect(",", "','")
            nested = MapType(0, key, 0, self.type(depth + 1), self.not_null())
        else:
            fields = [self.field(depth + 1)]
            while self.take(","):
                fields.append(self.field(depth + 1))
            nested = StructType(tuple(fields))
        self.expect(">", "'>'")
        return nested

    def field(self, depth: int) -> Field:
        found = self.expect(r'(\w+)|"((?:[^"]|"")+)"', "a field name")
        self.take(":")
        return Field(0, found[1] or found[2].replace('""', '"'), self.type(depth), self.not_null())

    def primitive(self, word: str) -> str:
        if word in _PLAIN:
            return word
        if word == "decimal":
            found = self.expect(r"\(\s*(\d{1,9})\s*,\s*(\d{1,9})\s*\)", "(precision, scale)")
            return decimal_type(int(found[1]), int(found[2]))
        if word == "fixed":
            return f"fixed[{self.fixed_length()}]"
        if word not in ("geometry", "geography"):
            self.fail(
                f"{word!r} is none of {', '.join(_PLAIN)}, decimal(P, S), fixed[L], geometry, "
                "geography, list<T>, map<K, V>, struct<name: T>"
            )
        given = self.take(r"\(\s*([^,()\s]+)\s*(?:,\s*(\w+)\s*)?\)")
        if given is None:
            return word
        if given[2] is None:
            return f"{word}({given[1]})"
        if word == "geometry" or given[2].lower() not in _EDGES:
            self.fail(f"only geography takes an edge algorithm, one of {', '.join(_EDGES)}")
        return f"{word}({given[1]}, {given[2].lower()})"

    def fixed_length(self) -> str:
        return self.expect(r"[\[(]\s*([1-9]\d{0,8})\s*[\])]", "[length]")[1]
