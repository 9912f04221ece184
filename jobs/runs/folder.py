"""A run's folder, while a command holds it: its lock, the files that it owns, its state and its report."""

import glob
import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

from model.errors import NewerFormat, UserError, check_format
from pipeline.prepare.held_out import SPLIT_TEST
from pipeline.sources.locations import is_pattern, split_member
from pipeline.storage.folder import Folder, Outage, StorageError

from ..recipes.editions import EDITION, in_edition
from ..recipes.schema import Recipe
from ..recipes.taken_defaults import constant_defaults, with_constant_defaults
from .activity import ActivityFile
from .directions import set_name
from .lock import LOCK, Lease, exclusive, is_a_lock
from .migrations import migrated
from .ownership import LEDGER, STATE, VARIATIONS, Ownership, holds_a_run, json_object, stored_key
from .records import Report, State

log = logging.getLogger("raymt")

FORMAT_VERSION = 1
REPORT, RECIPE, ATTENTION = "report.json", "recipe.yaml", "attention.html"
INITIAL = "init"
RESULTS = (INITIAL, VARIATIONS, "model", "checkpoints", "metrics", "translations", "data", REPORT, RECIPE, ATTENTION)


class Sibling(NamedTuple):
    """A run's name in its sweep, and the sweep's own run, in whose folder the siblings share their data."""

    name: str
    parent: "RunFolder"


@dataclass
class RunFolder:
    out: Folder
    state: State
    files: Ownership
    activity: ActivityFile
    sibling: Sibling | None
    _lease: Lease | None

    @classmethod
    @contextmanager
    def open(
        cls, out: Folder, recipe: Recipe, overwrite: bool = False, sibling: Sibling | None = None, sweep: bool = False
    ) -> Iterator["RunFolder"]:
        """`recipe` says which files the command needs and which it may write."""
        _check_not_taken(out)
        out = replace(out, patient=True)
        _check_models(recipe, out, overwrite, sibling)
        with exclusive(out) as lease:
            _check_kind(out, sweep)
            with Ownership(out, _translation_names(recipe)) as files, closing(ActivityFile(out)) as activity:
                _check_inputs(recipe, files, overwrite)
                if overwrite:
                    _discard(files)
                run = cls(out, _open_state(out, sibling), files, activity, sibling, lease)
                run._settle_identity()
                if sweep:
                    run.remember(sweep=True)
                try:
                    yield run
                except BaseException as error:
                    run._record_end(error)
                    raise
                run._record_end(None)

    def _settle_identity(self) -> None:
        """A run that has moved is the same run. One whose original is still there is a copy, and a run of its own."""
        here, before = self.out.resolved(), self.state.get("out")
        if before == here:
            return
        with suppress(StorageError):  # An original that cannot be reached is taken to be gone.
            if before and stored_key(Folder(before)) == self.state["key"]:
                log.info(f"{self.out} is a copy of {before}, and goes on as a run of its own.")
                self.state["key"] = uuid.uuid4().hex
        self.remember(out=here)

    def _record_end(self, error: BaseException | None) -> None:
        """A command that found nothing to do, or was refused, leaves the record of the last that worked."""
        never_worked = error is not None and "data" not in self.state
        if self.activity.has_begun or self.state.get("sweep") or never_worked:
            with suppress(UserError):  # The folder is another run's now.
                self.check_lease()
                self.activity.end(error)

    def with_own_defaults(self, recipe: Recipe) -> Recipe:
        """The recipe as this run reads it. A default that it takes for the first time is stored."""
        defaults = constant_defaults(recipe, self.state["constant_defaults"])
        if defaults != self.state["constant_defaults"]:
            self.remember(constant_defaults=defaults)
        return in_edition(with_constant_defaults(recipe, defaults), self.state["edition"])

    def check_lease(self) -> None:
        if self.sibling:
            self.sibling.parent.check_lease()
        if self._lease:
            self._lease.check()

    def remember(self, **facts: Any) -> None:
        self.state = cast(State, {**self.state, **facts})
        self.out.write_json(STATE, self.state)

    @property
    def report(self) -> Report:
        """A damaged one counts as empty: the stages then work out again what it held."""
        try:
            stored = _read(self.out, REPORT) if self.out.exists(REPORT) else {}
        except (Outage, NewerFormat):
            raise
        except UserError:
            log.warning(f"{self.out / REPORT} is damaged, and is made again.")
            stored = {}
        return cast(Report, {"format_version": FORMAT_VERSION, "seconds": {}, **stored})

    def add_to_report(self, **facts: Any) -> None:
        self.out.write_json(REPORT, {**self.report, **facts})

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        self.check_lease()
        self.activity.begin(stage)
        start = time.monotonic()
        yield
        self.add_to_report(seconds=self.report["seconds"] | {stage: round(time.monotonic() - start, 1)})

    @property
    def downloads(self) -> dict[str, str] | None:
        """The versions that a run under way is held to, since its user cannot undo a change on another's server.

        A sweep stays held to them, so that a variation that is added later can be compared with the others.
        """
        if self.sibling and ("downloads" in self.sibling.parent.state or "data" in self.state):
            return self.sibling.parent.state.get("downloads", {})
        newest, report = max((self.out / "checkpoints").names(), default=None), self.report
        is_registered = "model_version" in report and newest == f"step-{report.get('steps', 0):08d}"
        is_under_way = newest is not None and not is_registered
        return self.state.get("downloads", {}) if is_under_way else None

    def remember_downloads(self, versions: dict[str, str]) -> None:
        owner = self.sibling.parent if self.sibling else self
        if not versions.items() <= (known := owner.state.get("downloads", {})).items():
            owner.remember(downloads=known | versions)

    @property
    def data_folder(self) -> Folder:
        return data_folder_of(self.out, self.state)


