"""Here as well as in pyproject.toml, since a Ray job runs from a folder that is not installed."""

VERSION = "0.1.0"
