"""A command's MLflow run. It starts when a stage has something to log, so a command that is refused leaves no mark."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from model.text.directions import direction_name

from ..recipes.schema import Recipe
from ..runs.folder import RunFolder
from ..tracking.data_report import data_report
from ..tracking.datasets import datasets_of
from .config import RunConfig, score_label

if TYPE_CHECKING:
    from ..tracking.tracker import Tracker


class Tracking:
    def __init__(
        self, run: RunFolder, recipe: Recipe, parent: "Tracking | None" = None, tags: Mapping[str, str] = {}
    ) -> None:
        self._run, self._recipe, self._parent, self._tags = run, recipe, parent, tags
        self._tracker: Tracker | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._tracker is None:
            return
        if kind is None:
            self._tracker.close("FINISHED")
        else:
            self._tracker.close("KILLED" if issubclass(kind, SystemExit) else "FAILED")

    def start(self, config: RunConfig | None = None) -> "Tracker":
        """The same tracker each time. Only a sweep's own run has no `config`."""
        if self._tracker is None:
            from ..tracking.tracker import Tracker

            run = self._run
            tags = {"raymt.out": str(run.out)}
            if score_label(self._recipe):
                tags["raymt.data"] = "synthetic"
            tags["mlflow.runName"] = run.sibling.name if run.sibling else self._title(config)
            parent = self._parent.start() if self._parent else None
            self._tracker = Tracker(self._recipe.name, run.state["key"], {**tags, **self._tags}, parent)
        return self._tracker

    def report_data(self, config: RunConfig) -> None:
        tracker = self.start(config)
        tracker.describe(self._run.state["lineage"])
        tracker.log_datasets(datasets_of(config.recipe, config.data))
        metrics, files = data_report(config.data, config.train.lanes)
        tracker.log_results(metrics, step=0)
        for name, text in files.items():
            tracker.log_text(name, text)

    def _title(self, config: RunConfig | None) -> str:
        """Such as `multi30k en-de tiny`, and then the folder's name if that says more."""
        name, directions = self._recipe.name, self._recipe.all_directions
        many = len(directions) > 2
        languages = f"{len(directions)} directions" if many else " ".join(map(direction_name, directions))
        if config is None:
            kind = "sweep"
        elif config.recipe.init_from:
            kind = "fine-tuned"
        else:
            kind = config.recipe.model.preset or f"width {config.train.model.d_model}"
        folder = os.path.basename(self._run.out.resolved())
        return f"{name} {languages} {kind}" + (f" ({folder[:100]})" if folder != name else "")
