"""The work that takes over a process. A command calls it in its own, and `import raymt` in a child, through `main`.

The stages, Ray and MLflow are slow to import, so a mistake in the recipe is reported first.
"""

import shutil
from collections.abc import Callable, Sequence

from ..child_main import answer
from ..interop.models import open_model
from ..recipes.loading import Overrides, RecipeSource, load_recipe
from ..runs.stage import Stage

ALL_STAGES = tuple(Stage)


def run(
    recipe: RecipeSource, overrides: Overrides, out: str | None, overwrite: bool, stages: Sequence[Stage] = ALL_STAGES
) -> object:
    checked = load_recipe(recipe, overrides)
    from ..stages.workflow import run_stages

    return run_stages(stages, checked, out, overwrite)


def finetune(
    model: str,
    corpus: str,
    target: str | None,
    languages: tuple[str, str] | None,
    overrides: Overrides,
    out: str | None,
    towards: tuple[str | None, str | None],
    overwrite: bool,
) -> object:
    from ..stages.finetuning import finetuning_recipe
    from ..stages.workflow import run_stages

    recipe, out = finetuning_recipe(model, corpus, target, languages, overrides, out, towards)
    return run_stages(ALL_STAGES, recipe, out, overwrite)


def download(location: str, into: str) -> None:
    with open_model(location) as folder:
        shutil.copytree(folder, into)


FUNCTIONS: dict[str, Callable[..., object]] = {"run": run, "finetune": finetune, "download": download}


def main() -> None:
    answer(FUNCTIONS)
