from collections import Counter

import pyarrow as pa
import pytest
from three_languages import DIRECTIONS, triples, write_tmx, write_tsv

from model.errors import UserError
from model.text.directions import tag_of
from pipeline.corpus import Corpus
from pipeline.loader.direction_sampling import uses_of
from pipeline.loader.lanes import Cursor, Lane, LaneConfig
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.language_pairs import by_language_pair
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.vocabulary_sample import balanced_sample
from pipeline.shards import Texts
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import Folder

ROWS = triples(440)
CONFIG = {"vocab_size": 700, "directions": DIRECTIONS, "max_ratio": 9}


def corpus(folder, name, rows, *languages):
    return Corpus(name, str(write_tsv(folder / f"{name}.tsv", rows, *languages)), header=False, languages=languages)


def prepared(folder, train, valid=None, tests=None, **config):
    inputs = Inputs(PrepareConfig(DIRECTIONS[0], **CONFIG | config), Fetcher({}), train, valid, tests or {})
    return prepare(inputs, Folder.at(folder / "data"), map_in_process)


def epoch(data, temperature=1, weights=None):
    """Its examples, as the tag, the source and the target."""
    tokenizer = data.tokenizer()
    tags = [tokenizer.tag_ids(tag_of(target)) for _, target in DIRECTIONS]
    config = LaneConfig(1, 500, 1, uses=uses_of(data.manifest, weights or {}, temperature, tags))
    lane, seen = Lane(data, config, 0, Cursor()), []
    while (batch := lane.next_pairs()) and lane.cursor.epoch == 0:
        seen += [(*tokenizer.pieces(a[:1]), *tokenizer.decode_many([a[1:].tolist(), b.tolist()])) for a, b in batch]
    return seen


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """400 German pairs, of which 100 are given again the other way round, and 25 French ones."""
    folder = tmp_path_factory.mktemp("directions")
    train = [
        corpus(folder, "german", ROWS[:410], "en", "de"),
        corpus(folder, "again", ROWS[:100], "de", "en"),
        corpus(folder, "french", ROWS[:25] + ROWS[400:410], "fr", "en"),
    ]
    valid = [corpus(folder, "dev-de", ROWS[400:405], "de", "en"), corpus(folder, "dev-fr", ROWS[420:], "en", "fr")]
    return prepared(folder, train, valid, {"news": corpus(folder, "news", ROWS[405:410], "en", "fr")})


def test_a_pair_is_stored_once_and_an_epoch_shows_it_both_ways_behind_the_targets_tag(data):
    assert data.manifest.kept == 425 and data.manifest.dropped == {"duplicate": 100, "leak": 20}
    expected = [
        (tag_of(target), row[source], row[target])
        for source, target in DIRECTIONS
        for row in ROWS[: 25 if "fr" in (source, target) else 400]
    ]
    assert sorted(epoch(data)) == sorted(expected)


def test_each_direction_has_its_held_out_sets(data):
    assert list(data.valid_sets()) == list(DIRECTIONS) and data.damage() is None
    assert data.valid_sets()["en", "de"] == Texts(*([row[each] for row in ROWS[400:405]] for each in ("en", "de")))
    assert list(data.test_sets("news")) == [("en", "fr"), ("fr", "en")]
    assert data.test_sets("news")["fr", "en"].sources == [row["fr"] for row in ROWS[405:410]]


@pytest.mark.parametrize(("temperature", "weights", "ratio"), [(2, {}, 4), (100, {}, 1.03), (1, {"french": 4}, 4)])
def test_directions_are_drawn_by_size_to_the_power_of_one_over_the_temperature(data, temperature, weights, ratio):
    tags = Counter(tag for tag, *_ in epoch(data, temperature, weights))
    assert tags[">>de<<"] / tags[">>fr<<"] == pytest.approx(ratio, rel=0.1)
    assert tags.total() == pytest.approx(2 * (400 + 25 * weights.get("french", 1)), rel=0.05)


