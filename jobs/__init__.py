"""Recipes, the command line and the stages of a run, on Ray Train and MLflow."""

import model  # noqa: F401  It makes the released names of moved modules importable.
