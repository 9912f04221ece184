"""What is too large is refused before any work, or done in bounded memory."""

import errno
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from commands import ROOT, raymt
from small_corpora import grammar_pairs

from jobs.cli import main as cli
from jobs.ray.capacity import NodeResources
from jobs.recipes.loading import load_recipe
from jobs.stages.prepare import check_inputs
from jobs.stages.train import require_memory
from jobs.training.config import TrainConfig
from jobs.translating.text_io import aligned_blocks, write_lines
from model import Translator, limits
from model.config import BIG
from model.errors import UserError
from model.search.engine import Sampling, SearchConfig
from model.translate.requests import Request
from model.translate.translator import WINDOW_CHARACTERS, blocks_of
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.vocabulary import train_vocabulary


@pytest.mark.parametrize(
    "override",
    [
        *("model.d_model=100000", "model.encoder_layers=100000", "model.d_ff=1000000", "data.max_length=1000000000"),
        *("search.length_penalty=1000", "search.beam=100000", "data.vocab_size=10000000000", "train.lanes=1000000"),
        "train.tokens_per_update=1000000000000",
    ],
)
def test_a_setting_past_its_limit_is_refused_with_the_recipe(override):
    with pytest.raises(UserError, match=override.partition("=")[0].rpartition(".")[2]):
        check_inputs(load_recipe("demo", [override]))


def test_a_model_too_large_for_any_machine_is_refused():
    with pytest.raises(UserError, match="parameters, and the limit is"):
        check_inputs(load_recipe("demo", ["model.d_model=16384", "model.encoder_layers=12"]))
    with pytest.raises(UserError, match="more than any machine here has"):
        require_memory(TrainConfig(None, BIG, None, None, None, None, None), [NodeResources(2, 0, 1e9)])


NESTED = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize("text", [NESTED + "data: {train: *a11}", "data: {train: &a [*a]}", "a: " + "[" * 5000])
def test_a_recipe_without_end_is_refused(tmp_path, text):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(UserError, match=r"r\.yaml has over"):
        load_recipe(str(tmp_path / "r.yaml"))
    with pytest.raises(UserError, match="has over"):
        load_recipe("demo", [f"data={text}"])


def test_blocks_are_bounded_in_characters(tmp_path):
    lines = ["a" * 500_000] * 12
    (tmp_path / "a").write_text("\n".join(lines))
    (tmp_path / "b").write_text("b\n" * 12)
    aligned = list(aligned_blocks(str(tmp_path / "a"), str(tmp_path / "b")))
    assert all(len(left) == len(right) for left, right in aligned)
    for blocks in (list(blocks_of(lines)), [left for left, _ in aligned]):
        assert sum(map(len, blocks)) == 12 and max(len("".join(block[:-1])) for block in blocks) < WINDOW_CHARACTERS


def test_what_a_model_is_given(project, monkeypatch):
    project.run()
    translator = Translator.load("out/model")
    with pytest.raises(UserError, match=r"Line 8 has [\d,]+ tokens"):
        translator.score(["A dog.", "dog " * 250_000], ["Hund.", "Hund."], first=7)

    searched, search = [], translator.engine._search
    monkeypatch.setattr(
        translator.engine, "_search", lambda batch, *rest: searched.append(batch) or search(batch, *rest)
    )
    translator.translate_requests([Request("A dog.")] * 20, SearchConfig(beam=100), batch_tokens=640)
    assert max(map(len, searched)) == 2

    searched.clear()
    translator.engine.max_length, [tag] = 30, translator.tokenizer.encode([">>deu<<"])
    translator.tokenizer.language_tags = frozenset({">>deu<<"})  # As an imported Marian model has it.
    translator.translate([">>deu<< " + "the dog sees " * 30], beam=1)
    parts = [part for batch in searched for part in batch]
    assert len(parts) > 2 and all(part[: len(tag)] == tag and len(part) <= 30 for part in parts)


