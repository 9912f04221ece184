"""The filters that a corpus can set for itself. Each judges some consecutive pairs of one corpus, as Arrow arrays."""
