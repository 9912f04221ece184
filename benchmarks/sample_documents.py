"""Seeded documents of any length in each format, with inline markup and placeholders. The words are model-written."""

import json
import random
from collections.abc import Callable
from html import escape

_WORDS = (
    "a the two young old small red dog man woman child girl ball street park water hat shirt runs sits holds plays"
    " sees with in on near and café R&D 42"
)
_Pairs = list[tuple[str, str]]  # The start and the end of each kind of element.


def sample_document(format: str, units: int, seed: int = 0) -> str:
    """A unit is a paragraph, a translation unit, a message or two cues. One in five is translated, where it can be."""
    return _WRITERS[format](random.Random(seed), units)


def _sentence(rng: random.Random, elements: _Pairs, atoms: list[str], text: Callable[[str], str] = escape) -> str:
    words = [text(word) for word in rng.choices(_WORDS.split(), k=rng.randint(4, 9))]
    words[0] = words[0][0].upper() + words[0][1:]
    for atom in atoms:
        if rng.random() < 0.3:
            words.insert(rng.randint(1, len(words)), atom)
    for start, end in elements:
        if rng.random() < 0.4:
            first = rng.randrange(len(words))
            last = first + rng.randint(1, 2)
            words[first:last] = [start + " ".join(words[first:last]) + end]
    return " ".join(words) + "."


def _html(rng: random.Random, units: int) -> str:
    elements = [("<b>", "</b>"), ("<a href='/?a=1&amp;b' title='A dog'>", "</a>"), ("<em class=x>", "</em>")]
    atoms = ["<code>ls -l</code>", '<img src="a.png" alt="A red hat">', "<br>", "<span translate=no>Acme</span>"]
    blocks = ["<p>{}</p>", "<h2>{}</h2>", "<ul><li>{}</ul>", "<table><tr><td>{}<td>7</table>", "<div>{}<hr></div>"]
    body = "\n".join(rng.choice(blocks).format(_sentence(rng, elements, atoms)) for _ in range(units))
    head = "<meta charset=utf-8><title>Two dogs</title><script>if (1 < 2) go('<p>')</script>"
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'


def _xliff(rng: random.Random, units: int) -> str:
    elements = [('<g id="1">', "</g>"), ('<bpt id="2">&lt;b></bpt>', '<ept id="2">&lt;/b></ept>')]
    atoms = ['<x id="3"/>', '<ph id="4">&lt;br/></ph>', '<mrk mtype="protected">Acme</mrk>', "{name}"]
    body = "\n".join(
        f'<trans-unit id="{index}"><source>{_sentence(rng, elements, atoms)}</source>'
        f"{'<target>Fertig.</target>' if index % 5 == 4 else rng.choice(['', '<target/>'])}</trans-unit>"
        for index in range(units)
    )
    file = f'<file original="a" datatype="x" source-language="en" target-language="de"><body>\n{body}\n</body></file>'
    return f'<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">{file}</xliff>\n'


def _po(rng: random.Random, units: int) -> str:
    directives = {"c": ["%s", "%d", "%%"], "python": ["%(name)s", "%(n).1f"], "python-brace": ["{0}", "{name}"]}
    header = "Language: de\\nContent-Type: text/plain; charset=UTF-8\\nPlural-Forms: nplurals=2; plural=n != 1;\\n"
    entries = [f'msgid ""\nmsgstr "{header}"']
    for index in range(units):
        syntax = rng.choice(list(directives))
        text = _sentence(rng, [("<b>", "</b>"), ('\\"', '\\"')], directives[syntax], str) + rng.choice(["", "\\n"])
        start = f'#, {syntax}-format\nmsgctxt "{index}"\nmsgid "{text}"\n'
        plural = f'msgid_plural "Two {text}"\nmsgstr[0] ""\nmsgstr[1] ""'
        entries.append(start + {0: plural, 4: f'msgstr "Fertig {text}"'}.get(index % 5, 'msgstr ""'))
    return "\n\n".join(entries) + "\n"


def _cues(rng: random.Random, units: int, decimal: str, text: Callable[[str], str]) -> str:
    def time(second: int) -> str:
        return f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}{decimal}000"

    cues = []
    for index in range(2 * units):
        line = _sentence(rng, [("<i>", "</i>")], [], text)
        payload = rng.choice([line, f"- {line}\n- Yes."]) if index % 2 else line.removesuffix(".")
        cues.append(f"{index + 1}\n{time(index)} --> {time(index + 1)}\n{payload}\n")
    return "\n".join(cues)


def _markdown(rng: random.Random, units: int) -> str:
    elements = [("**", "**"), ("[", '](/a_b?c=1&d "A dog")'), ("<em>", "</em>")]
    atoms = ["`ls *.txt`", "![A red hat](a.png)", "<https://example.org/a>", "[Two dogs]", "_small_", "[up](#two-dogs)"]
    blocks = ["{}", "## {}", "- [x] {}\n  - 7", "> {}\nIt runs.[^1]", "| Dog | 7 |\n| - | - |\n| {} | `a\\|b` |"]
    body = "\n\n".join(rng.choice(blocks).format(_sentence(rng, elements, atoms)) for _ in range(units))
    code = "```sh\n# a dog\nls\n```"
    return f"---\ntitle: Two dogs\n---\n# Two dogs\n\n{body}\n\n{code}\n\n[two dogs]: /dogs\n\n[^1]: A small dog.\n"


def _json(rng: random.Random, units: int) -> str:
    atoms = ["{{name}}", "$t(menu.dog)", "<br/>"]
    messages = {f"dog{index}": _sentence(rng, [("<b>", "</b>"), ("<1>", "</1>")], atoms, str) for index in range(units)}
    return json.dumps({"@metadata": {"note": "A dog."}, "menu": messages, "size": 1.5}, indent=2, ensure_ascii=False)


_WRITERS: dict[str, Callable[[random.Random, int], str]] = {
    "html": _html,
    "xliff": _xliff,
    "po": _po,
    "srt": lambda rng, units: _cues(rng, units, ",", str),
    "vtt": lambda rng, units: "WEBVTT\n\n" + _cues(rng, units, ".", escape),
    "markdown": _markdown,
    "json": _json,
}
