"""Promoting and rolling back on real MLflow, through deletions, damage, interruptions and moves at the same moment."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import mlflow
import pytest
from mlflow import MlflowClient
from quick_runs import UNREGISTERED, Project, alias_history

from jobs.interop.models import load_translator
from jobs.registry import history, registry
from jobs.registry.history import Conflict, History
from jobs.registry.promotion import contest, promote, rollback
from jobs.registry.version_files import DamagedVersion
from model.errors import UserError

WRITES = (
    *("set_registered_model_tag", "delete_registered_model_tag", "set_model_version_tag"),
    *("set_registered_model_alias", "delete_registered_model_alias"),
)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)


DAMAGES = {
    "weights": lambda root: (root / "artifacts/model/model.safetensors").write_bytes(b"x"),
    "tokenizer": lambda root: (root / "artifacts/model/tokenizer.model").unlink(),
    "glossary": lambda root: (root / "artifacts/model/glossary.json").write_text("{}"),
    "sources": lambda root: flip_a_bit(root / "artifacts/model/training_sources.safetensors"),
    "code": lambda root: next(root.glob("code/*/layers.py")).write_text(""),
    "description": lambda root: (root / "MLmodel").write_text(""),
    "everything": shutil.rmtree,
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The files and the tags of one real version."""
    with pytest.MonkeyPatch.context() as patch:
        project = Project(tmp_path_factory.mktemp("original"), patch)
        project.run(stages=[*UNREGISTERED, "register"])
        files = mlflow.artifacts.download_artifacts("models:/toy/1", dst_path=str(project.folder / "files"))
        return Path(files), registry.open_client().get_model_version("toy", "1").tags[registry.WEIGHTS_TAG]


class Versions:
    """Of the registered model `toy`. Each has its own copy of the same files."""

    def __init__(self, folder, original):
        self.folder, self.original, self.numbers = folder, original, count(1)
        self.client = registry.open_client()
        self.client.create_registered_model("toy")

    def add(self):
        files, digest = self.original
        copy = shutil.copytree(files, self.folder / str(next(self.numbers)))
        return self.client.create_model_version("toy", copy.as_uri(), tags={registry.WEIGHTS_TAG: digest})

    def add_winners(self, number):
        for _ in range(number):
            contest(self.add(), lambda _: True)


@pytest.fixture
def versions(project, original):
    return Versions(project.folder / "versions", original)


def champion():
    return History.read("toy").champion


@contextmanager
def interrupted(at, for_good):
    """Just before or just after a write to MLflow: by Ctrl-C, or by a kill, after which nothing more is written."""
    moments = count()

    def pass_a_moment():
        if (moment := next(moments)) == at or (for_good and moment > at):
            raise KeyboardInterrupt

    def interrupting(write):
        def interruptible(*arguments):
            pass_a_moment()
            write(*arguments)
            pass_a_moment()

        return interruptible

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        for name in WRITES:
            patch.setattr(MlflowClient, name, interrupting(getattr(MlflowClient, name)))
        yield


class Expected:
    """The registry as a user thinks of it: a pile of champions, of which a rollback takes off the top."""

    def __init__(self):
        self.champion, self.pile, self.existing, self.damaged, self.have_served = None, [], set(), set(), set()

    def promote(self, version):
        self.pile = [*(each for each in self.pile if each != version), version]
        self.champion = version
        self.have_served.add(version)

    def predecessor(self):
        return next((each for each in self.pile[::-1] if each != self.champion and each in self.existing), None)

    def rollback(self, version):
        self.pile, self.champion = self.pile[: self.pile.index(version) + 1], version

    def delete(self, version):
        self.existing.remove(version)
        self.champion = None if self.champion == version else self.champion


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_ends_as_a_pile_of_champions_would(versions, monkeypatch, seed):
    monkeypatch.setattr(history, "ABANDONED_SECONDS", 0)
    rng, expected, registered = random.Random(seed), Expected(), {}
    actions = ["register", "repeat", "promote", "rollback", "delete", "damage"]

    def attempt(command, target, succeed):
        """`target` is the version that should get the alias, if any."""
        at = rng.choice([None, rng.randrange(8)])
        with interrupted(10**6 if at is None else at, for_good=rng.random() < 0.5):
            command()
        if target and (at is None or champion() == target):
            succeed(target)

    def judge(number):
        wins = rng.random() < 0.7
        target = number if wins and number not in expected.have_served else None
        attempt(lambda: contest(registered[number], lambda _: wins), target, expected.promote)

    for _ in range(45):
        [action] = rng.choices(actions, [4, 1, 3, 4, 1.5, 0.7]) if expected.existing else ["register"]
        number = rng.choice(sorted(expected.existing) or [0])
        if action == "register":
            registered[number := len(registered) + 1] = versions.add()
            expected.existing.add(number)
            judge(number)
        elif action == "repeat" and number not in expected.damaged:
            judge(number)
        elif action == "delete":
            versions.client.delete_model_version("toy", str(number))
            expected.delete(number)
        elif action == "damage" and number not in expected.damaged:
            rng.choice(list(DAMAGES.values()))(versions.folder / str(number))
            expected.damaged.add(number)
        elif action in ("promote", "rollback"):
            target = number if action == "promote" else expected.predecessor()
            command = (lambda n=number: promote("toy", n)) if action == "promote" else (lambda: rollback("toy"))
            if target is None or target in expected.damaged:
                with pytest.raises(UserError, match="is damaged" if target else "has no"):
                    command()
            else:
                attempt(command, target, getattr(expected, action))
        found = History.read("toy")
        assert (found.champion, found.predecessor) == (expected.champion, expected.predecessor())


