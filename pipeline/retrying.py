"""The one policy for storage or MLflow that fails for a while: try again, ever more slowly, for ten minutes."""

import logging
import re
from collections.abc import Callable
from functools import partial
from time import monotonic, sleep
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("raymt")

PATIENCE_SECONDS = 600.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 10.0

# As pyarrow words them.
_OVERLOADED = re.compile(
    r"SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|REQUEST_TIMEOUT|status (5\d\d|429)"
)
_UNREACHABLE = re.compile(r"NETWORK_CONNECTION|curlCode")


def is_outage(error: BaseException, reached_before: bool = True) -> bool:
    """A server that has never answered is more likely a mistyped address, which should be said at once."""
    return bool(_OVERLOADED.search(str(error)) or (reached_before and _UNREACHABLE.search(str(error))))


def retrying(attempt: Callable[[], T], storage: object, reached_before: bool = True) -> T:
    """`attempt` must be safe to repeat. Past the patience, its last error is raised."""

    def passes(error: Exception, failed_before: bool) -> bool:
        return isinstance(error, OSError) and is_outage(error, reached_before or failed_before)

    return waiting_out(attempt, passes, partial(notify_outage, storage))


def waiting_out(attempt: Callable[[], T], passes: Callable[[Exception, bool], bool], notify: Callable[[], None]) -> T:
    """`passes` is told an error and whether one came before it, and says whether waiting may help."""
    deadline, pause = monotonic() + PATIENCE_SECONDS, FIRST_PAUSE
    while True:
        failed_before = pause > FIRST_PAUSE
        try:
            return attempt()
        except Exception as error:
            if not passes(error, failed_before) or monotonic() > deadline:
                raise
        if not failed_before:
            notify()
        sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)


def notify_outage(storage: object) -> None:
    notify_failing(f"The storage at {storage}")


def notify_failing(service: str) -> None:
    log.warning(f"{service} is failing. Trying again for up to {PATIENCE_SECONDS / 60:.0f} minutes.")
