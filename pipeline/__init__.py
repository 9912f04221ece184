"""Corpora in, Parquet out; Parquet in, token-bucketed batches out."""
