"""What this machine's processor can do. It imports no PyTorch, so that a command can ask before it loads that."""

from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")


def has_bf16() -> bool:
    """Whether it has AVX-512's instructions for products in bf16. Only Linux says so."""
    return CPU_INFO.exists() and b"avx512_bf16" in CPU_INFO.read_bytes().split()
