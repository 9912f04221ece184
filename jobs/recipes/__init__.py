"""Recipes: their schema, loading and defaults, and the built-in ones as YAML files."""
