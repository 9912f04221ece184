"""Our decoder beside CTranslate2 and transformers, on one model's weights, in fp32 on the CPU.

    python -m benchmarks.translate runs/NAME/model test.en test.de

`transformers` takes part only if the model is post-norm with sinusoidal positions.
"""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from jobs.interop.ctranslate2_engine import load_ctranslate2
from jobs.interop.to_ctranslate2 import export_ctranslate2
from jobs.interop.to_transformers import export_transformers
from jobs.metrics.scoring import score
from jobs.translating.text_io import read_aligned
from model import Translator
from model.errors import UserError
from model.hardware import keep_freed_memory
from model.search.torch_engine import TorchEngine

from .peer_decoders import Decoder, ctranslate2_decoder, transformers_decoder

OURS, ROUNDS = "raymt", 3


def ours(translator: Translator) -> Decoder:
    return lambda lines, beam: translator.translate(lines, beam, split=False)


def same(first: list[str], second: list[str]) -> str:
    return f"{sum(a == b for a, b in zip(first, second, strict=True))} of {len(first)}"


def agreement(decoders: dict[str, Decoder], translator: Translator, sources: list[str]) -> None:
    greedy = decoders[OURS](sources, 1)
    for name, decoder in list(decoders.items())[1:]:
        print(f"{name} returns our greedy output on {same(decoder(sources, 1), greedy)}", flush=True)
    together, order = translator.translate(sources), random.Random(1).sample(range(len(sources)), len(sources))
    shuffled = translator.translate([sources[index] for index in order], batch_tokens=300)
    print(f"Beam 4 is the same in small shuffled batches on {same(shuffled, [together[index] for index in order])}")
    print(f"Beam 4 is the same one at a time on {same(translator.translate(sources, batch_tokens=1), together)}")


def speed(decoders: dict[str, Decoder], sources: list[str], references: list[str], language: str) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in decoders}
    outputs = {name: decoder(sources[:16], 4) for name, decoder in decoders.items()}
    for _ in range(ROUNDS):
        for name, decoder in decoders.items():
            began = time.perf_counter()
            outputs[name] = decoder(sources, 4)
            seconds[name].append(time.perf_counter() - began)
    print(f"| Beam 4, {len(sources)} sentences | Sentences a second | Range | BLEU |\n| --- | --- | --- | --- |")
    for name, taken in seconds.items():
        rates, bleu = sorted(len(sources) / s for s in taken), score(outputs[name], references, language)["bleu"]
        print(f"| {name} | {statistics.median(rates):.1f} | {rates[0]:.1f} to {rates[-1]:.1f} | {bleu:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("source")
    parser.add_argument("reference")
    parser.add_argument("--lines", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--only", choices=["agreement", "speed"])
    args = parser.parse_args()
    keep_freed_memory()  # As the `raymt` command does; here it serves every decoder.
    sources, references = (lines[: args.lines] for lines in read_aligned(args.source, args.reference))
    loaded = Translator.load(args.model, "fp32")
    translator = replace(loaded, engine=TorchEngine([loaded.model.cpu()], loaded.tokenizer))

    with tempfile.TemporaryDirectory() as scratch:
        export_ctranslate2(args.model, export := Path(scratch) / "ctranslate2")
        export_ctranslate2(args.model, int8 := Path(scratch) / "int8", int8=True)
        decoders = {
            OURS: ours(translator),
            "CTranslate2, a batch at a time": ctranslate2_decoder(export, args.threads),
            "raymt --engine ctranslate2": ours(load_ctranslate2(export, "fp32", args.threads)),
            "raymt --engine ctranslate2 --precision int8": ours(load_ctranslate2(int8, "int8", args.threads)),
        }
        if args.threads > 1:
            decoders["CTranslate2, a batch on each thread"] = ctranslate2_decoder(export, args.threads, args.threads)
        with suppress(UserError):
            export_transformers(args.model, marian := Path(scratch) / "marian")
            decoders["transformers"] = transformers_decoder(marian)
        torch.set_num_threads(args.threads)  # Only now: loading CTranslate2 changes OpenMP's setting.
        if args.only != "speed":
            agreement(decoders, translator, sources)
        if args.only != "agreement":
            speed(decoders, sources, references, translator.languages[1])


if __name__ == "__main__":
    main()
