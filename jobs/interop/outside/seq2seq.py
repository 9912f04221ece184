"""An encoder-decoder model that `transformers` runs. Code that comes with a model is never run."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from model.errors import UserError, describe_error
from model.hardware import best_device, decoding_dtype
from model.search.engine import EXTRA_TOKENS, Sampling, SearchConfig, batches_by_length
from model.text.directions import Direction

from ..hub import PICKLED_WEIGHTS, SAFE_WEIGHTS, SETTINGS_FILES
from ..weights import require
from .engine import Answer, OutsideTranslator, Source
from .seq2seq_languages import Prompt, Seq2SeqLanguages

LOCAL = {"local_files_only": True, "trust_remote_code": False}
GROWTH = 2  # A vocabulary that was made for English can need this many times as many tokens for another language.


@contextmanager
def _loading(name: str, folder: Path) -> Iterator[Any]:
    """Gives `transformers`, without its progress bars."""
    transformers = require("transformers")
    had_bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except Exception as error:  # Each of its loaders has errors of its own.
        kind = json.loads((folder / "config.json").read_bytes())["model_type"]
        raise UserError(
            f"{name} holds a {kind} model that transformers cannot load ({describe_error(error)}). Check that it is"
            " complete. If it needs code of its own, which raymt does not run, serve it and name its endpoint."
        ) from error
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()


def read_config(name: str, folder: Path) -> Any:
    with _loading(name, folder) as transformers:
        config = transformers.AutoConfig.from_pretrained(folder, **LOCAL)
    if type(config) not in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        raise UserError(
            f"{name} holds a {config.model_type} model, which is no encoder-decoder for text. If it is a chat model,"
            " serve it with OpenAI's API, and name it as URL#NAME."
        )
    return config


class Seq2SeqModel:
    def __init__(self, name: str, folder: Path, revision: str | None = None) -> None:
        self.name, self.folder, self.revision = name, folder, revision
        config = read_config(name, folder)
        with _loading(name, folder) as transformers:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **LOCAL)
            if not any((folder / file).exists() for file in self._tokenizer_files()):
                raise FileNotFoundError("its tokenizer is missing")  # It would be given an empty vocabulary.
        self._languages = Seq2SeqLanguages(config, self._tokenizer)
        self.directions = self._languages.directions

    def _tokenizer_files(self) -> list[str]:
        """Any one of them will do. A tokenizer of bytes has only its settings."""
        return list(self._tokenizer.vocab_files_names.values()) or ["tokenizer_config.json"]

    def identity(self) -> dict[str, str]:
        weights = sorted(self.folder.glob(SAFE_WEIGHTS)) or sorted(self.folder.glob(PICKLED_WEIGHTS))
        if self.revision:
            return {"weights": _digest(weights), "revision": self.revision}
        settings = sorted(path for pattern in SETTINGS_FILES for path in self.folder.glob(pattern))
        return {"weights": _digest(weights), "settings": _digest(settings)}

    def translator(self, precision: str = "auto") -> OutsideTranslator:
        device = best_device()
        dtype = decoding_dtype(precision, device)
        if precision == "auto" and dtype == torch.float16:  # T5's activations overflow it.
            dtype = torch.float32
        with _loading(self.name, self.folder) as transformers:
            model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                self.folder, dtype=dtype, weights_only=True, output_loading_info=True, **LOCAL
            )
            if missing := report["missing_keys"]:  # They would be drawn at random.
                raise ValueError(f"its weights lack {min(missing)}")
        search = Seq2SeqSearch(model.to(device).eval(), self._tokenizer, self._languages)
        return OutsideTranslator.of(self.name, search, self.directions)


def _digest(paths: Sequence[Path]) -> str:
    """The SHA-256 of the files, one after the other."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(2**24):
                digest.update(block)
    return digest.hexdigest()


