"""The tour names only functions and tests that exist."""

import re
from pathlib import Path
from pkgutil import resolve_name

ROOT = Path(__file__).parents[1]
TOUR = (ROOT / "docs" / "transformer.md").read_text(encoding="utf-8")


def test_its_functions_exist():
    names = [name for name in re.findall(r"`(\w+(?:\.\w+)+)`", TOUR) if not name.startswith("nn.")]
    assert len(names) > 15 and all(callable(resolve_name(f"model.{name}")) for name in names)


def test_its_tests_exist():
    tests = (ROOT / "tests" / "model" / "test_transformer.py").read_text(encoding="utf-8")
    named = re.findall(r"`(test_\w+)`", TOUR)
    assert named and [name for name in named if f"def {name}(" not in tests] == []
