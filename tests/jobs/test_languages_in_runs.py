"""Whole runs whose languages are spelled in other ways, and whose held-out sets have several references."""

from pathlib import Path

import pytest
from quick_runs import UNREGISTERED, stored
from small_corpora import grammar_pairs

from jobs.stages.finetuning import finetuning_recipe
from model.errors import UserError

ALL = (*UNREGISTERED, "register")


def test_a_champion_is_challenged_under_any_spelling_of_its_languages(project):
    project.run(stages=ALL)
    project.run("languages=[eng_Latn, German (Austria)]", "train.seed=2", stages=ALL, out="respelled")
    assert stored("respelled/report.json")["model_version"] == 2
    assert finetuning_recipe("respelled/model", "train.en", "train.de", None, [])[0].languages[1] == "German (Austria)"
    with pytest.raises(UserError, match="translates other languages"):
        project.run("languages=[en, Dutch]", "data.accept=language", stages=ALL, out="other")


def test_a_run_scores_against_every_reference_and_trains_on_none(project):
    trained_on = grammar_pairs(1)[0][1]
    references = "".join(f'<ref lang="de"><seg id="1">{text}</seg></ref>' for text in ("Ein Hafen.", trained_on))
    Path("held.xml").write_text(
        f'<dataset><doc><src lang="en"><seg id="1">A harbour.</seg></src>{references}</doc></dataset>', encoding="utf-8"
    )
    project.run(out="one")
    project.run("data.valid=held.xml", "data.test={news: held.xml}", out="two")
    report = stored("two/report.json")
    assert "nrefs:2" in report["valid"]["signature"] and "nrefs:2" in report["test"]["news"]["signature"]
    assert stored("two/data/manifest.json")["kept"] == stored("one/data/manifest.json")["kept"] - 1
