"""A multilingual sentence encoder, and the results that are kept of it."""
