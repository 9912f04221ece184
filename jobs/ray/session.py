"""Joining the cluster in RAY_ADDRESS or the enclosing job, or else starting a private Ray on loopback."""

import json
import logging
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TextIO

import psutil

from model.errors import UserError
from pipeline.sources.downloads import cache_folder

from ..cleanup import Scratch, if_killed, scratch_folder
from ..endpoint_keys import KEY_VARIABLES
from ..process import on_signals
from .gpus import Gpus, may_have_gpus, usable_gpus

log = logging.getLogger("raymt")

PROJECT = Path(__file__).resolve().parents[2]
JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
PRIVATE_ADDRESS = "RAYMT_PRIVATE_RAY"
NICENESS = "RAY_worker_niceness"  # Ray's 15 would put training behind every other process.
OBJECT_STORE_BYTES = 200 * 2**20  # Only descriptors travel through it.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes the node's address 127.0.0.1, on Linux too.
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_AUTH_MODE": "token",
}
UNWATCHED = {  # A private Ray has no dashboard and gets no preemption notices, and these would cost the workers time.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "600000",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_LOG_MONITOR_MANY_FILES_THRESHOLD": "0",  # Look for new log files twice a second, not ten times.
}
# Runs the head, and ends Ray even if the head crashed.
HEAD_SCRIPT = 'trap : TERM; "$@"; kill -s KILL 0'
# When its node dies, Ray ends the driver on the spot, and no Python code runs any more.
LAST_WORDS = (
    '[ "$1" = "$2" ] || { mkdir -p "${2%/*}"; cp "$1" "$2"; }; '
    'printf "%s\\n" "Error: Ray\'s node on this machine died, or raymt was killed. See $2, then run again." >&2'
)


def in_ray_job() -> bool:
    return JOB_CONFIG in os.environ


def is_private() -> bool:
    return os.environ.get("RAY_ADDRESS", "local") in ("local", "") and not in_ray_job()


def usable_cores() -> int:
    """Physical cores: a second thread on a core adds little to matrix products."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # A container's limit; it reads "max" where there is none.
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        allowed = min(allowed, max(1, int(quota) // int(period)))
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def threads_in_environment() -> int | None:
    """The user's OMP_NUM_THREADS. In a job it is Ray's own, and always 1."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return int(setting) if setting.isdecimal() and not in_ray_job() else None


def worker_threads(cores: int) -> int:
    """For a worker with so many cores to itself."""
    return max(1, min(cores, threads_in_environment() or cores))


@contextmanager
def ray_session(log_file: Path | None, cpus: int) -> Iterator[None]:
    """Everything that Ray prints meanwhile goes to `log_file`, or a temporary one. `cpus` sizes a private Ray."""
    os.environ.update(QUIET)
    with ExitStack() as stack:
        kept = log_file or cache_folder() / "ray.log"
        log_file = log_file or stack.enter_context(_temporary_log(kept))
        log.info(f"Starting Ray. Its own output goes to {log_file}")
        stack.enter_context(if_killed(LAST_WORDS, log_file, kept, stderr=None))
        stack.enter_context(_output_to(log_file))
        if PRIVATE_ADDRESS in os.environ:
            stack.enter_context(_connected(os.environ[PRIVATE_ADDRESS]))
        elif is_private():
            stack.enter_context(_private_ray(cpus))
        else:
            stack.enter_context(_joined_ray())
        yield


@contextmanager
def _temporary_log(kept: Path) -> Iterator[Path]:
    """After a failure, it replaces `kept`, so that failures do not pile up files."""
    with tempfile.NamedTemporaryFile(prefix="ray-", suffix=".log") as file:
        try:
            yield Path(file.name)
        except Exception:
            with suppress(OSError):
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file.name, kept)
                log.info(f"Ray's log is now in {kept}")
            raise


