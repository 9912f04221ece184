"""The training loop, which runs with or without Ray, and its launch through Ray Train."""
