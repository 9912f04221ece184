"""BLEU, chrF, and comparing two systems."""