@contextmanager
def _joined_ray() -> Iterator[None]:
    import ray

    from .internals.job_config import job_with_path

    address = os.environ.get("RAY_ADDRESS", "auto")
    if address.startswith(("http", "ray:")):
        raise UserError(f"RAY_ADDRESS={address} is for remote clients. Start the run with `ray job submit` instead.")
    try:
        # Ray puts the current folder on its workers' path, where a user's model.py would shadow our package.
        with on_signals(), chdir(PROJECT):
            ray.init(address=address, job_config=job_with_path(PROJECT), runtime_env={"env_vars": _niceness()})
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        reason = " ".join(str(error).split())[:200]
        raise UserError(
            f"Cannot join the Ray cluster at {address}: {reason} Check RAY_ADDRESS, or unset it."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def _niceness() -> dict[str, str]:
    """For this job's workers alone. Ray refuses a variable that the job's own runtime environment has already."""
    runtime_env = json.loads(os.environ.get(JOB_CONFIG, "{}")).get("runtime_env") or {}
    return {} if NICENESS in (runtime_env.get("env_vars") or {}) else {NICENESS: os.environ.get(NICENESS, "0")}


@cache
def _token() -> str:
    """One for the life of the process, since Ray never reads it again."""
    return secrets.token_hex(32)


@contextmanager
def _private_ray(cpus: int) -> Iterator[None]:
    os.environ.update(LOOPBACK | UNWATCHED, RAY_AUTH_TOKEN=_token())
    os.environ.setdefault(NICENESS, "0")
    cards = usable_gpus() if may_have_gpus() else Gpus([], [])
    for reason in cards.left_out:
        log.warning(reason)
    # A short path, since Ray's sockets live in it.
    with scratch_folder("/tmp") as scratch, _private_head(scratch, cpus, cards) as head:
        import ray  # noqa: F401  It loads while the head starts, and only now, since it reads the variables above.

        address = head.readline().strip()
        if not address:
            raise UserError("Ray did not start. See Ray's log, then run again.")
        with _connected(address):
            yield


@contextmanager
def _connected(address: str) -> Iterator[None]:
    import ray

    try:
        with on_signals(), chdir(PROJECT):
            ray.init(address=address)
        yield
    finally:
        ray.shutdown()


def private_ray_variables() -> dict[str, str]:
    """With these, a child joins this process's private Ray. Through RAY_ADDRESS, its workers would leave loopback."""
    import ray

    return {PRIVATE_ADDRESS: ray.get_runtime_context().gcs_address}


@contextmanager
def _private_head(scratch: Scratch, cpus: int, cards: Gpus) -> Iterator[TextIO]:
    """A connection to `private_head.py`, which sends Ray's address. Closing it ends Ray, as does our death."""
    options = {
        "num_cpus": cpus,
        "num_gpus": len(cards.usable),
        "object_store_memory": OBJECT_STORE_BYTES,
        "_temp_dir": str(scratch.path),
    }
    ours, theirs = socket.socketpair()
    with theirs:
        script = Path(__file__).with_name("private_head.py")
        command = [sys.executable, "-P", str(script), str(theirs.fileno()), json.dumps(options)]
        head = subprocess.Popen(
            ["sh", "-c", HEAD_SCRIPT, "sh", *command],
            cwd=PROJECT,
            env=_head_environment(scratch.path, cards),
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno(), scratch.lifeline],
            start_new_session=True,
        )
    with head, ours, ours.makefile() as connection:
        yield connection


def _head_environment(scratch: Path, cards: Gpus) -> dict[str, str]:
    """Every worker inherits it. Only the driver calls an endpoint, so the keys stay behind."""
    inherited = {name: value for name, value in os.environ.items() if name not in KEY_VARIABLES}
    return {**inherited, "TMPDIR": tempfile.gettempdir(), **_private_home(scratch), **cards.environment}


def _private_home(scratch: Path) -> Mapping[str, str]:
    """Unless its home holds this file, Ray asks three clouds' metadata services where it is, statistics on or off."""
    home = scratch / "home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("cluster_name: private\n")
    for name in (".aws", ".config", ".local", ".cache"):  # Credentials, and packages installed with --user.
        (home / name).symlink_to(Path.home() / name)
    # Compiled kernels and passed trials outlive the run.
    caches = {"TRITON_HOME": str(Path.home()), "XDG_CACHE_HOME": str(Path.home() / ".cache")}
    return {"HOME": str(home)} | {name: os.environ.get(name) or usual for name, usual in caches.items()}


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    saved = {number: os.dup(number) for number in (1, 2)}
    streams = sys.stdout, sys.stderr
    for stream in streams:
        stream.flush()
    try:
        target = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    except OSError:
        target = os.open(os.devnull, os.O_WRONLY)
    try:
        for number in saved:
            os.dup2(target, number)
        yield
    finally:
        for stream in streams:
            with suppress(OSError):
                stream.flush()
        for number, original in saved.items():
            os.dup2(original, number)
            os.close(original)
        os.close(target)
