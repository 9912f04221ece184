import errno
import io
import os
import random
import unicodedata
from itertools import pairwise

import pyarrow.parquet as pq
import pytest
import sentencepiece
from small_corpora import grammar_pairs, inputs_for, prepared

from model.errors import UserError
from pipeline.prepare import chunks
from pipeline.prepare import passes as preparation
from pipeline.prepare.passes import prepare
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder

PAIRS = grammar_pairs(1000)


def stored_pairs(data):
    rows, decode = pq.read_table(f"{data.folder}/train").to_pylist(), data.tokenizer().decode
    return [(decode(row["source_ids"]), decode(row["target_ids"])) for row in rows]


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 100)
    monkeypatch.setattr(preparation, "SHARD_ROWS", 250)


def test_each_pair_is_stored_once_in_a_seeded_order(tmp_path, small_pieces):
    data = prepared(tmp_path / "a", PAIRS)
    assert len(data.manifest.shard_rows) == 4
    assert sorted(stored_pairs(data)) == sorted(PAIRS) and stored_pairs(data) != PAIRS
    assert stored_pairs(prepared(tmp_path / "b", PAIRS[::-1])) == stored_pairs(data)
    assert stored_pairs(prepared(tmp_path / "c", PAIRS, seed=2)) != stored_pairs(data)
    assert data.folder.names() == ["manifest.json", "tokenizer.model", "train", "valid"]


def test_every_drop_is_counted_with_an_example(tmp_path, small_pieces):
    valid, test = [("Nobody is home.", "Niemand ist daheim.")], [("It rains.", "Es regnet.")]
    dirty = [
        ("  ", "Leer."),
        ("word " * 5000, "Wort " * 5000),
        ("the dog " * 200, "der Hund " * 200),
        ("Yes.", "der Hund sieht die Katze " * 8),
        ("Berlin Hauptbahnhof", "berlin hauptbahnhof"),
        ("A broken \udcff\udcfe line.", "Eine Zeile mit Müll."),
        ("Nobody  is home.", "Keiner ist da."),
        ("It is raining.", "Es regnet."),
        PAIRS[3],
    ]
    manifest = prepared(tmp_path, {"a": PAIRS, "b": dirty}, valid=valid, test=test).manifest
    expected = {"empty": 1, "too_long": 2, "length_ratio": 1, "copy": 1, "undecodable": 1, "leak": 2, "duplicate": 1}
    assert manifest.dropped == expected
    assert (manifest.read, manifest.kept) == (1009, 1000)
    assert manifest.corpora == {"a": {"read": 1000, "kept": 1000}, "b": {"read": 9, "kept": 0}}
    assert {reason: len(examples) for reason, examples in manifest.dropped_examples.items()} == expected
    [duplicate] = manifest.dropped_examples["duplicate"]
    assert (duplicate["file"], duplicate["line"]) == (str(tmp_path / "b.en"), 9)


def test_a_held_out_sentence_with_other_case_punctuation_or_digits_is_not_trained_on(tmp_path):
    valid, test = [("Take 2 tablets.", "Nehmen Sie 2 Tabletten."), ("3.5", "3,5")], [("Keep dry.", "Trocken lagern.")]
    near = [("TAKE 10 TABLETS", "Zehn Tabletten nehmen."), ("Store in a dry place.", "- trocken lagern!")]
    other = [("Take 2 capsules.", "Nehmen Sie 2 Kapseln."), ("1.5", "1,5")]
    train = [*PAIRS[:50], *near, *other]
    data = prepared(tmp_path / "given", train, valid=valid, test=test, drop_near_leaks=True)
    assert sorted(stored_pairs(data)) == sorted([*PAIRS[:50], *other]) and data.manifest.dropped == {"leak": 2}
    words = sum(len(source.split()) for source, _ in stored_pairs(data))
    assert data.manifest.tokens_per_word["source"] == round((data.manifest.source_tokens - 52) / words, 3)
    assert prepared(tmp_path / "as before", train, valid=valid, test=test).manifest.dropped == {}

    twice = [(f"{number}. {source}", target + "!" * number) for source, target in PAIRS[:200] for number in (1, 2)]
    split = prepared(tmp_path / "split", twice, valid=None, drop_near_leaks=True)
    held_out = {source[3:] for source in split.valid().sources}
    assert held_out and not held_out & {source[3:] for source, _ in stored_pairs(split)}


