"""What names an imported teacher's cached translations, and what credits it."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from commands import environment
from hub_stand_in import hub_of
from marian_models import write_marian

from jobs.interop.models import open_model
from jobs.recipes.editions import SCALING_EDITION
from jobs.recipes.schema import Distillation
from jobs.translating.generated_corpora import Generation
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.settings import PrepareConfig
from pipeline.sources.downloads import Fetcher

EARLIER = SCALING_EDITION - 1


@pytest.fixture(scope="module")
def marian(tmp_path_factory):
    return write_marian(tmp_path_factory.mktemp("marian") / "opus", codes=[">>deu<<", ">>nld<<"], label=("en", "gmw"))


def key_of(model, text, edition):
    entry = Distillation(model=str(model), text=str(text))
    inputs = Inputs(PrepareConfig(("en", "de")), Fetcher({}), train=[])
    with ExitStack() as stack:
        return Generation("taught", entry, inputs, stack, lambda: None, edition).key


def test_lookups_and_tags_change_the_key_of_new_runs_alone(marian, tmp_path):
    (text := tmp_path / "news.en").write_text("The dog sleeps.\n")
    with open_model(str(marian)) as imported:
        model = shutil.copytree(imported, tmp_path / "model")

    def keys():
        return key_of(model, text, EARLIER), key_of(model, text, SCALING_EDITION)

    whole = keys()
    config = json.loads((model / "config.json").read_bytes())
    for lookup in model.glob("*.lookup"):
        lookup.unlink()
        config["tokenizers"].remove(lookup.name)
        del config["sha256"][lookup.name]
    (model / "config.json").write_text(json.dumps(config))
    without_lookups = keys()
    (model / "config.json").write_text(json.dumps(config | {"tagged": False}))
    without_tags = keys()
    assert len({earlier for earlier, _ in (whole, without_lookups, without_tags)}) == 1
    assert len({new for _, new in (whole, without_lookups, without_tags)}) == 3

    del config["label"]  # Now it is as one of our own.
    (model / "config.json").write_text(json.dumps(config))
    assert len(set(keys())) == 1


PINNING = """
import json, sys
from contextlib import ExitStack
from jobs.recipes.schema import Distillation
from jobs.stages.prepare import Fetcher, Inputs, PrepareConfig, open_generation, pinned_revision

entry = Distillation(model=pinned_revision("hf:someone/opus"), text=sys.argv[1])
inputs = Inputs(PrepareConfig(("en", "de")), Fetcher({}), train=[])
for edition in sys.argv[2:]:
    with ExitStack() as stack:
        generation = open_generation("taught", entry, inputs, stack, lambda: None, int(edition))
        print(json.dumps([generation.lineage(0), generation.key]))
"""


def test_a_pinned_teacher_keeps_its_name_and_its_key(marian, tmp_path):
    (text := tmp_path / "news.en").write_text("The dog sleeps.\n")
    with hub_of(marian, "someone/opus", tmp_path) as hub:  # The hub's client reads its address on import.
        command = [sys.executable, "-c", PINNING, text, str(EARLIER), str(SCALING_EDITION)]
        printed = subprocess.check_output(command, env=environment(**hub))
    (earlier, earlier_key), (new, _) = map(json.loads, printed.splitlines())
    assert earlier["lineage.distillation.0.model"] == "hf:someone/opus" and earlier_key == key_of(marian, text, EARLIER)
    assert new == earlier | {"lineage.distillation.0.revision": "a" * 40} != earlier
