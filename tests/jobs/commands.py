"""Running the real `raymt` command."""

import os
import subprocess
import sys
from pathlib import Path

from mlflow import MlflowClient

ROOT = Path(__file__).resolve().parents[2]
RAYMT = [sys.executable, "-P", "-m", "jobs"]
TOY_MODEL = ["model.encoder_layers=1", "model.decoder_layers=1", "model.d_model=32", "model.d_ff=48", "model.heads=4"]


def environment(**changes):
    return os.environ | {"PYTHONPATH": str(ROOT), **changes}


def raymt(*arguments, cwd, stdin=b"", status=0, **variables):
    result = subprocess.run(
        [*RAYMT, *map(str, arguments)],
        cwd=cwd,
        env=environment(**variables),
        input=stdin,
        capture_output=True,
        timeout=900,
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    return result


def client_in(folder):
    return MlflowClient(f"sqlite:///{folder}/mlflow.db")


def curve(client, run_id, name="train_loss"):
    return sorted((point.step, point.value) for point in client.get_metric_history(run_id, name))
