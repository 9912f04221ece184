"""raymt as a contestant: its real training loop, started without Ray, whose cost `benchmarks.overhead` measures."""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

from jobs.training.checkpoints import WEIGHTS, Checkpoints
from model import Translator
from model.config import ModelConfig
from model.folder import build_model
from model.search.torch_engine import TorchEngine
from model.text.directions import Directions
from model.training.schedule import OptimizerConfig
from pipeline.storage.folder import Folder

from .contest import Command, Contest, Racer
from .toolkits import spread

WIDE = 512  # From this width on, threads are as fast as workers, and need one copy of the model.


class Raymt(Racer):
    def __init__(self, tuned: bool) -> None:
        """Untuned, it computes what the peers do: Adam and sinusoids. Tuned, it has a recipe's defaults."""
        self.tuned, self.name = tuned, "raymt with its defaults" if tuned else "raymt"

    def processes(self, contest: Contest) -> int:
        return 1 if contest.model.d_model >= WIDE else contest.cores

    def train(self, contest: Contest, out: Path) -> Command:
        optimizer = OptimizerConfig("adam", contest.rate, contest.warmup, "linear", contest.steps)
        settings = {
            "data": str(contest.data.folder),
            "model": asdict(self._model(contest)),
            "optimizer": asdict(replace(optimizer, name="muon", weight_decay=0.1) if self.tuned else optimizer),
            "lanes": {"lanes": 4 if self.tuned else 2, "tokens_per_update": contest.tokens, "seed": 1},
            "piece_sharing": self.tuned,
            "save_every": contest.save_every,
        }
        (out / "settings.json").write_text(json.dumps(settings))
        python, processes = Path(sys.executable), self.processes(contest)
        return [*(spread(python, processes) if processes > 1 else [python]), "-m", f"{__package__}.our_worker", out]

    def translate(self, contest: Contest, out: Path, step: int) -> list[str]:
        data = contest.data
        model = build_model(self._model(contest), Checkpoints(Folder.at(out)).tensors(step, WEIGHTS))
        tokenizer = data.tokenizer()
        translator = Translator(TorchEngine([model], tokenizer), tokenizer, Directions.one(data.manifest.languages))
        return translator.translate(data.valid().sources, beam=1, split=False)

    def _model(self, contest: Contest) -> ModelConfig:
        return replace(contest.model, positions="rotary" if self.tuned else "sinusoidal")
