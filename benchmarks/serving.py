"""`raymt serve` beside `raymt translate` and `mlflow models serve`, on loopback, all with one model.

    python -m benchmarks.serving runs/NAME/model valid.en

ratio  `raymt translate` and `raymt serve` take the same lines in turn, the server from clients of single sentences.
       Neither's start is timed. It also shows which of the server's processes spend the CPU time.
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
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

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
def started(kind: type[Api], scratch: Path, model: str = ALIAS) -> Iterator[Api]:
    """Only one server runs at a time, so that an idle one takes nothing from the other."""
    port = free_port()
    if kind is RaymtApi:
        command = [*RAYMT, "serve", model]
    else:
        command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", model, "--env-manager", "local"]
    with serving([*command, "--port", str(port)], f"http://127.0.0.1:{port}/health", scratch / "log", environment()):
        yield kind(port)


def cpu_seconds() -> Counter[str]:
    """So far, of this process and of those that it has started, by their parts."""
    own, spent = psutil.Process(), dict.fromkeys(["clients", "ingress", "replicas", "the rest of Ray"], 0.0)
    parts = {own: "clients", **dict.fromkeys(own.children(), "ingress")}
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.Error):
            is_replica = "Replica" in "".join(process.cmdline())  # The rest of its title changes as it works.
            spent[parts.get(process, "replicas" if is_replica else "the rest of Ray")] += sum(process.cpu_times()[:2])
    return Counter(spent)


class Round(NamedTuple):
    rate: float  # Sentences a second.
    cpu: dict[str, float]  # Milliseconds a sentence.
    translations: list[tuple[str, str | None]]


def translate_round(model: str, lines: list[str], warm_up: int) -> Round:
    command, pipe = [*RAYMT, "translate", model], subprocess.PIPE
    with psutil.Popen(
        command, env=environment(), stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, pipesize=2**20
    ) as process:

        def translate(some: list[str]) -> list[str]:
            process.stdin.write("".join(f"{line}\n" for line in some).encode())
            process.stdin.flush()
            return [process.stdout.readline().decode().removesuffix("\n") for _ in some]

        translate(lines[:warm_up])
        began, cpu_before = time.perf_counter(), sum(process.cpu_times()[:2])
        translations = translate(lines)
        seconds, cpu = time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu_before
    return Round(len(lines) / seconds, {"all": 1000 * cpu / len(lines)}, list(zip(lines, translations, strict=True)))


def serve_round(scratch: Path, model: str, lines: list[str], clients: int) -> Round:
    with started(RaymtApi, scratch, model) as api, under_load(api, lines, clients) as heard:
        wait_until(lambda: len(heard) >= 2 * clients)
        cpu_before, first, began = cpu_seconds(), len(heard), time.perf_counter()
        wait_until(lambda: len(heard) >= first + len(lines))
        count, seconds, cpu = len(heard) - first, time.perf_counter() - began, cpu_seconds() - cpu_before
    milliseconds = {part: 1000 * spent / count for part, spent in cpu.items()}
    translations = [(each.text, each.translation) for each in heard]
    return Round(count / seconds, milliseconds | {"all": sum(milliseconds.values())}, translations)


def ratio(scratch: Path, model: str, lines: list[str], clients: int, rounds: int) -> None:
    ratios, same, answers = [], 0, 0
    for _ in range(rounds):
        alone, served = translate_round(model, lines, 2 * clients), serve_round(scratch, model, lines, clients)
        for title, measured in (("raymt translate", alone), ("raymt serve", served)):
            cpu = ", ".join(f"{part} {milliseconds:.1f}" for part, milliseconds in measured.cpu.items())
            print(f"{title}: {measured.rate:.1f} sentences a second. CPU ms a sentence: {cpu}", flush=True)
        ratios.append(served.rate / alone.rate)
        wanted = dict(alone.translations)
        same += sum(translation == wanted[text] for text, translation in served.translations)
        answers += len(served.translations)
    print(
        f"With {clients} clients, `raymt serve` reaches {statistics.median(ratios):.0%} of `raymt translate`"
        f" ({min(ratios):.0%} to {max(ratios):.0%}). {same:,} of {answers:,} answers are the same.\n",
        flush=True,
    )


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
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=20, help="Of each round of `speed`, and of the flood.")
    parser.add_argument("--only", choices=["ratio", "speed", "alias", "flood"])
    args = parser.parse_args()
    lines = [line for line in read_aligned(args.source, args.source)[0] if line.strip()][: args.lines]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if args.only in (None, "ratio"):
            ratio(scratch, str(args.model.resolve()), lines, args.clients, args.rounds)
        if args.only == "ratio":
            return
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{scratch}/mlflow.db"
        register_copies([args.model.resolve()] * 2, scratch)
        if args.only in (None, "speed"):
            speed(scratch, lines, args.clients, args.rounds, args.seconds)
        if args.only in (None, "alias"):
            alias(scratch, lines, args.clients, args.rounds)
        if args.only in (None, "flood"):
            flood(scratch, RaymtApi, lines, args.clients, args.seconds)


if __name__ == "__main__":
    main()
