"""Starts Sockeye or JoeyNMT, whose logs lack an update's real target tokens, and prints them.

In their environment: python count_tokens.py sockeye|joeynmt ARGUMENTS
"""

import os
import runpy
import sys
from collections.abc import Callable
from typing import Any


def announce(owner: type, method: str, tokens: Callable[[Any], int]) -> None:
    original = getattr(owner, method)

    def counting(self: object, batch: Any, *arguments: Any, **options: Any) -> Any:
        result = original(self, batch, *arguments, **options)
        os.write(1, f"update of {tokens(batch)} tokens\n".encode())
        return result

    setattr(owner, method, counting)


if __name__ == "__main__":
    if sys.argv.pop(1) == "sockeye":
        from sockeye import train, training

        announce(training.EarlyStoppingTrainer, "_step", lambda batch: int(batch.target_length.sum()))
        train.main()
    else:
        from joeynmt.training import TrainManager

        announce(TrainManager, "_train_step", lambda batch: int(batch.ntokens))
        runpy.run_module("joeynmt", run_name="__main__")
