"""The GPUs of this machine that this PyTorch can use. Ray also counts Apple's, and NVIDIA cards that it cannot."""

import os
import platform
import re
import shutil
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Gpus(NamedTuple):
    usable: list[str]  # As CUDA_VISIBLE_DEVICES names them.
    left_out: list[str]  # A sentence for each reason.

    @property
    def environment(self) -> dict[str, str]:
        """Under which Ray hands out the usable ones only."""
        return {"CUDA_VISIBLE_DEVICES": ",".join(self.usable)} if self.usable else {}


def runs_on(capability: tuple[int, int], built_for: Sequence[str]) -> bool:
    """Machine code (sm_80) serves later cards of its generation, and PTX (compute_80) serves every later card."""
    for name in built_for:
        if match := re.fullmatch(r"(sm|compute)_(\d+)(\d)[a-z]?", name):
            built = int(match[2]), int(match[3])
            if built <= capability and (match[1] == "compute" or built[0] == capability[0]):
                return True
    return not any(name.startswith(("sm_", "compute_")) for name in built_for)  # ROCm names its cards otherwise.


def may_have_gpus() -> bool:
    """Without importing PyTorch. On Linux, a card is reached through a device file: NVIDIA's, AMD's or WSL's."""
    patterns = ("nvidia*", "nvhost*", "nvgpu*", "kfd", "dxg")
    has_device = any(any(Path("/dev").glob(pattern)) for pattern in patterns)
    return sys.platform != "linux" or has_device or bool(shutil.which("nvidia-smi"))


def usable_gpus() -> Gpus:
    if sys.platform == "darwin":
        apple = platform.machine() == "arm64"
        return Gpus([], ["Apple's GPU is left out: raymt needs CUDA, so it uses the CPU."] if apple else [])
    import torch

    with warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        cards = [torch.cuda.get_device_properties(index) for index in range(count)]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not cards and visible not in ("", "-1") and shutil.which("nvidia-smi"):
        if not torch.version.cuda:
            return Gpus([], ["The NVIDIA cards are left out: this PyTorch is built without CUDA. Install one with it."])
        said = " ".join(str(remarks[0].message).split())[:200] if remarks else "it finds none"
        return Gpus([], [f"The NVIDIA cards are left out: PyTorch cannot use them ({said}). Check the driver."])

    found = Gpus([], [])
    for name, card in zip(visible.split(",") if visible else map(str, range(count)), cards, strict=False):
        if runs_on((card.major, card.minor), torch.cuda.get_arch_list()):
            found.usable.append(name)
        else:
            found.left_out.append(
                f"GPU {name} ({card.name}) is left out: PyTorch {torch.__version__} has no code for its compute"
                f" capability, {card.major}.{card.minor}. Install a build that has."
            )
    return found
