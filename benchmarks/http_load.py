"""Clients of the two servers, light enough to share a small machine with them; and models for those to serve."""

import itertools
import json
import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event
from typing import Any, ClassVar, NamedTuple

from jobs.registry import registry
from jobs.serving.settings import Limits

NAME = "served"


class Answer(NamedTuple):
    text: str
    status: int  # 0 where there was no answer.
    translation: str | None
    model: str | None
    seconds: float


def _post(port: int, path: str, body: object, timeout: float) -> tuple[int, Any, str | None]:
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
            connection.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
            response = connection.getresponse()
            content = response.read()
            return response.status, response.status == 200 and json.loads(content), response.getheader("X-Raymt-Model")
    except (OSError, HTTPException):
        return 0, None, None


def _repeated(text: str, characters: int) -> str:
    return (text * (characters // len(text) + 1))[:characters]


@dataclass
class RaymtApi:
    port: int
    parameters: dict[str, str] = field(default_factory=dict)  # Sent with each text.
    title: ClassVar = "raymt serve"

    def translate(self, text: str) -> Answer:
        began = time.perf_counter()
        status, body, model = _post(self.port, "/translate", {"q": text, **self.parameters}, 120)
        return Answer(text, status, body["translatedText"] if body else None, model, time.perf_counter() - began)

    def send_largest(self, text: str, timeout: float) -> int:
        return _post(self.port, "/translate", {"q": _repeated(text, Limits.characters)}, timeout)[0]


@dataclass
class MlflowApi:
    port: int
    title: ClassVar = "mlflow models serve"

    def translate(self, text: str) -> Answer:
        began = time.perf_counter()
        status, body, _ = _post(self.port, "/invocations", {"inputs": [text]}, 120)
        return Answer(text, status, body["predictions"][0] if body else None, None, time.perf_counter() - began)

    def send_largest(self, text: str, timeout: float) -> int:
        body = {"inputs": [_repeated(text, 20_000)] * 50, "params": {"beam": 16}}
        return _post(self.port, "/invocations", body, timeout)[0]


@contextmanager
def under_load(api: RaymtApi | MlflowApi, lines: Sequence[str], clients: int) -> Iterator[list[Answer]]:
    """Each client sends its next line as soon as it has an answer. The list grows as they do."""
    answers, stop, upcoming = list[Answer](), Event(), itertools.cycle(lines)

    def client() -> None:
        while not stop.is_set():
            answers.append(api.translate(next(upcoming)))

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client) for _ in range(clients)]
        try:
            yield answers
        finally:
            stop.set()
    for each in running:
        each.result()


def register_copies(folders: Sequence[Path], scratch: Path) -> None:
    """As versions of NAME in MLFLOW_TRACKING_URI, the first as its champion."""
    client = registry.open_client()
    run_id = client.create_run(client.create_experiment(NAME, (scratch / "artifacts").as_uri())).info.run_id
    for number, folder in enumerate(folders):
        copy = shutil.copytree(folder, scratch / f"copy-{number}" / "model")  # MLflow keeps the folder's name.
        version = registry.log_version(NAME, copy, run_id, ["A dog runs."], {}, "")
        registry.give_alias(version, "challenger" if number else "champion")
