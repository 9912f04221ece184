"""From corpora to shards. `passes.py` runs the passes in order."""
