"""What the server counts, for Prometheus."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info

SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("raymt_requests", "Requests that ended.", ["path", "status"], registry=registry)
        self.seconds = Histogram(
            "raymt_request_seconds", "To answer a translation.", buckets=SECONDS, registry=registry
        )
        self.characters = Counter("raymt_characters", "Characters translated.", ["target"], registry=registry)
        self.notices = Counter("raymt_notices", "Notices given with translations.", registry=registry)
        self.batch_sentences = Histogram(
            "raymt_batch_sentences", "In one batch.", buckets=[2**power for power in range(11)], registry=registry
        )
        self.queued = Gauge("raymt_queued_requests", "Admitted, and not yet answered.", registry=registry)
        self.replicas = Gauge("raymt_replicas", "Replicas that are running.", registry=registry)
        self.following = Gauge("raymt_following", "0 while the alias cannot be read or loaded.", registry=registry)
        self.model = Info("raymt_model", "The model being served.", registry=registry)

    def count(self, began: float, target: str, characters: int, notices: int) -> None:
        """A translation that was answered."""
        self.seconds.observe(time.monotonic() - began)
        self.characters.labels(target).inc(characters)
        self.notices.inc(notices)
