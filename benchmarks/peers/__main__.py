"""Training beside the peers, on a built-in recipe's corpus. The first call installs them. Linux only.

python -m benchmarks.peers speed tiny base
python -m benchmarks.peers race raymt-tuned:560:0.012:50 eole-rotary:1700:0.006:300
python -m benchmarks.peers test eole-rotary:1700:0.006:300
python -m benchmarks.peers --recipe wmt20-de-hsb --set d_model=160 heads=5 --tokens 4096 speed tiny --only raymt eole
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
import yaml

from jobs.ray.session import usable_cores
from model.config import PRESETS
from model.hardware import choose_dtype
from pipeline.sources.downloads import cache_folder

from .contest import Contest, Racer
from .corpus import prepared, write_pieces
from .final_scores import score_tests
from .ours import Raymt
from .race import Entry, race
from .speed import compare_speed
from .toolkits import Eole, JoeyNMT, Marian, Sockeye

CONTESTANTS = {
    "raymt": Raymt(tuned=False),
    "raymt-tuned": Raymt(tuned=True),
    "eole": Eole(),
    "sockeye": Sockeye(),
    "marian": Marian(),
    "joeynmt": JoeyNMT(),
    "eole-fp32": Eole("Eole in fp32", compute_dtype="fp32", use_amp=False),
    "eole-pure": Eole("Eole with bf16 weights", compute_dtype="bf16", use_amp=False),
    "eole-compiled": Eole("Eole with torch_compile", torch_compile=True),
    "eole-rotary": Eole("Eole with rotary positions", rotary=True),
    "eole-rotary-pure": Eole("Eole with rotary positions and bf16 weights", True, compute_dtype="bf16", use_amp=False),
}
USUAL = ["raymt", "eole", "sockeye", "marian", "joeynmt"]


def entry(text: str) -> Entry:
    name, steps, rate, warmup = text.split(":")
    if not isinstance(racer := CONTESTANTS.get(name), Racer):
        racers = [name for name, contestant in CONTESTANTS.items() if isinstance(contestant, Racer)]
        raise argparse.ArgumentTypeError(f"{name} does not race. Choose from {', '.join(racers)}.")
    return Entry(racer, int(steps), float(rate), int(warmup))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, default=cache_folder() / "peers", help="for environments and runs")
    parser.add_argument("--cores", type=int, default=usable_cores())
    parser.add_argument("--recipe", default="multi30k", help="whose corpus to train on")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="changes the presets")
    parser.add_argument("--tokens", type=int, default=Contest.tokens, help="target tokens an update")
    commands = parser.add_subparsers(dest="command", required=True)
    speed = commands.add_parser("speed", help="tokens a second and memory")
    speed.add_argument("presets", nargs="+", choices=PRESETS)
    speed.add_argument("--only", nargs="+", choices=CONTESTANTS, default=USUAL)
    speed.add_argument("--rounds", type=int, default=3)
    speed.add_argument("--seconds", type=float, default=8, help="timed in each round, at least")
    racing = commands.add_parser("race", help="validation BLEU against time, at tiny size")
    racing.add_argument("entries", nargs="+", type=entry, metavar="NAME:UPDATES:RATE:WARMUP")
    racing.add_argument("--points", type=int, default=5, help="checkpoints to score")
    racing.add_argument("--first", type=int, help="stop after this many of them, to sift settings cheaply")
    racing.add_argument("--goal", type=float, default=33, help="the BLEU to race to")
    racing.add_argument("--plot", type=Path, default=Path("race.png"))
    testing = commands.add_parser("test", help="Eole's test scores with beam search, after its race")
    testing.add_argument("entry", type=entry, metavar="NAME:UPDATES:RATE:WARMUP")
    args = parser.parse_args()

    work = args.work.absolute()
    data = prepared(work, args.recipe)
    write_pieces(data, work / args.recipe / "pieces")
    changes = {key: yaml.safe_load(value) for key, value in (each.split("=") for each in args.set)}
    torch.set_num_threads(args.cores)
    bf16 = choose_dtype("auto", torch.device("cpu")) == torch.bfloat16

    def contest(preset: str) -> Contest:
        model = replace(PRESETS[preset], vocab_size=data.manifest.vocab_size, **changes)
        return Contest(work, model, args.cores, bf16, args.tokens, recipe=args.recipe)

    if args.command == "race":
        return race(args.entries, contest("tiny"), args.points, args.first, args.goal, args.plot)
    if args.command == "test":
        return score_tests(args.entry, contest("tiny"))
    for preset in args.presets:
        compare_speed([CONTESTANTS[name] for name in args.only], contest(preset), args.rounds, args.seconds)


if __name__ == "__main__":
    main()
