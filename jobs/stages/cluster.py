"""A command's connection to Ray, which is made only when a stage has work for it."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from pipeline.storage.folder import Folder

from ..ray.capacity import WorkerRequest, request_for
from ..ray.session import ray_session, usable_cores
from ..recipes.schema import Train


class Cluster:
    def __init__(self, out: Folder, train: Train, will_train: bool, share: WorkerRequest | None = None) -> None:
        self.share = share  # What a sweep has set aside for this run.
        self._out, self._train, self._will_train = out, train, will_train
        self._session = ExitStack()
        self._is_joined = self._is_checked = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *outcome: Any) -> None:
        self._session.__exit__(*outcome)  # After a failure, the session keeps Ray's log.
        self.leave()

    def start(self) -> None:
        """Joins, and checks that the cluster can do the run. Stages call it only once their inputs are checked."""
        if self._is_checked:
            return
        self.join()
        from ..ray.nodes import possible_nodes, require_shared

        require_shared(self._out)
        if self._will_train:  # Refuse the impossible now, not after preparing a large corpus.
            request_for(self._train.workers, self._train.device, 1, possible_nodes(), elastic=False)
        self._is_checked = True

    def join(self) -> None:
        if self._is_joined:
            return
        log_file = Path(self._out.uri) / "ray.log" if self._out.is_local else None
        self._session.enter_context(ray_session(log_file, self._private_cpus()))
        self._is_joined = True

    def leave(self) -> None:
        self._is_joined = self._is_checked = False
        self._session.close()

    def _private_cpus(self) -> int:
        """One machine may run up to two workers a core, which lets a laptop rehearse a cluster's run."""
        workers, cores = self._train.workers, usable_cores()
        if workers == "auto":
            return cores
        fewest = workers if isinstance(workers, int) else workers[0]
        return fewest if cores < fewest <= 2 * cores else cores
