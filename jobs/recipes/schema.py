"""Every key of a recipe. docs/recipes.md explains them. None stands for a value that `defaults.py` suits to the run."""

import re
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    PrivateAttr,
    field_validator,
    model_validator,
)
from pydantic import Tag as Branch

from model import limits
from model.config import Activation, Norm, Positions, Precision, StepKind, Tying
from model.text.directions import direction_name
from model.text.language import Language
from model.training.schedule import OptimizerName, Schedule
from pipeline.corpus import Align, Filters, Flaw
from pipeline.prepare.settings import SMALLEST_VOCABULARY, PrepareConfig, VocabType

from .model_names import is_endpoint

FORMAT_VERSION = 1
MOST_DIRECTIONS = 1000
# Under `data`.
ADDRESSES = {"train", "valid", "test", "back_translation", "distillation", "downloads", "tokenizer", "encoder"}


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _off_or_seen(weight: float) -> float:
    if 0 < weight < 0.001:
        raise ValueError("should be at least 0.001, or 0 to switch the corpus off")
    return weight


def _path_alone(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


Count = Annotated[int, BeforeValidator(_no_flag), Field(ge=1)]
Beam = Annotated[Count, Field(le=limits.BEAM)]
Natural = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, BeforeValidator(_no_flag), Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=100), AfterValidator(_off_or_seen)]
Tag = Annotated[str, Field(pattern=r"^[^\s\x00-\x1f]*$", max_length=20)]
Name = Annotated[str, Field(pattern=r"^[\w][\w.-]*$", max_length=100)]
LanguageName = Annotated[str, Field(pattern=r"^\w[\w.,'’() -]*$", max_length=100)]  # Such as "Portuguese (Brazil)".
Direction = tuple[LanguageName, LanguageName]
Flaws = Annotated[list[Flaw], BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, serialize_by_alias=True
    )


class OwnClean(Section):
    """A corpus's filters, where they differ from `data.clean`."""

    mojibake: bool | None = None
    near_copy: bool | None = None
    wrong_language: bool | None = None
    shifted: bool | None = None
    similarity: Share | None = None

    @model_validator(mode="before")
    @classmethod
    def _all_or_none(cls, value: Any) -> Any:
        if value is True:
            return Clean().model_dump(exclude={"similarity"})
        return asdict(Filters()) if value is False else value


class Clean(OwnClean):
    mojibake: bool = True
    near_copy: bool = True
    wrong_language: bool = True
    shifted: bool = True
    similarity: Share = 0.0


