"""What the defaults depend on, for tests that resolve a recipe without preparing any data."""

from jobs.recipes.defaults import Circumstances
from jobs.recipes.scaling import Compute, CorpusSize

LAPTOP = Compute(2, gpu=False)


def given(pairs, target_tokens, initial=None, compute=LAPTOP, vocab_size=6000):
    return Circumstances(CorpusSize(pairs, target_tokens), vocab_size, compute, initial)
