"""Each path that works on Arrow columns, against the row-by-row one that defines it."""

import io
import random
import re
import unicodedata
from dataclasses import replace

import pyarrow as pa
import pytest
import sentencepiece
from small_corpora import grammar_pairs
from test_archives import pack

from model.errors import UserError
from model.text.tokenizer import Tokenizer, normalize
from pipeline.corpus import Corpus, Row
from pipeline.formats import line_batches
from pipeline.prepare import chunks, intake, survey
from pipeline.prepare.batch_cleaning import STABLE, normalized
from pipeline.prepare.encoding import encode, encodes_word_by_word
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.line_ranges import LineRange
from pipeline.prepare.runner import TaskRunner, TaskScheduler, map_in_process
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.vocabulary import train_vocabulary
from pipeline.prepare.work_folder import WorkFolder
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import Folder

ODD = "ab  \t\r\x00\x85\xa0\u3000\u2028\u2581\ufeffüu\u0308\u212b\u1100\u1161가\u11a8か\u3099Ж你🦊„"
SENTENCES = [side for pair in grammar_pairs(300) for side in pair]


def odd_texts(count):
    rng = random.Random(0)
    return ["".join(rng.choices(ODD, k=rng.randrange(5))) for _ in range(count)]


def test_a_column_is_normalized_as_its_rows_are():
    texts = odd_texts(20_000)
    column = pa.chunked_array([texts[:7], pa.array(texts).slice(7)])
    assert normalized(column).to_pylist() == [normalize(text) for text in texts]


def test_no_stable_character_changes_or_joins_its_neighbour():
    everything = "".join(map(chr, range(0x20000)))
    stable = set(re.findall(f"[{STABLE}]", everything))
    decompositions = (unicodedata.decomposition(character).split() for character in everything)
    joiners = {chr(int(parts[1], 16)) for parts in decompositions if len(parts) == 2 and parts[0][0] != "<"}
    joiners |= set(map(chr, range(0x1160, 0x1200)))  # Hangul's vowels and final consonants.
    assert len(stable) > 30_000 and not stable & joiners
    assert [c for c in stable if unicodedata.combining(c) or normalize(c) != c] == [" "]


def own_vocabulary(**options):
    written = io.BytesIO()
    options = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"} | options
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES), model_writer=written, vocab_size=450, minloglevel=2, **options
    )
    return written.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        None,
        {"model_type": "unigram", "hard_vocab_limit": False},
        {"split_by_whitespace": False},
        {"add_dummy_prefix": False},
        {"treat_whitespace_as_suffix": True},
        {"normalization_rule_name": "nmt_nfkc"},
    ],
)
def test_a_column_is_encoded_as_its_sentences_are(options):
    ours = train_vocabulary(SENTENCES, 300, PrepareConfig(("en", "de"), 600))[0]
    tokenizer = Tokenizer(own_vocabulary(**options) if options else ours)
    texts = [*SENTENCES, *map(normalize, odd_texts(2000)), "<s> </s>  ↩"]
    assert encodes_word_by_word(tokenizer) == (options is None)
    column = pa.chunked_array([texts[:5], pa.array(texts).slice(5)])
    assert encode(column, tokenizer).to_pylist() == tokenizer.encode_normalized(texts)


def chunked(corpus, folder):
    """The corpus's chunks, and their rows."""
    work = WorkFolder(Folder.at(folder / "work"))
    schedule = TaskScheduler(work, TaskRunner(map_in_process), lambda *_: None, resumed=False)
    found = intake.Intake(Inputs(PrepareConfig(("en", "de")), Fetcher({}), [corpus]), schedule).read_corpora()
    return found, [Row(**row) for chunk in found for row in chunk.read(work).to_pylist()]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(survey, "BLOCK_BYTES", 16)
    monkeypatch.setattr(survey, "READ_BYTES", 32)
    monkeypatch.setattr(survey, "SPAN_BYTES", 256)
    monkeypatch.setattr(line_batches, "BATCH_BYTES", 40)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 7)
    monkeypatch.setattr(chunks, "CHUNK_CHARACTERS", 200)


