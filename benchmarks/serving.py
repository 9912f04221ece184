"""`raymt serve` beside `mlflow models serve`, on loopback, both serving one registered model.

    python -m benchmarks.serving runs/NAME/model valid.en

speed  Clients send single sentences to each server in turn. The answers are held against `raymt translate`.
alias  Under that load, `raymt promote` and `raymt rollback` move the alias.
flood  Clients send `raymt serve` the largest requests and give up on them; then a small one is timed.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import psutil

from jobs.ray.session import PROJECT
from jobs.translating.text_io import read_aligned

from .http_load import NAME, Answer, MlflowApi, RaymtApi, register_copies, under_load
from .processes import RAYMT, memory_of
from .services import free_port, serving, wait_until

ALIAS = f"models:/{NAME}@champion"
PATIENCE_SECONDS = 10  # Of a flooding client.

Api = RaymtApi | MlflowApi


def environment() -> dict[str, str]:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PYTHONPATH": str(PROJECT), "PATH": path}


def raymt(*arguments: str, stdin: str = "") -> str:
    command = [*RAYMT, *arguments]
    return subprocess.run(command, env=environment(), input=stdin, capture_output=True, text=True, check=True).stdout


@contextmanager
def started(kind: type[Api], scratch: Path) -> Iterator[Api]:
    """Only one server runs at a time, so that an idle one takes nothing from the other."""
    port = free_port()
    if kind is RaymtApi:
        command = [*RAYMT, "serve", ALIAS]
    else:
        command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", ALIAS, "--env-manager", "local"]
    with serving([*command, "--port", str(port)], f"http://127.0.0.1:{port}/health", scratch / "log", environment()):
        yield kind(port)


def speed(scratch: Path, lines: list[str], clients: int, rounds: int, seconds: float) -> None:
    expected = raymt("translate", ALIAS, stdin="".join(f"{line}\n" for line in lines)).splitlines()
    wanted = dict(zip(lines, expected, strict=True))
    rates: dict[type[Api], list[float]] = {RaymtApi: [], MlflowApi: []}
    answers: dict[type[Api], list[Answer]] = {RaymtApi: [], MlflowApi: []}
    for kind in [*rates] * rounds:
        with started(kind, scratch) as api, under_load(api, lines, clients) as heard:
            wait_until(lambda: len(heard) >= 2 * clients)
            first, began = len(heard), time.perf_counter()
            time.sleep(seconds)
            rates[kind].append(sum(each.status == 200 for each in heard[first:]) / (time.perf_counter() - began))
        answers[kind] += heard
        print(f"{kind.title}: {rates[kind][-1]:.1f} sentences a second", flush=True)
    print(f"\n| {clients} clients | Sentences a second | Range | Median wait | Same as `raymt translate` |")
    print("| --- | --- | --- | --- | --- |")
    for kind, measured in rates.items():
        same = sum(each.translation == wanted[each.text] for each in answers[kind])
        wait = statistics.median(each.seconds for each in answers[kind])
        print(
            f"| `{kind.title}` | {statistics.median(measured):.1f} | {min(measured):.1f} to {max(measured):.1f}"
            f" | {wait:.2f} s | {same:,} of {len(answers[kind]):,} |"
        )
    print(f"Ratio: {statistics.median(rates[RaymtApi]) / statistics.median(rates[MlflowApi]):.1f}\n", flush=True)


def alias(scratch: Path, lines: list[str], clients: int, rounds: int) -> None:
    delays = []
    with started(RaymtApi, scratch) as api, under_load(api, lines, clients) as heard:
        for command, version in [(["promote", NAME, "2"], 2), (["rollback", NAME], 1)] * rounds:
            raymt(*command)
            began, wanted = time.perf_counter(), f"models:/{NAME}/{version}"
            wait_until(lambda wanted=wanted: {each.model for each in heard[-clients:]} == {wanted})  # type: ignore[misc]
            delays.append(time.perf_counter() - began)
    print(
        f"{len(delays)} moves of the alias, each followed within {max(delays):.1f} s:"
        f" {sum(each.status != 200 for each in heard)} of {len(heard):,} requests failed,"
        f" and the slowest took {max(each.seconds for each in heard):.2f} s.\n",
        flush=True,
    )


def gigabytes_of_servers() -> float:
    return sum(map(memory_of, psutil.Process().children())) / 1e9


def flood(scratch: Path, kind: type[Api], lines: list[str], clients: int, seconds: float) -> None:
    """Half of the requests are ordinary text, and half one word repeated, which takes the longest to translate."""
    texts = " ".join(lines), lines[0].split()[0]
    stop, statuses = Event(), Counter[str]()
    with started(kind, scratch) as api, ThreadPoolExecutor(clients) as pool:

        def send_largest(text: str) -> None:
            while not stop.is_set():
                statuses[str(api.send_largest(f"{text} ", PATIENCE_SECONDS) or "gave up")] += 1
                stop.wait(0.5)

        api.translate(lines[0])
        memory, during = [gigabytes_of_servers()], list[Answer]()
        floods = [pool.submit(send_largest, text) for text in itertools.islice(itertools.cycle(texts), clients)]
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(1)
            during.append(api.translate(lines[0]))
            memory.append(gigabytes_of_servers())
        stop.set()
        for each in floods:
            each.result()
        after = api.translate(lines[0])
        memory.append(gigabytes_of_servers())
    waits = [each.seconds for each in during]
    print(f"`{kind.title}`, {clients} clients for {seconds:.0f} s: {dict(statuses)}")
    print(f"  Memory: {memory[0]:.2f} GB before, {max(memory):.2f} at most, {memory[-1]:.2f} after")
    print(f"  A small request meanwhile: median {statistics.median(waits):.2f} s, at most {max(waits):.2f} s", end="")
    print(f", {sum(each.status != 200 for each in during)} of {len(during)} failed")
    print(f"  A small request afterwards: {after.status} in {after.seconds:.2f} s\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="A model folder of one direction.")
    parser.add_argument("source", help="Sentences to send.")
    parser.add_argument("--lines", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=20, help="Of each round, and of each flood.")
    parser.add_argument("--only", choices=["speed", "alias", "flood"])
    args = parser.parse_args()
    lines = [line for line in read_aligned(args.source, args.source)[0] if line.strip()][: args.lines]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{scratch}/mlflow.db"
        register_copies([args.model.resolve()] * 2, scratch)
        if args.only in (None, "speed"):
            speed(scratch, lines, args.clients, args.rounds, args.seconds)
        if args.only in (None, "alias"):
            alias(scratch, lines, args.clients, args.rounds)
        if args.only in (None, "flood"):
            flood(scratch, RaymtApi, lines, 2 * args.clients, args.seconds)


if __name__ == "__main__":
    main()
