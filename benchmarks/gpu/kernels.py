"""Part 2: the tests of the GPU's code, and the attention kernels as `base` uses them, under compute-sanitizer.

Run as a module, it holds those kernels to the plain attention.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import torch

from model.attention import attend, attention_mask, split_heads
from model.config import BASE
from model.cuda.candidates import KERNELS
from model.hardware import best_device

from .findings import Findings, check, figure
from .workload import Sizes, static_step

TESTS = ["tests/model/test_gpu.py", "tests/model/test_triton_kernels.py"]
# Compiling takes minutes, and no run does it unasked.
ON_A_GPU = "not (test_gradients_equal_the_cpus and True) and not compiled"
IN_THE_INTERPRETER = "loss or dropout or same_mask"
MOST_PROCESSES, BYTES_A_PROCESS = 12, 2**32
TOLERANCE = 0.02


def run_tests(sizes: Sizes, _: Path) -> Findings:
    """The two run side by side, since both mostly wait for Triton's compiler."""
    on_gpu = torch.cuda.is_available()
    selection = ["-k", ON_A_GPU, *_in_parallel()] if on_gpu else ["-k", IN_THE_INTERPRETER]
    if on_gpu and static_step(sizes.models["base"]) != KERNELS:
        yield from run_pytest([TESTS[0], *selection])
        return

    sanitizer = shutil.which("compute-sanitizer") if on_gpu else None
    command = [sys.executable, "-m", __name__]
    if sanitizer:
        command = [sanitizer, "--error-exitcode", "1", "--report-api-errors", "no", *command]
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}  # Its cache would hide a stray access.
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as attention,
    ):
        yield from run_pytest([*TESTS, *selection])
        attention.wait()
        output.seek(0)
        print(said := output.read())
    if "Device not supported" in said:
        yield figure("compute-sanitizer", "not run: it does not support this device")
        return
    yield figure("compute-sanitizer", sanitizer or "not run: it needs a GPU, and to be on the PATH")
    yield check("attention in half precision is right", attention.returncode == 0, said.strip().rpartition("\n")[2])


def _in_parallel() -> list[str]:
    room = torch.cuda.get_device_properties().total_memory // BYTES_A_PROCESS
    return ["--numprocesses", str(min(MOST_PROCESSES, room, os.cpu_count() or 1))] if find_spec("xdist") else []


def run_pytest(arguments: Sequence[str]) -> Findings:
    """Each test that fails is a finding at once."""
    command = [sys.executable, "-m", "pytest", "-v", "-rN", "--tb=short", "--color=no", *arguments]
    outcomes = Counter[str]()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as pytest:
        for line in pytest.stdout or ():
            print(line, end="")
            outcome = re.search(r" (PASSED|FAILED|ERROR|SKIPPED) ", line)
            test = re.search(r"::(\w+(\[.*?\])?)", line)
            if outcome and test:
                outcomes[outcome[1].lower()] += 1
                if outcome[1] in ("FAILED", "ERROR"):
                    yield check(test[1], False, "see the log")
    yield figure("tests", outcomes)
    passed = pytest.returncode == 0 and outcomes["passed"] > 0
    yield check("the tests pass", passed, f"{outcomes['passed']} passed, and pytest's status is {pytest.returncode}")


def main() -> None:
    from model.cuda.kernels import attention

    device = best_device()
    on_gpu = device.type == "cuda"
    dtype, heads = (torch.bfloat16, BASE.heads) if on_gpu else (torch.float16, 1)  # The interpreter has no bf16.
    size = heads * BASE.key_width

    def row(lengths: list[int], padding: int) -> torch.Tensor:
        numbers = torch.arange(1, len(lengths) + 1).repeat_interleave(torch.tensor(lengths))
        return torch.nn.functional.pad(numbers, (0, padding)).to(device)

    torch.manual_seed(0)
    targets, sources = row([1, 150, 3, 38, 64], 0), row([70, 1, 7, 33, 2], 79)
    for name, queries, keys in (("self", sources, sources), ("causal", targets, targets), ("cross", targets, sources)):
        shapes = [(len(queries), size), (len(keys), 2 * size)] if name == "cross" else [(len(queries), 3 * size)]
        inputs = [torch.randn(shape, device=device, dtype=dtype, requires_grad=True) for shape in shapes]
        upstream = torch.randn(len(queries), size, device=device, dtype=dtype)
        parts = [split_heads(part[None].float(), heads) for each in inputs for part in each.split(size, dim=1)]
        mask = attention_mask(queries[None], keys[None], torch.float32, name == "causal")
        plain = attend(parts[0], parts[1], parts[2], mask)[0] * (queries > 0)[:, None]
        fast = attention.attend(attention.spans_between(queries, keys, name == "causal"), heads, *inputs)
        found, expected = ([each, *torch.autograd.grad(each, inputs, upstream)] for each in (fast, plain))
        for ours, theirs in zip(found, expected, strict=True):
            error = float((ours - theirs).detach().float().norm() / theirs.detach().float().norm())
            if not error <= TOLERANCE:
                sys.exit(f"The kernels' {name} attention or its gradient is {error:.0%} off.")


if __name__ == "__main__":
    main()
