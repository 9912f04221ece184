"""A built-in recipe's corpus as raymt prepares it, and the same pairs and vocabulary as files for the peers.

In the files' names, `en` stands for the source language and `de` for the target.
"""

import json
from pathlib import Path

from jobs.ray.session import usable_cores
from jobs.recipes.loading import load_recipe
from jobs.recipes.scaling import Compute, vocabulary_limit
from jobs.stages.prepare import inputs_of
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder


def prepared(work: Path, name: str = "multi30k") -> PreparedData:
    folder = Folder.at(work / name / "data")
    recipe = load_recipe(name)
    limit = vocabulary_limit(Compute(usable_cores(), gpu=False).flops(recipe.train.minutes))
    return PreparedData.open(folder) or prepare(inputs_of(recipe, work, vocab_limit=limit), folder, map_in_process)


def write_pieces(data: PreparedData, into: Path) -> None:
    tokenizer, table, valid = data.tokenizer(), data.row_groups(0, []), data.valid()
    sets = {
        "train": list(zip(table["source_ids"].to_pylist(), table["target_ids"].to_pylist(), strict=True)),
        "valid": list(zip(tokenizer.encode(valid.sources), tokenizer.encode(valid.references), strict=True)),
    }
    sets["few"] = sets["valid"][:8]  # For peers that insist on validating.
    into.mkdir(parents=True, exist_ok=True)
    for name, pairs in sets.items():
        write_pairs(into / name, [[tokenizer.pieces(side) for side in pair] for pair in pairs])
    pieces = tokenizer.vocabulary()[3:]
    (into / "pieces.txt").write_text("".join(f"{piece}\n" for piece in pieces))
    (into / "marian.txt").write_text("".join(f"{piece}\n" for piece in ["</s>", "<unk>", *pieces]))
    numbered = {piece: index for index, piece in enumerate(["<pad>", "<unk>", "<s>", "</s>", *pieces])}
    (into / "sockeye.json").write_text(json.dumps(numbered))


def write_pairs(stem: Path, pairs: list[list[list[str]]]) -> None:
    for side, language in enumerate(("en", "de")):
        stem.with_suffix(f".{language}").write_text("".join(" ".join(pair[side]) + "\n" for pair in pairs))
