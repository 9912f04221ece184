"""Test machines: each has its own network, processes and disk, and they meet on a switch that has no way out.

All of it lives in unnamed namespaces, held by processes that read a pipe from pytest, so it ends when pytest does.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
HOME = "/home/ubuntu"
WEED = shutil.which("weed", path=f"{PROJECT}/.tools/seaweedfs/bin:{os.environ['PATH']}")
PATIENCE = 600  # Seconds. Only a failure waits this long.

OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
}
ENVIRONMENT = {**OFFLINE, "HOME": HOME, "LANG": "C.UTF-8", "PATH": f"{HOME}/bin:{sys.prefix}/bin:{SYSTEM_PATH}"}


def program(name):
    return shutil.which(name, path=SYSTEM_PATH)


def why_not_here():
    """What this computer lacks for making machines, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "needs root on Linux, to make namespaces"
    missing = [name for name in ("ip", "unshare", "nsenter", "ssh", "sshd", "rsync") if not program(name)]
    if missing := missing + ([] if WEED else ["SeaweedFS"]):
        return f"needs {', '.join(missing)}: run .ci/install-cluster-tools"
    trial = "ip link add trial type veth peer name other && ip link add switch type bridge"
    namespaces = [program("unshare"), "--net", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", trial]
    attempt = subprocess.run(namespaces, env={"PATH": SYSTEM_PATH}, capture_output=True, text=True)
    return f"cannot make namespaces here: {attempt.stderr.strip()}" if attempt.returncode else None


def wait_for(condition, what, explain=lambda: "", patience=PATIENCE / 2):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}.\n{explain()}"
        time.sleep(1)
    return result


def hold(namespaces, script):
    """A process that runs `script` in new namespaces, and keeps them until its input is closed."""
    holder = subprocess.Popen(
        [program("unshare"), *namespaces, "bash", "-ec", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"PATH": SYSTEM_PATH},
    )
    assert holder.stdout.readline() == b"ready\n", f"Could not set up the namespaces:\n{script}"
    return holder


