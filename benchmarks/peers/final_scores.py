"""The test scores of the model that Eole ended a race with. raymt's are those that `raymt run` prints."""

from jobs.metrics.scoring import score
from pipeline.shards import Texts

from .contest import Contest
from .race import Entry, folder_of
from .toolkits import Eole

BEAM = 4
LENGTH_EXPONENTS = (1.0, 1.5)  # Eole's default, and one for longer translations. Validation chooses, as for raymt.


def score_tests(entry: Entry, contest: Contest) -> None:
    eole, data, out = entry.racer, contest.data, folder_of(entry, contest)
    if not isinstance(eole, Eole):
        raise SystemExit(f"Only Eole can be tested, and not {eole.name}.")
    if not (out / "curve.json").exists():
        raise SystemExit(f"{entry} has not raced yet. Run `race` with the same arguments first.")

    def bleu(name: str, texts: Texts, exponent: float) -> float:
        translations = eole.predict(contest, out, entry.steps, texts.sources, beam_size=BEAM, alpha=exponent)
        scores = score(translations, texts.references, data.manifest.languages[1])
        print(f"{name}, length exponent {exponent}: BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}", flush=True)
        return scores["bleu"]

    best = max(LENGTH_EXPONENTS, key=lambda exponent: bleu("valid", data.valid(), exponent))
    for name in data.manifest.tests:
        [texts] = data.test_sets(name).values()
        bleu(name, texts, best)
