"""A virtual environment for each peer."""

import subprocess
import sysconfig
import venv
from pathlib import Path

# A peer comes without its declared dependencies, whose pins would replace the PyTorch that all contestants share.
PACKAGES = {
    "Eole": ("eole==0.6.4", "configargparse tensorboard pyonmttok torch-optimi tokenizers ctranslate2"),
    "Sockeye": ("sockeye==3.1.34", "packaging"),
    "Marian": ("pymarian==1.12.42", "requests"),
    "JoeyNMT": ("joeynmt==2.3.0", "importlib_metadata subword-nmt tensorboard"),
}


def python_of(peer: str, work: Path) -> Path:
    """Installs the peer if need be. What its environment lacks, it takes from this one."""
    folder = work / "environments" / peer
    python, stamp = folder / "bin" / "python", folder / "installed"
    if not stamp.exists() or stamp.read_text() != repr(PACKAGES[peer]):
        print(f"Installing {peer} into {folder}", flush=True)
        venv.create(folder, clear=True, with_pip=True)
        (next(folder.glob("lib/python*/site-packages")) / "shared.pth").write_text(sysconfig.get_path("purelib"))
        package, needs = PACKAGES[peer]
        with (folder / "install.log").open("w") as log:
            for arguments in (needs.split(), ["--no-deps", package]):
                if subprocess.call([python, "-m", "pip", "install", *arguments], stdout=log, stderr=log):
                    raise SystemExit(f"Installing {peer} failed. See {log.name}.")
        stamp.write_text(repr(PACKAGES[peer]))
    return python
