import numpy as np
import pytest
from scipy.sparse import csr_array
from small_corpora import grammar_pairs, prepared

from model.training.ragged import RaggedPairs
from pipeline.loader import piece_features as features_module
from pipeline.loader.piece_features import piece_features, spelling_features
from pipeline.loader.piece_links import expected_links


def test_pieces_share_their_letters_in_any_case_but_bytes_and_tags_have_none():
    pieces = ["▁Haus", "▁haus", "häuser", "▁Baum", "x", "<0x41>", "<0x42>", ">>de<<", ">>da<<"]
    features = spelling_features(pieces).toarray()
    assert (features[0] == features[1]).all()
    assert (features @ features[0]).tolist() == [9, 9, 1, 1, 0, 0, 0, 0, 0]
    assert not features[4:].any()


@pytest.mark.parametrize(("longest", "order"), [(60, "the same"), (8, "reversed")])
def test_a_words_translation_is_its_strongest_link(longest, order):
    random, words = np.random.default_rng(0), 100
    translation = words + random.permutation(words)
    sources = [random.integers(words, size=random.integers(1, longest)) for _ in range(1500)]
    pairs = [(source, translation[source if order == "the same" else source[::-1]]) for source in sources]
    links = expected_links(RaggedPairs.of(pairs), 2 * words).toarray()
    assert links[:words].argmax(axis=1).tolist() == translation.tolist()
    assert not links[words:].any()


def test_one_pair_of_one_token_is_one_link():
    assert expected_links(RaggedPairs.of([([3], [1])]), 4).toarray()[3].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("sampled_tokens", [4000, 10**6])
def test_a_piece_is_most_like_its_translation(tmp_path, monkeypatch, sampled_tokens):
    monkeypatch.setattr(features_module, "SAMPLED_TOKENS", sampled_tokens)
    data = prepared(tmp_path, grammar_pairs(1000), vocab_size=900)
    pieces = data.tokenizer().vocabulary()
    found = piece_features(data, len(pieces))
    matrix = csr_array((found.weights, (found.pieces, found.features)), found.shape).toarray()
    assert set(np.square(matrix).sum(axis=1).round(3).tolist()) == {0, 1, 2}
    translations = matrix[:, -len(pieces) :]
    for english, german in (("▁dog", "▁Hund"), ("▁cat", "▁Kat")):
        assert pieces[translations[pieces.index(english)].argmax()] == german
