"""Which encoding a file is read in."""

import subprocess
import sys

import pytest

from model.errors import UserError
from pipeline.formats.decoding import BLOCK_BYTES, encoding_of, utf8_blocks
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
    assert encoding_of(file_of(GERMAN.encode(written)), named) == expected
    assert decoded(GERMAN.encode(written), named) == GERMAN.encode()


def test_encoding_of_answers_from_the_start_alone():
    start = "line\n" * (4 * BLOCK_BYTES)
    content = (start + GERMAN).encode("cp1252")
    assert encoding_of(file_of(content), None) == "utf-8"
    assert decoded(content) == (start + GERMAN).encode()


@pytest.mark.parametrize("text", ["Perché è così?", "It’s £5 at the café.", "¿Dónde está?", "Não há pão.", "à côté"])
def test_one_short_western_line_is_windows_1252(text, caplog):
    assert decoded(text.encode("cp1252")) == text.encode()
    assert "Windows-1252" in caplog.text


@pytest.mark.parametrize("damage", [b"\xc3", b"\xe2\x80", b"\xff", b"\x81", b"\0"])
@pytest.mark.parametrize("text", [GERMAN, "The bridge is closed.\nWe have to go round.\n"])
def test_a_damaged_line_leaves_the_file_utf8(text, damage):
    content = text.encode() + b"The road ends" + damage + b"\n"
    assert decoded(content) == content


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Мост закрыт на ремонт.", "cp1251"),
        ("Η γέφυρα είναι κλειστή. Άνοιξε χθες.", "cp1253"),
        ("这座桥已经关闭了，我们得绕路走。", "gb18030"),
    ],
)
@pytest.mark.parametrize("around", ["{}", '<tu><tuv lang="en">The bridge is closed.</tuv><tuv>{}</tuv></tu>'])
def test_another_script_is_refused_with_its_likely_encoding(text, encoding, around):
    with pytest.raises(UserError, match=f"`encoding: {encoding}`"):
        decoded(((around.format(text) + "\n") * 3).encode(encoding))


def test_reading_imports_no_library_of_a_format_that_is_not_met():
    code = "import sys, pipeline.reading; print({'polib', 'python_calamine'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
