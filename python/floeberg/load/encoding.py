"""A text file of any encoding as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Callable, Iterator

from floeberg.errors import InvalidArgumentError, UnsupportedError
from floeberg.load.paths import InputFile

BLOCK_BYTES = 8 << 20
RECORD_LIMIT = 256 << 20

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WESTERN = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßœ")
_SIGNS = set("€£¥§©®°±µ·«»¿¡ªº²½¼\u00d7™…•\u00a0\u00b4\u2013\u2014\u2018\u2019\u201c\u201d\u201e")
# What Czech, Polish and Mac letters look like when read as Windows-1252.
_MISREAD = re.compile(r"è[aeiouáíé]|\bè[a-z]|ø[íáe]|ì[a-z]|êæ|[a-z][œ£¥]\b|[a-z][£¥«»¿§•°µ€][a-z]")
_TENSE_INITIALS = {1, 4, 8, 10, 13}
_COMMON_FINALS = {0, 1, 4, 8, 16, 17, 19, 21}


def count_lines(text: bytes) -> int:
    return text.count(b"\n") or text.count(b"\r")


def line_blocks(
    file: InputFile, encoding: str | None, warn: Callable[[str], None], whole_lines: bool = True
) -> Iterator[bytes]:
    """Without `whole_lines`, a block may end after any character."""
    pending = b""
    for block in _utf8(file, encoding, warn):
        pending += block
        # A carriage return at the very end may be the first half of a line end.
        cut = (pending.rfind(b"\n") + 1) or (pending.rfind(b"\r", 0, -1) + 1)
        if not whole_lines:
            cut = len(pending)
        if cut:
            yield pending[:cut]
            pending = pending[cut:]
        elif len(pending) > RECORD_LIMIT:
            raise UnsupportedError(f"{file.name} has a line of more than {RECORD_LIMIT >> 20} MB")
    if last := pending.removesuffix(b"\x1a"):  # the end-of-file mark of DOS
        yield last + b"\n"


def _utf8(file: InputFile, encoding: str | None, warn: Callable[[str], None]) -> Iterator[bytes]:
    with file.open() as (content, raw):
        block = content.read(BLOCK_BYTES)
        name = _by_first_bytes(block, encoding)
        may_guess = name is None
        decoder = codecs.getincrementaldecoder(name or "utf-8")()
        lines, at_start = 0, True
        while True:
            if (name or "utf-8") == "utf-8" and block.isascii() and not decoder.getstate()[0]:
                result = block
            else:
                try:
                    text = decoder.decode(block, final=not block)
                except UnicodeError as error:
                    if may_guess and (name := _legacy(block)):
                        warn(f"{file.name} is not UTF-8, and was read as {name}")
                        decoder, may_guess = codecs.getincrementaldecoder(name)(), False
                        continue
                    raise _undecodable(file, name or "UTF-8", lines, error) from None
                may_guess = False
                result = (text.removeprefix("\ufeff") if at_start else text).encode()
            if not block:
                return
            file.on_read(raw.tell())
            yield result
            lines, at_start = lines + count_lines(result), False
            block = content.read(BLOCK_BYTES)


def _by_first_bytes(head: bytes, encoding: str | None) -> str | None:
    """A byte-order mark outranks the option, so that one folder may mix files."""
    for mark, name in _MARKS.items():
        if head.startswith(mark):
            return name
    if encoding and codecs.lookup(encoding).name != "utf-16":
        return codecs.lookup(encoding).name
    even, odd = head[:4096:2].count(0), head[1:4096:2].count(0)
    if encoding or max(even, odd) > max(4 * min(even, odd), len(head[:4096]) // 10):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _undecodable(file: InputFile, name: str, lines: int, error: UnicodeError) -> Exception:
    where = ""
    if isinstance(error, UnicodeDecodeError):
        line = lines + count_lines(error.object[: error.start]) + 1
        where = f" (line {line} has the byte 0x{error.object[error.start]:02X})"
    return InvalidArgumentError(
        f"{file.name} is not {name} text{where}; name its encoding, such as "
        'encoding="cp1252" for Western European or encoding="cp949" for Korean'
    )


def _legacy(block: bytes) -> str | None:
    """Only where the text reads as Korean or Western European beyond fair doubt."""
    start = re.search(rb"[\x80-\xff]", block)
    if start is None:
        return None
    sample = block[max(start.start() - 16, 0) :][: 1 << 20]
    if _is_korean(sample):
        return "cp949"
    return "cp1252" if _is_western(sample) else None


def _is_korean(sample: bytes) -> bool:
    try:
        text = codecs.getincrementaldecoder("cp949")().decode(sample)
    except UnicodeDecodeError:
        return False
    letters = [letter for letter in re.findall(r"[^\x00-\x7f]", text) if letter.isalpha()]
    common = {letter for letter in set(letters) if _is_common_syllable(letter)}
    return len(common) >= 4 and sum(letter in common for letter in letters) >= 0.85 * len(letters)


def _is_common_syllable(letter: str) -> bool:
    """Chinese and Japanese bytes also decode as Hangul, but to syllables drawn at random."""
    if not "가" <= letter <= "힣" or min(letter.encode("cp949")) < 0xA1:
        return False
    initial, rest = divmod(ord(letter) - ord("가"), 21 * 28)
    return initial not in _TENSE_INITIALS and rest % 28 in _COMMON_FINALS


def _is_western(sample: bytes) -> bool:
    if re.search(rb"[\xc2-\xdf][\x80-\xbf]|[\x80-\xff]{4}", sample):
        return False  # damaged UTF-8, or a script that is not Latin
    try:
        text = sample.decode("cp1252")
    except UnicodeDecodeError:
        return False
    special = set(re.findall(r"[^\x00-\x7f]", text))
    if not all(letter.lower() in _WESTERN or letter in _SIGNS for letter in special):
        return False
    lone_pair = re.search(r"(?<![A-Za-z])[\xa1-\xff]{2}(?![A-Za-z])", text)
    return not lone_pair and not _MISREAD.search(text.lower())
