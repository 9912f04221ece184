"""A run's folder: its lock, the files that it owns, and its records. Nothing here knows Ray, MLflow or a GPU."""
