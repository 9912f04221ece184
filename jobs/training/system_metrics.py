"""The load of each worker node and of its GPUs, under the names of MLflow's own system metrics."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import psutil

from .worker_group import WorkerGroup

MEGABYTE = 1e6
SHORTEST_SECONDS, LONGEST_SECONDS = 5, 60
POINTS_A_DOUBLING = 20  # Of the training time. So a short run has a curve, and a long one no flood.


class Machine:
    """Its processor's load and its traffic count from the previous reading."""

    def __init__(self, has_gpus: bool) -> None:
        self._nvml = _open_nvml() if has_gpus else None
        self._traffic = _traffic()
        psutil.cpu_percent()

    def read(self) -> dict[str, float]:
        memory, disk = psutil.virtual_memory(), psutil.disk_usage("/")
        before, self._traffic = self._traffic, _traffic()
        return {
            "cpu_utilization_percentage": psutil.cpu_percent(),
            "system_memory_usage_megabytes": (memory.total - memory.available) / MEGABYTE,
            "system_memory_usage_percentage": memory.percent,
            "disk_available_megabytes": disk.free / MEGABYTE,
            "network_receive_megabytes": (self._traffic[0] - before[0]) / MEGABYTE,
            "network_transmit_megabytes": (self._traffic[1] - before[1]) / MEGABYTE,
            **dict(_gpu_readings(self._nvml) if self._nvml else ()),
        }


def _traffic() -> tuple[int, int]:
    counters = psutil.net_io_counters()
    return (counters.bytes_recv, counters.bytes_sent) if counters else (0, 0)


def _open_nvml() -> Any:
    """None without NVIDIA's driver."""
    with suppress(ImportError):
        import pynvml

        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            return pynvml
    return None


def _gpu_readings(nvml: Any) -> Iterator[tuple[str, float]]:
    """Some cards, and the parts of a divided one, refuse some of the questions."""
    questions: dict[str, Callable[[Any], float]] = {
        "utilization_percentage": lambda card: nvml.nvmlDeviceGetUtilizationRates(card).gpu,
        "memory_usage_megabytes": lambda card: nvml.nvmlDeviceGetMemoryInfo(card).used / MEGABYTE,
        "power_usage_watts": lambda card: nvml.nvmlDeviceGetPowerUsage(card) / 1000,
    }
    with suppress(nvml.NVMLError):
        for index in range(nvml.nvmlDeviceGetCount()):
            for name, ask in questions.items():
                with suppress(nvml.NVMLError):
                    yield f"gpu_{index}_{name}", float(ask(nvml.nvmlDeviceGetHandleByIndex(index)))


class SystemMetrics:
    """The first worker on each node reads it. All workers call each method together, with the same `seconds`."""

    def __init__(self, group: WorkerGroup, nodes: list[str], has_gpus: bool, seconds: float) -> None:
        """`nodes` names each rank's, and `seconds` is the training time so far."""
        is_first = nodes.index(nodes[group.rank]) == group.rank
        self._group = group
        self._machine = Machine(has_gpus) if is_first else None
        self._read_at = seconds

    def is_due(self, seconds: float) -> bool:
        return seconds - self._read_at >= min(LONGEST_SECONDS, max(SHORTEST_SECONDS, seconds / POINTS_A_DOUBLING))

    def gather(self, seconds: float) -> dict[str, float]:
        """With several nodes, they are numbered in the order of their ranks."""
        self._read_at = seconds
        readings = [each for each in self._group.gather(self._read()) if each is not None]
        prefixes = [f"system/node{number}/" for number in range(len(readings))] if len(readings) > 1 else ["system/"]
        named = zip(prefixes, readings, strict=True)
        return {prefix + name: value for prefix, reading in named for name, value in reading.items()}

    def _read(self) -> dict[str, float] | None:
        try:
            return self._machine.read() if self._machine else None
        except (OSError, psutil.Error):  # A container may hide parts of /proc.
            return {}
