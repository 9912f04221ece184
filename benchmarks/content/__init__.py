"""What survives translation, alignments, markup and terms."""