def data_folder_of(out: Folder, state: State) -> Folder:
    if not (shared := state.get("shared_data")):
        return out / "data"
    in_its_sweep = out.parent.resolved().endswith(f"/{VARIATIONS}")  # Wherever that has moved.
    return out.parent.parent / "data" / Folder(shared).resolved()[-16:] if in_its_sweep else Folder(shared)


def _read(out: Folder, name: str) -> Any:
    document = out.read_json(name)
    check_format(document, FORMAT_VERSION, out / name)
    return document


def _open_state(out: Folder, sibling: Sibling | None) -> State:
    stored = _read(out, STATE) if out.exists(STATE) else None
    state = migrated(stored) if stored else _new_state(sibling)
    if state != stored:
        out.write_json(STATE, state)
    return state


def _new_state(sibling: Sibling | None) -> State:
    """A variation has its sweep's defaults, so that one that is added later can be compared with the others."""
    return State(
        format_version=FORMAT_VERSION,
        key=uuid.uuid4().hex,
        edition=sibling.parent.state["edition"] if sibling else EDITION,
        constant_defaults=sibling.parent.state["constant_defaults"] if sibling else {},
        spread_copies=True,
        lineage={},
        versions={},
    )


def _translation_names(recipe: Recipe) -> list[str]:
    tests, directions = [*recipe.data.test, SPLIT_TEST], recipe.all_directions
    return [set_name(test, direction, directions) for test in tests for direction in directions]


def _check_not_taken(out: Folder) -> None:
    taken = sorted({*RESULTS, STATE} & set(out.names()))
    if taken and not holds_a_run(out):
        raise UserError(f"{out} holds a `{taken[0]}` that no run made, and would lose it. Choose another --out.")


def _check_kind(out: Folder, sweep: bool) -> None:
    """A sweep and a single run never take each other's folder, not even with --overwrite."""
    if ("data" if sweep else "sweep") in json_object(out, STATE):  # --overwrite is the cure for a damaged one.
        raise UserError(f"{out} holds a {'single run' if sweep else 'sweep'}. Choose another --out.")


def _check_models(recipe: Recipe, out: Folder, overwrite: bool, sibling: Sibling | None) -> None:
    """Before --overwrite deletes anything."""
    data, start = recipe.data, recipe.init_from
    for location in filter(
        None, [start, *(str(entry.model) for entry in (*data.back_translation, *data.distillation))]
    ):
        if any(f"{Folder.at(location).resolved()}/".startswith(f"{out.resolved()}/{name}/") for name in RESULTS):
            raise UserError(f"This run would replace {location}, which it needs. Choose another --out.")
    needed = overwrite or not (out / INITIAL).exists("config.json")
    if start and needed and not sibling and os.path.isabs(start) and not os.path.isdir(start):
        raise UserError(f"init_from names {start}, which is no folder. A run leaves its model in runs/NAME/model.")


def _check_inputs(recipe: Recipe, files: Ownership, overwrite: bool) -> None:
    """A run may read the files of an earlier one in the same folder, but not while it replaces them."""
    data = recipe.data
    locations = [data.tokenizer, *(entry.text for entry in (*data.back_translation, *data.distillation))]
    locations += [place for corpus in data.corpora for place in (corpus.path, corpus.source, corpus.target)]
    owners = [files, *files.variations()] if overwrite else []
    for location in filter(None, locations):
        outer, _ = split_member(location)
        places = [outer, *(glob.iglob(outer, recursive=True) if owners and is_pattern(outer) else [])]
        if any(owner.owns(place) for owner in owners for place in places):
            raise UserError(f"This run would replace {location}, which it needs. Copy that elsewhere first.")


def _discard(files: Ownership) -> None:
    files.require_own("data")  # Preparing would refuse, and by then the old run would be gone.
    for variation in files.variations():
        variation.discard()
        has_lock = is_a_lock(variation.out)
        variation.out.delete(LEDGER)
        if has_lock:
            variation.out.delete(LOCK)
        variation.out.delete_if_empty("")
    files.discard(spare=["ray.log"])
