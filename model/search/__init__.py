"""Token ids in, token ids out: the engines, their caches, beam search and sampling."""
