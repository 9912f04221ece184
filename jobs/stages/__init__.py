"""The stages of a run, in order: prepare, train, average, evaluate, register. Each skips work that is done."""
