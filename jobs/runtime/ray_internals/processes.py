"""The processes of a private Ray: fewer than `ray.init` would start, quicker to come and quicker to go."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, partialmethod
from pathlib import Path
from typing import Any
from unittest.mock import patch

from . import fork_client

START_SERVER = "from jobs.runtime.ray_internals.fork_server import main; main()"


def start_fork_server(scratch: Path, project: Path, preloads: Sequence[str]) -> "subprocess.Popen[bytes]":
    """It ends when its stdin is closed. `scratch` must be closed to other users, since its socket lies there."""
    address = os.environ[fork_client.SOCKET_VARIABLE] = str(scratch / "fork.socket")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        program = f"import sys; sys.path.insert(0, {str(project)!r}); {START_SERVER}"
        command = [sys.executable, "-P", "-c", program, str(listener.fileno()), *preloads]
        return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], start_new_session=True)


@contextmanager
def private_processes() -> Iterator[None]:
    """Around `ray.init`. Left out are the autoscaler, and all of the dashboard that Ray can do without."""
    from ray._private import services, utils
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    def nothing(*_: Any, **__: Any) -> None:
        pass

    with ExitStack() as stack:
        stack.enter_context(patch.multiple(Node, start_monitor=nothing, start_api_server=nothing))
        # As where Ray is installed without its extras, the node's agent then loads no modules.
        stack.enter_context(patch.object(utils, "get_dashboard_dependency_error", ImportError))
        if sys.platform == "linux":
            # A signal to our process group must leave Ray alive for the last checkpoint. The kernel still ends Ray's
            # processes when we die.
            detached = partial(services.ConsolePopen, start_new_session=True)
            stack.enter_context(patch.object(services, "ConsolePopen", detached))
        if fork_client.SOCKET_VARIABLE in os.environ:
            forking = partialmethod(RayParams.__init__, setup_worker_path=fork_client.__file__)
            stack.enter_context(patch.object(RayParams, "__init__", forking))
        yield


def shut_down_at_once() -> None:
    """`ray.shutdown` gives each process a second to put things in order, and all that they hold is thrown away."""
    import ray
    from ray._private.node import Node

    kill_all = Node.kill_all_processes
    with patch.object(Node, "kill_all_processes", lambda node, **_: kill_all(node, check_alive=False)):
        ray.shutdown()


def job_with_path(folder: Path) -> Any:
    """For `ray.init`. The job's workers look for modules there first, even before a job's working folder."""
    from ray.job_config import JobConfig

    return JobConfig(_py_driver_sys_path=[str(folder)])