def test_each_rollback_goes_further_back_and_the_history_keeps_all(versions):
    versions.add_winners(3)
    contest(fourth := versions.add(), lambda _: False)
    assert promote("toy", 4) == 3 and registry.aliases_of(fourth) == ["champion"]
    assert promote("toy", 4) == 4
    assert [rollback("toy") for _ in range(3)] == [(4, 3), (3, 2), (2, 1)]
    with pytest.raises(UserError, match="no champion before version 1"):
        rollback("toy")
    promote("toy", 3)
    assert rollback("toy") == (3, 1)
    assert [version for version, _ in alias_history()] == [1, 2, 3, 4, 3, 2, 1, 3, 1]


@pytest.mark.parametrize("recorded_on", ["the model", "the versions"])
def test_a_version_that_was_rolled_back_stays_out_when_another_is_deleted(versions, recorded_on):
    if recorded_on == "the model":
        versions.add_winners(3)
        rollback("toy")
    else:  # As earlier releases did.
        for _ in range(3):
            versions.add()
        for second, (number, how) in enumerate([(1, "contest"), (2, "contest"), (3, "contest"), (2, "rollback")]):
            versions.client.set_model_version_tag("toy", number, f"raymt.champion.20260101T00000{second}.0Z", how)
        versions.client.set_registered_model_alias("toy", "champion", "2")
    versions.add_winners(1)
    versions.client.delete_model_version("toy", "2")
    assert rollback("toy") == (4, 1)


def test_a_contest_that_was_killed_after_it_won_does_not_return_after_a_rollback(versions):
    versions.add_winners(1)
    second = versions.add()
    with interrupted(at=3, for_good=True):
        contest(second, lambda _: True)
    assert rollback("toy") == (2, 1)
    versions.add_winners(1)
    contest(second, lambda _: True)
    assert champion() == 3 and rollback("toy") == (3, 1)


def test_moves_made_in_mlflow_are_allowed_for(versions):
    versions.add_winners(3)
    registry.give_alias(versions.add(), "challenger")
    versions.client.set_registered_model_alias("toy", "champion", "4")
    assert alias_history()[-1] == (4, "outside raymt")
    promote("toy", 1)
    assert [rollback("toy") for _ in range(2)] == [(1, 4), (4, 3)]


def test_champions_from_before_there_was_a_history_can_be_returned_to(versions):
    for alias in ("champion", "challenger", "champion"):
        registry.give_alias(versions.add(), alias)
    assert rollback("toy") == (3, 1)


def test_a_wrong_name_or_version_changes_nothing(versions):
    versions.add_winners(2)
    for name, version, message in (("toy", 9, "one of 1, 2"), ("t' OR '1", 1, "has no model .* It has toy")):
        with pytest.raises(UserError, match=message):
            promote(name, version)
    assert champion() == 2


@pytest.mark.parametrize("damage", DAMAGES)
def test_the_alias_never_moves_to_a_damaged_version(versions, damage):
    versions.add_winners(2)
    DAMAGES[damage](versions.folder / "1")
    for command in (lambda: promote("toy", 1), lambda: rollback("toy")):
        with pytest.raises(DamagedVersion, match=r"^models:/toy/1 is damaged: [^/]*$"):
            command()
    assert champion() == 2
    if damage in ("weights", "tokenizer"):
        with pytest.raises(UserError, match=r"^[^/]*models:/toy/1[^/]*$"):
            load_translator("models:/toy/1")


def test_an_alias_that_moves_during_a_contest_brings_the_new_champion_into_it(versions):
    versions.add_winners(2)
    for beats_the_first in (False, True):
        promote("toy", 2)
        rivals, version = [], versions.add()

        def beats(rival, rivals=rivals, beats_the_first=beats_the_first):
            rivals.append(int(rival.version))
            promote("toy", 1)
            return beats_the_first == (rivals[-1] == 1)

        contest(version, beats)
        assert rivals == [2, 1] and champion() == (int(version.version) if beats_the_first else 1)


def at_the_same_moment(monkeypatch, *commands):
    """They meet just before their first announcements. Gives each one's conflict, or None."""
    meeting, met, announce = threading.Barrier(len(commands)), set(), history._announce_and_move

    def together(*arguments):
        if threading.get_ident() not in met:
            met.add(threading.get_ident())
            meeting.wait(60)
        return announce(*arguments)

    with monkeypatch.context() as patch, ThreadPoolExecutor(len(commands)) as threads:
        patch.setattr(history, "_announce_and_move", together)
        return [each.exception() for each in [threads.submit(command) for command in commands]]


def test_of_a_promotion_and_a_rollback_at_once_one_is_made_and_the_other_says_so(versions, monkeypatch):
    versions.add_winners(3)
    for _ in range(4):
        promote("toy", 2)
        promote("toy", 3)
        errors = at_the_same_moment(monkeypatch, lambda: promote("toy", 1), lambda: rollback("toy"))
        assert sorted(type(error).__name__ for error in errors) == [Conflict.__name__, "NoneType"]
        assert alias_history()[-2:] == [(3, "promote"), (2, "rollback") if errors[0] else (1, "promote")]


def test_two_contests_at_once_leave_the_better_champion(versions, monkeypatch):
    versions.add_winners(1)
    for _ in range(3):
        worse, better = versions.add(), versions.add()
        contests = [
            lambda own=own: contest(own, lambda rival: int(own.version) > int(rival.version)) for own in (worse, better)
        ]
        assert at_the_same_moment(monkeypatch, *contests) == [None, None]
        assert champion() == int(better.version) and all(map(registry.is_decided, registry.versions_of("toy")))
