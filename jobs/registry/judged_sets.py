"""The validation and test sets that a version keeps, so that a later challenger must hold its own on them.

They are a file of the version's MLflow run. In the model's own files, they would go to whoever is given the model.
"""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from mlflow.entities.model_registry import ModelVersion

from model.errors import check_format
from model.text.directions import Direction
from pipeline.shards import PreparedData, Texts

from . import registry

FORMAT_VERSION = 1
FOLDER, VALID = "contests", "valid"
KEPT_SENTENCES = 5000  # Of each direction of a set.


class JudgedSet(NamedTuple):
    name: str
    version: int  # Whose run had it.
    texts: Mapping[Direction, Texts]

    @property
    def sentences(self) -> int:
        return sum(len(each.sources) for each in self.texts.values())

    def pairs(self) -> set[tuple[str, str]]:
        return {pair for each in self.texts.values() for pair in zip(each.sources, each.references, strict=True)}


def sets_of(data: PreparedData, version: int) -> list[JudgedSet]:
    """The validation set comes first."""
    tests = (JudgedSet(name, version, data.test_sets(name)) for name in data.manifest.tests)
    return [JudgedSet(VALID, version, data.valid_sets()), *tests]


def _file(version: ModelVersion) -> str:
    return f"{FOLDER}/version-{version.version}-sets.json"


def keep(version: ModelVersion, sets: Sequence[JudgedSet]) -> None:
    def described(judged: JudgedSet) -> dict[str, object]:
        parts = [{"languages": its, **asdict(texts.first(KEPT_SENTENCES))} for its, texts in judged.texts.items()]
        return {"name": judged.name, "version": judged.version, "directions": parts}

    document = {"format_version": FORMAT_VERSION, "sets": list(map(described, sets))}
    registry.open_client().log_text(str(version.run_id), json.dumps(document, ensure_ascii=False), _file(version))


def kept_by(version: ModelVersion) -> list[JudgedSet] | None:
    """None for a version of an earlier release, and where the file is gone or damaged."""
    client, run = registry.open_client(), registry.run_of(version)
    if run is None or _file(version) not in [each.path for each in client.list_artifacts(run.info.run_id, FOLDER)]:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        content = Path(client.download_artifacts(run.info.run_id, _file(version), scratch)).read_bytes()
    try:
        document = json.loads(content)
        sets = [
            JudgedSet(
                each["name"],
                each["version"],
                {tuple(part.pop("languages")): Texts(**part) for part in each["directions"]},
            )
            for each in document["sets"]
        ]
    except (ValueError, LookupError, TypeError):
        return None
    check_format(document, FORMAT_VERSION, _file(version))
    return sets
