"""What a registered version says of itself."""

from ..metrics.scoring import Scores
from ..recipes.schema import Section
from ..registry.markdown import code
from ..runs.folder import RunFolder
from .config import RunConfig, score_label

KEY_SETTINGS = ("tokens_per_update", "optimizer", "schedule", "learning_rate", "seed")
NAMED_CORPORA = 10


def model_card(run: RunFolder, config: RunConfig) -> list[str]:
    """Lines of Markdown."""
    report, manifest, recipe = run.report, config.data.manifest, config.recipe
    sets = {"validation": report["valid"], **report["test"]}
    search = recipe.search.model_copy(update={"length_penalty": (report["scored"] or {})["length_penalty"]})
    directions = [" into ".join(map(code, direction)) for direction in config.directions.trained]
    corpora = [f"{code(name, 60)} ({counts['kept']:,})" for name, counts in manifest.corpora.items()]
    if len(corpora) > NAMED_CORPORA:
        corpora[NAMED_CORPORA:] = [f"and {len(corpora) - NAMED_CORPORA:,} more"]
    return [
        f"Translates {', '.join(directions)}{score_label(config.recipe)}.\n",
        *(line for name, scores in sets.items() for line in _scored(name, scores)),
        f"- **Search**: {_settings(search)}",
        f"- **Model**: {_settings(recipe.model)}, {manifest.vocab_size:,} pieces",
        f"- **Training**: {_settings(recipe.train, *KEY_SETTINGS)}. The run's recipe.yaml has the rest.",
        f"- **Cost**: {report.get('steps', 0):,} updates and {report.get('target_tokens', 0):,} target tokens,"
        f" in {report.get('training_seconds', 0):,.0f} s on {report.get('workers', 0)} × {report.get('hardware')}",
        *(f"- **{code(key)}**: {code(value)}" for key, value in run.state["lineage"].items()),
        f"- **Data**: {manifest.kept:,} pairs of {manifest.read:,} read, from {', '.join(corpora)}",
    ]


def _settings(section: Section, *keys: str) -> str:
    """All that are set, unless `keys` picks some."""
    chosen = [(key, value) for key, value in section if not keys or key in keys]
    return ", ".join(code(f"{key}={value}") for key, value in chosen if value is not None)


def _scored(name: str, scores: Scores) -> list[str]:
    overall = f"- **{code(name)}**: BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}, {code(scores['signature'])}"
    if "copy_bleu" in scores:
        overall += f". Copying the source gets BLEU {scores['copy_bleu']:.2f}"
    each = scores.get("directions", {}).items()
    return [overall, *(f"  - {code(its)}: BLEU {s['bleu']:.2f}, chrF {s['chrf']:.2f}" for its, s in each)]
