"""What rayjob.yaml's head runs before its pod ends: each job saves a checkpoint while Ray is still there.

`ray job stop` would save one too, but KubeRay takes a stopped job for complete, and tries only a failed one again.
"""

from contextlib import suppress

import psutil
from ray.job_submission import JobStatus, JobSubmissionClient

DASHBOARD = "http://127.0.0.1:8265"


def main() -> None:
    drivers = []
    for job in JobSubmissionClient(DASHBOARD).list_jobs():
        if job.status == JobStatus.RUNNING and job.driver_info:
            with suppress(psutil.NoSuchProcess):
                drivers.append(psutil.Process(int(job.driver_info.pid)))
                drivers[-1].terminate()
    psutil.wait_procs(drivers)  # The pod's grace period is the limit.


if __name__ == "__main__":
    main()
