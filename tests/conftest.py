import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", AWS_EC2_METADATA_DISABLED="true", HF_HUB_OFFLINE="1")
os.environ["OMP_NUM_THREADS"] = "1"  # Test files run side by side, and idle threads would spin.
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "RAYMT_DATA", "RAYMT_RUNS"):
    os.environ.pop(name, None)


def pytest_configure():
    import torch  # Only now, since it reads the environment.

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"  # Before any test file makes PyTorch import Triton.


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public corpora in ../shared/data")
    return folder
