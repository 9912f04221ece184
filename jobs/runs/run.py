"""One run: its recipe, its folder, and the connections to Ray and MLflow that its stages share."""

import glob
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from model.config import ModelConfig
from model.errors import NewerFormat, UserError, check_format
from model.text.directions import Direction, Directions, direction_name
from pipeline.held_out import SPLIT_TEST
from pipeline.shards import Manifest, PreparedData
from pipeline.sources.locations import is_pattern, split_member
from pipeline.storage import Folder, Outage, StorageError

from ..recipes.defaults import CorpusSize, resolve
from ..recipes.editions import EDITION, FIRST_EDITION, in_edition
from ..recipes.loading import SYNTHETIC
from ..recipes.schema import Recipe
from ..runtime.capacity import request_for
from ..runtime.ray_session import ray_session, usable_cores
from .activity import ActivityFile
from .directions import model_directions
from .lock import LOCK, exclusive, is_a_lock
from .ownership import LEDGER, STATE, VARIATIONS, Ownership, holds_a_run, stored_key
from .records import Report, State

if TYPE_CHECKING:
    from ..runtime.scoring_device import ScoringDevice
    from ..tracking.tracker import Tracker

log = logging.getLogger("raymt")

FORMAT_VERSION = 1
REPORT, RECIPE, ATTENTION = "report.json", "recipe.yaml", "attention.html"
INITIAL = "init"
ADDRESSES = {"train", "valid", "test", "back_translation", "distillation", "downloads", "tokenizer"}  # Under `data`.
RESULTS = (INITIAL, VARIATIONS, "model", "checkpoints", "metrics", "translations", "data", REPORT, RECIPE, ATTENTION)


