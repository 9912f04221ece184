"""Sentence pairs from a document and its translation."""
