"""The process that starts a private Ray, and ends it when the driver hangs up, however the driver ended.

Ray's processes join the process group of whoever calls `ray.init`. In the driver's group, a Ctrl-C or a SIGTERM would
end them before the last checkpoint. So `session.py` runs this file in a session of its own, and joins its Ray.
"""

import json
import os
import socket
import sys
import traceback
from contextlib import suppress
from typing import Any

import psutil


def serve(driver: socket.socket, options: dict[str, Any]) -> None:
    import ray

    ray.init(address="local", include_dashboard=False, log_to_driver=False, **options)
    with suppress(ConnectionError):
        driver.sendall(f"{ray.get_runtime_context().gcs_address}\n".encode())
        driver.recv(1)


def main() -> None:
    descriptor, options = sys.argv[1:]
    try:
        serve(socket.socket(fileno=int(descriptor)), json.loads(options))
    except Exception:
        traceback.print_exc()
    finally:
        # `ray.shutdown`, which a normal exit calls, would give each process a second to save what is thrown away.
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        os._exit(0)


if __name__ == "__main__":
    main()
