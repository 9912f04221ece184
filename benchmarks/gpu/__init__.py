"""Every GPU check and figure; without a GPU, a rehearsal of what can be shown on a CPU."""
