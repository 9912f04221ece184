"""The demo on the oldest Ray that pyproject.toml allows. All other tests run on the one in constraints.txt."""

import json
import os
import re
import subprocess
import sys

import pytest
from commands import RAYMT, ROOT, environment
from watch_command import LOOPBACK_ADDRESSES, watching


@pytest.mark.slow
def test_the_demo_learns_and_stays_private_on_the_oldest_ray(tmp_path):
    [oldest] = set(re.findall(r'"ray\[[a-z,]+\]>=([\d.]+)', (ROOT / "pyproject.toml").read_text()))
    site, findings_file = tmp_path / "site", tmp_path / "findings.json"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", site, f"ray=={oldest}"]
    subprocess.run(install, env=environment(PIP_CONSTRAINT=""), check=True)
    variables = environment(PYTHONPATH=os.pathsep.join([str(site), str(ROOT)]))
    imported = subprocess.check_output([sys.executable, "-c", "import ray; print(ray.__version__)"], env=variables)
    assert imported.decode().startswith(f"{oldest}.")

    command = [*watching(findings_file), *RAYMT, "run", "demo", "train.workers=2"]
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, encoding="utf-8", timeout=900)

    assert result.returncode == 0, result.stderr
    report, findings = (json.loads(path.read_bytes()) for path in (tmp_path / "runs/demo/report.json", findings_file))
    assert report["workers"] == 2 and report["test"]["synthetic"]["bleu"] > 90
    assert findings["listening"] and {address for address, _, _ in findings["listening"]} <= LOOPBACK_ADDRESSES
    assert not findings["packets_out"] and not findings["left"]
