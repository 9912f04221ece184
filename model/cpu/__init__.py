"""What makes the model fast on a CPU. `layers.apply` puts it in from outside; the paper's files know none of it."""