def sides(folder, source, target):
    (folder / "c.en").write_bytes(source)
    (folder / "c.de").write_bytes(target)
    return Corpus("c", source=str(folder / "c.en"), target=str(folder / "c.de"))


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_chunks_hold_the_readers_rows(tmp_path, monkeypatch, small_blocks, seed, in_place):
    monkeypatch.setattr(intake, "SMALL_BYTES", 0 if in_place else 2**20)
    rng = random.Random(seed)
    words = [b"", b"dog", "Bär 你好".encode() * 9, b"a\rb", b"\r", "\ufeffü".encode(), b"\xff"]

    def side():
        lines = [
            "Über".encode(),
            *(b"".join(rng.choices(words, [4, 9, 2, 1, 2, 1, 1], k=2)) for _ in range(40)),
            b"end",
        ]
        return rng.choice([b"", "\ufeff".encode()]) + b"\n".join(lines) + rng.choice([b"", b"\n", b"\r\n"])

    corpus = sides(tmp_path, side(), side() + (b"\n\n \n" if seed % 2 else b""))
    found, rows = chunked(corpus, tmp_path)
    assert rows == list(read_rows(corpus, ("en", "de"), Fetcher({})))
    assert len(found) > 5 and {isinstance(chunk, LineRange) for chunk in found} == {in_place}


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("separator", ["\t", " ||| "])
@pytest.mark.parametrize("start", ["", "\ufeffMy corpus\n\nid\tde\ten\n"])
def test_chunks_of_a_tsv_hold_the_readers_rows(tmp_path, monkeypatch, small_blocks, start, separator, split):
    monkeypatch.setattr(intake, "SMALL_BYTES", 0 if split else 2**20)
    odd = [
        "",
        " \t\u3000\t",
        "id\tde\ten",
        "1\tzu kurz",
        "1\ta\tb\t",
        "1\ta\tb\tc",
        "\t…\t!",
        "1\t\udcff\tx",
        "2\t\tb\r",
    ]
    lines = [f"{number}\tEin Bär sitzt.\tA bear sits." for number in range(60)]
    lines[20::2] = random.Random(0).sample([*odd, *odd, *odd], 20)
    text = (start + "\n".join(lines)).replace("\t", separator)
    (tmp_path / "c.tsv").write_bytes(text.encode(errors="surrogateescape"))
    corpus = Corpus("c", path=str(tmp_path / "c.tsv"), columns=None if start else (3, 2))
    found, rows = chunked(corpus, tmp_path)
    assert rows == list(read_rows(corpus, ("en", "de"), Fetcher({}))) and len(rows) > 45
    assert (len({chunk.name.split("-")[0] for chunk in found}) > 5) == split


@pytest.mark.parametrize("split", [False, True])
def test_chunks_are_rid_of_a_spreadsheets_quotes(tmp_path, monkeypatch, split):
    monkeypatch.setattr(intake, "SMALL_BYTES", 0 if split else 2**20)
    column = sides(tmp_path, b'"Yes, ""Tom""."\n"No, no."\nSo.\n', b'Ja, "Tom".\n"Nein."\nSo.\n')
    pairs = [('Yes, "Tom".', 'Ja, "Tom".'), ("No, no.", '"Nein."'), ("So.", "So.")]
    assert [row[:2] for row in chunked(column, tmp_path)[1]] == pairs
    assert chunked(replace(column, accept=("quotes",)), tmp_path)[1][1].source == '"No, no."'
    (tmp_path / "c.tsv").write_text("It\tEs\n" * 300 + '"a ""b"""\tA\n')
    assert chunked(Corpus("c", path=str(tmp_path / "c.tsv")), tmp_path)[1][-1].source == 'a "b"'


def test_a_tar_of_many_files_is_one_task(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "TASK_FILES", 10)
    (tmp_path / "a.tgz").write_bytes(pack("gz", {f"{n:03d}.tsv": b"en\tde\ndog %d\tHund\n" % n for n in range(120)}))
    found, rows = chunked(Corpus("c", path=str(tmp_path / "a.tgz")), tmp_path)
    assert len(found) == 1 and [row.source for row in rows] == [f"dog {n}" for n in range(120)]


def test_a_line_past_the_limit_keeps_its_place_in_a_byte_range(tmp_path):
    corpus = sides(tmp_path, b"one\n" + b"x" * 40_000_000 + b"\nthree\n", b"eins\nzwei\ndrei\n")
    found, rows = chunked(corpus, tmp_path)
    assert isinstance(found[0], LineRange)
    assert [(row.target, row.problem) for row in rows] == [("eins", None), ("zwei", "too_long"), ("drei", None)]


def test_unequal_files_are_refused_before_any_range_is_read(tmp_path, monkeypatch, small_blocks):
    monkeypatch.setattr(intake, "SMALL_BYTES", 0)
    with pytest.raises(UserError, match=r"c\.en has 30 lines but .*c\.de has 32"):
        chunked(sides(tmp_path, b"a dog\n" * 30, b"ein Hund\n" * 32), tmp_path)


@pytest.mark.parametrize(("encoding", "ascii_lines"), [("utf-16", 0), ("cp1252", 0), ("cp1252", 300_000)])
def test_a_large_file_in_another_encoding_is_not_split(tmp_path, encoding, ascii_lines):
    target = "Ein Hund sitzt.\n" * ascii_lines + "Schöne Grüße für Sie.\n" * (310_000 - ascii_lines)
    found, rows = chunked(sides(tmp_path, b"A dog sits.\n" * 310_000, target.encode(encoding)), tmp_path)
    assert rows[-1][:2] == ("A dog sits.", "Schöne Grüße für Sie.") and not isinstance(found[0], LineRange)
