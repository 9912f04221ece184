"""Sentence pairs from documents and their translations."""

import json
import math
import random
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from benchmarks.sentence_alignment import found_beads, gold_beads, pairs_in
from jobs.recipes.corpora import corpus_of
from jobs.recipes.schema import CorpusEntry
from model.errors import UserError
from pipeline.bitext import lattice
from pipeline.bitext.aligning import align
from pipeline.bitext.sentences import line_sentences
from pipeline.corpus import Corpus
from pipeline.formats.reading import check_exists, fingerprint, parts_of
from pipeline.prepare import intake
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.language_pairs import by_language_pair
from pipeline.prepare.passes import prepare_resuming
from pipeline.prepare.runner import TaskRunner, map_in_process
from pipeline.prepare.settings import PrepareConfig
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher
from pipeline.sources.files import File
from pipeline.storage.folder import Folder

LANGUAGES = ("en", "de")
PAIRS = [
    ("Cleaning the pump", "Die Pumpe reinigen"),
    ("Switch off the PX-200 before you open it.", "Schalten Sie die PX-200 aus, bevor Sie sie öffnen."),
    ("Wait 15 minutes.", "Warten Sie 15 Minuten."),
    (
        "The filter lies behind the blue lid. It comes out without any tools.",
        "Der Filter liegt hinter dem blauen Deckel und lässt sich ohne Werkzeug herausnehmen.",
    ),
    ("Then run pumpctl to test the motor.", "Testen Sie dann den Motor mit pumpctl."),
    ("Call 0800 4711 if it stays silent!", "Rufen Sie 0800 4711 an, wenn er stumm bleibt!"),
]
TEMPLATES = {
    "html": '<html lang="en"><h1>{}</h1>\n<p>{} <b>{}</b></p>\n<p>{}</p>\n<p>{} {}</p></html>',
    "md": "# {}\n\n{} **{}**\n\n{}\n\n```\nnot prose\n```\n\n{}\n{}\n",
    "txt": "{}\n{} {}\n{}\n{} {}\n",
    "srt": "".join(f"{n}\n00:0{n}:00,000 --> 00:0{n}:03,000\n{{}}\n\n" for n in range(1, 7)),
}
CODE = {"html": "<code>pumpctl</code>", "md": "`pumpctl`"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def manual(suffix, side):
    return TEMPLATES[suffix].format(*(pair[side] for pair in PAIRS)).replace("pumpctl", CODE.get(suffix, "pumpctl"))


def corpus(folder, source, target, align="sentences", **options):
    return Corpus("manual", source=f"{folder}/{source}", target=f"{folder}/{target}", align=align, **options)


def rows_of(folder, source, target, suffix="txt", align="sentences"):
    write(folder, {f"en.{suffix}": source, f"de.{suffix}": target})
    return list(read_rows(corpus(folder, f"en.{suffix}", f"de.{suffix}", align), LANGUAGES, Fetcher({})))


def made_up(count, seed):
    """Pairs in two languages that share no word and no number."""
    draw, words = random.Random(seed), random.Random(0)
    alphabets = "bdgaei", "klmouy"
    lexicon = [["".join(words.choices(letters, k=words.randint(4, 8))) for letters in alphabets] for _ in range(150)]
    sentences = [draw.sample(lexicon, draw.randint(3, 16)) for _ in range(count)]
    return [tuple(" ".join(word[side] for word in sentence) for side in (0, 1)) for sentence in sentences]


@pytest.mark.parametrize("suffix", TEMPLATES)
def test_each_format_gives_its_sentences_without_markup(tmp_path, suffix):
    rows = rows_of(tmp_path, manual(suffix, 0), manual(suffix, 1), suffix)
    assert [row.problem or row[:2] for row in rows] == PAIRS
    lines = manual(suffix, 0).split("\n")
    assert rows[3].file == str(tmp_path / f"en.{suffix}") and "blue lid" in lines[rows[3].line - 1]


def test_wrapped_text_is_unwrapped(tmp_path):
    texts = ("\n\n".join(pair[side].replace(" ", "\n", 1) for pair in PAIRS) for side in (0, 1))
    assert [row[:2] for row in rows_of(tmp_path, *texts)] == PAIRS


def test_a_carriage_return_ends_a_line_in_a_text_without_line_feeds(tmp_path):
    rows = rows_of(tmp_path, manual("txt", 0), manual("txt", 1).replace("\n", "\r"))
    assert [row[:2] for row in rows] == PAIRS


def test_string_files_are_joined_by_key_and_then_by_sentence(tmp_path):
    source, target = (
        {"a": f"{PAIRS[1][side]} {PAIRS[2][side]}", "b": PAIRS[5][side], f"only {side}": "OK"} for side in (0, 1)
    )
    rows = rows_of(tmp_path, json.dumps(source), json.dumps(dict(reversed(target.items()))), "json")
    assert [row.problem or row[:2] for row in rows] == ["untranslated"] * 2 + [PAIRS[1], PAIRS[2], PAIRS[5]]


def test_no_string_with_a_common_key_is_lost_to_the_aligner(tmp_path):
    strings = [("Save", "Speichern"), ("\x01", "Leer"), ("Open it. Then close it.", "Auf und wieder zu"), ("Go", "Los")]
    texts = (json.dumps({f"key {n}": pair[side] for n, pair in enumerate(strings)}) for side in (0, 1))
    rows = rows_of(tmp_path, *texts, "json")
    assert [row.problem or row[:2] for row in rows] == ["untranslated", strings[0], *strings[2:]]


def test_a_notice_names_the_files_that_are_taken_for_no_documents(tmp_path, caplog):
    write(tmp_path, {f"{side}/{name}": "Text" for side in LANGUAGES for name in ("index.html", "manual.rst")})
    assert len(parts_of(corpus(tmp_path, "en", "de"), LANGUAGES, Fetcher({}))) == 1
    assert "manual.rst" in caplog.text


def test_documents_must_state_their_languages_where_the_recipe_has_several_pairs(tmp_path):
    write(tmp_path, {"a.txt": manual("txt", 1).split("\n", 2)[2], "b.txt": manual("txt", 0).split("\n", 2)[2]})
    with pytest.raises(UserError, match="does not say which languages"):
        by_language_pair(corpus(tmp_path, "a.txt", "b.txt"), [("de", "en"), ("de", "zh")], Fetcher({}))


def test_an_added_paragraph_and_untranslated_ones_are_dropped(tmp_path):
    copied, referring = "Keep the receipt.", "The warranty ends if you have opened the housing yourself, see {} 7."
    added = "Dieses Gerät darf in Österreich und der Schweiz nicht über den Hausmüll entsorgt werden."
    source = f"{manual('md', 0)}\n{copied}\n\n{referring.format('section')}\n"
    target = f"{manual('md', 1)}\n{copied}\n\n{referring.format('Abschnitt')}\n".replace("```", f"{added}\n\n```", 1)
    rows = rows_of(tmp_path, source, target, "md")
    assert [row.problem or row[:2] for row in rows] == [*PAIRS[:4], "unaligned", *PAIRS[4:], *["untranslated"] * 2]
    assert rows[4][:4] == ("", added, str(tmp_path / "de.md"), 7)


def test_words_are_learnt_and_a_missing_chapter_shifts_nothing(tmp_path):
    pairs = made_up(260, seed=1)
    translated = pairs[:100] + pairs[160:]
    rows = rows_of(tmp_path, "\n".join(a for a, _ in pairs), "\n".join(b for _, b in translated), align="lines")
    kept = {row[:2] for row in rows if not row.problem}
    assert len(kept & set(translated)) >= 195 and len(kept - set(translated)) <= 1


def test_unrelated_documents_give_no_pair(tmp_path):
    texts = ("\n".join(pair[side] for pair in made_up(80, seed=side)) for side in (0, 1))
    assert Counter(row.problem for row in rows_of(tmp_path, *texts, align="lines")) == {"unaligned": 160}
    assert [row.problem for row in rows_of(tmp_path, "Nobody translated this.", "")] == ["unaligned"]


def test_the_probabilities_are_those_of_all_paths():
    end, shapes = (4, 5), list(lattice.SHAPES)
    scores = np.random.default_rng(0).normal(0, 4, (len(shapes), 5, 6))

    def paths(row, column):
        if (row, column) == end:
            yield 1.0, ()
        for a, b in (*shapes, (0, 1), (1, 0)):
            if row + a <= end[0] and column + b <= end[1]:
                own = math.exp(lattice.OMISSION)
                if a and b:
                    own = lattice.SHAPES[a, b] * math.exp(scores[shapes.index((a, b)), row, column])
                link = [(range(row, row + a), range(column, column + b))] if a and b else []
                yield from ((own * weight, (*link, *rest)) for weight, rest in paths(row + a, column + b))

    weights, total = Counter(), 0
    for weight, links in paths(0, 0):
        total += weight
        weights.update(dict.fromkeys(links, weight))
    expected = {link: weight / total for link, weight in weights.items() if weight > total / 2}
    found = lattice.likely_links(lambda rows, columns: scores, [], end)
    assert expected and {link[:2]: link.probability for link in found} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("ratio", [1, 3, 0.25])
def test_the_band_grows_linearly(ratio):
    small, large = (sum(map(len, lattice.band([], (rows, int(rows * ratio))))) for rows in (10_000, 20_000))
    assert large < 2.2 * small  # The corners cut more off the smaller band.


@pytest.mark.parametrize(
    ("source", "target", "names"),
    [
        ("en/*.html", "de/*.html", ["en/{}.html", "de/{}.html"]),
        ("docs", "docs/de", ["docs/{}.md", "docs/de/{}.md"]),
        ("*.md", "*.de.md", ["{}.md", "{}.de.md"]),
        ("old", "new", ["old/{}_en-US.html", "new/{}_de.md"]),
        ("site.zip::en/", "site.zip::de/*.html", ["en/{}.html", "de/{}.html"]),
    ],
)
def test_documents_are_paired_by_name(tmp_path, caplog, source, target, names):
    expected = [[name.format(page) for name in names] for page in ("README", "setup")]
    files = [*expected[0], *expected[1], names[0].format("news"), "docs/logo.png", "docs/de/logo.png"]
    write(tmp_path, dict.fromkeys(files, "Text"))
    with zipfile.ZipFile(tmp_path / "site.zip", "w") as archive:
        for name in files:
            archive.writestr(name, "Text")
    parts = parts_of(corpus(tmp_path, source, target), LANGUAGES, Fetcher({}))
    assert [[file.member or str(file).removeprefix(f"{tmp_path}/") for file in part] for part in parts] == expected
    assert "no partner" in caplog.text and "news" in caplog.text


@pytest.mark.parametrize("suffix", ["html", "md", "srt"])
def test_documents_are_never_paired_line_by_line_by_default(tmp_path, suffix):
    with pytest.raises(UserError, match="align: sentences"):
        rows_of(tmp_path, manual(suffix, 0), manual(suffix, 1), suffix, align=None)
    with pytest.raises(UserError, match="needs each language's documents"):
        check_exists(Corpus("a", path=str(tmp_path), align="lines"), {})


def test_align_is_stored_and_fingerprinted_only_where_it_is_set(tmp_path):
    write(tmp_path, {"a.en": "Stop.", "a.de": "Halt."})
    sides = {"source": str(tmp_path / "a.en"), "target": str(tmp_path / "a.de")}
    entries = [CorpusEntry(**sides, align=align) for align in (None, "lines", "sentences")]
    assert ["align" in entry.model_dump() for entry in entries] == [False, True, True]
    assert len({fingerprint(corpus_of(entry), LANGUAGES, Fetcher({})) for entry in entries}) == 3
    assert len({Inputs(PrepareConfig(LANGUAGES), Fetcher({}), [corpus_of(entry)]).stamp() for entry in entries}) == 3


def test_a_stopped_preparation_aligns_only_the_documents_that_are_left(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "SMALL_BYTES", 0)
    monkeypatch.setattr(intake, "TASK_FILES", 1)
    for number in range(3):
        for side, language in enumerate(LANGUAGES):
            write(tmp_path, {f"{language}/{number}.md": "\n\n".join(pair[side] for pair in made_up(40, number))})
    inputs = Inputs(PrepareConfig(LANGUAGES, vocab_size=400), Fetcher({}), [corpus(tmp_path, "en", "de")])
    read = []

    def stopping_once(function, items):
        for index, item in enumerate(items):
            if isinstance(item[1], intake.Parts):
                read.append(item[0])
                if read == [0, 1]:
                    raise KeyboardInterrupt
            yield index, function(item)

    out = Folder(str(tmp_path / "resumed"))
    with pytest.raises(KeyboardInterrupt):
        prepare_resuming(inputs, out, TaskRunner(stopping_once))
    resumed = prepare_resuming(inputs, out, TaskRunner(stopping_once))
    whole = prepare_resuming(inputs, Folder(str(tmp_path / "whole")), TaskRunner(map_in_process))
    assert read == [0, 1, 1, 2] and resumed.manifest == whole.manifest and whole.manifest.read == 120
    assert list(resumed.shards()) == list(whole.shards())


def test_the_alpine_yearbook_is_aligned_as_people_aligned_it(shared_data):
    sides = (f"{shared_data}/text-berg/dev.{language}" for language in ("de", "fr"))
    bitext = tuple(line_sentences(File(path, path), None) for path in sides)
    gold = pairs_in(gold_beads(0, Path(f"{shared_data}/text-berg/dev.defr")))
    found = pairs_in(found_beads(0, align([bitext])[0], list(map(len, bitext))))
    assert 2 * len(gold & found) / (len(gold) + len(found)) > 0.87
