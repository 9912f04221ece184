"""Measurements of speed and memory, and the fault drill. Run each as `python -m benchmarks.NAME`."""
