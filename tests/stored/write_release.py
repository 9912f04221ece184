"""Writes what a release stores, with that release's own commands, into tests/stored/COMMIT.tar.xz and COMMIT.json.

    sudo .venv/bin/python tests/stored/write_release.py COMMIT [RUN ...]

The archive is a user's folder: corpora, recipes, runs, the cache and an MLflow store. The JSON file says how the
release went on from there. It works in /srv/raymt, in namespaces of its own, so that nothing names this machine.
"""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import time
from itertools import product
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CODE, VENV, PROJECT = (Path("/srv/raymt", name) for name in ("code", "venv", "project"))
RAYMT = [VENV / "bin/python", "-P", "-m", "jobs"]
FURTHER_STEPS = 10

SHAPE = "{encoder_layers: 1, decoder_layers: 1, d_model: 32, d_ff: 48, heads: 4}"
TRAINING = "steps: 600, tokens_per_update: 400, precision: fp32, workers: 1, keep_last: 1"
RECIPES = {
    # Finished and registered. It is weighted, and takes settings from a built-in recipe and from the defaults.
    "toy": f"""
extends: multi30k
data:
  train: {{source: train.en, target: train.de, weight: 3}}
  valid: {{source: valid.en, target: valid.de}}
  test: {{news: {{source: test.en, target: test.de}}}}
  vocab_size: 400
model: {SHAPE}
train: {{{TRAINING}, checkpoint_every: 600}}
average: {{last: 1}}
""",
    # Stopped by Ctrl-C. It is fine-tuned from that model, and trained on what that model back-translates.
    "derived": f"""
init_from: runs/toy/model
languages: [de, en]
data:
  train: {{source: train.de, target: train.en}}
  back_translation: {{model: runs/toy/model, text: news.en, sample: true}}
  valid: {{source: valid.de, target: valid.en}}
  max_ratio: 99
train: {{{TRAINING}, checkpoint_every: 200}}
average: {{last: 1}}
""",
    # Finished and registered, with several directions and a glossary. The first release cannot make it.
    "many": f"""
directions: [[en, de], [de, en], [en, fr]]
glossary: {{path: terms.tsv, languages: [en, de]}}
data:
  train: memory.tmx
  valid: dev.tmx
  vocab_size: 460
model: {SHAPE}
train: {{{TRAINING}, checkpoint_every: 600, lanes: 2, augment: {{typos: 0.1, rare_strings: 0.3}}}}
average: {{last: 1}}
""",
}
SWEEP = """
languages: [en, de]
data: {train: {source: train.en, target: train.de}, valid: {source: valid.en, target: valid.de}, vocab_size: 300}
model: {encoder_layers: 1, decoder_layers: 1, d_model: 4, d_ff: 4, heads: 1}
train: {steps: 2, checkpoint_every: 2, tokens_per_update: 400, precision: fp32, workers: 1}
variations: {base: {}}
"""
DIRECTIONS = {"toy": [("en", "de")], "derived": [], "many": [("en", "de"), ("de", "en"), ("en", "fr")]}

# So few words that a toy model learns them in seconds. The French is the German with other vowels.
NOUNS = {"dog": "Hund", "cat": "Kater", "bird": "Vogel", "fox": "Fuchs", "man": "Mann", "king": "König"}
VERBS = {"sees": "sieht", "finds": "findet", "hears": "hört", "loves": "liebt"}
ADJECTIVES = {"": "", "small ": "kleine", "old ": "alte"}
ABOUT_A_DOG = {"en": "The dog sees a cat.", "de": "Der Hund sieht einen Kater."}  # The glossary has the dog.


def sentences():
    rows = []
    for subject, verb, adjective, thing in product(NOUNS, VERBS, ADJECTIVES, NOUNS):
        described = f"{ADJECTIVES[adjective]}n {NOUNS[thing]}" if adjective else NOUNS[thing]
        for first, second, erste, zweite in (("The", "a", "Der", "einen"), ("A", "the", "Ein", "den")):
            english = f"{first} {subject} {verb} {second} {adjective}{thing}.".replace(" a o", " an o")
            german = f"{erste} {NOUNS[subject]} {VERBS[verb]} {zweite} {described}."
            rows.append({"en": english, "de": german, "fr": german.translate(str.maketrans("aeiou", "âéîôù"))})
    return random.Random(0).sample(rows, 560)


def write_tmx(path, rows):
    variants = ("".join(f'<tuv xml:lang="{key}"><seg>{row[key]}</seg></tuv>' for key in row) for row in rows)
    units = "".join(f"<tu>{each}</tu>\n" for each in variants)
    Path(path).write_text(f'<tmx version="1.4"><body>\n{units}</body></tmx>\n')


