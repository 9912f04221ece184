"""Training's events, as a person sees them."""

import logging
import time

from ..console import Bar, duration
from .config import TrainConfig
from .progress import Record, Started

log = logging.getLogger("raymt")

EACH_BLEU = "valid_bleu/"  # Then a direction.


class Display:
    def __init__(self, bar: Bar, config: TrainConfig, label: str) -> None:
        self.bar, self.config, self.label = bar, config, label
        self.first: Record | None = None
        self.speed, self.began = "", time.monotonic()
        self.seconds_left: float | None = None

    def show(self, event: object) -> None:
        if isinstance(event, Started):
            resuming = f", resuming from step {event.step:,}" if event.step else ""
            log.info(f"Training on {event.workers} × {event.description}{resuming}.")
            self.first, self.began = None, time.monotonic() - event.seconds
        elif isinstance(event, Record) and "valid_bleu" in event.metrics:
            bleu, perplexity = event.metrics["valid_bleu"], event.metrics["valid_perplexity"]
            log.info(f"Step {event.step:,}: validation BLEU {bleu:.1f}{self.label}, perplexity {perplexity:.2f}")
            each = [
                f"{key.removeprefix(EACH_BLEU)} {value:.1f}"
                for key, value in event.metrics.items()
                if key.startswith(EACH_BLEU)
            ]
            if each:
                log.info(f"  {', '.join(each)}")
        elif isinstance(event, Record) and "train_loss" in event.metrics:
            self.first = self.first or event
            if "tokens_per_second" in event.metrics:
                self.speed = f"  {event.metrics['tokens_per_second']:,.0f} tokens/s"
            self.seconds_left = self._seconds_left(self.first, event)
            left = "" if self.seconds_left is None else f"  {duration(self.seconds_left)} left"
            detail = f"loss {event.metrics['train_loss']:.2f}{self.speed}{left}"
            self.bar.update("Training", event.step, self.config.optimizer.steps, detail)

    def _seconds_left(self, first: Record, now: Record) -> float | None:
        if now.step <= first.step:
            return None
        left = (now.time - first.time) / (now.step - first.step) * (self.config.optimizer.steps - now.step)
        if self.config.minutes:
            left = min(left, max(0, 60 * self.config.minutes - (time.monotonic() - self.began)))
        return left
