"""The one policy for storage or MLflow that fails for a while: try again, ever more slowly, for ten minutes."""

import logging
import re
from collections.abc import Callable
from time import sleep
from typing import TypeVar

from tenacity import RetryCallState, Retrying, stop_after_delay, wait_exponential

T = TypeVar("T")

log = logging.getLogger("raymt")

PATIENCE_SECONDS = 600.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 10.0

# As pyarrow and s3.py word them.
_OVERLOADED = re.compile(
    r"SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|REQUEST_TIMEOUT|RequestTimeout|status (5\d\d|429)"
)
_UNREACHABLE = re.compile(r"NETWORK_CONNECTION|curlCode")


def is_outage(error: BaseException, reached_before: bool = True) -> bool:
    """A server that has never answered is more likely a mistyped address, which should be said at once."""
    return bool(_OVERLOADED.search(str(error)) or (reached_before and _UNREACHABLE.search(str(error))))


def retry(attempt: Callable[[], T], service: str, is_transient: Callable[[BaseException, bool], bool]) -> T:
    """`attempt` must be safe to repeat. Past the patience, its last error is raised.

    `is_transient` is told an error and whether one came before it, and says whether waiting may help.
    """

    def should_retry(state: RetryCallState) -> bool:
        error = state.outcome.exception() if state.outcome else None
        return error is not None and is_transient(error, state.attempt_number > 1)

    def warn_once(state: RetryCallState) -> None:
        if state.attempt_number == 1:
            _warn(service)

    return Retrying(
        retry=should_retry,
        stop=stop_after_delay(PATIENCE_SECONDS),
        wait=wait_exponential(FIRST_PAUSE, max=LONGEST_PAUSE),
        before_sleep=warn_once,
        sleep=sleep,
        reraise=True,
    )(attempt)


def retry_storage(attempt: Callable[[], T], storage: object, reached_before: bool = True) -> T:
    def is_transient(error: BaseException, failed_before: bool) -> bool:
        return isinstance(error, OSError) and is_outage(error, reached_before or failed_before)

    return retry(attempt, f"The storage at {storage}", is_transient)


def notify_outage(storage: object) -> None:
    _warn(f"The storage at {storage}")


def _warn(service: str) -> None:
    log.warning(f"{service} is failing. Trying again for up to {PATIENCE_SECONDS / 60:.0f} minutes.")
