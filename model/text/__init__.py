"""Between text and token ids. Nothing here needs torch."""