def corpus_size(manifest: Manifest) -> CorpusSize:
    """A pair counts once for each direction that it serves."""
    examples = sum(manifest.examples.values())
    return CorpusSize(examples, manifest.target_tokens * examples // manifest.kept)


class Sibling(NamedTuple):
    """A run's name in its sweep, and the sweep's own run, in whose folder the siblings share their data."""

    name: str
    parent: "Run"


class Run:
    def __init__(
        self,
        recipe: Recipe,
        out: Folder,
        overwrite: bool = False,
        will_train: bool = False,
        sibling: Sibling | None = None,
        sweep: bool = False,
    ) -> None:
        self.recipe, self.out, self.overwrite, self.will_train = recipe, out, overwrite, will_train
        self.sibling, self.sweep = sibling, sweep
        self._ray: ExitStack | None = None
        self._cluster_checked = False

    def __enter__(self) -> "Run":
        taken = sorted({*RESULTS, STATE} & set(self.out.names()))
        if taken and not holds_a_run(self.out):
            raise UserError(
                f"{self.out} holds a `{taken[0]}` that no run made, and would lose it. Choose another --out."
            )
        self.out = replace(self.out, patient=True)
        self._check_models()
        with ExitStack() as stack:
            self._lease = stack.enter_context(exclusive(self.out))
            self._check_kind()
            self.files = stack.enter_context(Ownership(self.out, self._translation_names()))
            self._check_inputs()
            if self.overwrite:
                self._discard()
            if not self.out.exists(STATE):
                edition = self.sibling.parent.edition if self.sibling else EDITION
                self.out.write_json(STATE, State(format_version=FORMAT_VERSION, key=uuid.uuid4().hex, edition=edition))
            self.state: State = self._read(STATE)
            self.recipe = in_edition(self.recipe, self.edition)
            self._settle_identity()
            if self.sweep:
                self.remember(sweep=True)
            self.activity = stack.enter_context(closing(ActivityFile(self.out)))
            stack.push(self._record_end)
            self._held = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        try:
            self.stop_ray()
            if "tracker" in vars(self):
                self.tracker.close(
                    "FINISHED" if kind is None else "KILLED" if issubclass(kind, SystemExit) else "FAILED"
                )
        finally:
            self._held.__exit__(kind, *details)

    def _record_end(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        """A command that found nothing to do, or was refused, leaves the record of the last that worked."""
        never_worked = error is not None and "data" not in self.state
        if self.activity.has_begun or self.sweep or never_worked:
            with suppress(UserError):  # The folder is another run's now.
                self.check_lease()
                self.activity.end(error)

    @property
    def edition(self) -> int:
        return self.state.get("edition", FIRST_EDITION)

    def _translation_names(self) -> list[str]:
        tests = [*self.recipe.data.test, SPLIT_TEST]
        return [self.set_name(test, direction) for test in tests for direction in self.recipe.all_directions]

    def set_name(self, name: str, direction: Direction) -> str:
        """Of one direction's part of a validation or test set."""
        return f"{name}.{direction_name(direction)}" if self.recipe.all_directions[1:] else name

    def _check_inputs(self) -> None:
        """A run may read the files of an earlier one in the same folder, but not while it replaces them."""
        data = self.recipe.data
        locations = [data.tokenizer, *(entry.text for entry in (*data.back_translation, *data.distillation))]
        locations += [place for corpus in data.corpora for place in (corpus.path, corpus.source, corpus.target)]
        owners = [self.files, *self.files.variations()] if self.overwrite else []
        for location in filter(None, locations):
            outer, _ = split_member(location)
            places = [outer, *(glob.iglob(outer, recursive=True) if owners and is_pattern(outer) else [])]
            if any(owner.owns(place) for owner in owners for place in places):
                raise UserError(f"This run would replace {location}, which it needs. Copy that elsewhere first.")

    def _discard(self) -> None:
        self.files.require_own("data")  # Preparing would refuse, and by then the old run would be gone.
        for variation in self.files.variations():
            variation.discard()
            for name in (LEDGER, *[LOCK] * is_a_lock(variation.out)):
                variation.out.delete(name)
            variation.out.delete_if_empty("")
        self.files.discard(spare=["ray.log"])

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

    def _check_kind(self) -> None:
        """A sweep and a single run never take each other's folder, not even with --overwrite."""
        try:
            state = self.out.read_json(STATE) if self.out.exists(STATE) else {}
        except Outage:
            raise
        except StorageError:  # --overwrite is the cure for a damaged one.
            return
        if isinstance(state, dict) and ("data" if self.sweep else "sweep") in state:
            raise UserError(f"{self.out} holds a {'single run' if self.sweep else 'sweep'}. Choose another --out.")

    def _check_models(self) -> None:
        """Before --overwrite deletes anything."""
        data, start = self.recipe.data, self.recipe.init_from
        for location in filter(None, [start, *(entry.model for entry in (*data.back_translation, *data.distillation))]):
            if any(
                f"{Folder.at(location).resolved()}/".startswith(f"{self.out.resolved()}/{name}/") for name in RESULTS
            ):
                raise UserError(f"This run would replace {location}, which it needs. Choose another --out.")
        needed = self.overwrite or not (self.out / INITIAL).exists("config.json")
        if start and needed and not self.sibling and os.path.isabs(start) and not os.path.isdir(start):
            raise UserError(f"init_from names {start}, which is no folder. A run leaves its model in runs/NAME/model.")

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
            stored = self._read(REPORT) if self.out.exists(REPORT) else {}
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
    def data_folder(self) -> Folder:
        if not (shared := self.state.get("shared_data")):
            return self.out / "data"
        in_its_sweep = self.out.parent.resolved().endswith(f"/{VARIATIONS}")  # Wherever that has moved.
        return self.out.parent.parent / "data" / Folder(shared).resolved()[-16:] if in_its_sweep else Folder(shared)

    @cached_property
    def data(self) -> PreparedData:
        if (data := PreparedData.open(self.data_folder)) is None:
            raise UserError(f"{self.out} has no prepared data. Run `raymt prepare` or `raymt run` first.")
        for key, before in self.state.get("data_settings", {}).items():
            if self.data_settings[key] != before:
                raise UserError(
                    f"{self.out} was prepared with {key}={before}, not {self.data_settings[key]}."
                    " Restore that, choose another --out, or add --overwrite to start again."
                )
        return data

    @property
    def data_settings(self) -> dict[str, Any]:
        """Without the corpora's addresses, which may change while their text does not, and may hold credentials."""
        settings = {f"data.{key}": value for key, value in self.recipe.data.model_dump(exclude=ADDRESSES).items()}
        start = "a model" if self.recipe.init_from else None
        languages = ", ".join("-".join(direction) for direction in self.recipe.all_directions)
        return {"languages": languages, "init_from": start} | settings

    @cached_property
    def initial(self) -> ModelConfig | None:
        """Of the model that training starts from."""
        return ModelConfig(**(self.out / INITIAL).read_json("config.json")["model"]) if self.recipe.init_from else None

    @cached_property
    def resolved(self) -> Recipe:
        return resolve(self.recipe, corpus_size(self.data.manifest), self.initial)

    @cached_property
    def directions(self) -> Directions:
        """Of the model that it makes."""
        initial = Directions.stored((self.out / INITIAL).read_json("config.json")) if self.recipe.init_from else None
        return model_directions(self.recipe.all_directions, initial)

    @property
    def score_label(self) -> str:
        synthetic = any((corpus.path or "").startswith(SYNTHETIC) for corpus in self.recipe.data.train)
        return " (synthetic data)" if synthetic else ""

    @cached_property
    def tracker(self) -> "Tracker":
        from ..tracking.tracker import Tracker

        tags = {"raymt.out": str(self.out), **({"raymt.data": "synthetic"} if self.score_label else {})}
        tags |= {"mlflow.runName": self.sibling.name if self.sibling else self._title()}
        return Tracker(self.recipe.name, self.state["key"], tags, self.sibling.parent.tracker if self.sibling else None)

    def _title(self) -> str:
        """Such as `multi30k en-de tiny`, and then the folder's name if that says more."""
        recipe, directions = self.recipe, self.recipe.all_directions
        languages = f"{len(directions)} directions" if directions[2:] else " ".join(map(direction_name, directions))
        if self.sweep:
            kind = "sweep"
        elif recipe.init_from:
            kind = "fine-tuned"
        else:
            kind = (self.resolved if "data" in self.state else recipe).model.preset or "new"
        folder = os.path.basename(self.out.resolved())
        return f"{recipe.name} {languages} {kind}" + (f" ({folder[:100]})" if folder != recipe.name else "")

    @cached_property
    def ray_log(self) -> Path:
        if self.out.is_local:
            return Path(self.out.uri) / "ray.log"
        return Path(tempfile.mkdtemp(prefix="raymt-log-")) / "ray.log"

    def start_ray(self) -> None:
        """Only stages with work to do call this, and only once their inputs are checked."""
        if self.sibling:
            self.sibling.parent.start_ray()
        elif not self._cluster_checked:
            self._join_ray()
            from ..runtime.nodes import possible_nodes, require_shared

            require_shared(self.out)
            if self.will_train:  # Refuse the impossible now, not after preparing a large corpus.
                request_for(self.recipe.train.workers, self.recipe.train.device, 1, possible_nodes(), elastic=False)
            self._cluster_checked = True

    def _join_ray(self) -> None:
        if self.sibling:
            self.sibling.parent._join_ray()
        elif self._ray is None:
            log.info(f"Starting Ray. Its own output goes to {self.ray_log}")
            workers, cores = self.recipe.train.workers, usable_cores()
            # One machine may run up to two workers a core, which lets a laptop rehearse a cluster's run.
            wanted = workers if isinstance(workers, int) else workers[0] if isinstance(workers, tuple) else 0
            stack = ExitStack()
            stack.enter_context(ray_session(self.ray_log, wanted if cores < wanted <= 2 * cores else cores))
            self._ray = stack

    @cached_property
    def scoring_device(self) -> "ScoringDevice":
        from ..runtime.scoring_device import ScoringDevice

        return ScoringDevice(self._join_ray)

    def stop_ray(self) -> None:
        if device := vars(self).pop("scoring_device", None):
            device.close()
        self._cluster_checked = False
        if stack := self._ray:
            self._ray = None
            stack.close()

    def _read(self, name: str) -> Any:
        document = self.out.read_json(name)
        check_format(document, FORMAT_VERSION, self.out / name)
        return document
