"""The run's one writer to MLflow: a thread that keeps trying, so an outage neither stalls nor ends training."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count

from mlflow import MlflowClient
from mlflow.entities import Dataset as MlflowDataset
from mlflow.entities import DatasetInput, InputTag, Metric, Param, RunTag

from model.errors import UserError
from pipeline.storage import retrying

from ..training.progress import Record
from .datasets import Dataset
from .provenance import provenance_tags
from .sqlite_store import ARTIFACTS, KEY_TAG
from .store import database, describe_failure, ready_store

log = logging.getLogger("raymt")

SEND_SECONDS, RETRY_SECONDS = 2.0, 3.0
PATIENCE_SECONDS = 60.0  # How long the end of a run waits for a silent MLflow, unless it must register there.
BATCH = 1000
LONGEST_NAME, LONGEST_VALUE = 500, 5000  # MLflow refuses more.
TABLES_TAG = "mlflow.loggedArtifacts"  # The UI compares the files that it lists.


def _as_input(dataset: Dataset) -> DatasetInput:
    location = dataset.location[:LONGEST_VALUE]
    if location.startswith(("http://", "https://")):
        kind = "http"
    elif location.startswith("s3://"):
        kind = "s3"
    else:
        kind = "local"
    source = json.dumps({"url" if kind == "http" else "uri": location})
    profile = json.dumps({"num_rows": dataset.pairs})
    described = MlflowDataset(dataset.name[:LONGEST_NAME], dataset.digest, kind, source, profile=profile)
    return DatasetInput(described, [InputTag("mlflow.data.context", dataset.context)])


class Tracker:
    """`key` finds the same MLflow run after every restart. A point that MLflow has already is not sent again."""

    def __init__(self, experiment: str, key: str, tags: Mapping[str, str], parent: "Tracker | None" = None) -> None:
        self.experiment, self.key, self.tags, self.parent = experiment, key, tags, parent
        self._records: deque[Record] = deque()
        self._jobs: deque[Callable[[MlflowClient, str], None]] = deque()
        self._client: MlflowClient | None = None
        self._run_id = ""
        self._refused: dict[str, str] = {}
        self._sent: dict[str, set[int]] = {}
        self._failure: str | None = None
        self._last_answer = time.monotonic()
        self._wake, self._closed = threading.Event(), False
        self._jobs.append(lambda client, run_id: client.update_run(run_id, "RUNNING"))
        threading.Thread(target=self._keep_sending, daemon=True).start()

    def log(self, records: Iterable[Record]) -> None:
        self._records.extend(records)

    def log_results(self, metrics: Mapping[str, float], step: int) -> None:
        """Single figures, not curves: each is sent if it differs from what MLflow shows."""

        def send(client: MlflowClient, run_id: str) -> None:
            shown, now = client.get_run(run_id).data.metrics, int(time.time() * 1000)
            client.log_batch(run_id, [Metric(k, v, now, step) for k, v in metrics.items() if shown.get(k) != v])

        self._jobs.append(send)

    def log_text(self, name: str, text: str) -> None:
        """A file that the artifact store refuses holds up nothing else, and is tried once more at the end."""

        def send(client: MlflowClient, run_id: str) -> None:
            try:
                client.log_text(run_id, text, name)
                self._refused.pop(name, None)
            except Exception as error:
                client.get_run(run_id)  # Raises if it is the server that is down.
                if not self._refused:
                    log.warning(f"{describe_failure(error)} Its artifact store refuses files; the metrics go on.")
                self._refused[name] = text

        self._jobs.append(send)

    def log_table(self, name: str, columns: Mapping[str, Sequence[str]]) -> None:
        """In place of an earlier one, to which MLflow's own `log_table` would add the rows."""
        table = {"columns": list(columns), "data": list(zip(*columns.values(), strict=False))}
        self.log_text(name, json.dumps(table, ensure_ascii=False))

        def announce(client: MlflowClient, run_id: str) -> None:
            listed = json.loads(client.get_run(run_id).data.tags.get(TABLES_TAG, "[]"))
            entry = {"path": name, "type": "table"}
            tables = json.dumps([*listed, entry])
            if entry not in listed and len(tables) <= LONGEST_VALUE:
                client.set_tag(run_id, TABLES_TAG, tables)

        self._jobs.append(announce)

    def log_datasets(self, datasets: Iterable[Dataset]) -> None:
        """MLflow passes over one that the run has already. A refusal holds up nothing else."""
        inputs = list(map(_as_input, datasets))

        def send(client: MlflowClient, run_id: str) -> None:
            try:
                client.log_inputs(run_id, inputs)
            except Exception as error:
                client.get_run(run_id)  # Raises if it is the server that is down.
                log.warning(f"{describe_failure(error)} It refuses the datasets; the metrics go on.")

        self._jobs.append(send)

    def describe(self, settings: Mapping[str, object]) -> None:
        """MLflow never changes a parameter, so one that has changed since the run began becomes a tag, now.KEY."""

        def send(client: MlflowClient, run_id: str) -> None:
            data = client.get_run(run_id).data
            values = {key: str(value)[:LONGEST_VALUE] for key, value in settings.items() if value is not None}
            params = [Param(key, value) for key, value in values.items() if key not in data.params]
            changed = [
                key for key in values if data.params.get(key, values[key]) != values[key] or f"now.{key}" in data.tags
            ]
            client.log_batch(run_id, params=params, tags=[RunTag(f"now.{key}", values[key]) for key in changed])

        self._jobs.append(send)

    def wait(self) -> str:
        """The run's id, once MLflow has everything. One that has never answered may be mistyped, and gets less time."""
        drained = self._drain(PATIENCE_SECONDS)
        if not drained and self._client:
            drained = self._drain(retrying.PATIENCE_SECONDS)
        if not drained:
            raise UserError(
                f"{self._failure or 'MLflow does not answer.'} Nothing is lost: when it works, run the same command"
                " again to send the curves and register the model."
            )
        return self._run_id

    def close(self, status: str) -> None:
        for name, text in self._refused.copy().items():
            self.log_text(name, text)
        self._jobs.append(lambda client, run_id: client.set_terminated(run_id, status))
        if not self._drain(PATIENCE_SECONDS if status == "FINISHED" else 5):
            log.warning("MLflow has not received everything. Running the same command again sends the curves.")
        self._closed = True

    def _drain(self, timeout: float) -> bool:
        self._wake.set()
        self._last_answer = time.monotonic()
        while self._records or self._jobs:
            if time.monotonic() - self._last_answer > timeout:
                return False
            time.sleep(0.05)
        return True

    def _keep_sending(self) -> None:
        while not self._closed:
            self._wake.clear()
            try:
                client = self._client = self._client or self._connect()
                while self._records or self._jobs:  # Each leaves its queue only when it has arrived.
                    if self._records:
                        self._send_records(client)
                    else:
                        self._jobs[0](client, self._run_id)
                        self._jobs.popleft()
                    self._last_answer = time.monotonic()
            except Exception as error:
                if self._failure is None:
                    log.warning(f"{describe_failure(error)} The run goes on, and its metrics will follow.")
                self._failure, self._sent = describe_failure(error), {}  # A failed request may still have arrived.
                time.sleep(RETRY_SECONDS)
                continue
            if self._failure:
                self._failure = None
                log.info("MLflow has caught up.")
            self._wake.wait(SEND_SECONDS)

    def _connect(self) -> MlflowClient:
        family = {"mlflow.parentRunId": self.parent.wait()} if self.parent else {}
        client = MlflowClient(ready_store())
        experiment_id = self._experiment_id(client)
        provenance = provenance_tags("mlflow.source.git.commit")
        tags = {KEY_TAG: self.key, **self.tags, **provenance, **family}
        found = client.search_runs([experiment_id], f"tags.`{KEY_TAG}` = '{self.key}'")
        run = found[0] if found else client.create_run(experiment_id, tags=tags)
        self._run_id = run.info.run_id
        for key in family.keys() - run.data.tags.keys():  # It began while its parent could not be reached.
            client.set_tag(self._run_id, key, family[key])
        for key, value in provenance.items():
            if run.data.tags.get(f"now.{key}", run.data.tags.get(key)) != value:
                client.set_tag(self._run_id, f"now.{key}", value)
        return client

    def _experiment_id(self, client: MlflowClient) -> str:
        """A deleted experiment keeps its name, and restoring it would bring back every run that it ever had."""
        name, numbers = self.experiment, count(2)
        while (experiment := client.get_experiment_by_name(name)) and experiment.lifecycle_stage == "deleted":
            name = f"{self.experiment} ({next(numbers)})"
        if name != self.experiment:
            log.info(f"MLflow's experiment {self.experiment} was deleted, so this run goes into {name}.")
        if experiment:
            return experiment.experiment_id
        path = database()
        return client.create_experiment(name, (path.parent / ARTIFACTS / name).as_uri() if path else None)

    def _send_records(self, client: MlflowClient) -> None:
        records = [self._records[index] for index in range(min(len(self._records), BATCH))]
        points = {}
        for step, seconds, metrics in records:
            for name, value in metrics.items():
                if name not in self._sent:
                    self._sent[name] = {point.step for point in client.get_metric_history(self._run_id, name)}
                if step not in self._sent[name]:
                    points[name, step] = Metric(name, value, int(seconds * 1000), step)
        if points:
            client.log_batch(self._run_id, metrics=list(points.values()))
        for name, step in points:
            self._sent[name].add(step)
        for _ in records:
            self._records.popleft()