class Machine:
    """Sees this computer's programs read-only, and none of its other files. `disk` is its root, seen from outside.

    `read_only` and `writable` map further paths in the machine to this computer's.
    """

    def __init__(self, name, address, disk, read_only, writable):
        self.name, self.address, self.disk = name, address, disk
        self._children = []
        # Root under the login name of cluster.yaml. As on Debian and Ubuntu, the host name means a loopback address.
        self.write("/etc/passwd", f"ubuntu:*:0:0::{HOME}:/bin/bash\nsshd:*:100:100::/run/sshd:/bin/false\n")
        self.write("/etc/group", "ubuntu:*:0:\ntty:*:5:\n")
        self.write("/etc/hosts", f"127.0.0.1 localhost\n127.0.1.1 {name}\n")
        self.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
        self.write("~/.bashrc", "")
        # Without this file, Ray's head asks the metadata services which cloud it is on. `ray up` replaces it.
        self.write("~/ray_bootstrap_config.yaml", "max_workers: 0\n")
        for folder in ("dev", "proc", "sys", "tmp", "run/sshd"):
            (disk / folder).mkdir(parents=True)

        shared = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ssl", "/etc/ld.so.cache"]
        shared += ["/etc/os-release", sys.base_prefix, os.path.realpath(sys.base_prefix), sys.prefix]
        mounts = {path: path for path in shared if os.path.exists(path)} | read_only | writable
        script = [f"cd {shlex.quote(str(disk))}", f"echo {name} > /proc/sys/kernel/hostname", "ip link set lo up"]
        for inside, source in mounts.items():
            self.path(inside).mkdir(parents=True, exist_ok=True) if os.path.isdir(source) else self.write(inside, "")
            mode = "rw" if inside in writable else "ro"
            script.append(shlex.join(["mount", "--bind", "-o", mode, str(source), str(self.path(inside))]))
        script += ["mount -t proc proc proc", "mount -t sysfs -o ro sysfs sys", "mount --rbind /dev dev"]
        script += ["mount -t tmpfs tmpfs dev/shm", "exec chroot . bash -c 'echo ready; read'"]
        self._holder = hold(
            ["--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"], "\n".join(script)
        )
        self.pid = Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children").read_text().strip()

    def path(self, path):
        return self.disk / str(path).replace("~", HOME, 1).lstrip("/")

    def write(self, path, text, mode=0o600):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text)
        self.path(path).chmod(mode)

    def read(self, path):
        return self.path(path).read_text(errors="replace") if self.path(path).exists() else ""

    def _enter(self, command):
        namespaces = ["--net", "--mount", "--uts", "--ipc", "--pid", "--root", "--wd"]
        return [program("nsenter"), f"--target={self.pid}", *namespaces, "bash", "-c", f"cd; . ~/.bashrc; {command}"]

    def run(self, command, stdin="", check=True):
        result = subprocess.run(
            self._enter(command), env=ENVIRONMENT, input=stdin, capture_output=True, text=True, timeout=PATIENCE
        )
        assert not (check and result.returncode), f"On {self.name}: {command}\n{result.stdout}\n{result.stderr}"
        return result

    def python(self, code):
        """Run `code`, and return the value that it leaves in `result`."""
        code = f"{textwrap.dedent(code)}\nimport json\nprint(json.dumps(globals().get('result')))"
        return json.loads(self.run("python -", stdin=code).stdout.splitlines()[-1])

    def start(self, command, log):
        with self.path(log).open("w") as output:
            child = subprocess.Popen(
                self._enter(command), env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self._children.append(child)
        return child

    def serve(self, command, port):
        log = f"/tmp/{port}.log"
        server = self.start(command, log)
        wait_for(lambda: server.poll() is not None or self.reaches("127.0.0.1", port), command, lambda: self.read(log))
        assert server.poll() is None, f"{command}\n{self.read(log)}"

    def reaches(self, address, port):
        return self.run(f"exec 3<>/dev/tcp/{address}/{port}", check=False).returncode == 0

    def serve_ssh(self, public_key):
        self.write("~/.ssh/authorized_keys", public_key)
        settings = " ".join(f"{name}={value}" for name, value in OFFLINE.items())
        self.write("/etc/sshd_config", f"HostKey /etc/host_key\nStrictModes no\nSetEnv {settings}\n")
        self.run("ssh-keygen -q -t ed25519 -N '' -f /etc/host_key")
        self.serve(f"{program('sshd')} -D -e -f /etc/sshd_config", 22)

    def make_key(self):
        self.run("mkdir -p ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/raymt")
        return self.read("~/.ssh/raymt.pub")

    def destroy(self):
        """Like pulling the plug and burning the disk: when process 1 ends, the kernel kills all the others."""
        if self._holder.returncode is None:
            self._holder.communicate(timeout=PATIENCE)
            for child in self._children:
                child.wait(PATIENCE)
            shutil.rmtree(self.disk)


class Network:
    def __init__(self, folder):
        self._folder = folder
        self._machines = []
        self._switch = hold(["--net"], "ip link add name switch up type bridge; echo ready; read")

    def add(self, name, read_only=None, writable=None):
        address = f"10.77.0.{10 + len(self._machines)}"
        machine = Machine(name, address, self._folder / name, read_only or {}, writable or {})
        self._machines.append(machine)
        cable = f"ip link add name {name} up master switch type veth peer name eth0 netns {machine.pid}"
        on_switch = [program("nsenter"), f"--target={self._switch.pid}", "--net"]
        subprocess.run([*on_switch, *cable.split()], env={"PATH": SYSTEM_PATH}, check=True)
        machine.run(f"ip address add {address}/24 dev eth0 && ip link set eth0 up")
        return machine

    def add_laptop(self):
        """The only machine that has the repository."""
        return self.add("laptop", {"~/raymt": PROJECT})

    def close(self):
        for machine in self._machines:
            machine.destroy()
        self._switch.communicate(timeout=PATIENCE)
