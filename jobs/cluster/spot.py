"""Turns AWS's two-minute notice for a spot machine into a drain of its Ray node, on which training checkpoints."""

import argparse
import logging
import os
import subprocess
import sys
import time
from datetime import UTC, datetime

import requests

log = logging.getLogger(__name__)

NOTICE_SECONDS = 120


def seconds_left(metadata_url: str) -> int | None:
    """How long until AWS takes this machine back, or None if it has given no notice."""
    with requests.Session() as session:
        session.trust_env = False  # A proxy would answer for its own machine.
        lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
        token = session.put(f"{metadata_url}/latest/api/token", headers=lifetime, timeout=2)
        token.raise_for_status()
        signed = {"X-aws-ec2-metadata-token": token.text}
        notice = session.get(f"{metadata_url}/latest/meta-data/spot/instance-action", headers=signed, timeout=2)
    if notice.status_code == requests.codes.not_found:
        return None
    notice.raise_for_status()
    try:
        return max(0, int((datetime.fromisoformat(notice.json()["time"]) - datetime.now(UTC)).total_seconds()))
    except (ValueError, KeyError, TypeError):  # A notice that we cannot read is a notice all the same.
        return NOTICE_SECONDS


def drain_this_node(ray_address: str, seconds: int) -> None:
    command = [sys.executable, "-m", "ray.scripts.scripts", "drain-node", "--reason=DRAIN_NODE_REASON_PREEMPTION"]
    command += ["--reason-message=AWS is reclaiming this spot machine", f"--deadline-remaining-seconds={seconds}"]
    subprocess.run(command, env={**os.environ, "RAY_ADDRESS": ray_address}, check=True, timeout=45)


def watch(metadata_url: str, ray_address: str, interval: float) -> None:
    """Return once the node is draining. No failure ends the watch, since nobody would start it again."""
    while True:
        try:
            if (seconds := seconds_left(metadata_url)) is not None:
                log.info("AWS takes this machine in %d s: draining its Ray node.", seconds)
                drain_this_node(ray_address, seconds)
                return
        except (requests.RequestException, subprocess.SubprocessError) as error:
            log.warning("Trying again after: %s", error)
        time.sleep(interval)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jobs.cluster.spot", description=__doc__)
    parser.add_argument("--metadata-url", required=True, help="the machine's instance metadata service")
    parser.add_argument("--ray-address", required=True, help="HOST:PORT of the cluster's head")
    parser.add_argument("--interval", type=float, default=2, help="seconds between two looks (default: 2)")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    watch(arguments.metadata_url.rstrip("/"), arguments.ray_address, arguments.interval)


if __name__ == "__main__":
    main()
