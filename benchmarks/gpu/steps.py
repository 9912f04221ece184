"""Part 3: every shape of the static step against the eager one, and a disturbed run against an undisturbed one."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from jobs.training.config import CheckpointConfig, TrainConfig
from jobs.training.loop import train
from jobs.training.progress import Event, Notice, Record, Samples, Supervisor
from model.cuda.candidates import KERNELS, MASKED, Candidate, free_memory
from model.cuda.graphs import capture_for
from model.cuda.trial import Trial
from model.hardware import best_device, decoding_dtype, tune_process
from model.search.engine import SearchConfig
from model.search.torch_engine import TorchEngine
from model.text.directions import Directions
from model.training.schedule import OptimizerConfig
from model.transformer import Transformer
from pipeline.corpus import Corpus
from pipeline.loader.lanes import LaneConfig
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.prepare.settings import PrepareConfig
from pipeline.shards import PreparedData
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import Folder

from .corpus import LANGUAGES, files_in
from .findings import Finding, Findings, check, figure
from .workload import LANES, Case, Sizes, static_step

STEPS, VALID_PAIRS = 40, 20
LOSS_TOLERANCE = 5e-3  # A GPU may sum in another order each time.


def hold_to_eager(sizes: Sizes, work: Path) -> Findings:
    """What a run of `base` depends on comes first."""
    tune_process()
    static = static_step(sizes.models["base"])
    yield every_shape(Case(sizes, "base"), static)
    yield from disturb(sizes, work)
    yield every_shape(Case(sizes, "base", lanes=1), static)
    yield every_shape(Case(sizes, "big"), static)
    if static == KERNELS:
        yield every_shape(Case(sizes, "base"), MASKED)
    elif not torch.cuda.is_available():
        # No tape sees what Triton's interpreter does, and that has no bf16.
        with patch("model.cuda.step.capture_for", capture_for):
            yield every_shape(Case(sizes, "base", lanes=1, dtype=torch.float16), KERNELS)


def every_shape(case: Case, candidate: Candidate) -> Finding:
    trial = Trial(case.model, case.update, case.workload, case.budget, case.device)
    failure = trial.run(candidate).failure
    return check(f"{case.name}, {candidate}: every shape equals the eager step", not failure, failure)


class Watcher(Supervisor):
    def __init__(self) -> None:
        self.losses: list[float] = []
        self.notices: list[str] = []

    def post(self, event: Event) -> None:
        if isinstance(event, Record) and "train_loss" in event.metrics:
            self.losses.append(event.metrics["train_loss"])
        elif isinstance(event, Notice):
            self.notices.append(event.text)


class Disturber(Watcher):
    """After each validation it frees all that can be freed, and spoils it. A graph that still reads it goes wrong."""

    def __init__(self, train_config: TrainConfig, data: PreparedData) -> None:
        super().__init__()
        self.train_config, self.data, self.device = train_config, data, best_device()
        self.spoilt: list[torch.Tensor] = []

    def post(self, event: Event) -> None:
        super().post(event)
        if isinstance(event, Samples) and event.step < STEPS:
            self._decode()
            free_memory(self.device)
            self.spoilt = [torch.full((2**power,), torch.nan, device=self.device) for power in range(8, 26)]

    def _decode(self) -> None:
        """On a GPU, with graphs of its own, which are then dropped."""
        with self.device:
            model = Transformer(self.train_config.model).eval()
        engine = TorchEngine([model], self.data.tokenizer(), decoding_dtype("auto", self.device))
        engine.search([[3, 4, 5]], [()], SearchConfig(), engine.batch_tokens)


def disturb(sizes: Sizes, work: Path) -> Findings:
    config, (source, target) = sizes.models["base"], files_in(work)
    settings = PrepareConfig(LANGUAGES, config.vocab_size, max_length=config.max_length, valid_pairs=VALID_PAIRS)
    inputs = Inputs(settings, Fetcher({}), [Corpus("corpus", source=str(source), target=str(target))])
    data = prepare(inputs, Folder.at(work / "data"), map_in_process)
    calm = TrainConfig(
        Folder.at(work / "undisturbed"),
        replace(config, vocab_size=data.manifest.vocab_size),
        OptimizerConfig("adam", sizes.learning_rate, STEPS, "inverse_sqrt", STEPS),
        LaneConfig(LANES, sizes.tokens, seed=1),
        CheckpointConfig(every=STEPS),
        data=data.folder,
        directions=Directions.one(LANGUAGES),
        step="static",
    )
    disturbed = replace(calm, out=Folder.at(work / "disturbed"), checkpoints=CheckpointConfig(every=STEPS // 2))
    expected, found = Watcher(), Disturber(disturbed, data)
    for train_config, watcher in ((calm, expected), (disturbed, found)):
        hardware = train(train_config, data, watcher, best_device()).hardware
        as_wanted = hardware.endswith(f", {static_step(config)} step") and not watcher.notices
        name = "disturbed" if train_config is disturbed else "undisturbed"
        yield check(f"the {name} loop takes the static step", as_wanted, " ".join([hardware, *watcher.notices]))
        train_config.out.delete("")

    gap = float(np.abs(np.divide(found.losses, expected.losses) - 1).max())
    yield figure("losses", {"first": expected.losses[0], "last": expected.losses[-1], "largest_gap": gap})
    yield check("validating and emptying the cache change no loss", gap <= LOSS_TOLERANCE, f"one is {gap:.2%} off")
