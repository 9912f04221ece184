"""`raymt serve`: LibreTranslate's API, in front of a model's replicas on Ray Serve."""
