"""Prepared data for tests, made without Ray from the demo's grammar or from given pairs."""

import hashlib
import json
import random

from model.text.tokenizer import Tokenizer
from pipeline.corpus import Corpus
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.prepare.settings import PrepareConfig
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import Folder
from pipeline.synthetic.grammar import sentence_pair


def grammar_pairs(count, seed=0):
    rng, pairs = random.Random(seed), {}
    while len(pairs) < count:
        pairs.setdefault(*sentence_pair(rng))
    return list(pairs.items())


def write_corpus(folder, name, pairs):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.{language}" for language in ("en", "de")]
    for side, path in enumerate(paths):
        path.write_bytes("".join(f"{pair[side]}\n" for pair in pairs).encode(errors="surrogateescape"))
    return Corpus(name, source=str(paths[0]), target=str(paths[1]))


def inputs_for(
    folder, train, valid=(("A quiet morning.", "Ein ruhiger Morgen."),), test=None, vocabulary=None, **config
):
    """`train` is a list of pairs, or lists by name."""
    corpora = train if isinstance(train, dict) else {"train": train}
    return Inputs(
        PrepareConfig(("en", "de"), **{"vocab_size": 600, **config}),
        Fetcher({}),
        [write_corpus(folder, name, pairs) for name, pairs in corpora.items()],
        valid and write_corpus(folder, "valid", valid),
        {"news": write_corpus(folder, "news", test)} if test else {},
        vocabulary and Tokenizer(vocabulary),
    )


def prepared(folder, train, **options):
    return prepare(inputs_for(folder, train, **options), Folder.at(folder / "data"), map_in_process)


def digest(value):
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