def test_the_wrong_language_is_dropped_on_request(tmp_path):
    french = ("The weather is very nice in the mountains today.", "Il fait très beau dans les montagnes aujourd'hui.")
    assert prepared(tmp_path / "a", [*PAIRS[:50], french]).manifest.dropped == {}
    assert french not in stored_pairs(checked := prepared(tmp_path / "b", [*PAIRS[:50], french], check_language=True))
    assert checked.manifest.dropped == {"wrong_language": 1}


def test_blank_lines_and_line_separators_shift_nothing(tmp_path):
    pairs = [
        ("one\rdog", "ein Hund"),
        ("", "zwei"),
        ("three\u2028cats\x00here", "drei\u0085Katzen\x0chier"),
        ("four", ""),
        ("five\tcows", "fünf\rKühe\u2029"),
    ]
    data = prepared(tmp_path, pairs)
    assert sorted(stored_pairs(data)) == [
        ("five cows", "fünf Kühe"),
        ("one dog", "ein Hund"),
        ("three cats here", "drei Katzen hier"),
    ]
    assert data.manifest.dropped == {"empty": 2}


def test_crlf_and_decomposed_accents_give_the_same_shards(tmp_path):
    variant = [(f"{source}\r", unicodedata.normalize("NFD", target) + "\r") for source, target in PAIRS]
    first, second = prepared(tmp_path / "a", PAIRS), prepared(tmp_path / "b", variant)
    assert first.folder.read("train/00000.parquet") == second.folder.read("train/00000.parquet")


def test_held_out_sets_are_never_filtered_or_normalized(tmp_path):
    odd = [("Same", "Same"), ("", "leer"), ("a  b", "u\u0308  „x“"), ("long " * 400, "kurz"), ("Same", "Same")]
    data = prepared(tmp_path, PAIRS, valid=odd, test=odd)
    assert data.valid() == data.test_sets("news")["en", "de"]
    assert list(zip(data.valid().sources, data.valid().references, strict=True)) == odd


def test_a_split_off_validation_set_survives_the_corpus_growing(tmp_path, small_pieces):
    small = prepared(tmp_path / "a", PAIRS[:500], valid=None, valid_pairs=20)
    large = prepared(tmp_path / "b", PAIRS, valid=None, valid_pairs=20)
    trained_before = {source for source, _ in stored_pairs(small)}
    assert 8 < len(large.valid().sources) < 40
    assert not trained_before & set(large.valid().sources)
    assert set(small.valid().sources) & set(large.valid().sources)
    assert large.manifest.dropped == {"validation": len(large.valid().sources)}


def test_two_pairs_are_enough_and_one_is_not(tmp_path):
    assert prepared(tmp_path / "a", PAIRS[:2], valid=None).manifest.kept == 1
    with pytest.raises(UserError, match="Add other pairs"):
        prepared(tmp_path / "b", PAIRS[:1], valid=None)
    with pytest.raises(UserError, match=r"No training pair is left of the 2 .*2 copy"):
        prepared(tmp_path / "c", [("a", "a"), ("b", "b")])


def test_preparing_again_replaces_everything(tmp_path, small_pieces):
    assert len(stored_pairs(prepared(tmp_path, PAIRS))) == 1000
    assert len(stored_pairs(prepared(tmp_path, PAIRS[:600]))) == 600


@pytest.mark.parametrize("writes", range(0, 9))
def test_a_full_disk_leaves_nothing_that_passes_for_data(tmp_path, monkeypatch, writes):
    left = iter(range(writes))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(UserError, match="No space left on device"):
        prepared(tmp_path, {"a": PAIRS[:20], "b": PAIRS[20:40]}, test=PAIRS[50:52])
    assert PreparedData.open(Folder.at(tmp_path / "data")) is None
    assert not (tmp_path / "data").exists()


