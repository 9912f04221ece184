"""Calling a function of `driver.py` in a process of its own."""

import logging
import sys
from typing import Any

from ..child import Child, callers_ray

log = logging.getLogger("raymt")


def call(function: str, **arguments: object) -> Any:
    """An exception meanwhile, such as KeyboardInterrupt, is passed on once the driver has saved its checkpoint."""
    with Child("jobs.api.driver", function, arguments, callers_ray()) as driver:
        try:
            return driver.result(_show)
        except BaseException:
            driver.stop(_show)
            raise


def _show(level: int, text: str) -> None:
    if log.hasHandlers():
        log.log(level, text)
    elif level >= log.level:
        print(f"Warning: {text}" if level >= logging.WARNING else text, file=sys.stderr, flush=True)
