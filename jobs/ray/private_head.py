"""The process that starts a private Ray, and ends it when the driver hangs up, however and whenever the driver ended.

Ray's processes join the process group of whoever calls `ray.init`. In the driver's group, a Ctrl-C or a SIGTERM would
end them before the last checkpoint. So `session.py` runs this file in a session of its own, and joins its Ray.
"""

import json
import os
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import Any, NoReturn

import psutil


def start_ray(options: dict[str, Any]) -> str:
    import ray

    ray.init(address="local", include_dashboard=False, log_to_driver=False, **options)
    return ray.get_runtime_context().gcs_address


def rays_processes() -> list[psutil.Process]:
    """The others of this session. Agents have process groups of their own, and are orphans once the raylet has died."""
    session, found = os.getsid(0), []
    for pid in set(psutil.pids()) - {os.getpid(), session}:
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == session and (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def end_ray() -> NoReturn:
    """`ray.shutdown`, which a normal exit calls, would give each process a second to save what is thrown away."""
    while processes := rays_processes():  # One may have started another meanwhile.
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
    os._exit(0)


def end_with(driver: socket.socket) -> None:
    with suppress(ConnectionError):
        driver.recv(1)
    end_ray()


def main() -> None:
    descriptor, options = sys.argv[1:]
    driver = socket.socket(fileno=int(descriptor))
    watching = threading.Thread(target=end_with, args=[driver])
    watching.start()
    try:
        driver.sendall(f"{start_ray(json.loads(options))}\n".encode())
        watching.join()
    except Exception:
        traceback.print_exc()
    finally:
        end_ray()


if __name__ == "__main__":
    main()
