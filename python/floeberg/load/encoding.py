"""Reads a text file of any encoding as blocks of UTF-8.

ASCII is the same in UTF-8 and in all legacy code pages. So the encoding is chosen only at the first
block that is not plain ASCII, however late it comes, and no file needs an extra pass.
"""

import codecs
import re
from collections.abc import Generator, Iterator

from floeberg.errors import InvalidArgumentError, UnsupportedError
from floeberg.load.reader import FileReader

BLOCK_BYTES = 8 << 20
RECORD_LIMIT = 256 << 20

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CODE_PAGES = [
    *(f"cp125{n}" for n in range(8)),
    *("iso8859-2", "koi8-r", "cp866", "cp874"),
    *("cp932", "euc_jis_2004", "cp949", "gb18030", "big5hkscs"),
]
_WESTERN = "cp1252"
_WESTERN_ODDS = 3
"""Most legacy files are Western, so another code page must be this many times as likely to win."""
_NON_ASCII = bytes(range(0x80, 0x100))
# A byte outside ASCII that is not one of the Windows code pages' usual signs, such as € ° © µ ™.
_LETTER = rb"[^\x00-\x80\x85\x91-\x99\xa0\xa9\xae\xb0\xb2\xb5]"
_FOREIGN_WORD = re.compile(rb"[\x80-\xff]{2}|[A-Za-z]%b|%b[A-Za-z]" % (_LETTER, _LETTER))


def count_lines(text: bytes) -> int:
    return text.count(b"\n") or text.count(b"\r")


def text_blocks(
    reader: FileReader, whole_lines: bool = True
) -> Generator[tuple[int, bytes], None, None]:
    """Yield the text in blocks, each with the number of its first line.

    A block ends at the end of a line or, without `whole_lines`, after any character.
    """
    name, line, pending = reader.file.name, 1, b""
    try:
        for number, block in enumerate(_utf8_blocks(reader)):
            text = block if number else block.removeprefix(codecs.BOM_UTF8)
            if whole_lines and (cut := text.rfind(b"\n") + 1):  # This copies the block only once.
                done, pending = b"".join((pending, memoryview(text)[:cut])), text[cut:]
                yield line, done
                line += count_lines(done)
                continue
            pending += text
            # A carriage return at the very end may be the first half of a line ending.
            cut = pending.rfind(b"\r", 0, -1) + 1 if whole_lines else len(pending)
            if cut:
                done, pending = pending[:cut], pending[cut:]
                yield line, done
                line += count_lines(done)
            elif len(pending) > RECORD_LIMIT:
                raise UnsupportedError(f"{name} has a line of more than {RECORD_LIMIT >> 20} MB")
    except UnicodeError as error:
        where = ""
        if isinstance(error, UnicodeDecodeError):
            line += count_lines(error.object[: error.start])
            where = f" (line {line} has the byte 0x{error.object[error.start]:02X})"
        raise InvalidArgumentError(
            f"{name} is not {reader.encoding.upper()} text{where}; name its encoding, such as "
            'encoding="cp1252" for Western European or encoding="cp949" for Korean'
        ) from None
    if last := pending.removesuffix(b"\x1a"):  # DOS ends a file with this byte.
        yield line, last + b"\n"


def _utf8_blocks(reader: FileReader) -> Iterator[bytes]:
    with reader.file.open() as (content, raw):

        def read() -> bytes:
            block: bytes = content.read(BLOCK_BYTES)
            reader.file.on_read(raw.tell())
            return block

        block = read()
        declared = _declared_encoding(block[:4096], reader.options.get("encoding"))
        while block and block.isascii() and not declared:
            yield block
            block = read()
        block += content.read(BLOCK_BYTES // 8)  # The evidence may start at the end of the block.
        reader.encoding = reader.encoding or declared or _detect_encoding(reader, block)
        decoder = codecs.getincrementaldecoder(reader.encoding)()
        while block:
            is_ready = reader.encoding == "utf-8" and block.isascii() and not decoder.getstate()[0]
            yield block if is_ready else decoder.decode(block).encode()
            block = read()
        yield decoder.decode(b"", final=True).encode()


def _declared_encoding(head: bytes, option: str | None) -> str | None:
    """Go by a byte-order mark, or else by the option, or else by the zero bytes of UTF-16.

    UTF-16 is not left to chardet. It can be valid UTF-8 too, and if it is damaged, chardet reports
    the opposite byte order, in which it decodes without an error.
    """
    if marked := next((name for mark, name in _BOMS.items() if head.startswith(mark)), None):
        return marked
    if option and (name := codecs.lookup(option).name) != "utf-16":
        return name
    even, odd = head[::2].count(0), head[1::2].count(0)
    if option or max(even, odd) > max(4 * min(even, odd), len(head) // 10):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _detect_encoding(reader: FileReader, block: bytes) -> str:
    """Return UTF-8, or else chardet's choice among the legacy code pages, with a warning."""
    if _is_meant_as_utf8(excerpt := _from_first_non_ascii(block)):
        return "utf-8"
    import chardet  # Loading it takes a tenth of a second, which UTF-8 files are spared.

    guesses = chardet.detect_all(
        _foreign_fields(excerpt),
        ignore_threshold=True,
        include_encodings=_CODE_PAGES,
        empty_input_encoding=_WESTERN,  # The text has only signs, as in £5 or 20 °C.
        compat_names=False,
    )
    best = max(
        guesses, key=lambda g: g["confidence"] * (_WESTERN_ODDS if g["encoding"] == _WESTERN else 1)
    )
    name = best["encoding"] or _WESTERN
    advice = 'if its text looks wrong, pass encoding="..."'
    reader.warn(f"{reader.file.name} is not UTF-8, and was read as {name}; {advice}")
    return name


def _from_first_non_ascii(block: bytes) -> bytes:
    """Return about a megabyte of whole characters, from just before the first that is not ASCII."""
    try:
        block.decode("ascii")
    except UnicodeDecodeError as error:
        end = error.start + BLOCK_BYTES // 8
        excerpt = block[max(error.start - 64, 0) : end]
        return excerpt.rstrip(_NON_ASCII) if end < len(block) else excerpt
    return b""


def _is_meant_as_utf8(excerpt: bytes) -> bool:
    """Damaged UTF-8 counts too. It must be refused, since a code page would garble all of it."""
    text = excerpt.decode(errors="ignore")
    valid_bytes = len(text.encode())
    return len(excerpt) - valid_bytes <= valid_bytes - len(text)


def _foreign_fields(excerpt: bytes) -> bytes:
    """Keep the distinct fields that have letters outside ASCII.

    chardet is trained on prose. The ASCII columns of a table would outweigh the few letters that
    matter, and it would take a lone sign such as £ for a letter of another alphabet.
    """
    fields = dict.fromkeys(re.split(rb'[\x00-\x1f,;"]', excerpt))
    return b"".join(b",%b," % field for field in fields if _FOREIGN_WORD.search(field))
