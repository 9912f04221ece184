"""What suits this processor or GPU: the precision, the size of a micro-batch, and process-wide settings."""

import ctypes
import platform
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from typing import get_args

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .config import ModelConfig, Precision
from .errors import UserError
from .processor import has_bf16

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
CPU_MICRO_BATCH_TOKENS = 4096
PEAK_SIZES, PEAK_SECONDS = (128, 256, 512, 1024, 2048, 4096), 0.003
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX = -1, -2, -4  # Parameters of glibc's `mallopt`.


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def check_device(device: torch.device) -> None:
    """Raises after a sticky CUDA error, such as an illegal address. Only a new process can use the GPU again."""
    torch.ones((), device=device).item()


def card_and_versions(device: torch.device) -> str | None:
    """All that a GPU's results depend on, but our own code."""
    if device.type != "cuda":
        return None
    triton = [each.version for each in distributions(name="triton")]
    return (
        f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}, CUDA {torch.version.cuda}, Triton {triton}"
    )


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is bf16 where the hardware has it, fp16 on older GPUs, and fp32 on other CPUs."""
    if precision not in get_args(Precision):
        raise UserError(f"Unknown precision {precision!r}. Choose one of: {', '.join(get_args(Precision))}.")
    if precision != "auto":
        return DTYPES[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if has_bf16() else torch.float32


def common_dtype(preferred: Iterable[torch.dtype]) -> torch.dtype:
    """One precision for workers that prefer several. Whatever has bf16 has fp16 too, and everything has fp32."""
    return min(preferred, key=[torch.float32, torch.float16, torch.bfloat16].index)


def decoding_dtype(precision: str, device: torch.device) -> torch.dtype:
    """On a CPU, `auto` is fp32: a search meets a new shape at each step, and oneDNN generates bf16 code for each."""
    return choose_dtype("fp32" if precision == "auto" and device.type == "cpu" else precision, device)


def autocast(device: torch.device, dtype: torch.dtype, cache: bool = True) -> torch.autocast:
    """Matrix products in `dtype`, over fp32 weights. A CUDA graph must not `cache` the casts."""
    low = dtype != torch.float32
    return torch.autocast(device.type, dtype if low else None, enabled=low, cache_enabled=cache)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """On Hopper it is PyTorch's first choice, and it builds a plan for every new shape. Nearly every batch has one."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        yield


def products_dtype(x: torch.Tensor) -> torch.dtype:
    return torch.get_autocast_dtype(x.device.type) if torch.is_autocast_enabled(x.device.type) else x.dtype


def micro_batch_tokens(config: ModelConfig, device: torch.device, dtype: torch.dtype, recompute: bool = False) -> int:
    """How many tokens, padding included, to put through the model at once."""
    if device.type != "cuda":
        return CPU_MICRO_BATCH_TOKENS
    half_the_memory = torch.cuda.get_device_properties(device).total_memory // 2
    return max(1024, half_the_memory // activation_bytes(config, dtype.itemsize, recompute))


def cpu_worker_bytes(config: ModelConfig, batch_tokens: int) -> int:
    """A generous guess: the libraries, five copies of the weights, and one micro-batch."""
    activations = min(batch_tokens, CPU_MICRO_BATCH_TOKENS) * _activations(config)
    return 2**29 + 4 * (5 * config.matrix_weights + activations)


def activation_bytes(config: ModelConfig, itemsize: int, recompute: bool = False) -> int:
    """For each token of a micro-batch."""
    return itemsize * _activations(config, recompute)


def _activations(config: ModelConfig, recompute: bool = False) -> int:
    """Values that each token keeps for the backward pass, rounded up."""
    layers = config.encoder_layers + config.decoder_layers
    per_layer = 24 * config.d_model + 2 * config.d_ff
    if recompute:
        return 2 * (layers * config.d_model + per_layer)
    return layers * per_layer


def peak_flops(device: torch.device, dtype: torch.dtype) -> float:
    """FLOP/s in the fastest of a few matrix products, which are as large as a fraction of a second allows."""
    generator = torch.Generator(device).manual_seed(0)  # Training's own random numbers stay as they are.
    best = 0.0
    for size in PEAK_SIZES:
        matrix = torch.randn(size, size, generator=generator, device=device, dtype=dtype)
        seconds = min(_product_seconds(matrix) for _ in range(3))
        best = max(best, 2 * size**3 / seconds)
        if seconds > PEAK_SECONDS:
            break
    return best


def _product_seconds(matrix: torch.Tensor) -> float:
    began = time.perf_counter()
    (matrix @ matrix)[0, 0].item()  # Reading a value waits for a GPU.
    return time.perf_counter() - began


def tune_process() -> None:
    """Settings for a process that does nothing but train."""
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.backends.cuda.enable_cudnn_sdp(False)  # As `without_cudnn_attention`, and in backward passes too.
    keep_freed_memory()


def keep_freed_memory() -> None:
    """By default, glibc gives freed tensors back to the kernel, and they are faulted in again at every step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(M_TOP_PAD, 2**26)  # Other threads, such as Ray's for training, have heaps of this size to keep.
