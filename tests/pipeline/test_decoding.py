"""Which encoding a file is read in."""

import random
import subprocess
import sys

import pytest

from model.errors import UserError
from pipeline.formats.decoding import BLOCK_BYTES, declared_encoding, encoding_of, utf8_blocks
from pipeline.sources.files import File

GERMAN = "Die Brücke ist gesperrt.\nWir müssen außen herum.\n"


def file_of(content):
    return File("a.txt", "a.txt", content=content)


def decoded(content, encoding=None):
    return b"".join(utf8_blocks(file_of(content), encoding))


@pytest.mark.parametrize(
    ("written", "named", "expected"),
    [
        ("utf-8", None, "utf-8"),
        ("utf-8", "UTF8", "utf-8"),
        ("utf-8-sig", "cp1251", "utf-8"),
        ("utf-16-be", None, "utf-16-be"),
        ("utf-16-be", "utf-16", "utf-16-be"),
        ("utf-32-le", None, "utf-32-le"),
        ("cp1252", None, "cp1252"),
        ("mac-roman", "macintosh", "mac-roman"),
    ],
)
def test_encoding_of_names_the_codec_that_is_used(written, named, expected):
    assert encoding_of(GERMAN.encode(written), "a.txt", named) == expected
    assert decoded(GERMAN.encode(written), named) == GERMAN.encode()


@pytest.mark.parametrize(("declaration", "encoding"), [("", "cp1252"), ('<?xml encoding="cp850"?>', "cp850")])
def test_the_choice_waits_for_the_first_text_that_is_not_ascii(declaration, encoding):
    text = declaration + "line\n" * (4 * BLOCK_BYTES) + GERMAN
    assert decoded(text.encode(encoding)) == text.encode()


def test_a_zero_byte_does_not_hasten_the_choice():
    text = "a line with a \0\n" + "line\n" * (4 * BLOCK_BYTES) + GERMAN
    assert decoded(text.encode("cp1252")) == text.encode()


def test_an_encoding_of_seven_bits_is_read_as_declared():
    text = '<meta charset="iso-2022-jp"><p>橋は閉鎖されています。</p>'
    assert encoding_of(text.encode("iso-2022-jp"), "a.html") == "iso2022_jp"
    assert decoded(text.encode("iso-2022-jp")) == decoded(text.encode()) == text.encode()


@pytest.mark.parametrize("text", ["Perché piove già?", "It’s £5 at the café.", "¿Dónde está?", "Não há pão.", "à côté"])
def test_one_short_western_line_is_windows_1252(text, caplog):
    assert decoded(text.encode("cp1252")) == text.encode()
    assert "reading it as cp1252" in caplog.text


@pytest.mark.parametrize("damage", [b"\xc3", b"\xe2\x80", b"\xff", b"\x81", b"\0", b"\x01\x9c\x03\xe7cd"])
@pytest.mark.parametrize("text", [GERMAN, "The bridge is closed.\nWe have to go round.\n"])
def test_a_damaged_line_leaves_the_file_utf8(text, damage):
    content = text.encode() + b"The road ends" + damage + b"\n"
    assert decoded(content) == content


@pytest.mark.parametrize("stray", [b"\xe9", b"\xa0", b"\x92", b"\xff"])
@pytest.mark.parametrize("text", [GERMAN, GERMAN.replace("\n", " "), "这座桥已经关闭了"])
def test_a_stray_byte_leaves_the_text_around_it_utf8(text, stray):
    content = text.encode() + stray + text.encode()
    assert decoded(content) == content


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Yaşlı kadın pazardan ıspanak aldı.\nÖğrenciler kışın dağa çıkıyor.", "cp1254"),
        ("A tűzoltók időben érkeztek.\nA gyönyörű erdő ősszel sárga.", "cp1250"),
        ("Vaikai žaidžia kieme prie ežero.\nMočiutė kepė skanų pyragą.", "cp1257"),
        ("Proszę zamknąć drzwi, bo jest już późno.\nDzieci śpią.", "iso8859-2"),
        ("Мост закрыт на ремонт.", "cp1251"),
        ("Η γέφυρα είναι κλειστή. Άνοιξε χθες.", "cp1253"),
        ("这座桥已经关闭了，我们得绕路走。", "gb18030"),
    ],
)
@pytest.mark.parametrize("around", ["{}", '<tu><tuv lang="en">The bridge is closed.</tuv><tuv>{}</tuv></tu>'])
def test_other_code_pages_are_read_with_a_notice(text, encoding, around, caplog):
    text = (around.format(text) + "\n") * 3
    assert decoded(text.encode(encoding)) == text.encode()
    assert "a.txt is not UTF-8: reading it as" in caplog.text and text.split("\n")[0][:80] in caplog.text


@pytest.mark.parametrize("text", ["Perché è così?", "Ça va très bien", "på ø"])
def test_a_guess_from_too_little_text_is_refused_until_the_encoding_is_named(text, caplog):
    content = f"A line.\n{text}".encode("cp1252")
    with pytest.raises(UserError, match=r"a\.txt, line 2: not UTF-8, and too little text"):
        decoded(content)
    assert decoded(content, "cp1252") == f"A line.\n{text}".encode()
    assert not caplog.text


def test_a_binary_file_is_refused():
    with pytest.raises(UserError, match=r"a\.txt is not text"):
        decoded(random.Random(0).randbytes(3000))


@pytest.mark.parametrize(
    ("start", "declared"),
    [
        (b"<!doctype html><!-- <meta charset=koi8-r> -->\n<meta charset=cp1251>", "cp1251"),
        (b'<?xml version="1.0"?><xliff><![CDATA[<meta charset="latin1">]]>', None),
        (b"Write <meta charset=latin1> into the head.", None),
        (b'msgstr ""\n"Content-Type: text/plain; charset=CHARSET\\n"', None),
    ],
)
def test_only_a_files_own_declaration_counts(start, declared):
    assert declared_encoding(start) == declared


def test_reading_imports_no_library_of_a_format_that_is_not_met():
    code = "import sys, pipeline.formats.reading; print({'python_calamine'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
