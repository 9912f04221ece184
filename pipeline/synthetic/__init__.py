"""The demo corpus: synthetic English-German sentences from a small, model-written grammar."""