def test_the_fingerprint_follows_content_and_settings_but_not_place(tmp_path):
    original = inputs_for(tmp_path / "a", PAIRS).fingerprint
    assert inputs_for(tmp_path / "b", PAIRS).fingerprint == original
    assert inputs_for(tmp_path / "c", PAIRS[1:]).fingerprint != original
    assert inputs_for(tmp_path / "d", PAIRS, max_length=99).fingerprint != original


def test_a_newer_format_is_refused_by_name(tmp_path):
    folder = prepared(tmp_path, PAIRS[:20]).folder
    folder.write_json("manifest.json", folder.read_json("manifest.json") | {"format_version": 9})
    with pytest.raises(UserError, match=r"manifest\.json has format_version 9"):
        PreparedData.open(folder)


@pytest.mark.parametrize(
    ("pairs", "warning"),
    [
        (PAIRS, None),
        (PAIRS[:500] + [(a[0], b[1]) for a, b in pairwise(PAIRS[500:])], "train.en line 501"),
        ([(source.replace(".", " ."), target.replace(".", " .")) for source, target in PAIRS], "already tokenized"),
        ([(target, source) for source, target in PAIRS], "sides swapped"),
    ],
)
def test_suspicious_corpora_get_a_warning(tmp_path, pairs, warning):
    warnings = prepared(tmp_path, pairs).manifest.warnings
    assert [warning in text for text in warnings] == ([True] if warning else [])


@pytest.mark.parametrize("vocab_type", ["bpe", "unigram"])
def test_all_text_survives_the_tokenizer(tmp_path, vocab_type):
    tokenizer = prepared(tmp_path, [*PAIRS, ("a café", "ein Café")], vocab_type=vocab_type).tokenizer()
    for text in ("50 m² ½ ²", "你好，世界……。", "café 🦊 \u00a0!", "<s> </s> <unk> <0x0A>", "ﬁ ①"):
        [ids] = tokenizer.encode([text])
        assert tokenizer.decode(ids) == text
        assert not set(ids) & {*tokenizer.never_written, tokenizer.end_id}


@pytest.mark.parametrize("vocab_type", ["bpe", "unigram"])
def test_a_vocabulary_too_large_shrinks(tmp_path, vocab_type):
    data = prepared(tmp_path, PAIRS[:50], vocab_size=32_000, vocab_type=vocab_type)
    assert data.manifest.vocab_size == data.tokenizer().vocab_size < 5000
    assert "cannot fill data.vocab_size=32000" in data.manifest.warnings[0]


@pytest.mark.parametrize("vocab_type", ["bpe", "unigram"])
def test_a_vocabulary_too_small_leaves_rare_characters_to_bytes(tmp_path, vocab_type):
    rng = random.Random(0)
    pairs = [(source, "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(8))) for source, _ in PAIRS[:300]]
    data = prepared(tmp_path, pairs, vocab_size=400, vocab_type=vocab_type, max_ratio=99)
    assert data.manifest.vocab_size <= 400
    assert any("spelled in bytes" in warning for warning in data.manifest.warnings)
    assert sorted(stored_pairs(data)) == sorted(pairs)


def test_a_users_own_sentencepiece_model_is_kept(tmp_path):
    written = io.BytesIO()
    sentences = iter([side for pair in PAIRS for side in pair])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sentences, model_writer=written, vocab_size=200, bos_id=-1, eos_id=0, unk_id=1, minloglevel=2
    )
    data = prepared(tmp_path, PAIRS, vocabulary=written.getvalue())
    assert data.folder.read("tokenizer.model") == written.getvalue()
    assert (data.tokenizer().start_id, data.tokenizer().end_id, data.tokenizer().never_written) == (0, 0, [1])


def test_files_of_unequal_length_fail_before_any_task(tmp_path):
    inputs = inputs_for(tmp_path, PAIRS[:30])
    with (tmp_path / "train.de").open("a") as file:
        file.write("Noch eine Zeile.\n")

    def no_tasks(function, items):
        pytest.fail("a task was started")

    with pytest.raises(UserError, match=r"train\.en.*30.*train\.de.*31"):
        prepare(inputs, Folder.at(tmp_path / "data"), no_tasks)
