"""What to train, and how. Light enough for any process."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from model.config import ModelConfig, StepKind
from model.text.directions import Directions
from model.training.schedule import OptimizerConfig
from pipeline.loader.lanes import LaneConfig
from pipeline.storage.folder import Folder


@dataclass(frozen=True)
class CheckpointConfig:
    every: int  # Steps between scheduled checkpoints, which are validated and may be averaged.
    minutes: float = 10.0  # At most this long without a checkpoint of some kind.
    keep_last: int = 5
    keep_best: int = 1


@dataclass(frozen=True)
class TrainConfig:
    out: Folder
    model: ModelConfig
    optimizer: OptimizerConfig
    lanes: LaneConfig
    checkpoints: CheckpointConfig
    data: Folder
    directions: Directions
    label_smoothing: float = 0.1
    piece_sharing: bool = False
    precision: str = "auto"
    compile: bool = False
    micro_batch_tokens: int | None = None  # None suits it to the device.
    patience: int | None = None
    minutes: float | None = None
    recompute: bool = False
    bf16_all_reduce: bool = False
    initial: Folder | None = None  # A model folder whose weights to start from.
    step: StepKind = "auto"
    given_up: Mapping[str, str] = field(default_factory=dict)  # Steps that killed earlier workers, and how.
