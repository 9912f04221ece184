"""Shards, batches, losses and translations are those of 29f3362, which digests.json records.

The tests hold integers and texts exactly, and floats as closely as another processor allows. To show that a change
leaves every bit as it was, compare what this prints before and after it, on one machine:

    PYTHONPATH=. python tests/test_digests.py

Where a change is meant to alter results, `--record` writes digests.json anew.
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch
from small_corpora import digest, grammar_pairs, inputs_for
from stored.releases import SECOND, unpack
from three_languages import DIRECTIONS, triples, write_tsv

sys.path.append(str(Path(__file__).parent / "jobs"))

from toy_training import toy_train_config, train_alone

from model import Translator
from model.search.engine import Sampling, SearchConfig
from model.text.directions import tag_of
from model.text.glossary import Glossary, Term
from model.translate.requests import Request
from pipeline.corpus import Corpus
from pipeline.loader.augmentation import Augmentation
from pipeline.loader.direction_sampling import uses_of
from pipeline.loader.lanes import LaneConfig, LaneReader
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.prepare.settings import PrepareConfig
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import Folder

DIGESTS = Path(__file__).with_name("digests.json")
TOLERANCE = 1e-4

PAIRS = grammar_pairs(320)
UNCLEAN = [*PAIRS[:30], ("", "Leer."), ("Same.", "same."), ("Yes.", "ja " * 40), ("A  ﬁne day.", "Ein schöner Tag.")]
CORPORA = {"large": PAIRS[:200], "small": PAIRS[200:310] + UNCLEAN}
PREPARATIONS = {
    "bpe": {"valid": PAIRS[305:308], "test": PAIRS[308:]},
    "unigram": {"vocab_type": "unigram", "vocab_size": 450},
    "two vocabularies": {"shared_vocab": False, "vocab_size": 400, "max_length": 40, "drop_copies": False},
    "split off": {"valid": None, "valid_pairs": 10, "test_pairs": 5, "vocab_sample": 150, "seed": 7},
}
EVERY_AUGMENTATION = Augmentation(
    capitals=0.1, title_case=0.1, typos=0.5, no_final_punctuation=0.2, rare_strings=0.2, subword_dropout=0.1
)
LINES = [
    "The dog sees a cat.",
    "",
    "  The king finds a bird.   A fox hears the old man!",
    "THE DOG SEES A CAT.",
    "The dog sees {name} and %s.",
    "A <b>dog</b> sees <a href='x'>the small cat</a>.",
    "The man finds 1,250 birds at https://example.com/shop.",
    "A bird loves the small king.",
    "Words that it never met.",
]
SEARCHES = {
    "greedy": (SearchConfig(beam=1), {}),
    "beam": (SearchConfig(beam=4), {"links": True}),
    "n best": (SearchConfig(beam=5, length_penalty=1.0, n_best=3, no_repeat_ngram=3), {}),
    "sampling": (SearchConfig(n_best=2, sampling=Sampling(seed=3, temperature=0.8, top_k=10)), {}),
    "glossary": (SearchConfig(), {"glossary": Glossary([Term("cat", "Mieze"), Term("king", None)])}),
    "bare": (SearchConfig(), {"protect": False, "split": False}),
    "into French": (SearchConfig(), {"to": "fr"}),
}


def prepare_all(folder):
    inputs = {name: inputs_for(folder / name, CORPORA, **options) for name, options in PREPARATIONS.items()}
    rows = triples(200)
    corpora = [
        Corpus(name, str(write_tsv(folder / f"{name}.tsv", part, *languages)), header=False, languages=languages)
        for name, part, languages in (("german", rows, ("en", "de")), ("french", rows[:60], ("fr", "en")))
    ]
    config = PrepareConfig(DIRECTIONS[0], vocab_size=600, directions=DIRECTIONS, max_ratio=9, valid_pairs=3)
    inputs["directions"] = Inputs(config, Fetcher({}), corpora, None, {})
    return {name: prepare(each, Folder.at(folder / name / "data"), map_in_process) for name, each in inputs.items()}


def shards(prepared, folder):
    found = {}
    for name, data in prepared.items():
        root, tokenizer = folder / name / "data", data.tokenizer()
        for path in sorted(root.rglob("*.parquet")):
            found[f"{name}: {path.relative_to(root)}"] = digest(pq.read_table(path).to_pydict())
        found[f"{name}: pieces"] = digest([tokenizer.source.vocabulary(), tokenizer.vocabulary()])
        found[f"{name}: fingerprint"] = data.manifest.fingerprint
        found[f"{name}: counts"] = {"kept": data.manifest.kept, **dict(sorted(data.manifest.dropped.items()))}
    return found


def batches(prepared, _):
    many = prepared["directions"]
    tags = [many.tokenizer().tag_ids(tag_of(target)) for _, target in DIRECTIONS]
    plain = LaneConfig(lanes=2, tokens_per_update=600, seed=1, window=100)
    augmented = replace(plain, augmentation=EVERY_AUGMENTATION)
    readers = {
        "plain": LaneReader(prepared["bpe"], plain),
        "a worker of three": LaneReader(prepared["bpe"], plain, rank=2, workers=3),
        "augmented": LaneReader(prepared["bpe"], augmented),
        "weighted": LaneReader(prepared["bpe"], replace(augmented, weights={"large": 0.5, "small": 2.5})),
        "copies together": LaneReader(prepared["bpe"], replace(plain, weights={"small": 3}, spread_copies=False)),
        "two vocabularies": LaneReader(prepared["two vocabularies"], augmented),
        "directions": LaneReader(many, replace(augmented, uses=uses_of(many.manifest, {}, 2, tags))),
    }
    found = {}
    for name, reader in readers.items():
        lanes = [pairs for _ in range(40) for pairs in reader.next_pairs()]
        found[name] = digest([[(source.tolist(), target.tolist()) for source, target in pairs] for pairs in lanes])
        found[f"{name}: cursors"] = [list(cursor) for cursor in reader.cursors.values()]
    return found


def losses(prepared, folder):
    data, found = prepared["bpe"], {}
    models = {"adam": {"norm": "post", "positions": "sinusoidal"}, "muon": {"word_dropout": 0.1}}
    for optimizer, changes in models.items():
        train_config = toy_train_config(
            folder / optimizer, data, steps=12, dropout=0.1, optimizer=optimizer, every=12, step="eager"
        )
        lanes = replace(train_config.lanes, augmentation=EVERY_AUGMENTATION)
        watcher = train_alone(replace(train_config, model=replace(train_config.model, **changes), lanes=lanes), data)
        [weights] = (folder / optimizer).rglob("model.safetensors")
        tensors = sorted(safetensors.torch.load_file(weights).items())
        found[f"{optimizer}: training"] = list(watcher.curve().values())
        found[f"{optimizer}: validation"] = list(watcher.curve("valid_loss").values())
        found[f"{optimizer}: size of the weights"] = sum(float(tensor.double().abs().sum()) for _, tensor in tensors)
    return found


def translations(_, folder):
    translator = Translator.load(unpack(SECOND, folder / "stored") / "runs/many/model", precision="fp32")
    found = {}
    for name, (config, options) in SEARCHES.items():
        requests = [Request(line, **{"source": "en", "to": "de", **options}) for line in LINES]
        results = translator.translate_requests(requests, config)
        found[f"{name}: texts"] = [each.text for result in results for each in (result, *result.alternatives)]
        found[f"{name}: scores"] = [each.score for result in results for each in (result, *result.alternatives)]
        found[f"{name}: notices"] = [len(result.notices) for result in results]
        if options.get("links"):
            found[f"{name}: links"] = digest([result.links for result in results])
    return found


PARTS = {part.__name__: part for part in (shards, batches, losses, translations)}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digests")
    return prepare_all(folder), folder


@pytest.mark.parametrize("part", PARTS)
def test_it_is_as_recorded(prepared, part):
    recorded, found = json.loads(DIGESTS.read_bytes())[part], PARTS[part](*prepared)
    assert list(found) == list(recorded)
    for name, value in recorded.items():
        first = value[0] if isinstance(value, list) else value
        expected = pytest.approx(value, rel=TOLERANCE, abs=TOLERANCE) if isinstance(first, float) else value
        assert found[name] == expected, name


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        data = prepare_all(Path(scratch))
        everything = {name: part(data, Path(scratch)) for name, part in PARTS.items()}
    for part, values in everything.items():
        for name, value in values.items():
            print(f"{digest(value)}  {part}, {name}")
    if "--record" in sys.argv:
        DIGESTS.write_text(json.dumps(everything, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
