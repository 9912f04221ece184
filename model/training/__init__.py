"""One update: the loss, the optimizer, its schedule, and the micro-batches."""
