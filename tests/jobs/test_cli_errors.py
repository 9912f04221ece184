import pytest
from commands import raymt


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "demo", "train.stpes=5"], "Did you mean `train.steps`?"),
        (["run", "dmeo"], "Did you mean demo?"),
        (["run", "demo", "data.train=[corpus.tsv]"], "corpus.tsv does not exist"),
        (["run", "demo", "model.heads=5"], "model.heads (5)"),
        (["run", "demo", "--out", "."], "holds a `data` that no run made"),
        (["translate", "nowhere"], "is not a model folder"),
        (["ui"], "There is no"),
    ],
)
def test_a_mistake_gets_one_line_before_anything_starts(tmp_path, arguments, message):
    (tmp_path / "data").mkdir()
    result = raymt(*arguments, cwd=tmp_path, status=1)
    [line] = result.stderr.splitlines()
    assert line.startswith("Error: ") and message in line
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_unequal_files_fail_before_ray_starts(tmp_path):
    (tmp_path / "a.en").write_text("one\ntwo\nthree\n")
    (tmp_path / "a.de").write_text("eins\nzwei\n")
    (tmp_path / "r.yaml").write_text("languages: [en, de]\ndata: {train: [{source: a.en, target: a.de}]}")
    [line] = raymt("run", "r.yaml", cwd=tmp_path, status=1).stderr.splitlines()
    assert all(part in line for part in ("a.en", "3", "a.de", "2"))
