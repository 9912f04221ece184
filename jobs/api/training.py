"""`raymt.run` and `raymt.finetune`. Each has a child process do the work, in `driver.py`."""

from collections.abc import Mapping
from typing import Any

from ..runs.records import Report
from .caller import call
from .loading import Location, as_location, check_languages

Settings = Mapping[str, Any]


def run(
    recipe: Location | Settings,
    out: Location | None = None,
    overrides: Settings | None = None,
    *,
    overwrite: bool = False,
) -> Report:
    """Prepare, train, average, evaluate and register. Call it again to resume.

    `recipe` is a built-in name, a YAML file, or a dict of what such a file would hold. `overrides` has dotted keys,
    such as {"train.steps": 200}. `out` is a folder or an s3:// address, by default runs/NAME.
    """
    return call("run", recipe=recipe, overrides=overrides or {}, out=_optional(out, "out"), overwrite=overwrite)


def finetune(
    model: Location,
    corpus: Location,
    out: Location | None = None,
    overrides: Settings | None = None,
    *,
    target: Location | None = None,
    languages: tuple[str, str] | None = None,
    from_language: str | None = None,
    to: str | None = None,
    overwrite: bool = False,
) -> Report:
    """Train a model further on a corpus, and score it before and after. Call it again to resume.

    With `target`, the two are line-aligned files. `languages` are by default the model's, among which `from_language`
    and `to` choose.
    """
    if languages is not None:
        check_languages(languages)
    return call(
        "finetune",
        model=as_location(model, "model"),
        corpus=as_location(corpus, "corpus"),
        target=_optional(target, "target"),
        languages=languages,
        overrides=overrides or {},
        out=_optional(out, "out"),
        towards=(from_language, to),
        overwrite=overwrite,
    )


def _optional(given: Location | None, name: str) -> str | None:
    return None if given is None else as_location(given, name)