class Keep(Section):
    column: int | str
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> "Keep":
        if isinstance(self.column, int) and self.column < 1:
            raise ValueError(f"has column {self.column}. Give a column's name, or its number counted from 1.")
        if self.min is None and self.max is None:
            raise ValueError("needs `min` or `max`. Write, for example, keep: {column: 5, min: 0.7}.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"keeps nothing, since `min` is {self.min:g} and `max` is {self.max:g}. Exchange them.")
        return self


class CorpusEntry(Section):
    name: str | None = None
    path: str | None = None
    source: str | None = None
    target: str | None = None
    format: str | None = None
    columns: tuple[int | str, int | str] | None = None
    header: bool | None = None
    encoding: str | None = None
    weight: Weight = 1.0
    languages: Direction | None = None
    accept: Flaws = []
    align: Align | None = Field(None, exclude_if=lambda align: align is None)
    clean: OwnClean | None = Field(None, exclude_if=lambda clean: clean is None)
    keep: Keep | None = Field(None, exclude_if=lambda keep: keep is None)

    _from_path = model_validator(mode="before")(_path_alone)


def _unfiltered(entry: CorpusEntry) -> CorpusEntry:
    if entry.keep or entry.clean:
        key = "keep" if entry.keep else "clean"
        raise ValueError(f"has `{key}`, but validation and test sets are never filtered. Remove `{key}` there.")
    if not entry.weight:
        raise ValueError("has a weight of 0, which switches off only a training corpus. Remove `weight` there.")
    return entry


HeldOutEntry = Annotated[CorpusEntry, AfterValidator(_unfiltered)]
# A validation or test set: one corpus, or one for each pair of languages. Messages leave out a name in brackets.
HeldOut = Annotated[
    Annotated[HeldOutEntry, Branch("[one]")] | Annotated[list[HeldOutEntry], Field(min_length=1), Branch("[several]")],
    Discriminator(lambda value: "[several]" if isinstance(value, list) else "[one]"),
]


class Endpoint(Section):
    """A model behind OpenAI's chat API. As one string, it is URL#NAME."""

    url: str
    name: Annotated[str, Field(min_length=1)]
    concurrency: Annotated[Count, Field(le=256)] = 8
    instructions: str = ""
    options: dict[str, JsonValue] = {}

    def __str__(self) -> str:
        return f"{self.url}#{self.name}"

    @model_validator(mode="before")
    @classmethod
    def _from_string(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        url, _, name = value.partition("#")
        if not name:
            raise ValueError("should end with the model's name, as in http://127.0.0.1:8000/v1#a-model")
        return {"url": url, "name": name}

    @field_validator("url")
    @classmethod
    def _without_secrets(cls, url: str) -> str:
        if not re.fullmatch(r"(?i)https?://[\w.:\[\]-]+(/[^\s?#]*)?", url):
            raise ValueError("should be an http(s) URL without a password or query (keys go in the environment)")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("options")
    @classmethod
    def _only_settings(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if {"model", "messages", "stream", "n"} & set(options):
            raise ValueError("should leave model, messages, stream and n to raymt")
        return options


def _kind_of_model(value: Any) -> str:
    is_an_endpoint = isinstance(value, dict | Endpoint) or (isinstance(value, str) and is_endpoint(value))
    return "[endpoint]" if is_an_endpoint else "[name]"


class GeneratedEntry(Section):
    model: Annotated[
        Annotated[str, Branch("[name]")] | Annotated[Endpoint, Branch("[endpoint]")], Discriminator(_kind_of_model)
    ]
    text: str | None = None
    name: str | None = None
    tag: Tag = ""
    beam: Beam = 4
    sample: bool = False
    check_language: bool = True  # Of what an outside model writes.
    weight: Weight = 1.0
    languages: Direction | None = None


class BackTranslation(GeneratedEntry):
    text: str
    tag: Tag = "↩"


class Distillation(GeneratedEntry):
    replace: bool = False


class DownloadEntry(Section):
    url: str
    sha256: str | None = None
    md5: str | None = None


class Data(Section):
    train: Annotated[list[CorpusEntry], Field(min_length=1)]
    valid: HeldOut | None = None
    test: dict[Name, HeldOut] = {}
    back_translation: list[BackTranslation] = []
    distillation: list[Distillation] = []
    replay: Annotated[float, BeforeValidator(_no_flag), Field(ge=0, le=0.95)] = 0.75
    downloads: dict[str, DownloadEntry] = {}
    tokenizer: str | None = None
    vocab_size: Annotated[int, Field(ge=SMALLEST_VOCABULARY, le=limits.DIMENSIONS["vocab_size"])] | None = None
    shared_vocab: bool = PrepareConfig.shared_vocab
    trim_vocab: bool = PrepareConfig.trim_vocab
    vocab_type: VocabType = PrepareConfig.vocab_type
    vocab_sample: Count = PrepareConfig.vocab_sample
    max_length: Annotated[Count, Field(le=limits.DIMENSIONS["max_length"])] = PrepareConfig.max_length
    max_ratio: Annotated[float, Field(ge=1)] = PrepareConfig.max_ratio
    drop_copies: bool = PrepareConfig.drop_copies
    drop_near_leaks: bool = True
    check_language: bool = PrepareConfig.check_language
    clean: Clean = Clean()
    encoder: str | None = None
    accept: Flaws = []
    valid_pairs: Count = PrepareConfig.valid_pairs
    test_pairs: Natural = PrepareConfig.test_pairs
    seed: Natural = PrepareConfig.seed

    @field_validator("train", "back_translation", "distillation", mode="before")
    @classmethod
    def _one_corpus(cls, value: Any) -> Any:
        return _as_list(value)

    @field_validator("test", mode="before")
    @classmethod
    def _unnamed_test(cls, value: Any) -> Any:
        unnamed = (isinstance(value, str | list) and value != []) or (
            isinstance(value, dict) and {"path", "source"} & set(value)
        )
        return {"test": value} if unnamed else value or {}

    @property
    def listed(self) -> list[CorpusEntry | GeneratedEntry]:
        """All that is there to train on, whether it is switched on or off."""
        return [*self.train, *self.back_translation, *self.distillation]

    @property
    def corpora(self) -> list[CorpusEntry]:
        """All that is read as pairs: to train, validate and test."""
        sets = [[entry for entry in self.train if entry.weight], self.valid or [], *self.test.values()]
        return [entry for each in sets for entry in (each if isinstance(each, list) else [each])]


class Model(Section):
    preset: Literal["tiny", "small", "medium", "base-fast", "base", "big"] | None = None
    encoder_layers: Count | None = None
    decoder_layers: Count | None = None
    d_model: Count | None = None
    d_ff: Count | None = None
    heads: Count | None = None
    d_k: Count | None = None
    d_v: Count | None = None
    dropout: Fraction | None = None
    word_dropout: Fraction | None = None
    norm: Norm | None = None
    positions: Positions | None = None
    activation: Activation | None = None
    tied_embeddings: Tying | None = None


class Augment(Section):
    capitals: Share = 0.0
    title_case: Share = 0.0
    typos: Share = 0.0
    no_final_punctuation: Share = 0.0
    rare_strings: Share = 0.0
    subword_dropout: Share = 0.0

    @model_validator(mode="after")
    def _one_casing(self) -> "Augment":
        if self.capitals + self.title_case > 1:
            raise ValueError("should give capitals and title_case shares that add up to 1 at most")
        return self


class Train(Section):
    steps: Count | None = None
    tokens_per_update: Annotated[Count, Field(le=limits.TOKENS_PER_UPDATE)] | None = None
    lanes: Annotated[Count, Field(le=limits.LANES)] | None = None
    seed: Natural = 1
    optimizer: OptimizerName | None = None
    schedule: Schedule | None = None
    learning_rate: Positive | None = None
    warmup: Count | None = None
    weight_decay: NonNegative | None = None
    clip_norm: NonNegative = 0.0
    label_smoothing: Fraction = 0.1
    piece_sharing: bool | None = None
    augment: Augment | None = None
    temperature: Annotated[float, Field(ge=1, le=100)] = 2.0
    patience: Count | None = None
    minutes: Positive | None = None
    checkpoint_every: Count | None = None
    checkpoint_minutes: Positive = 10.0
    keep_last: Count = 2
    keep_best: Natural = 1
    workers: Literal["auto"] | Count | tuple[Count, Count] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Precision = "auto"
    threads: Count | None = None
    step: StepKind = "auto"
    compile: Literal["auto"] | bool = "auto"
    micro_batch_tokens: Count | None = None
    recompute: bool = False
    all_reduce: Literal["fp32", "bf16"] = "fp32"
    max_restarts: Natural = 5
    wait_minutes: Positive = 30.0

    @field_validator("workers", mode="wrap")
    @classmethod
    def _workers(cls, value: Any, handler: Any) -> Any:
        try:
            workers = handler(value)
            if not isinstance(workers, tuple) or workers[0] <= workers[1]:
                return workers
        except ValueError:
            pass
        raise ValueError("should be auto, a count from 1, or [fewest, most]")


class Average(Section):
    last: Count = 3
    choose: bool = True


class SearchSection(Section):
    beam: Beam = 4
    length_penalty: Annotated[NonNegative, Field(le=limits.LENGTH_PENALTY)] | None = None


class ExtraScores(Section):
    paper: bool = False
    lowercased: bool = False
    noisy_sentences: Count = 1000


class GlossaryEntry(Section):
    path: str
    languages: Direction | None = None

    _from_path = model_validator(mode="before")(_path_alone)


class Register(Section):
    promote: Literal["safe", "better", "significant", "never"] = "safe"


class Recipe(Section):
    format_version: int = FORMAT_VERSION
    name: Name
    languages: Direction  # With `directions`, the first of them.
    directions: Annotated[list[Direction], Field(min_length=1, max_length=MOST_DIRECTIONS)] | None = None
    init_from: str | None = None
    glossary: Annotated[list[GlossaryEntry], BeforeValidator(_as_list)] = []
    inherit_glossary: bool = True
    data: Data
    model: Model = Model()
    train: Train = Train()
    average: Average = Average()
    search: SearchSection = SearchSection()
    scores: ExtraScores = ExtraScores()
    registering: Register = Field(Register(), alias="register")  # Pydantic's classes have a `register` already.

    _superseded: dict[tuple[str, str], Any] = PrivateAttr({})  # For editions.py.

    @model_validator(mode="before")
    @classmethod
    def _first_direction(cls, value: Any) -> Any:
        if isinstance(value, dict) and isinstance(directions := value.get("directions"), list) and directions:
            return value | {"languages": directions[0]}
        return value

    @field_validator("directions")
    @classmethod
    def _distinct(cls, directions: list[Direction] | None) -> list[Direction] | None:
        spellings = {language for direction in directions or [] for language in direction}
        if len(set(map(Language.of, spellings))) < len(spellings):
            raise ValueError("should spell each language in one way")
        if directions and len(set(map(direction_name, directions))) < len(directions):
            raise ValueError("should list each direction once")
        return directions

    @property
    def all_directions(self) -> list[Direction]:
        return self.directions or [self.languages]


class ResolvedTrain(Train):
    steps: int
    tokens_per_update: int
    lanes: int
    optimizer: OptimizerName
    schedule: Schedule
    learning_rate: float
    warmup: int
    weight_decay: float
    piece_sharing: bool
    augment: Augment
    checkpoint_every: int


class ResolvedRecipe(Recipe):
    """With the values that were left open filled in."""

    train: ResolvedTrain
