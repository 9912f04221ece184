"""python watch_command.py FINDINGS.json [--isolated] COMMAND...: run it, and note its sockets and its processes.

With --isolated, this is in a network namespace of its own. It gets a default route into a dead-end link, so that
any packet for the world outside is counted there.
"""

import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

LOOPBACK_ADDRESSES = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
DEAD_END = """link set lo up
link add out type veth peer name end
link set out addrgenmode none up
link set end addrgenmode none up
address add 192.0.2.1/24 dev out
route add default via 192.0.2.2
"""


def watching(findings):
    """What goes before a command to watch it, in a network namespace where the system allows one."""
    watch = [sys.executable, __file__, findings]
    probe = ["unshare", "-rn", "ip", "link", "add", "type", "veth"]
    if shutil.which("unshare") and subprocess.run(probe, capture_output=True).returncode == 0:
        return ["unshare", "-rn", *watch, "--isolated"]
    return watch


def main(findings, *command):
    if isolated := command[0] == "--isolated":
        subprocess.run(["ip", "-batch", "-"], input=DEAD_END, text=True, check=True)
    child, processes, listening, peers = psutil.Popen(command[isolated:]), set(), set(), set()
    while child.poll() is None:
        with suppress(psutil.Error):
            for process in (child, *child.children(recursive=True)):
                processes.add(process)
                for socket in process.net_connections("tcp"):
                    if socket.status == "LISTEN":
                        listening.add((socket.laddr.ip, socket.laddr.port, " ".join(process.cmdline())[:200]))
                    elif socket.raddr:
                        peers.add(socket.raddr.ip)
        time.sleep(2)
    _, alive = psutil.wait_procs(processes, timeout=5)
    found = {
        "listening": sorted(listening),
        "peers": sorted(peers),
        "left": [process.name() for process in alive if process.status() != psutil.STATUS_ZOMBIE],
        "packets_out": psutil.net_io_counters(pernic=True)["out"].packets_sent if isolated else None,
    }
    Path(findings).write_text(json.dumps(found))
    return child.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
