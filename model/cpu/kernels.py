"""Builds and calls the C kernels in native/, which each do in one pass over memory what takes PyTorch several.

They are optional: without a C compiler that has OpenMP, PyTorch computes the same. A process builds them for its own
processor, in about a second, and keeps no file, so machines that share a disk never run each other's code.
"""

import ctypes
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

SOURCES = [str(Path(__file__).parent / "native" / name) for name in ("attention.c", "loss.c", "residual.c")]
FLAGS = ("-O2", "-march=native", "-ffp-contract=fast", "-fno-math-errno", "-fopenmp", "-shared", "-fPIC")
DEFINITIONS = {torch.float32: "-DFP32", torch.bfloat16: "-DBF16"}

build_errors: dict[torch.dtype, str] = {}  # The compiler's error message, where there is one and it failed.


@cache
def library(dtype: torch.dtype) -> ctypes.CDLL | None:
    """The kernels for products in `dtype`, or None where they cannot be built."""
    if dtype not in DEFINITIONS:
        return None
    try:
        with tempfile.TemporaryDirectory(prefix="raymt-kernels-") as folder:
            built = f"{folder}/kernels.so"
            compiler = shlex.split(os.environ.get("CC") or "cc")
            command = [*compiler, *FLAGS, DEFINITIONS[dtype], *SOURCES, "-lm", "-o", built]
            subprocess.run(command, check=True, capture_output=True)
            return ctypes.CDLL(built)
    except subprocess.CalledProcessError as error:
        lines = error.stderr.decode(errors="replace").splitlines()
        messages = [line for line in lines if "error" in line] or lines
        if messages and messages[0]:
            build_errors[dtype] = messages[0][:300]
        return None
    except (OSError, ValueError):
        return None


def call(name: str, dtype: torch.dtype, *arguments: object) -> None:
    """Every kernel takes the number of threads first. Tensors must be contiguous, and of the types that it declares."""
    getattr(library(dtype), name)(*map(_in_c, (torch.get_num_threads(), *arguments)))


def _in_c(argument: object) -> object:
    if isinstance(argument, Tensor):
        assert argument.is_cpu and argument.is_contiguous()
        return ctypes.c_void_p(argument.data_ptr())
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    return ctypes.c_double(argument) if isinstance(argument, float) else argument
