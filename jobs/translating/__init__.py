"""Translating files and corpora with a trained model."""
