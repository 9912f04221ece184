"""`raymt clean`: a preparation that lists what it keeps and drops, and belongs to no run."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from model.errors import UserError
from model.text.tokenizer import Tokenizer
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.listing import DROPPED, KEPT
from pipeline.prepare.passes import prepare_resuming
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder

from ..console import progress_bar
from ..interop.models import open_model
from ..ray.preparing import RayTaskRunner
from ..recipes.schema import Recipe
from ..runs.lock import exclusive
from ..tracking.data_page import data_page
from .cluster import Cluster
from .prepare import check_inputs, describe_drops, downloading, inputs_of

log = logging.getLogger("raymt")

REPORT = "report.html"
OWN = ".raymt-clean"  # In --out, for the work in progress. Its file MARK says that the results beside it are ours.
MARK = "results"


def clean(recipe: Recipe, out: Folder) -> None:
    """An earlier result in `out` stays whole until the new one is ready."""
    check_inputs(recipe)
    _require_own(out)
    with tempfile.TemporaryDirectory() as scratch, progress_bar() as bar:
        inputs = _for_listing(inputs_of(recipe, Path(scratch), downloading(bar.update)), recipe)
        _require_elsewhere(inputs, out)
        with exclusive(out / OWN), Cluster(out / OWN, recipe.train, will_train=False) as cluster:
            data = prepare_resuming(inputs, out / OWN / "data", RayTaskRunner(cluster.start), bar.update)
            _publish(data, out)
    log.info(f"{describe_drops(data.manifest)}. The report is {out / REPORT}")


def _for_listing(inputs: Inputs, recipe: Recipe) -> Inputs:
    """Nothing is split off or generated, so the kept pairs are all the good ones of the user's own corpora."""
    config = replace(inputs.config, valid_pairs=0, test_pairs=0)
    inputs = replace(inputs, config=config, generated_only=False, is_listed=True)
    if not recipe.init_from:
        return inputs
    with open_model(recipe.init_from) as path:
        model = Folder.at(path)
        return replace(inputs, tokenizer=Tokenizer.stored(model.read, model.exists, model))


def _require_own(out: Folder) -> None:
    taken = [name for name in (KEPT, DROPPED, REPORT) if out.exists(name)]
    if taken and not (out / OWN).exists(MARK):
        raise UserError(f"{out / taken[0]} was not written by `raymt clean`. Move it, or choose another --out.")


def _require_elsewhere(inputs: Inputs, out: Folder) -> None:
    replaced = tuple(f"{(out / name).resolved()}/" for name in (KEPT, DROPPED))
    for corpus in inputs.all_corpora:
        for file in (file for part in inputs.parts(corpus) for file in part):
            if Folder.at(file.address).resolved().startswith(replaced):
                raise UserError(f"The result would replace the corpus {corpus.name} in {out}. Choose another --out.")


def _publish(data: PreparedData, out: Folder) -> None:
    """The report comes last, so a folder that has one is whole."""
    (out / OWN).write(MARK, b"")
    out.delete(REPORT)
    for name in (KEPT, DROPPED):
        out.delete(name)
        (data.folder / name).move_to(out / name)
    out.write(REPORT, data_page(data.manifest).encode())
    data.folder.delete("")
