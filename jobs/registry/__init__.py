"""MLflow's model registry: versions, aliases, and the gate before @champion."""

from .. import tracking  # noqa: F401 - It sets MLflow up, before MLflow is imported.
