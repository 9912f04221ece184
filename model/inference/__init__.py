"""Using a trained model: the key/value cache, beam search, sampling, and the translator around them."""
