"""Running one function over a list of descriptors, each in a Ray Data task of its own.

Ray Data's own readers split lines at carriage returns, give one large file to one task and reorder rows, so it
is handed descriptors instead of text.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import ray.data
from ray import cloudpickle
from ray.exceptions import RayError

from model.errors import UserError, last_line

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_on_ray(
    function: Callable[[Item], Result], items: Sequence[Item], gpus: int = 0
) -> Iterator[tuple[int, Result]]:
    """Each item's index and result, in the order that they finish."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False

    def task(row: dict[str, Any]) -> dict[str, Any]:
        outcome: Result | UserError
        try:
            outcome = function(items[row["id"]])
        except UserError as error:  # Returned, so that it reaches the user without Ray's wrapping.
            outcome = error
        return {"id": row["id"], "outcome": cloudpickle.dumps(outcome)}

    try:
        for row in ray.data.range(len(items), override_num_blocks=len(items)).map(task, num_gpus=gpus).iter_rows():
            outcome = cloudpickle.loads(row["outcome"])
            if isinstance(outcome, UserError):
                raise outcome
            yield int(row["id"]), outcome
    except (RayError, ConnectionError) as error:
        raise UserError(f"A Ray task failed ({last_line(error)}). See Ray's log, then run again.") from error
