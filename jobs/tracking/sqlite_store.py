"""The local store, mlflow.db with mlruns/ beside it: made in one piece, and still whole after its folder has moved."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pipeline.storage.atomic import atomic_write, clear_partials

KEY_TAG = "raymt.key"
ARTIFACTS = "mlruns"
# Where MLflow keeps absolute addresses of artifacts.
COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
OUR_EXPERIMENTS = f"""
    SELECT DISTINCT experiments.name, experiments.artifact_location FROM experiments
    JOIN runs USING (experiment_id) JOIN tags USING (run_uuid) WHERE tags.key = '{KEY_TAG}'
"""


def create(database: Path) -> None:
    """MLflow makes its tables one by one, and can never open a store whose making was interrupted."""
    from mlflow import MlflowClient

    database.parent.mkdir(parents=True, exist_ok=True)
    clear_partials(database)
    with atomic_write(database) as unfinished:
        MlflowClient(f"sqlite:///{unfinished}").search_experiments(max_results=1)
        if database.exists() and database.stat().st_size:
            raise FileExistsError  # Another run was faster, and may have written to it already.


def follow_move(database: Path) -> None:
    """Points raymt's experiments at the mlruns/ beside the database, unless their files have stayed behind."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for name, old in connection.execute(OUR_EXPERIMENTS).fetchall():
            here, there = database.parent / ARTIFACTS / name, Path(unquote(urlsplit(old).path))
            ours = old.startswith("file:") and there.parts[-2:] == (ARTIFACTS, name)
            if ours and there != here and (here.exists() or not there.exists()):
                for table, column in COLUMNS.items():
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                        f" WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                        {"old": old, "new": here.as_uri()},
                    )
