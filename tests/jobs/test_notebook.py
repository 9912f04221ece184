"""The notebook of the docs, executed beside the user's own model.py, pipeline.py and jobs.py."""

import os
import sys

import nbformat
import pytest
from commands import ROOT, client_in
from nbclient import NotebookClient

NOTEBOOK = ROOT / "docs" / "first-model.ipynb"
BEFORE = """
import os, signal, sys
import model  # One is imported before raymt, and the others after it.

def process_state():
    streams = sys.stdout, sys.stderr, [os.fstat(number).st_ino for number in (0, 1, 2)]
    return dict(os.environ), list(map(signal.getsignal, signal.valid_signals())), streams, os.getcwd(), sys.path[:]

before = process_state()
"""
AFTER = """
import jobs, pipeline, psutil
assert model.MINE and jobs.MINE and pipeline.MINE and sys.modules["model"] is model
assert process_state() == before, process_state()[0].items() ^ before[0].items()
assert not {"ray", "mlflow"} & set(sys.modules) and not psutil.Process().children()
assert (short["steps"], long["steps"]) == (10, 150)
assert scores["bleu"] == long["test"]["held-out"]["bleu"] == comparison["bleu"]["b"]["score"] > 80
assert comparison["bleu"]["a"]["score"] == short["test"]["held-out"]["bleu"] < scores["bleu"]
assert comparison["bleu"]["p_value"] < 0.05
"""


def test_it_is_stored_without_outputs():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.slow
def test_it_goes_from_a_corpus_to_a_champion_and_leaves_the_kernel_as_it_was(tmp_path, monkeypatch):
    for name in ("model", "pipeline", "jobs"):
        (tmp_path / f"{name}.py").write_text("MINE = True\n")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))  # Ray's workers inherit it.
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells = [nbformat.v4.new_code_cell(BEFORE), *notebook.cells, nbformat.v4.new_code_cell(AFTER)]
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()

    shown = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", []))
    assert shown.count("Training on 1 ") == 2 and "Traceback" not in shown
    assert int(client_in(tmp_path).get_model_version_by_alias("numbers", "champion").version) == 2
