"""`raymt clean`, and its report. The sentences are model-written."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest
from commands import raymt
from playwright.sync_api import expect
from small_corpora import grammar_pairs

from jobs.recipes.loading import load_recipe
from jobs.stages.clean import clean
from model.errors import UserError
from pipeline.storage.folder import Folder

PAIRS = grammar_pairs(160)
MARKUP = '</table><img src="x"> &amp; <!--'
RECIPE = """
languages: [en, de]
data:
  vocab_size: 500
  train:
    - {name: "<b>own", path: own.tsv}
    - {name: crawl, path: crawl.tsv, columns: [1, 2], keep: {column: 3, min: 0.5}}
"""


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    own = [*PAIRS[:150], PAIRS[0], (MARKUP, MARKUP), ("Greetings", "GrÃ¼ÃŸe")]
    crawl = [(*pair, n / 10) for n, pair in enumerate(PAIRS[150:])]
    for name, rows in {"own": own, "crawl": crawl}.items():
        (folder / f"{name}.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    (folder / "recipe.yaml").write_text(RECIPE)
    assert "Kept 156 of 163 pairs" in raymt("clean", "recipe.yaml", "--out", "out", cwd=folder).stderr
    return folder


def test_each_pair_is_listed_once_with_its_place_and_reason(folder):
    kept, dropped = (pq.read_table(folder / "out" / name) for name in ("kept", "dropped"))
    assert dropped.column_names == [*kept.column_names, "reason"]
    assert kept.column_names == ["source", "target", "corpus", "file", "line", "score"]
    rows = {(Path(row["file"]).stem, row["line"]): row for row in kept.to_pylist() + dropped.to_pylist()}
    assert len(rows) == len(kept) + len(dropped) == 163
    reasons = {place: row["reason"] for place, row in rows.items() if "reason" in row}
    below = {("crawl", line): "below_threshold" for line in range(1, 6)}
    assert reasons == {("own", 151): "duplicate", ("own", 152): "copy", **below}
    assert rows["own", 153]["target"] == "Grüße" and rows["own", 1]["score"] > 0.5
    assert (rows["crawl", 8]["corpus"], rows["crawl", 8]["score"]) == ("crawl", 0.7)
    assert not (folder / "runs").exists() and not (folder / "mlflow.db").exists()


def test_a_browser_shows_drops_and_bands_with_users_text_as_text(folder, page):
    page.goto((folder / "out/report.html").as_uri())
    expect(page.get_by_role("row", name="<b>own 153 2 151 1")).to_be_visible()
    page.get_by_text("Both sides are the same.").click()
    expect(page.get_by_text(MARKUP).first).to_be_visible()
    band = page.locator("h3:has-text('crawl, by column 3') ~ details", has_text="0.7 to 0.8")
    band.click()
    expect(band.get_by_text(PAIRS[157][1])).to_be_visible()
    assert page.locator("img, script").count() == 0


def test_a_result_is_replaced_only_by_a_whole_new_one(folder, tmp_path):
    def run(*overrides, out=tmp_path / "out"):
        clean(load_recipe(str(folder / "recipe.yaml"), list(overrides)), Folder.at(out))

    run()
    before = tree(tmp_path / "out/kept")
    with pytest.raises(UserError, match="swapped"):
        run("languages=[de, en]", "data.train.0.columns=[1, 2]")
    again = f"data.train=[{{path: {tmp_path}/out/kept, columns: [source, target], clean: false}}]"
    with pytest.raises(UserError, match="would replace the corpus"):
        run(again)
    assert tree(tmp_path / "out/kept") == before and (tmp_path / "out/report.html").exists()
    run(again, out=tmp_path / "again")
    assert len(pq.read_table(tmp_path / "again/kept")) == 156
    run("data.train.1.keep.min=0.9")
    assert len(pq.read_table(tmp_path / "out/kept")) == 152


def test_a_folder_of_the_users_own_is_left_alone(folder, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(UserError, match=r"report\.html was not written by"):
        clean(load_recipe(str(folder / "recipe.yaml"), []), Folder.at(tmp_path))
    assert tree(tmp_path) == {tmp_path / "report.html": b"mine"}
