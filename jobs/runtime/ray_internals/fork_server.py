"""A process that imports Ray and PyTorch once, and forks a private Ray's workers and actors.

A run starts a dozen of them, some one after another, and each would spend seconds on the same imports.
"""

import gc
import json
import os
import random
import select
import signal
import socket
import sys
import threading
import traceback
from collections import deque
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

FIRST = ("ray._private.workers.default_worker", "ray.data")
REAP_SECONDS = 1


def serve(listener: socket.socket, preloads: list[str]) -> socket.socket:
    """Preloads while nobody waits. It returns only in a forked worker, with the connection to its client."""
    gc.disable()
    for name in FIRST:
        _preload(name)
    waiting = deque(preloads)
    while True:
        readable, _, _ = select.select([listener, sys.stdin], [], [], 0 if waiting else REAP_SECONDS)
        if sys.stdin in readable:  # The driver holds the other end while it lives.
            os._exit(0)
        if readable:
            client, _ = listener.accept()
            gc.freeze()  # A worker's collector would copy every page that it searches.
            if os.fork() == 0:
                listener.close()
                gc.enable()
                return client
            client.close()
        elif waiting:
            _preload(waiting.popleft())
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _preload(name: str) -> None:
    """Imports a module, or calls a `module:function`."""
    os.environ["OMP_NUM_THREADS"] = "1"  # As Ray sets it for a worker. Thread pools would not survive a fork.
    try:
        if callable(found := resolve_name(name if ":" in name else f"{name}:")):
            found()
    except Exception:  # The worker that needs it will fail in the open.
        traceback.print_exc()
    del os.environ["OMP_NUM_THREADS"]  # A client brings the user's, if there is one.


def become_worker(client: socket.socket) -> None:
    """Takes over the client's streams and environment, and ends with it."""
    import ray
    from ray._private.utils import update_envs
    from ray._private.workers.default_worker import initialize_default_worker

    os.setpgid(0, 0)  # Ray ends a worker's whole process group with it.
    _, streams, _, _ = socket.recv_fds(client, 1, 3)
    request: dict[str, Any] = json.loads(client.makefile("rb").readline())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.update(request["environment"])
    update_envs(request["variables"])
    _reseed_numpy()
    client.sendall(b"+")
    threading.Thread(target=_end_with, args=[client], daemon=True).start()
    mode, worker = initialize_default_worker(request["arguments"])
    if mode == ray.WORKER_MODE:
        worker.main_loop()
    else:  # One that spills objects works on a thread of Ray's.
        threading.Event().wait()


def _reseed_numpy() -> None:
    """Python's own generator does this by itself after a fork."""
    if generator := sys.modules.get("numpy.random"):
        generator.seed(random.getrandbits(32))


def _end_with(client: socket.socket) -> None:
    with suppress(OSError):
        client.recv(1)
    os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    descriptor, *preloads = sys.argv[1:]
    become_worker(serve(socket.socket(fileno=int(descriptor)), preloads))
