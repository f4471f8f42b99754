"""Text files in other encodings than UTF-8."""

import gzip
import io
import json

import pytest

from floeberg import FloebergWarning, InvalidArgumentError
from floeberg.load import encoding
from tests.support.inputs import read

silently = pytest.mark.filterwarnings("error::floeberg.FloebergWarning")

SAMPLES = [
    ("Győr", "cp1250"),
    ("Wałęsa", "cp1250"),
    ("Dvořák", "cp1250"),
    ("Москва", "cp1251"),
    ("Zoë Müller, 5 €", "cp1252"),
    ("Crème brûlée", "cp1252"),
    ("São Paulo", "cp1252"),
    ("España", "cp1252"),
    ("Genève", "cp1252"),
    ("Tromsø", "cp1252"),
    ("Noël à Besançon", "cp1252"),
    ("A\u00d7B", "cp1252"),
    ("£5.99", "cp1252"),
    ("20 °C", "cp1252"),
    ("Казань", "koi8-r"),
    ("Казань", "cp866"),
    ("Łódź Świnoujście", "iso8859-2"),
    ("東京都 さくら", "euc-jp"),
    ("Θεσσαλονίκη", "cp1253"),
    ("Şişli Çağr\u0131 Eskişehir Ayd\u0131n", "cp1254"),
    ("ירושלים", "cp1255"),
    ("القاهرة", "cp1256"),
    ("Šiauliai Klaipėda", "cp1257"),
    ("กรุงเทพมหานคร", "cp874"),
    ("東京都 さくら", "cp932"),
    ("김민수 서울 강남구", "cp949"),
    ("北京市朝阳区", "gbk"),
    ("臺北市中正區", "cp950"),
]


def csv_of(*texts):
    return "note;x\n" + "".join(f"shipped to the customer on Monday;{text}\n" for text in texts)


def detected(data):
    with pytest.warns(FloebergWarning, match=r"is not UTF-8, and was read as [\w-]+; .*encoding="):
        return read(data)["x"].to_pylist()


@pytest.mark.parametrize(("text", "name"), SAMPLES, ids=range(len(SAMPLES)))
def test_a_legacy_encoding_is_detected_from_one_value_among_english(save, text, name):
    texts = ["London"] * 50 + [text]
    assert detected(save(csv_of(*texts).encode(name))) == texts


def test_the_warning_names_the_encoding(save):
    with pytest.warns(FloebergWarning, match="read as cp1250"):
        read(save(csv_of("Győr").encode("cp1250")))


@pytest.mark.parametrize("name", ["cp1250", "utf-16-le"])
@pytest.mark.filterwarnings("ignore::floeberg.FloebergWarning")
def test_json_compressed_files_and_pipes_are_detected_too(save, name):
    content = csv_of("Győr").encode(name)
    document = json.dumps([{"x": "Győr"}], ensure_ascii=False).encode(name)
    for data in (save(gzip.compress(content)), io.BytesIO(content), save(document, "a.json")):
        assert read(data)["x"].to_pylist() == ["Győr"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        *SAMPLES[:4],
        ("Kočí", "cp1250"),
        ("Do\u011fu", "cp1254"),
        ("Müller", "mac_roman"),
        ("남", "cp949"),
        ("치킨", "cp949"),  # These bytes are valid UTF-8 too.
        ("さくら", "iso2022_jp"),  # These are ASCII.
    ],
    ids=range(10),
)
@silently
def test_the_option_wins_without_a_warning(save, text, name):
    assert read(save(csv_of(text).encode(name)), encoding=name)["x"].to_pylist() == [text]


@pytest.mark.parametrize("name", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("option", [None, "cp949", "utf-16"])
@silently
def test_a_byte_order_mark_outranks_the_option(save, name, option):
    table = read(save("x\nGyőr\n".encode(name)), encoding=option)
    assert table.to_pydict() == {"x": ["Győr"]}


@pytest.mark.parametrize("name", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("option", [None, "utf-16"])
@pytest.mark.parametrize("text", ["a", "London", "서울특별시"])
@silently
def test_utf16_without_a_byte_order_mark(save, name, option, text):
    assert read(save(f"x\n{text}\n".encode(name)), encoding=option).to_pydict() == {"x": [text]}


@silently
def test_zero_bytes_alone_do_not_make_utf16(save):
    texts = ["ab" + "\0" * 40, "é"]
    assert read(save(csv_of(*texts)))["x"].to_pylist() == texts


@pytest.mark.usefixtures("small_blocks")
@silently
def test_the_first_byte_outside_ascii_may_end_a_late_block(save):
    start = len(csv_of(*["a"] * 20, "")) - 1
    for offset in range(-3, 2):
        texts = ["a"] * 19 + ["a" * (2 * encoding.BLOCK_BYTES - start + offset), "김민수 서울"]
        assert detected(save(csv_of(*texts).encode("cp949"))) == texts
        assert read(save(csv_of(*texts)))["x"].to_pylist() == texts


@pytest.mark.parametrize(
    ("content", "option", "problem"),
    [
        ("x\nGyőr\n".encode("cp1250"), "utf-8", r"not UTF-8 text \(line 2 has the byte 0xF5\)"),
        ("x\nZoë\nJosé\n".encode() + b"M\xfcller\n", None, r"not UTF-8 text \(line 4"),
        ("x\n서울".encode()[:-1], None, r"not UTF-8 text \(line 2"),
        ("x\nLondon\n".encode("utf-16")[:-1], None, "not UTF-16 text"),
        ("x\nLon\ud800don\n".encode("utf-16-le", "surrogatepass"), None, "not UTF-16"),
    ],
    ids=["wrong option", "damaged", "cut short", "utf-16 cut short", "utf-16 damaged"],
)
@silently
def test_undecodable_bytes_are_refused(save, content, option, problem):
    with pytest.raises(InvalidArgumentError, match=rf"data\.csv is {problem}.*encoding="):
        read(save(content), encoding=option)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.filterwarnings("ignore::floeberg.FloebergWarning")
def test_late_bytes_that_the_detected_encoding_lacks_are_refused(save):
    content = csv_of(*["김민수 서울"] * 100).encode("cp949") + b"a;\xff\n"
    with pytest.raises(InvalidArgumentError, match=r"not CP949 text \(line 102 .*encoding="):
        read(save(content))
