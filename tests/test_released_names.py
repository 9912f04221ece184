"""Programs written against a release keep working."""

import importlib
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest
import torch
from torch.testing import assert_close

from model.config import TINY
from model.layers import Residual
from model.released import MOVED, RENAMED
from model.transformer import Transformer

ROOT = Path(__file__).parents[1]


def test_an_old_module_name_yields_the_same_module():
    assert [old for old, new in MOVED.items() if importlib.import_module(old) is not importlib.import_module(new)] == []


def test_every_old_name_yields_its_successor():
    for module, names in RENAMED.items():
        for old, new in names.items():
            assert resolve_name(f"{module}:{old}") == resolve_name(new), old


def test_old_names_cost_nothing_until_they_are_imported():
    program = "import sys, model.tokenizer; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert "torch" not in loaded and set(loaded) & set(MOVED) == {"model.tokenizer"}


@pytest.mark.parametrize("pre", [False, True])
def test_entering_and_leaving_a_residual_is_calling_it(pre):
    residual, x = Residual(TINY).eval(), torch.randn(3, TINY.d_model)
    residual.pre = pre
    assert_close(residual.leave(x, residual.enter(x).sin()), residual(x, torch.sin))


def test_a_model_can_be_made_flat_and_plain_again():
    model = Transformer(TINY)
    assert not model.flat
    for flat in (True, False):
        model.flat = flat
        assert model.flat is flat
