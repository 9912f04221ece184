"""What run.json, report.json and .activity.json hold."""

from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict

from ..metrics.scoring import Scores

if TYPE_CHECKING:  # `import raymt` needs no pydantic.
    from ..recipes.taken_defaults import DerivedDefaults, Values

RunState = Literal["running", "stopped", "failed", "finished"]


class State(TypedDict, total=False):
    """The run's identity, and what it is held to. A key that is not required is absent until a stage has stored it."""

    format_version: Required[int]
    key: Required[str]  # Finds its MLflow run.
    edition: Required[int]  # Of the defaults and the built-in recipes.
    constant_defaults: Required["Values"]
    derived_defaults: "DerivedDefaults | None"
    compute: dict[str, Any]  # That the defaults are fitted to.
    vocab_limit: int  # That the compute suited when the data was prepared.
    out: str  # Where it was last opened, which tells a copy from the original.
    sweep: bool
    data: str  # The fingerprint.
    data_stamp: str  # While the corpora's sizes and dates still give this, they are not read for the fingerprint.
    downloads: dict[str, str]  # The version of each that has no checksum, by its folder in the cache.
    data_settings: dict[str, Any]
    tokenizer: str  # Its SHA-256.
    shared_data: str  # Of a sweep's variation.
    split_of: str | None  # The folder under the sweep's data/ whose held-out sets a variation has taken.
    training: dict[str, Any]  # The settings that the checkpoints depend on.
    spread_copies: Required[bool]  # False where training began without it: see migrations.py.
    lineage: Required[dict[str, str]]
    versions: Required[dict[str, str]]  # What each registry alias meant at first.


class SetScores(TypedDict):
    valid: Scores
    test: dict[str, Scores]


class TrainingFacts(TypedDict, total=False):
    steps: int
    workers: int
    nodes: int
    hardware: str
    target_tokens: int
    training_flops: int
    skipped_updates: int
    training_seconds: float


class Report(TrainingFacts, total=False):
    """Each stage adds its part."""

    format_version: Required[int]
    seconds: Required[dict[str, float]]  # Of each stage's latest execution.
    resumed_from: int
    averaged_steps: list[int]
    scored: dict[str, Any] | None  # The weights and the search that the scores and the translations are of.
    parameters: int
    valid_perplexity: float
    valid: Scores
    test: dict[str, Scores]
    robustness: dict[str, float]  # Of the first test set, or else of the validation set.
    before: SetScores  # Of the model in init_from.
    examples: list[tuple[str, str]]
    run_id: str
    model_version: int
    aliases: list[str]


class Pace(TypedDict, total=False):
    """Of training, at the latest step that the driver has heard of."""

    step: int
    steps: int
    train_loss: float
    valid_bleu: float
    tokens_per_second: float
    seconds_left: float


class Activity(TypedDict, total=False):
    """Of the command at work, or of the last if it ended early. One that was killed stays "running"."""

    format_version: Required[int]
    state: Required[RunState]
    stage: str
    pace: Pace
    error: str
