"""Thrift values without generated classes.

A struct is kept by field number, so an entry from any version of the metastore is written back
with all of its fields, even those that floeberg does not know.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from thrift.Thrift import TType


class Value(NamedTuple):
    kind: int
    content: Any
    """A scalar, bytes, a `Struct`, (item kind, items), or (key kind, value kind, pairs)."""


class Struct(dict[int, Value]):
    """Fields by number. A missing one reads as empty."""

    def content(self, field: int, default: Any = None) -> Any:
        return self[field].content if field in self else default

    def text(self, field: int) -> str:
        return _decode(self.content(field, b""))

    def struct(self, field: int) -> "Struct":
        return Struct(self.content(field, {}))

    def structs(self, field: int) -> list["Struct"]:
        return list(self.content(field, (0, []))[1])

    def texts(self, field: int) -> list[str]:
        return [_decode(item) for item in self.content(field, (0, []))[1]]

    def mapping(self, field: int) -> dict[str, str]:
        return {_decode(k): _decode(v) for k, v in self.content(field, (0, 0, []))[2]}

    def updated(self, fields: Mapping[int, Value]) -> "Struct":
        return Struct({**self, **fields})


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _encode(content: str) -> bytes:
    return content.encode(errors="surrogateescape")


def text(content: str) -> Value:
    return Value(TType.STRING, _encode(content))


def boolean(content: bool) -> Value:
    return Value(TType.BOOL, content)


def int32(content: int) -> Value:
    return Value(TType.I32, content)


def int64(content: int) -> Value:
    return Value(TType.I64, content)


def struct(fields: Mapping[int, Value]) -> Value:
    return Value(TType.STRUCT, Struct(fields))


def structs(items: Iterable[Mapping[int, Value]]) -> Value:
    return Value(TType.LIST, (TType.STRUCT, [Struct(item) for item in items]))


def int32s(items: Iterable[int]) -> Value:
    return Value(TType.LIST, (TType.I32, list(items)))


def texts(items: Iterable[str]) -> Value:
    return Value(TType.LIST, (TType.STRING, [_encode(item) for item in items]))


def mapping(items: Mapping[str, str]) -> Value:
    pairs = [(_encode(key), _encode(value)) for key, value in items.items()]
    return Value(TType.MAP, (TType.STRING, TType.STRING, pairs))


_SCALARS = {
    TType.BOOL: "Bool",
    TType.BYTE: "Byte",
    TType.DOUBLE: "Double",
    TType.I16: "I16",
    TType.I32: "I32",
    TType.I64: "I64",
    TType.STRING: "Binary",
}


def read(protocol: Any, kind: int) -> Any:
    """Read one value. The binary protocol has no end markers, except for a struct's STOP field."""
    match kind:
        case TType.STRUCT:
            fields = Struct()
            while (header := protocol.readFieldBegin())[1] != TType.STOP:
                fields[header[2]] = Value(header[1], read(protocol, header[1]))
            return fields
        case TType.LIST | TType.SET:
            item, count = protocol.readListBegin()
            return item, [read(protocol, item) for _ in range(count)]
        case TType.MAP:
            key, item, count = protocol.readMapBegin()
            return key, item, [(read(protocol, key), read(protocol, item)) for _ in range(count)]
    if kind not in _SCALARS:
        raise ValueError(f"unknown Thrift type {kind}")
    return getattr(protocol, f"read{_SCALARS[kind]}")()


def write(protocol: Any, kind: int, content: Any) -> None:
    match kind:
        case TType.STRUCT:
            for field, value in sorted(content.items()):
                protocol.writeFieldBegin("", value.kind, field)
                write(protocol, *value)
            protocol.writeFieldStop()
        case TType.LIST | TType.SET:
            protocol.writeListBegin(content[0], len(content[1]))
            for item in content[1]:
                write(protocol, content[0], item)
        case TType.MAP:
            protocol.writeMapBegin(content[0], content[1], len(content[2]))
            for key, item in content[2]:
                write(protocol, content[0], key)
                write(protocol, content[1], item)
        case _:
            getattr(protocol, f"write{_SCALARS[kind]}")(content)
