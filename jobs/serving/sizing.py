"""How many replicas to start, and what each one holds."""

from typing import NamedTuple

from model.errors import UserError
from model.search.engine import MAX_STREAMS


class Size(NamedTuple):
    replicas: int
    gpu: bool
    cpus_each: int

    def __str__(self) -> str:
        device = "GPU" if self.gpu else "CPU"
        noun = "replicas" if self.replicas > 1 else "replica"
        return f"{self.replicas} {device} {noun}"


def choose_size(wanted: int | None, gpus: int, cpus: int, alone: bool) -> Size:
    """Given what is free. Alone, the replicas share all the cores; on a cluster, each takes one."""
    if gpus:
        if wanted and wanted > gpus:
            raise UserError(f"--replicas {wanted} needs a GPU for each, and {gpus} are free. Ask for fewer.")
        return Size(wanted or gpus, True, 0)
    replicas = wanted or max(1, min(cpus, MAX_STREAMS))
    if replicas > cpus:
        noun = "replicas" if replicas > 1 else "replica"
        raise UserError(f"{replicas} {noun} would need a CPU each, and {cpus} are free.")
    return Size(replicas, False, cpus // replicas if alone else 1)
