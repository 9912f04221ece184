"""What Ray and MLflow add to any run. A plan starts neither, so these are constants: see docs/planning.md."""

from ..runs.stage import Stage

# Nearly all of it is Python processes that start. So the unit is the time that one takes here to import PyTorch.
IMPORTS = {Stage.PREPARE: 3.5, Stage.TRAIN: 6.5, Stage.AVERAGE: 0.6, Stage.EVALUATE: 0.9, Stage.REGISTER: 2.5}
SLOWDOWN = 1.07  # Of CPU workers that leave no core for Ray's timers.

DRIVER_AND_RAY_BYTES = 1.75e9  # While training, with the libraries' files that all processes share.
WORKER_BYTES = 0.12e9  # Ray's part of each worker.
TASK_BYTES_A_PAIR, TASK_PAIRS = 4000, 200_000  # Of a task that prepares data, at its peak.
LANE_BYTES_A_TOKEN = 24  # This window and the next, as read and as laid out.
WORK_BYTES_A_BYTE = 1.7  # In --out while preparing, for each byte of text.
