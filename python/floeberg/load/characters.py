"""Looks at text as an array of bytes, which is quicker than string by string or with a regex."""

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.convert.checks import every


def characters_of(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the bytes of strings that are not null, and the position at which each one starts."""
    _, offsets, data = text.buffers()
    bounds = pa.Array.from_buffers(pa.int32(), len(text) + 1, [None, offsets], 0, text.offset)
    first, end = bounds[0], bounds[-1].as_py()
    characters = pa.Array.from_buffers(pa.uint8(), end, [None, data])[first.as_py() :]
    return characters, pc.subtract(bounds[:-1], first) if first.as_py() else bounds[:-1]


def is_character(characters: pa.Array, character: str) -> pa.Array:
    """Return a mask of the bytes that equal the first byte of `character`."""
    return pc.equal(characters, pa.scalar(character.encode()[0], pa.uint8()))


def quotes_enclose_fields(block: bytes, delimiter: str, quote: str) -> bool:
    """Return whether quotes come in pairs that touch only the ends of fields, or each other.

    If so, and no escape character is in use, the block is correctly quoted. If not, it may still
    be, as with `5" nails`. The block must end with a line ending.
    """
    characters = pa.Array.from_buffers(pa.uint8(), len(block), [None, pa.py_buffer(block)])
    is_quote = is_character(characters, quote)
    if (count := is_quote.true_count) % 2:
        return False
    before, after = characters[:-1].filter(is_quote[1:]), characters[1:].filter(is_quote[:-1])
    # Every other quote opens a field. A quote at the very start has no character before it.
    alternating = pa.py_buffer(b"\x55" * (count // 8 + 1))
    opens = pa.Array.from_buffers(pa.bool_(), count, [None, alternating])
    start = count - len(before)
    outside = pc.if_else(opens[start:], before, after[start:])
    allowed = pa.array(f"{delimiter}{quote}\r\n".encode(), pa.uint8())
    return every(pc.is_in(pc.unique(outside), allowed))