def test_no_text_encodes_as_a_tag_and_the_model_never_writes_one(data):
    tokenizer = data.tokenizer()
    [tag] = tokenizer.tag_ids(">>fr<<")
    assert tag not in tokenizer.encode([">>fr<< A dog."])[0] and tag in tokenizer.never_written


def test_what_is_split_off_in_one_direction_is_trained_on_in_none(tmp_path):
    train = [corpus(tmp_path, "german", ROWS, "de", "en"), corpus(tmp_path, "french", ROWS[:300], "en", "fr")]
    data = prepared(tmp_path, train, valid_pairs=15, test_pairs=10)
    sets = [*data.valid_sets().items(), *data.test_sets("held-out").items()]
    assert [direction for direction, _ in sets] == [*DIRECTIONS, *DIRECTIONS]
    for (source, target), texts in sets:
        assert texts.sources
        assert set(zip(texts.sources, texts.references, strict=True)) <= {(row[source], row[target]) for row in ROWS}
    held_out = {text for _, texts in sets for text in texts.sources + texts.references}
    assert not held_out & {text for _, *sides in epoch(data) for text in sides}


def test_the_same_text_in_other_languages_is_no_duplicate(tmp_path):
    same = [row | {"fr": row["de"]} for row in ROWS[:50]]
    train = [corpus(tmp_path, "german", same, "en", "de"), corpus(tmp_path, "french", same, "en", "fr")]
    valid = [corpus(tmp_path, f"dev-{each}", ROWS[-3:], "en", each) for each in ("de", "fr")]
    assert prepared(tmp_path, train, valid).manifest.kept == 100


def test_a_direction_without_pairs_is_refused(tmp_path):
    valid = [corpus(tmp_path, f"dev-{each}", ROWS[-3:], "en", each) for each in ("de", "fr")]
    with pytest.raises(UserError, match="No training pair is left from en to fr"):
        prepared(tmp_path, [corpus(tmp_path, "german", ROWS[:50], "en", "de")], valid)


def test_the_vocabularys_sample_counts_english_once_and_lifts_a_small_language():
    rows = [(row["en"], row["de"], 0) for row in ROWS[:400]] + [(row["fr"], row["en"], 1) for row in ROWS[:25]]
    table = pa.table(list(zip(*rows, strict=True)), names=["source", "target", "corpus"])
    sample = Counter(balanced_sample([table], [("en", "de"), ("fr", "en")], PrepareConfig(DIRECTIONS[0], **CONFIG)))
    assert {sample[row["en"]] for row in ROWS[:400]} == {1} and {sample[row["fr"]] for row in ROWS[:25]} == {4}


def test_a_memory_gives_the_pairs_of_languages_that_it_holds(tmp_path):
    def held(*languages):
        memory = Corpus("memory", str(write_tmx(tmp_path / "memory.tmx", ROWS[:5], *languages)))
        return {each.name: each.languages for each in by_language_pair(memory, DIRECTIONS, Fetcher({}))}

    assert held("de", "fr", "en") == {"memory (en-de)": ("en", "de"), "memory (en-fr)": ("en", "fr")}
    assert held("fr", "en") == {"memory": ("en", "fr")}
    with pytest.raises(UserError, match="has no en text, only de, fr"):
        held("de", "fr")


def test_a_corpus_must_say_its_languages_where_there_is_a_choice(tmp_path):
    bare = Corpus("bare", str(write_tsv(tmp_path / "bare.tsv", ROWS[:5], "en", "de")))
    with pytest.raises(UserError, match="bare does not say which languages it is in"):
        by_language_pair(bare, DIRECTIONS, Fetcher({}))
    assert by_language_pair(bare, DIRECTIONS[:2], Fetcher({}))[0].languages == ("en", "de")
    spelled = Corpus("spelled", bare.path, languages=("French", "eng"))
    assert by_language_pair(spelled, DIRECTIONS, Fetcher({}))[0].languages == ("fr", "en")
    with pytest.raises(UserError, match="is in de and fr, and the recipe translates only from en to de, de to en"):
        by_language_pair(Corpus("other", bare.path, languages=("de", "fr")), DIRECTIONS, Fetcher({}))
