"""What is measured when a model is made: how long its training sentences were, and how sure it may be."""

from types import SimpleNamespace

from jobs.training.trained_length import trained_length


def test_the_trained_length_ignores_a_rare_outlier_and_counts_targets_that_were_sources():
    sources, targets = [0] * 100, [0] * 100
    sources[10], sources[20], sources[90], targets[40] = 9000, 999, 1, 10_000
    histograms = {"source": sources, "target": targets}
    assert trained_length(SimpleNamespace(length_histograms=histograms, serves={})) == 20
    assert trained_length(SimpleNamespace(length_histograms=histograms, serves={"a": [[0, 0], [1, 1]]})) == 40