def write_project(names):
    rows = sentences()
    for name, part in {"train": rows[:500], "news": rows[500:548], "valid": rows[548:554], "test": rows[554:]}.items():
        for language in ("en", "de"):
            Path(f"{name}.{language}").write_text("".join(f"{row[language]}\n" for row in part))
    if "many" in names:
        write_tmx("memory.tmx", rows[:500])
        write_tmx("dev.tmx", rows[548:554])
        Path("terms.tsv").write_text("dog\tWauwau\n")
    for name in names:
        Path(f"{name}.yaml").write_text(RECIPES[name].lstrip())
    Path("trial.yaml").write_text(SWEEP.lstrip())
    shutil.copytree(CODE / "jobs/recipes", "built-in", ignore=shutil.ignore_patterns("*.py"))


def raymt(*arguments, stdin=""):
    return subprocess.run([*RAYMT, *arguments], input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def newest_checkpoint(name):
    manifests = Path("runs", name, "checkpoints").glob("step-*/checkpoint.json")
    return max((int(path.parent.name.removeprefix("step-")) for path in manifests), default=0)


def train_until_interrupted(name):
    process = subprocess.Popen([*RAYMT, "train", f"{name}.yaml"])
    while not newest_checkpoint(name) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    process.wait()
    assert 0 < newest_checkpoint(name) < 600 - FURTHER_STEPS, "It was not stopped part-way."


def translations(name):
    found = []
    for source, target in DIRECTIONS[name]:
        lines = [*Path(f"test.{source}").read_text().splitlines(), ABOUT_A_DOG[source]]
        flags = ["--from", source, "--to", target] if len(DIRECTIONS[name]) > 1 else []
        written = raymt("translate", f"runs/{name}/model", "--precision", "fp32", *flags, stdin="\n".join(lines))
        found.append({"from": source, "to": target, "lines": lines, "translations": written.splitlines()})
    return found


def go_on(name):
    """Resumes a stopped run, or lengthens a finished one, and gives the first losses."""
    from mlflow import MlflowClient

    step = newest_checkpoint(name)
    overrides = [f"train.steps={step + FURTHER_STEPS}"] if DIRECTIONS[name] else []
    raymt("train", f"{name}.yaml", *overrides)
    client = MlflowClient(f"sqlite:///{PROJECT}/mlflow.db")
    [run] = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    losses = {point.step: point.value for point in client.get_metric_history(run.info.run_id, "train_loss")}
    return {"step": step, "overrides": overrides, "losses": [losses[step + n + 1] for n in range(FURTHER_STEPS)]}


def archive(path):
    def neutral(member):
        unwanted = member.name.endswith(("__pycache__", "ray.log"))
        return None if unwanted else member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(path, "w:xz", preset=9) as packed:
        packed.add(".", filter=neutral)


def enter_neutral_machine(commit):
    socket.sethostname("example")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/srv"], check=True)
    for folder in (CODE, VENV, PROJECT):
        folder.mkdir(parents=True)
    subprocess.run(["mount", "--bind", sys.prefix, VENV], check=True)
    code = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", CODE], input=code, check=True)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # So that every release trains on one thread.
    os.chdir(PROJECT)
    os.environ.clear()
    os.environ.update(PATH=f"{VENV}/bin:/usr/bin:/bin", PYTHONPATH=str(CODE), HOME="/srv/raymt", USER="user")
    os.environ.update(LANG="C.UTF-8", RAYMT_CACHE=f"{PROJECT}/cache", RAYMT_COMMIT=commit, OMP_NUM_THREADS="1")
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", AWS_EC2_METADATA_DISABLED="true")


def main(commit, *names):
    names = names or list(RECIPES)
    enter_neutral_machine(commit)
    write_project(names)
    for name in names:
        if DIRECTIONS[name]:
            raymt("run", f"{name}.yaml")
        else:
            train_until_interrupted(name)
    raymt("sweep", "trial.yaml")
    archive(HERE / f"{commit}.tar.xz")
    translated = {name: translations(name) for name in names}
    recorded = {name: {"translated": translated[name], **go_on(name)} for name in names}
    (HERE / f"{commit}.json").write_text(json.dumps(recorded, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        main(*sys.argv[2:])
    else:
        namespaces = ["unshare", "--mount", "--uts", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        sys.exit(subprocess.call([*namespaces, sys.executable, __file__, "--inside", *sys.argv[1:]]))
