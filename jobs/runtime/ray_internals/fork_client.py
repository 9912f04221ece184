"""What a private Ray starts in place of a worker. It has the fork server make one, and lives as long as that does.

Ray runs this file by its path. It imports nothing slow, and starts the worker as Ray would if it cannot be forked.
"""

import json
import os
import socket
import sys
from contextlib import suppress

SOCKET_VARIABLE = "RAYMT_FORK_SERVER"
CONTEXT_OPTION = "--serialized-runtime-env-context="


def can_be_forked(context: dict[str, object]) -> bool:
    """Whether the runtime environment only sets variables that a running Python can still heed."""
    variables = context.get("env_vars") or {}
    assert isinstance(variables, dict)
    return (
        context.get("py_executable", sys.executable) == sys.executable
        and not any(value for key, value in context.items() if key not in ("env_vars", "py_executable"))
        and not any(name.startswith(("PYTHON", "LD_")) for name in variables)
    )


def run_forked(arguments: list[str], variables: object) -> bool:
    """Returns when the worker has ended, or False at once if the server is gone."""
    request = {"arguments": arguments, "environment": dict(os.environ), "variables": variables}
    forked = False
    with suppress(OSError), socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ[SOCKET_VARIABLE])
        socket.send_fds(server, [b" "], [0, 1, 2])
        server.sendall(json.dumps(request).encode() + b"\n")
        forked = bool(server.recv(1))
        server.recv(1)
    return forked


def main() -> None:
    given = [each.removeprefix(CONTEXT_OPTION) for each in sys.argv if each.startswith(CONTEXT_OPTION)]
    context = json.loads(given[0]) if given else {}
    options = [each for each in sys.argv if each.startswith("--")]
    for_worker = [each for each in options if not each.startswith((CONTEXT_OPTION, "--language="))]
    if not (can_be_forked(context) and run_forked(for_worker, context.get("env_vars") or {})):
        usual = [sys.executable, "-P", "-m", "ray._private.workers.setup_worker"]
        os.execv(sys.executable, [*usual, "--language=PYTHON", *sys.argv[1:]])


if __name__ == "__main__":
    main()
