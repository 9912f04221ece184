"""Recipes, the command line and the stages of a run, on Ray Train and MLflow."""
