"""Strict precision, recall and F1 of sentence alignment on Text+Berg (Sennrich and Volk, 2010).

    python -m benchmarks.sentence_alignment FOLDER [--split dev] [--alone] [--encoder sentence-transformers/LaBSE]

FOLDER has NAME.de, NAME.fr and NAME.defr, as in Vecalign's bleualign_data. The constants were tuned on `dev` alone.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from jobs.recipes.model_names import anchored_model
from jobs.stages.encoder import encoder_at
from pipeline.bitext.aligning import align
from pipeline.bitext.encoded import encoded_links
from pipeline.bitext.lattice import Link
from pipeline.bitext.scoring import Bitext
from pipeline.bitext.sentences import line_sentences
from pipeline.sources.files import File
from pipeline.storage.folder import Folder

Bead = tuple[int, tuple[int, ...], tuple[int, ...]]  # The document, and its source and target sentences.


def gold_beads(document: int, path: Path) -> set[Bead]:
    sides = (line.split(":") for line in path.read_text().splitlines())
    return {(document, tuple(json.loads(source)), tuple(json.loads(target))) for source, target, *_ in sides}


def found_beads(document: int, links: Sequence[Link], sizes: Sequence[int]) -> set[Bead]:
    """Each sentence that is dropped counts as a claim that it has no translation."""
    beads: set[Bead] = {(document, tuple(link.sources), tuple(link.targets)) for link in links}
    sources = set(range(sizes[0])).difference(*(link.sources for link in links))
    targets = set(range(sizes[1])).difference(*(link.targets for link in links))
    return beads | {(document, (each,), ()) for each in sources} | {(document, (), (each,)) for each in targets}


def pairs_in(beads: set[Bead]) -> set[Bead]:
    return {bead for bead in beads if bead[1] and bead[2]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--alone", action="store_true", help="align each article without learning from the others")
    parser.add_argument("--encoder", help="a sentence encoder's folder, or its name on the hub")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob(f"{arguments.split}*.defr"))
    files = [[File(path.name, str(path.with_suffix(suffix))) for suffix in (".de", ".fr")] for path in paths]
    bitexts = [(line_sentences(source, None), line_sentences(target, None)) for source, target in files]
    began = time.process_time()
    with tempfile.TemporaryDirectory() as store:
        aligned: Callable[[Sequence[Bitext]], list[list[Link]]] = align
        if arguments.encoder:
            encoder = encoder_at(anchored_model(arguments.encoder, Path.cwd()), Folder.at(store))
            aligned = partial(encoded_links, encoder=encoder, languages=("de", "fr"), corpus="Text+Berg")
        links = [aligned([bitext])[0] for bitext in bitexts] if arguments.alone else aligned(bitexts)
    seconds = time.process_time() - began
    gold, found = set[Bead](), set[Bead]()
    for number, path in enumerate(paths):
        gold |= gold_beads(number, path)
        found |= found_beads(number, links[number], [len(side) for side in bitexts[number]])
    recall = len(pairs_in(gold) & found) / len(pairs_in(gold))
    for name, claimed in (("The pairs that are kept", pairs_in(found)), ("With omissions, as Vecalign scores", found)):
        precision = len(claimed & gold) / len(claimed)
        f1 = 2 * precision * recall / (precision + recall)
        print(f"{name}: precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}")
    print(f"{sum(len(source) for source, _ in bitexts):,} source sentences in {seconds:.1f} s of CPU time")


if __name__ == "__main__":
    main()