def test_a_model_folder_that_makes_no_sense_is_refused(project):
    project.run()
    config = Path("out/model/config.json")
    released = {key: value for key, value in json.loads(config.read_bytes()).items() if key != "sha256"}
    for change in ({"heads": 0}, {"max_length": 0}, {"d_model": 8192}, {"end_id": 10**6}, {"d_ff": "wide"}):
        config.write_text(json.dumps(released | {"model": released["model"] | change}))
        with pytest.raises(UserError, match="is damaged"):
            Translator.load("out/model")
    config.write_text(json.dumps(released))
    Translator.load("out/model")
    lines = [source for source, _ in grammar_pairs(50)]
    Path("out/model/tokenizer.model").write_bytes(train_vocabulary(lines, 50, PrepareConfig(("en", "de"), 330))[0])
    with pytest.raises(UserError, match="another model's"):
        Translator.load("out/model")


@pytest.mark.parametrize(
    ("command", "fault"),
    [("score model --source long --target long", "Line 1 has 5,000 words"), ("translate model -i long", "is damaged")],
)
def test_a_refusal_does_not_wait_for_pytorch(tmp_path, command, fault):
    (tmp_path / "long").write_text("dog " * 5000)
    (tmp_path / "model").mkdir()
    for name in ("config.json", "model.safetensors", "tokenizer.model"):
        (tmp_path / "model" / name).write_text('{"format_version": 1, "model": {"vocab_size": 100, "heads": 0}}')
    timed = [sys.executable, "-X", "importtime", "-m", "jobs", *command.split()]
    said = subprocess.run(timed, capture_output=True, text=True, cwd=tmp_path).stderr
    assert fault in said and " sentencepiece\n" in said and " torch\n" not in said


def test_only_a_full_disk_is_blamed_on_the_disk():
    assert "Free some space" in cli._explain(OSError(errno.ENOSPC, "No space left on device"))
    assert cli._explain(OSError(errno.EMFILE, "Too many open files")) == "Too many open files. --debug shows where."
    assert "KeyError" in cli._explain(KeyError("x"))


def test_debug_shows_the_traceback_without_secrets(tmp_path):
    command = [sys.executable, "-m", "jobs", "run", "demo", "train.steps=s3://key:hush@b", "--debug"]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert "Traceback" in said and said.splitlines()[-1].startswith("Error: ") and "hush" not in said
    assert "--debug" in raymt("--help", cwd=tmp_path).stdout


def test_what_a_killed_writer_left_goes_with_the_next(tmp_path):
    program = (
        "import os, sys; from jobs.translating.text_io import *; write_lines((os._exit(9) for _ in 'a'), sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "out[1].txt"])
    assert len(list(tmp_path.iterdir())) == 1
    write_lines(["done"], str(tmp_path / "out[1].txt"))
    assert [path.name for path in tmp_path.iterdir()] == ["out[1].txt"]


def test_the_manual_gives_the_limits_that_hold():
    manual = (ROOT / "docs" / "reliability.md").read_text()
    keys = {f"`{'data' if key in ('vocab_size', 'max_length') else 'model'}.{key}`": key for key in limits.DIMENSIONS}
    stated = {name: limits.DIMENSIONS[key] for name, key in keys.items() if key != "source_vocab_size"}
    stated |= {"parameters": limits.PARAMETERS, "`train.tokens_per_update`": limits.TOKENS_PER_UPDATE}
    stated |= {"`train.lanes`": limits.LANES, "`search.beam`": limits.BEAM, "`raymt score`": limits.SCORED_TOKENS}
    stated |= {"`search.length_penalty`": limits.LENGTH_PENALTY, "aliases": limits.RECIPE_VALUES}
    for name, limit in stated.items():
        assert re.search(rf"{re.escape(name)}[^|]*\| {limit:,}(?!,?\d)", manual), name


@pytest.mark.parametrize("sampling", [None, Sampling(3)])
def test_a_wide_search_finds_what_the_shared_cache_does(project, monkeypatch, sampling):
    project.run("train.steps=40", "train.checkpoint_every=40")
    translator, lines = Translator.load("out/model"), [source for source, _ in grammar_pairs(6)]

    def found():
        results = translator.translate_requests(map(Request, lines), SearchConfig(5, n_best=5, sampling=sampling))
        return zip(*((each.text, each.score) for best in results for each in (best, *best.alternatives)), strict=True)

    texts, scores = found()
    monkeypatch.setattr("model.search.torch_engine.WIDEST_SHARED_CACHE", 4)
    monkeypatch.setattr("model.search.torch_engine.CachedDecoding", None)
    wide_texts, wide_scores = found()
    assert wide_texts == texts and wide_scores == pytest.approx(scores, abs=1e-3)
