"""The driver's side of training: Ray Train on a thread, while the main one relays events and watches for trouble."""

import logging
import os
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer

from model.errors import UserError, last_line

from ..console import duration
from ..process import Interrupted, on_signals
from ..ray.capacity import WorkerRequest
from ..ray.internals.training import (
    FileRendezvous,
    PrivateTrainer,
    controller_hooks,
    is_worker_death,
    placement_groups,
    remove_placement_group,
)
from ..ray.nodes import all_answer, live_nodes
from ..ray.session import is_private
from .config import TrainConfig
from .event_queue import Died, Failed, start_event_queue
from .progress import Notice, Progress, Saved, Started

log = logging.getLogger("raymt")

POLL_SECONDS, SILENT_SECONDS = 0.5, 20
CONTROLLER_END_SECONDS = 2
SAVE_SECONDS = 120  # That a resize waits for a checkpoint.
RAY_FOLDER = "ray-train"  # Ray Train's own bookkeeping. Nothing resumes from it, so it is the driver's, and temporary.


def _stop_trainer(event_queue: Any, fitting: "Future[Progress]", earlier_groups: set[str]) -> None:
    """Left alone, one that is given up would restart its workers for ever, and keep their cores from the next."""
    with suppress(ray.exceptions.RayError, ConnectionError):
        if not fitting.done():
            ray.get(event_queue.give_up.remote(), timeout=SILENT_SECONDS)
            wait([fitting], CONTROLLER_END_SECONDS)
            for group in placement_groups() - earlier_groups:  # These belong to the job, and outlive the controller.
                remove_placement_group(group)


def _hooks(event_queue: Any) -> Any:
    """These run in Ray Train's controller."""

    def failed(errors: list[Exception]) -> None:
        died = any(is_worker_death(error) for error in errors)
        cause = "its process or machine died" if died else last_line(errors[0])
        lost_node = not all_answer(ray.get(event_queue.nodes_of_suspect.remote()))
        ray.get(event_queue.report_death.remote(cause, lost_node))

    def save_first() -> None:
        deadline = time.monotonic() + SAVE_SECONDS
        event_queue.ask_for_checkpoint.remote()
        while ray.get(event_queue.awaits_checkpoint.remote()) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    return controller_hooks(lambda controller: event_queue.adopt.remote(controller), failed, save_first)


class Launch:
    def __init__(
        self, config: TrainConfig, request: WorkerRequest, threads: int, max_restarts: int, wait_minutes: float
    ) -> None:
        self.config, self.request, self.threads = config, request, threads
        self.max_restarts, self.wait_minutes = max_restarts, wait_minutes
        self.signal: int | None = None
        self._signalled = 0.0
        self.training = False
        self.restarts = 0  # Since the last checkpoint, or change of step.

    def run(self, listen: Callable[[object], None], check: Callable[[], None]) -> Progress:
        """`listen` gets every event. A first signal ends in a checkpoint and `Interrupted`; a second does not wait."""
        event_queue = start_event_queue()
        try:
            with on_signals(self._on_signal), ExitStack() as stack:
                scratch = stack.enter_context(tempfile.TemporaryDirectory(RAY_FOLDER, ignore_cleanup_errors=True))
                earlier_groups = placement_groups()
                fitting = self._fit(event_queue, scratch)
                stack.callback(_stop_trainer, event_queue, fitting, earlier_groups)
                stopping = False
                while True:
                    finished = bool(wait([fitting], POLL_SECONDS).done)
                    if self.signal and not stopping:
                        stopping = True
                        if self.training:
                            log.info("Saving a checkpoint. Another Ctrl-C stops without one.")
                    events, silence = ray.get(event_queue.collect.remote(stopping))
                    for event in events:
                        self._read(event)
                        listen(event)
                    # A preempted machine takes its workers along without a word from Ray Train.
                    if self.signal and (finished or not self.training or silence > SILENT_SECONDS):
                        raise Interrupted(self.signal)
                    if finished:
                        return fitting.result()
                    self._check_waiting(silence)
                    check()
        except (ray.exceptions.RayError, ray.train.TrainingFailedError, ConnectionError) as error:
            raise UserError(f"Ray failed ({last_line(error)}). Run the same command again to resume.") from error

    def _fit(self, event_queue: Any, scratch: str) -> "Future[Progress]":
        config, request, threads = self.config, self.request, self.threads

        def train_on_worker() -> Progress:
            from .worker import work

            return work(config, threads, event_queue)

        os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "1")
        trainer_class, torch_config = (PrivateTrainer, FileRendezvous) if is_private() else (TorchTrainer, TorchConfig)
        trainer = trainer_class(
            train_on_worker,
            torch_config=torch_config(backend="nccl" if request.gpu else "gloo"),
            scaling_config=ScalingConfig(
                num_workers=request.most if request.fewest == request.most else (request.fewest, request.most),
                use_gpu=request.gpu,
                resources_per_worker={"CPU": request.cpus_each, "GPU": int(request.gpu)},
            ),
            run_config=RunConfig(
                name=uuid.uuid4().hex,  # Under a name that it knows, Ray Train would resume by itself.
                storage_path=scratch,
                failure_config=FailureConfig(max_failures=-1),  # `_read` decides when to give up.
                callbacks=[_hooks(event_queue)],
            ),
        )
        result: Future[Progress] = Future()

        def fit() -> None:
            try:
                result.set_result(trainer.fit().return_value)
            except BaseException as error:
                result.set_exception(error)

        # On the main thread, `fit` would take over Ctrl-C and end the workers without a checkpoint.
        threading.Thread(target=fit, daemon=True).start()
        return result

    def _on_signal(self, number: int) -> None:
        """It may interrupt a write to stderr, so it must write nothing itself."""
        if self.signal and time.monotonic() - self._signalled > 1:  # Sooner, it is the same one sent to our group.
            raise Interrupted(number)
        self.signal, self._signalled = number, time.monotonic()

    def _read(self, event: object) -> None:
        match event:
            case Failed(message):
                raise UserError(message)
            case Notice(text):
                log.warning(text)
            case Started():
                self.training = True
            case Saved():
                self.restarts = 0
            case Died(cause, gave_up_step):
                self.training = False
                self.restarts = 0 if gave_up_step else self.restarts + 1
                if self.restarts > self.max_restarts:
                    raise UserError(
                        f"Workers failed {self.restarts} times without reaching a checkpoint; the last time, {cause}."
                        " See Ray's log, then run again to resume (train.max_restarts allows more)."
                    )
                log.info(f"A worker failed ({cause}). Restarting from the last checkpoint.")

    def _check_waiting(self, waited: float) -> None:
        if waited > 60 * self.wait_minutes:
            nodes = live_nodes()
            raise UserError(
                f"Waited {duration(waited)} for {self.request}; the cluster has {sum(n.cpus for n in nodes)} CPUs and"
                f" {sum(n.gpus for n in nodes)} GPUs, perhaps in use. Free or add machines, lower train.workers or"
                " raise train.wait_minutes, then run again to resume. If the workers have started, they cannot reach"
                " each other: check the firewall, NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME."
            )
