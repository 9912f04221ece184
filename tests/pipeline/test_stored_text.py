"""A translated file's bytes agree with the encoding that it declares. The samples are model-written."""

import pytest

from pipeline.documents.stored_text import read_text
from pipeline.sources.files import File

META = '<meta charset="iso-8859-1">'
HEADER = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset={}\\n"\n'
WESTERN = "Le café est très fermé à côté de l'église, où l'été a déjà commencé."


def rewritten(data, change=lambda text: text + "ü", **options):
    stored = read_text(File("file", "", content=data), **options)
    return stored.encoded(change(stored.text), has_character_references=False)


@pytest.mark.parametrize(
    "text",
    [
        f"<xliff><source><![CDATA[{META}]]></source></xliff>",
        f"<xliff><skeleton>{META}</skeleton></xliff>",
        f"<xliff><source>\n{HEADER.format('latin1')}</source></xliff>",
        f"<!-- {META} --><meta charset=utf-8>",
        f"<script>write('{META}')</script><meta charset=utf-8>",
        '<meta name="description" content="Why charset=latin1 fails"><meta charset=utf-8>',
        f'#. {META}\nmsgid "Content-Type: text/plain; charset=latin1"\nmsgstr ""',
    ],
)
def test_a_quoted_declaration_is_none(text):
    assert rewritten(text.encode()) == f"{text}ü".encode()


@pytest.mark.parametrize(
    "text",
    [
        META,
        '{% load a %}<meta http-equiv="Content-Type" content="text/html; charset=latin1">',
        f"# A title.\r\n#, fuzzy\r\n{HEADER.format('latin1')}",
    ],
)
def test_a_files_own_declaration_is_followed(text):
    assert rewritten(text.encode()) == f"{text}ü".encode("latin1")
    assert rewritten(text.encode(), has_declarations=False) == f"{text}ü".encode()


@pytest.mark.parametrize(
    ("text", "declared", "encoding"),
    [
        ("<meta charset={}>", "latin1", "utf-8"),
        ('<?xml version="1.0" encoding="{}"?>', "utf-16", "utf-8"),
        ('<?xml version="1.0"?>', "", "cp1252"),
        (HEADER, "UTF-8", "cp1252"),
    ],
)
def test_a_wrong_declaration_is_mended(text, declared, encoding):
    assert rewritten((text.format(declared) + WESTERN).encode(encoding)) == f"{text.format('UTF-8')}{WESTERN}ü".encode()


def test_a_template_that_is_given_its_charset_is_written_in_it():
    data = (HEADER.format("CHARSET") + WESTERN).encode("cp1252")
    assert rewritten(data, lambda text: text.replace("CHARSET", "UTF-8")) == (HEADER.format("UTF-8") + WESTERN).encode()
