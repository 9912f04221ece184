"""The passes that turn corpora into shards. `pipeline/prepare.py` runs them in order."""
