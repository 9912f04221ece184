"""Where the processes of a Ray job look for modules."""

from pathlib import Path
from typing import Any


def job_with_path(folder: Path) -> Any:
    """For `ray.init`. The job's workers look for modules there first, even before a job's working folder."""
    from ray.job_config import JobConfig

    return JobConfig(_py_driver_sys_path=[str(folder)])
