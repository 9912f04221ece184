"""How well similarity tells the ParaCrawl pairs that two judges call misaligned from those that both call valid.

    python -m benchmarks.similarity FOLDER [--encoder sentence-transformers/LaBSE]

FOLDER has v6.en-de.tsv and v6-2.en-de.tsv, two judgements of the same pairs from ParaCrawl's human evaluations.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu

from jobs.recipes.model_names import anchored_model
from jobs.stages.encoder import SUGGESTED, encoder_at
from pipeline.corpus import Corpus, Filters
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.intake import Intake
from pipeline.prepare.runner import TaskRunner, TaskScheduler, map_in_process
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.work_folder import WorkFolder
from pipeline.shards import write_table
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import Folder

SOURCE, TARGET, VERDICT = 2, 3, 5
VALID, MISALIGNED = "V", "A"
THRESHOLDS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85)


def agreed_rows(folder: Path) -> list[list[str]]:
    texts = ((folder / f"{name}.en-de.tsv").read_bytes().decode() for name in ("v6", "v6-2"))
    first, second = ([line.split("\t") for line in text.rstrip("\n").split("\n")] for text in texts)
    both = zip(first, second, strict=True)
    return [row for row, other in both if row[VERDICT] == other[VERDICT] and row[VERDICT] in (VALID, MISALIGNED)]


def similarities(rows: Sequence[Sequence[str]], location: str, scratch: Folder) -> NDArray[np.float64]:
    """As preparing scores them."""
    sides = {"source": [row[SOURCE] for row in rows], "target": [row[TARGET] for row in rows]}
    write_table(scratch, "pairs.parquet", pa.table(sides))
    filters, encoder = Filters(mojibake=True, similarity=THRESHOLDS[0]), encoder_at(location, scratch / "scores")
    corpus = Corpus("judged", (scratch / "pairs.parquet").uri, columns=(1, 2), filters=filters, encoder=encoder)
    work = WorkFolder(scratch / "work")
    schedule = TaskScheduler(work, TaskRunner(map_in_process), lambda *_: None, resumed=False)
    chunks = Intake(Inputs(PrepareConfig(("en", "de")), Fetcher({}), [corpus]), schedule).read_corpora()
    return np.concatenate([chunk.read(work)["similarity"].to_numpy() for chunk in chunks])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder", default=SUGGESTED, help="its folder, or its name on the hub")
    arguments = parser.parse_args()
    rows, began = agreed_rows(arguments.folder), time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        scores = similarities(rows, anchored_model(arguments.encoder, Path.cwd()), Folder.at(scratch))
    print(f"{len(rows)} pairs in {time.process_time() - began:.0f} s of CPU time, with loading the model")
    is_valid = np.array([row[VERDICT] == VALID for row in rows])
    valid, misaligned = scores[is_valid], scores[~is_valid]
    auc = mannwhitneyu(valid, misaligned).statistic / (len(valid) * len(misaligned))
    print(f"AUC {auc:.3f}, of {len(valid)} valid and {len(misaligned)} misaligned pairs")
    for least in THRESHOLDS:
        shares = np.mean(valid < least), np.mean(misaligned < least)
        print(f"similarity: {least} drops {shares[0]:.1%} of the valid pairs and {shares[1]:.1%} of the misaligned")


if __name__ == "__main__":
    main()
