"""The Chinese-English recipe reads the site's zip and a copy in RAYMT_DATA alike."""

import zipfile

from jobs.recipes.loading import load_recipe
from jobs.stages.prepare import inputs_of
from pipeline.rows import read_rows


def rows_of(folder):
    inputs = inputs_of(load_recipe("tatoeba-zh-en"), folder)
    return list(read_rows(inputs.train[0], inputs.config.languages, inputs.fetcher))


def test_the_sites_zip(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "cmn.txt.gz", "w") as archive:  # A download keeps its key's name.
        archive.writestr("_about.txt", "About these sentences\n")
        archive.writestr("cmn.txt", 'Hi.\t嗨。\tCC-BY 2.0\n"Run," he said.\t他说：“跑。”\tCC-BY 2.0\n')
    monkeypatch.setenv("RAYMT_DATA", str(tmp_path))
    assert [row[:2] for row in rows_of(tmp_path)] == [("嗨。", "Hi."), ("他说：“跑。”", '"Run," he said.')]


def test_the_real_file_lacks_the_manuals_example(shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("RAYMT_DATA", str(shared_data))
    rows = rows_of(tmp_path)
    assert len(rows) == 29_155 and not any("我要回家了" in row.source for row in rows)
