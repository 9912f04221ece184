"""What replay keeps, and what the gate lets through. Run it in an empty folder; a second call resumes.

replay RECIPE SOURCE TARGET  Trains RECIPE, and fine-tunes it on the two aligned files with each share of replay.
seeds RECIPE                 Trains RECIPE again and again with only another seed, and counts the promotions.
"""

import argparse
from typing import Any

import mlflow
from tabulate import tabulate

import raymt
from jobs.recipes.loading import load_recipe
from jobs.registry import promotion, registry
from jobs.runs.records import Report


def evidence_of(name: str, report: Report) -> dict[str, Any]:
    version = registry.open_client().get_model_version(name, str(report["model_version"]))
    return mlflow.artifacts.load_dict(f"runs:/{version.run_id}/contests/version-{version.version}.json")


def replay(recipe: str, source: str, target: str, shares: list[float]) -> None:
    """Each fine-tuned model meets the general one as champion. The first share is the one to compare with."""
    name, general = load_recipe(recipe).name, raymt.run(recipe)["model_version"]
    rows, first_gain = [], None
    for share in shares:
        promotion.promote(name, general)
        overrides = {"data.replay": share, "scores.noisy_sentences": 1}
        report = raymt.finetune(f"models:/{name}/{general}", source, f"runs/{name}-{share}", overrides, target=target)
        evidence = evidence_of(name, report)
        before, after = (each["test"]["held-out"]["bleu"] for each in (report["before"], report))
        first_gain = first_gain or after - before
        old = (each for each in evidence["sets"] if each["version"] == general)
        losses = ", ".join("{} {:.1f} → {:.1f}".format(each["name"], *each["bleu"]) for each in old)
        kept = f"{(after - before) / first_gain:.0%}"
        rows.append([share, report["steps"], f"{before:.1f} → {after:.1f}", kept, losses, evidence["reason"]])
    print(tabulate(rows, ["Replay", "Updates", "New domain", "Gain kept", "Old sets", "The gate"], "github"))


def seeds(recipe: str, count: int) -> None:
    name, promoted = load_recipe(recipe).name, 0
    raymt.run(recipe)
    for seed in range(2, 2 + count):
        evidence = evidence_of(name, raymt.run(recipe, f"runs/{name}-seed-{seed}", {"train.seed": seed}))
        promoted += evidence["won"]
        print("Seed {}: {:.2f} → {:.2f}, {}".format(seed, *evidence["bleu"], evidence["reason"]), flush=True)
    print(f"{promoted} of {count} were promoted.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(required=True)
    replaying, seeding = parts.add_parser("replay"), parts.add_parser("seeds")
    for name in ("recipe", "source", "target"):
        replaying.add_argument(name)
    replaying.add_argument("--shares", type=float, nargs="+", default=[0, 0.5, 0.75])
    replaying.set_defaults(part=replay)
    seeding.add_argument("recipe")
    seeding.add_argument("--count", type=int, default=10)
    seeding.set_defaults(part=seeds)
    arguments = vars(parser.parse_args())
    arguments.pop("part")(**arguments)


if __name__ == "__main__":
    main()
