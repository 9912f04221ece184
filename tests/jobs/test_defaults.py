"""The rule that fits the defaults to the corpus and the compute."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import yaml
from circumstances import LAPTOP, given
from quick_runs import stored

from jobs.ray.capacity import NodeResources
from jobs.recipes.defaults import model_config, resolve
from jobs.recipes.loading import load_recipe
from jobs.recipes.scaling import Compute, vocabulary_limit
from jobs.recipes.schema import Train
from jobs.recipes.taken_defaults import derived_defaults, resolve_again
from jobs.runs.folder import RunFolder
from jobs.stages import compute as compute_stage
from jobs.stages.compute import compute_of
from jobs.stages.config import configure
from jobs.stages.prepare import check_inputs
from jobs.stages.workflow import run_stages
from model.config import PRESETS, TINY
from model.errors import UserError
from model.training.schedule import OptimizerConfig
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.vocabulary import usual_size
from pipeline.storage.folder import Folder

CLUSTER, BF16_LAPTOP = Compute(64, gpu=True), Compute(2, gpu=False, bf16_cores=True)
PAIRS = np.geomspace(1000, 1e9, 146).astype(int).tolist()  # Each is a tenth more than the one before.
TOKENS_PER_PAIR, BYTES_PER_PAIR = 25, 200


def resolved(pairs, compute, *overrides, initial=None):
    recipe = load_recipe({"languages": ["en", "de"], "data": {"train": "a.tsv"}}, overrides)
    config = PrepareConfig(("en", "de"), vocab_limit=vocabulary_limit(compute.flops(recipe.train.minutes)))
    vocab_size = usual_size(pairs, BYTES_PER_PAIR * pairs, config)
    recipe = resolve(recipe, given(pairs, TOKENS_PER_PAIR * pairs, initial, compute, vocab_size))
    return replace(model_config(recipe.model), vocab_size=vocab_size), recipe.train


def assert_no_jump(choices):
    for (model, train), (next_model, next_train) in pairwise(choices):
        ratios = {key: getattr(next_model, key) / getattr(model, key) for key in ("matrix_weights", "vocab_size")}
        for key in ("tokens_per_update", "steps", "warmup", "weight_decay"):
            ratios[key] = getattr(next_train, key) / getattr(train, key)
        assert all(0.75 <= ratio <= 1.34 for ratio in ratios.values()), (ratios, model, next_model)
        assert 0.6 <= next_train.learning_rate / train.learning_rate <= 1.34  # It falls with each step in width.
        assert 0 <= next_model.d_model - model.d_model <= (32 if model.d_model < 512 else 64)
        assert abs(next_model.encoder_layers - model.encoder_layers) <= 1
        assert abs(next_model.decoder_layers - model.decoder_layers) <= 1
        assert abs(next_model.dropout - model.dropout) < 0.025
        assert abs(next_train.augment.typos - train.augment.typos) < 0.1
        assert (next_train.optimizer, next_train.schedule, next_model.norm) == ("muon", "linear", "pre")


@pytest.mark.parametrize("compute", [LAPTOP, BF16_LAPTOP, Compute(1, gpu=True), CLUSTER], ids=str)
def test_no_default_jumps_from_a_thousand_pairs_to_a_billion(compute):
    assert_no_jump([resolved(pairs, compute) for pairs in PAIRS])


def test_no_default_jumps_with_the_minutes():
    assert_no_jump([resolved(10**7, LAPTOP, f"train.minutes={minutes}") for minutes in np.geomspace(1, 10**4, 100)])


@pytest.mark.parametrize("compute", [LAPTOP, CLUSTER], ids=str)
@pytest.mark.parametrize("overrides", [(), ("train.minutes=1",), ("train.steps=30",), ("model.preset=base",)], ids=str)
def test_no_run_ends_in_its_warm_up(compute, overrides):
    for pairs in PAIRS[::5]:
        _, train = resolved(pairs, compute, *overrides)
        assert train.warmup <= train.steps / 3, pairs


@pytest.mark.parametrize("schedule", ["linear", "inverse_sqrt"])
def test_warm_up_ends_within_a_time_budget_on_hardware_that_is_far_too_slow(schedule):
    config = OptimizerConfig("adam", 1.0, warmup=4000, schedule=schedule, steps=100_000, timed_warmup=True)
    assert 0.75 <= max(config.rate(step, time_used=step / 100) for step in range(1, 101)) <= 1


def test_a_run_takes_its_budget_unless_the_corpus_cannot_repay_it():
    for compute in (LAPTOP, CLUSTER):
        shares = []
        for pairs in (1000, 10**9):
            model, train = resolved(pairs, compute)
            shares.append(train.steps * train.tokens_per_update * model.flops_per_token / compute.flops(None))
        assert shares[0] < 0.1 and shares[1] == pytest.approx(1, abs=0.06)


def test_every_gpu_gets_work_where_the_corpus_needs_them_all():
    for gpus in (12, 64):
        _, train = resolved(10**9, Compute(gpus, gpu=True))
        assert train.lanes == gpus and train.tokens_per_update >= 4096 * gpus


@pytest.mark.parametrize("override", ["model.heads=1", "model.heads=6", "model.heads=16", "model.d_model=72"])
def test_the_rest_of_a_shape_suits_what_the_recipe_sets(override):
    key, value = override.removeprefix("model.").split("=")
    for pairs in PAIRS[::20]:
        assert getattr(resolved(pairs, CLUSTER, override)[0], key) == int(value)


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_keeps_its_shape(name):
    model, train = resolved(10**6, CLUSTER, f"model.preset={name}")
    regularized = {"dropout": model.dropout, "word_dropout": model.word_dropout} if model.norm == "pre" else {}
    assert model == replace(PRESETS[name], vocab_size=model.vocab_size, **regularized)
    assert train.optimizer == ("adam" if name in ("base", "big") else "muon")


def test_pieces_share_in_a_new_model_of_our_own_recipe_with_one_embedding():
    assert resolved(10**5, LAPTOP)[1].piece_sharing
    assert not resolved(10**5, LAPTOP, initial=TINY)[1].piece_sharing
    for override in ("model.preset=base", "train.optimizer=adam", "data.shared_vocab=false", "train.piece_sharing=no"):
        assert not resolved(10**5, LAPTOP, override)[1].piece_sharing
    with pytest.raises(UserError, match="needs one embedding"):
        resolved(10**5, LAPTOP, "model.tied_embeddings=none", "train.piece_sharing=true")
    with pytest.raises(UserError, match="needs one embedding"):  # Before any corpus is prepared.
        check_inputs(load_recipe("demo", ["data.shared_vocab=false", "train.piece_sharing=true"]))


def test_the_batch_of_fine_tuning_has_no_jump():
    batches = [resolved(pairs, LAPTOP, initial=TINY)[1].tokens_per_update for pairs in PAIRS]
    assert all(1 <= after / before < 1.1 for before, after in pairwise(batches))


@pytest.mark.parametrize(
    ("train", "expected"),
    [
        (Train(), Compute(16, gpu=True)),
        (Train(workers=(2, 8)), Compute(8, gpu=True)),
        (Train(workers=(2, 32)), Compute(16, gpu=True)),
        (Train(lanes=4), Compute(4, gpu=True)),
        (Train(device="cpu"), Compute(132, gpu=False)),
        (Train(device="cpu", workers=3, threads=4), Compute(12, gpu=False)),
    ],
)
def test_the_compute_is_what_the_recipe_asks_of_the_cluster(train, expected, monkeypatch):
    monkeypatch.setattr(compute_stage, "has_bf16", lambda: False)
    assert compute_of(train, [NodeResources(4, 0), NodeResources(64, 8), NodeResources(64, 8)]) == expected


def test_cores_with_bf16_get_a_larger_model_for_longer_if_the_run_uses_it(monkeypatch):
    monkeypatch.setattr(compute_stage, "has_bf16", lambda: True)
    assert compute_of(Train(), [NodeResources(2, 0)]) == BF16_LAPTOP
    assert compute_of(Train(precision="fp32"), [NodeResources(2, 0)]) == LAPTOP
    assert compute_of(Train(), [NodeResources(2, 1)]) == Compute(1, gpu=True)
    (model, train), (larger, longer) = resolved(50_000, LAPTOP), resolved(50_000, BF16_LAPTOP)
    assert larger.matrix_weights > model.matrix_weights and longer.steps > train.steps


def test_a_run_keeps_what_it_chose_on_other_hardware_and_when_it_is_made_longer(project, monkeypatch):
    def run(cores, *overrides):
        monkeypatch.setattr(compute_stage, "usable_cores", lambda: cores)
        recipe = load_recipe("toy.yaml", ["data.vocab_size=null", "train.workers=auto", *overrides])
        run_stages(["prepare", "train"], recipe, "out", False)
        return yaml.safe_load(Path("out/recipe.yaml").read_bytes())

    first = run(2)
    longer = run(64, "train.steps=8", "train.minutes=500")
    assert stored("out/run.json")["compute"]["devices"] == 2
    assert stored("out/report.json")["resumed_from"] == 6
    assert longer["model"] == first["model"] and longer["train"] == first["train"] | {"steps": 8, "minutes": 500}


def test_a_run_that_has_not_trained_yet_takes_the_compute_of_its_next_command(project):
    project.run("train.device=cuda", "data.vocab_size=null", stages=["prepare"])
    assert Compute(**stored("out/run.json")["compute"]) == Compute(1, gpu=True)
    project.run("data.vocab_size=null", stages=["prepare", "train"])
    assert not stored("out/run.json")["compute"]["gpu"]


def test_a_run_is_not_made_shorter_by_leaving_out_its_minutes():
    def recipe(*overrides):
        return load_recipe({"languages": ["en", "de"], "data": {"train": "a.tsv"}}, overrides)

    rule = partial(resolve, given=given(60_000, 1_400_000))
    first = rule(recipe("train.minutes=170"))
    again = resolve_again(recipe(), rule, derived_defaults(recipe("train.minutes=170"), first))
    assert again.model == first.model and again.train.steps == first.train.steps > rule(recipe()).train.steps


def test_a_corpus_that_is_seldom_seen_counts_for_little(project):
    def tokens(weight):
        corpora = [{"source": "train.en", "target": "train.de"}, {"path": "synthetic:train", "weight": weight}]
        recipe = load_recipe("toy.yaml", {"data.train": corpora})
        run_stages(["prepare"], recipe, "out", False)
        with RunFolder.open(Folder.at("out"), recipe) as run:
            return configure(run, recipe).circumstances.corpus.target_tokens

    assert tokens(0.001) < tokens(1) / 20


def example_row(pairs, compute):
    model, train = resolved(pairs, compute)
    cells = [
        f"{pairs:,}",
        compute,
        f"{model.matrix_weights / 1e6:,.1f}",
        f"{model.encoder_layers} + {model.decoder_layers}",
        *(f"{count:,}" for count in (model.d_model, model.vocab_size, train.tokens_per_update, train.steps)),
        train.learning_rate,
        model.dropout,
    ]
    return f"| {' | '.join(map(str, cells))} |"


def test_the_manuals_examples_are_the_rules():
    manual = (Path(__file__).parents[2] / "docs" / "defaults.md").read_text(encoding="utf-8")
    one_gpu = Compute(1, gpu=True)
    examples = [(1000, LAPTOP), (50_000, LAPTOP), (10**6, LAPTOP), (50_000, BF16_LAPTOP)]
    examples += [(50_000, one_gpu), (10**6, one_gpu), (5 * 10**6, Compute(8, gpu=True)), (10**9, CLUSTER)]
    assert "\n".join(example_row(*example) for example in examples) in manual
