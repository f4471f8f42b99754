"""Reads a message in the wire format of Protocol Buffers, without its definition."""

from collections import defaultdict


class Message:
    """The fields of a message, by number. Raises `IndexError` or `KeyError` if it is malformed."""

    def __init__(self, data: bytes) -> None:
        self._numbers: dict[int, int] = {}
        self._strings: dict[int, list[bytes]] = defaultdict(list)
        at = 0
        while at < len(data):
            key, at = _varint(data, at)
            field, kind = divmod(key, 8)
            if kind == 0:
                self._numbers[field], at = _varint(data, at)
                continue
            size, at = _varint(data, at) if kind == 2 else ({1: 8, 5: 4}[kind], at)
            self._strings[field].append(data[at : (at := at + size)])

    def fields(self) -> set[int]:
        """The numbers of the fields that are present."""
        return {*self._numbers, *self._strings}

    def integer(self, field: int) -> int:
        """A signed integer of up to 64 bits. An absent one is 0."""
        number = self._numbers.get(field, 0)
        return number - 2**64 * (number >= 2**63)

    def octets(self, field: int) -> bytes:
        """A string, or a number of fixed width. An absent one is empty."""
        return self._strings.get(field, [b""])[-1]

    def child(self, field: int) -> "Message":
        return Message(self.octets(field))

    def children(self, field: int) -> list["Message"]:
        return [*map(Message, self._strings.get(field, ()))]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        number |= (data[at] & 0x7F) << shift
        if data[at] < 0x80:
            return number, at + 1
        at, shift = at + 1, shift + 7
