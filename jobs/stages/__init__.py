"""The stages of a run, and their order. Each skips what is done, and commits by writing its manifest last."""
