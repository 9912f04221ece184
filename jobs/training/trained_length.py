"""How long a model's training sentences were. A translator splits longer ones, of which the model would lose a part."""

import numpy as np

from pipeline.shards import Manifest

QUANTILE = 0.999


def trained_length(manifest: Manifest) -> int:
    """The source tokens that all but one in a thousand of the training sentences stay within."""
    counts = np.array(manifest.length_histograms["source"])
    if any(is_backward for uses in manifest.serves.values() for _, is_backward in uses):
        counts += manifest.length_histograms["target"]
    return max(1, int(np.searchsorted(counts.cumsum(), QUANTILE * counts.sum())))
