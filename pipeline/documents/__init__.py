"""Documents to translate. Each format finds its passages, and writes their translations into the original text."""
