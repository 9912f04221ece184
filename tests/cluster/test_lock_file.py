"""The clusters' lock file. Where a test here fails, run the command in that file's header."""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.markers import default_environment
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).resolve().parents[2]
LOCK = PROJECT / "jobs/cluster/requirements.lock"
EXTRAS = ["ja"]
MACHINE = {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"}
PYTHON = {"python_version": "3.11", "python_full_version": "3.11.7"}


def pins(path):
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    return {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}


def applies(requirement, extras):
    environment = default_environment() | MACHINE | PYTHON
    marker = requirement.marker
    return not marker or any(marker.evaluate(environment | {"extra": extra}) for extra in ["", *extras])


def test_the_lock_has_the_versions_that_the_tests_run_with():
    locked, tested = pins(LOCK), pins(PROJECT / "constraints.txt")
    both = locked.keys() & tested.keys()
    assert {"ray", "torch", "mlflow"} <= both
    assert {name: locked[name] for name in both} == {name: tested[name] for name in both}


def test_the_lock_satisfies_the_project_and_what_its_libraries_require():
    """A library's own requirements are known here only if it is installed in the locked version."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    direct = project["dependencies"] + [line for extra in EXTRAS for line in project["optional-dependencies"][extra]]
    waiting = [requirement for requirement in map(Requirement, direct) if applies(requirement, [])]
    installed = {(canonicalize_name(each.name), each.version): each for each in metadata.distributions()}
    locked, seen = pins(LOCK), set()
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        assert name in locked, f"{requirement} is not locked"
        assert requirement.specifier.contains(locked[name], prereleases=True), f"{requirement}, not {locked[name]}"
        if requirement not in seen and (library := installed.get((name, locked[name]))):
            seen.add(requirement)
            waiting += [each for each in map(Requirement, library.requires or []) if applies(each, requirement.extras)]


def test_the_lock_is_for_cuda():
    assert "triton" in pins(LOCK)
    assert any(name.startswith("nvidia-nccl") for name in pins(LOCK))
