"""Text in, text out: the translator segments, protects, searches, aligns and restores."""