class Seq2SeqSearch:
    """The search of `transformers`. As in CTranslate2, its length penalty is the length to that power."""

    sources_at_once = 4096  # Enough to fill batches with sentences of one length.

    def __init__(self, model: Any, tokenizer: Any, languages: Seq2SeqLanguages) -> None:
        self.model, self.tokenizer, self.languages = model, tokenizer, languages
        self._positions: int = getattr(model.config, "max_position_embeddings", None) or 2**20
        self._control_ids = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}

    def translate(self, sources: Sequence[Source], config: SearchConfig, batch_tokens: int) -> list[list[Answer]]:
        by_direction: dict[Direction, list[int]] = defaultdict(list)
        for index, source in enumerate(sources):
            by_direction[source.direction].append(index)
        found = [[Answer("", "unreadable")] * config.n_best for _ in sources]
        for direction, indices in by_direction.items():
            prompt = self.languages.prompt(direction)
            encoded = self._encode([sources[index].text for index in indices], prompt)
            readable = [(index, ids) for index, ids in zip(indices, encoded, strict=True) if ids]
            for batch in batches_by_length([len(ids) for _, ids in readable], batch_tokens):
                rows, inputs = zip(*(readable[at] for at in batch), strict=True)
                answers = self._generate(inputs, [sources[row].key for row in rows], prompt, config)
                for row, own in zip(rows, answers, strict=True):
                    found[row] = own
        return found

    def _encode(self, texts: list[str], prompt: Prompt) -> list[list[int] | None]:
        """None for a text that is too long, or that spells a control token such as </s>."""
        if prompt.source_code:
            self.tokenizer.src_lang = prompt.source_code
        alone = self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        whole = self.tokenizer([prompt.prefix + text for text in texts], verbose=False)["input_ids"]
        return [
            ids if len(ids) <= self._positions and self._control_ids.isdisjoint(own) else None
            for own, ids in zip(alone, whole, strict=True)
        ]

    def _cap(self, source: list[int]) -> int:
        return min(GROWTH * len(source) + EXTRA_TOKENS, self._positions - 1)

    def _generate(
        self, sources: Sequence[list[int]], keys: list[tuple[int, ...]], prompt: Prompt, config: SearchConfig
    ) -> list[list[Answer]]:
        settings: dict[str, Any] = {"num_beams": 1, "num_return_sequences": 1}
        rows = list(sources)
        if config.sampling:
            rows = [ids for ids in sources for _ in range(config.n_best)]
            seeds = [(*key, draw) for key in keys for draw in range(config.n_best)]
            settings["logits_processor"] = [GumbelNoise(config.sampling, seeds)]
        elif config.beam > 1:
            settings = {
                "num_beams": config.beam,
                "num_return_sequences": config.n_best,
                "length_penalty": config.alpha,
            }
        inputs = self.tokenizer.pad({"input_ids": rows}, return_tensors="pt", verbose=False).to(self.model.device)
        with torch.inference_mode():
            written = self.model.generate(
                **inputs,
                **settings,
                **prompt.forced,
                do_sample=False,
                max_length=1 + max(map(self._cap, sources)),
                max_new_tokens=None,
                no_repeat_ngram_size=config.no_repeat_ngram,
                forced_eos_token_id=None,  # It would hide that the cap ended a translation.
            )
        grouped = written[:, 1:].reshape(len(sources), config.n_best, -1).tolist()
        return [[self._answer(source, ids) for ids in own] for source, own in zip(sources, grouped, strict=True)]

    def _answer(self, source: list[int], written: list[int]) -> Answer:
        end_ids = np.atleast_1d(self.model.generation_config.eos_token_id).tolist()
        length = next((at for at, token in enumerate(written) if token in end_ids), None)
        if length is None or length >= self._cap(source):
            return Answer("", "truncated")
        text = self.tokenizer.decode(written[:length], skip_special_tokens=True).strip()
        if not text:
            return Answer("", "empty")
        has_unknown = self.tokenizer.unk_token_id in (*source, *written[:length])
        return Answer(text, "unknown_characters" if has_unknown else None)


class GumbelNoise:
    """Makes greedy search draw samples. Each row has its own generator, so a sample does not depend on the batch."""

    def __init__(self, sampling: Sampling, seeds: list[tuple[int, ...]]) -> None:
        self.sampling = sampling
        self.generators = [np.random.default_rng([sampling.seed, *seed]) for seed in seeds]

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """scores: [rows, vocabulary]."""
        vocabulary = scores.shape[1]
        if self.sampling.top_k:
            least = scores.topk(min(self.sampling.top_k, vocabulary)).values[:, -1:]
            scores = scores.masked_fill(scores < least, -torch.inf)
        uniform = np.stack([generator.random(vocabulary, np.float32) for generator in self.generators])
        noise = -(-torch.from_numpy(uniform).to(scores.device).clamp(min=1e-20).log()).log()
        return scores / self.sampling.temperature + noise
