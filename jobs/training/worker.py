"""What Ray Train runs on each worker: the plain loop, connected to the driver's event queue."""

import faulthandler
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

import ray
import ray.train
import ray.train.torch
import torch

from model.errors import UserError, describe_error
from model.hardware import tune_process
from pipeline.shards import PreparedData

from ..ray.nodes import not_shared
from .config import TrainConfig
from .event_queue import Failed
from .loop import Loop
from .progress import Event, Notice, Progress, Started, Supervisor

# Faults of the program or the installation. Those of a machine, the network or a peer are other kinds.
REPEATING = (ArithmeticError, AssertionError, AttributeError, ImportError, LookupError, NameError, TypeError)
POST_SECONDS = 0.5
LONGEST_TRIAL_SECONDS = 20 * 60  # Then the process ends itself, and the next one does without that step.


class RaySupervisor(Supervisor):
    """Rank 0 sends its events in bundles from a thread, which also shows the driver that training is alive.

    It is silent while the workers connect, so that `train.wait_minutes` ends a connection that hangs.
    """

    def __init__(self, event_queue: Any) -> None:
        self.event_queue = event_queue
        self.is_main = ray.train.get_context().get_world_rank() == 0
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._closing, self._stop, self._preempted = threading.Event(), False, False
        self._connected, self._trying = False, False
        self._asked_to_save, self._answered = False, False
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)
        self._sender.start()

    def post(self, event: Event) -> None:
        self._events.put(event)
        self._connected |= isinstance(event, Started)

    @contextmanager
    def trying(self, step: str) -> Iterator[None]:
        ray.get(self.event_queue.trying.remote(step, ray.get_runtime_context().get_node_id()))
        faulthandler.dump_traceback_later(LONGEST_TRIAL_SECONDS, exit=True, file=2)
        self._trying = True
        try:
            yield
        finally:
            self._trying = False
            faulthandler.cancel_dump_traceback_later()

    def wants_stop(self) -> bool:
        return self._stop

    def wants_checkpoint(self) -> bool:
        """Once for each request."""
        answered, self._answered = self._answered, self._asked_to_save
        return self._answered and not answered

    def close(self) -> None:
        self._closing.set()
        self._sender.join()

    def _keep_sending(self) -> None:
        if not self.is_main:
            return
        last = False
        while not last:
            last = self._closing.wait(POST_SECONDS)
            events = [self._events.get() for _ in range(self._events.qsize())]
            if events or self._connected or self._trying:
                self._stop, self._asked_to_save = ray.get(self.event_queue.exchange.remote(events))

    def preempted(self) -> bool:
        before, self._preempted = self._preempted, ray.train.get_preemption_info() is not None
        if self._preempted and not before and self.is_main:
            self.post(Notice("A machine is about to be taken away. Saving a checkpoint."))
        return self._preempted and not before


def work(config: TrainConfig, threads: int, event_queue: Any) -> Progress:
    torch.set_num_threads(threads)
    tune_process()
    if budget := ray.get(event_queue.micro_batch_tokens.remote()):
        config = replace(config, micro_batch_tokens=budget)
    config = replace(config, given_up=ray.get(event_queue.given_up_steps.remote()))
    device, node = ray.train.torch.get_device(), ray.get_runtime_context().get_node_id()
    try:
        if (data := PreparedData.open(config.data)) is None:
            raise not_shared(config.out, ray.util.get_node_ip_address())
        with (
            closing(RaySupervisor(event_queue)) as supervisor,
            closing(Loop(config, data, supervisor, device, node)) as loop,
        ):
            try:
                return loop.run()
            except torch.OutOfMemoryError:  # Too late to redo the update in place; the next workers take less.
                ray.get(event_queue.micro_batch_tokens.remote(max(1, loop.largest_batch // 2)))
                raise
    except UserError as error:
        ray.get(event_queue.post.remote([Failed(str(error))]))
        raise
    except REPEATING as error:
        if not ray.get(event_queue.nodes_of_suspect.remote()):  # Or the next workers may take another step.
            message = f"Training failed, and would again ({describe_error(error)}). Ray's log has the traceback."
            ray.get(event_queue.post.remote([Failed(message)]))
        raise
