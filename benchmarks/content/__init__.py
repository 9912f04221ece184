"""The figures of docs/content.md: what survives translation, alignments, markup and terms."""
