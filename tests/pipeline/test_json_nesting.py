"""JSON whose records are grouped or nested is read whole."""

import json
import tracemalloc

import pytest

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats import json_stream
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

PAIRS = [(f"Gate {number} is open.", f"Tor {number} ist offen.") for number in range(150)]
NAMED = [{"en": source, "de": target} for source, target in PAIRS]
ROLES = [{"source": source, "target": target} for source, target in PAIRS]


def groups(items):
    """Of one item, of two, and of more than the sample that picks the fields."""
    return [items[:1], items[1:3], items[3:]]


def keyed(items):
    return {f"talk.{number}": group for number, group in enumerate(groups(items))}


def lists(pairs):
    return {"en": [source for source, _ in pairs], "de": [target for _, target in pairs]}


DOCUMENTS = {
    "sentences": [{"id": "a", "sentences": group} for group in groups(NAMED)],
    "paragraphs": [{"body": {"parts": [{"lines": part} for part in groups(group)]}} for group in groups(ROLES)],
    "title": [{"title": NAMED[0], "tags": ["x"], "sentences": NAMED[1:]}],
    "language tags": [{"source": "en", "target": "de", "segments": group} for group in groups(ROLES)],
    "lists of records": groups(NAMED),
    "lists of arrays": groups(PAIRS),
    "parallel lists": [lists(PAIRS[start : start + 10]) for start in range(0, 150, 10)],
    "annotated pairs": [{"alignment": [{"source": 0, "target": 1}], **record} for record in NAMED],
}
OBJECTS = {
    "groups": {"version": 2, **keyed(ROLES)},
    "groups of arrays": keyed(PAIRS),
    "groups in groups": {"a": {"b": NAMED[:5], "c": {"d": NAMED[5:9]}}, "e": NAMED[9:]},
    "records by id": {f"id{number}": record for number, record in enumerate(NAMED)},
    "documents under a key": {"documents": DOCUMENTS["sentences"]},
    "pandas split": {"columns": ["de", "en"], "index": [0, 1], "data": [pair[::-1] for pair in PAIRS]},
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.json", **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        rows = read_rows(Corpus("a", path=str(tmp_path / name), **options), ("en", "de"), Fetcher({}))
        return [row.problem or row[:2] for row in rows]

    return read


@pytest.mark.parametrize("limit", [1 << 20, 1000], ids=["held", "streamed"])
@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("shape", [*DOCUMENTS, *OBJECTS])
def test_every_shape_gives_all_its_pairs(read, monkeypatch, shape, indent, limit):
    monkeypatch.setattr(json_stream, "MAX_RECORD_CHARACTERS", limit)
    assert read(json.dumps((DOCUMENTS | OBJECTS)[shape], indent=indent)) == PAIRS


@pytest.mark.parametrize("shape", DOCUMENTS)
def test_each_line_may_be_a_document(read, shape):
    assert read("".join(json.dumps(document) + "\n" for document in DOCUMENTS[shape]), "a.jsonl") == PAIRS


def test_columns_name_the_fields_of_nested_sentences_or_one_item(read):
    documents = [{"lines": [{"left": a, "right": b} for a, b in group]} for group in groups(PAIRS)]
    assert read(documents, columns=("left", "right")) == PAIRS
    turns = [{"turns": [{"text": source}, {"text": target}]} for source, target in PAIRS]
    assert read(turns, columns=("turns.1.text", "turns.2.text")) == PAIRS


def test_what_cannot_be_paired_is_counted(read):
    assert read([{"sentences": [{"en": "Alone."}, NAMED[0]]}]) == ["untranslated", PAIRS[0]]
    uneven = {"en": ["It rains.", "It pours."], "de": ["Es schüttet."]}
    assert read([uneven, lists(PAIRS[:1])]) == ["untranslated", "untranslated", PAIRS[0]]


def test_lists_of_tokens_are_not_paired_word_by_word(read):
    with pytest.raises(UserError, match="unclear"):
        read([{"en": ["I", "know"], "de": ["Weiß", "ich"]}])


def test_records_inherit_the_direction_around_them(read):
    backwards = [{"source": target, "target": source} for source, target in PAIRS]
    assert read({"source_lang": "de", "target_lang": "en", "data": backwards}) == PAIRS
    assert read({"en-de": ROLES, "de-en": backwards, "en-fr": ROLES[:1]}) == [*PAIRS, *PAIRS, "untranslated"]
    own = [{**ROLES[0], "src_lang": "en", "tgt_lang": "de"}, {**backwards[1], "src_lang": "de", "tgt_lang": "en"}]
    assert read(own) == PAIRS[:2]


def test_a_held_out_group_is_never_read_beside_the_training_group(read, caplog):
    assert read({"train": NAMED[:9], "test": NAMED[9:]}) == PAIRS[:9]
    assert caplog.text.count("and not test") == 1
    assert read({"test": NAMED}) == PAIRS
    with pytest.raises(UserError, match="both training and held-out"):
        read({"dev": NAMED[:9], "train": NAMED[9:]})


def test_a_cut_inside_a_group_is_placed_by_its_record(read):
    with pytest.raises(UserError, match="record 150: not valid JSON"):
        read(json.dumps(keyed(NAMED))[:-9])


def test_deep_nesting_and_a_giant_record_are_refused(read):
    with pytest.raises(UserError, match="nested more than 100 deep"):
        read("[" * 5000 + "]" * 5000)
    with pytest.raises(UserError, match="record 2: longer than"):
        read([NAMED[0], {**NAMED[1], "tokens": ["x" * 1000] * 1100}])


def test_one_large_group_is_streamed(tmp_path):
    record = {"en": "word " * 400, "de": "Wort " * 400}
    (tmp_path / "a.json").write_text(json.dumps({"books": [{"sentences": [record] * 6000}]}))
    rows = read_rows(Corpus("a", path=str(tmp_path / "a.json")), ("en", "de"), Fetcher({}))
    next(rows)
    tracemalloc.start()
    count = 1 + sum(row.problem is None for row in rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 6000 and peak < (tmp_path / "a.json").stat().st_size / 5
