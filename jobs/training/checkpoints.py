"""Checkpoints: safetensors files and, written last, a manifest with their checksums. Nothing is pickled."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple, TypeVar

import safetensors.torch
import torch
from torch import Tensor

from model.errors import UserError, check_format
from pipeline.loader.lanes import Cursor
from pipeline.storage.folder import Folder, Outage, StorageError

from .config import CheckpointConfig
from .progress import Progress, Record, Validation

T = TypeVar("T")

FORMAT_VERSION = 1
MANIFEST, WEIGHTS, OPTIMIZER = "checkpoint.json", "model.safetensors", "optimizer.safetensors"


class Damaged(UserError):
    """A checkpoint does not hold what was written."""


class Checkpoint(NamedTuple):
    progress: Progress
    weights: Mapping[str, Tensor]
    optimizer: Mapping[str, Tensor]


class Checkpoints:
    def __init__(self, out: Folder) -> None:
        self.folder, self.curves = out / "checkpoints", out / "metrics"

    def steps(self) -> list[int]:
        """Of the checkpoints whose writing finished, oldest first."""
        return [step for step in self._begun() if self._at(step).exists(MANIFEST)]

    def save(self, checkpoint: Checkpoint, records: list[Record]) -> None:
        """`records` are the curves since the last checkpoint. They outlive it, so MLflow can always catch up."""
        step = checkpoint.progress.step
        folder, checksums = self._at(step), {}
        try:
            folder.delete(MANIFEST)
            for name, tensors in ((WEIGHTS, checkpoint.weights), (OPTIMIZER, checkpoint.optimizer)):
                blocks = _as_safetensors(tensors)
                checksums[name] = _digest(*blocks)
                folder.write_from(name, partial(iter, blocks))
            stored_records = {"format_version": FORMAT_VERSION, "records": records}
            self.curves.write(f"step-{step:08d}.json", json.dumps(stored_records).encode())
            manifest = {"format_version": FORMAT_VERSION, "progress": asdict(checkpoint.progress), "sha256": checksums}
            folder.write_json(MANIFEST, {**manifest, "seal": _seal(manifest)})
        except Outage:
            raise
        except StorageError:
            with suppress(StorageError):
                self.delete(step)
            raise

    def progress(self, step: int) -> Progress:
        stored = self._manifest(step)["progress"]
        stored["cursors"] = [Cursor(*cursor) for cursor in stored["cursors"]]
        stored["validations"] = [Validation(*validation) for validation in stored["validations"]]
        return Progress(**stored)

    def load(self, step: int) -> Checkpoint:
        return Checkpoint(self.progress(step), self.tensors(step, WEIGHTS), self.tensors(step, OPTIMIZER))

    def tensors(self, step: int, name: str) -> dict[str, Tensor]:
        folder = self._at(step)
        content = folder.read(name) if folder.exists(name) else b""
        if _digest(content) != self._manifest(step)["sha256"][name]:
            raise Damaged(f"{folder / name} does not match its checksum")
        return safetensors.torch.load(content)

    def newest(self, read: Callable[[int], T], warn: Callable[[str], None]) -> T | None:
        """What `read` (`load` or `progress`) gives for the newest checkpoint that is not damaged, if there are any."""
        steps = self.steps()
        for step in reversed(steps):
            try:
                return read(step)
            except Damaged as damage:
                if step == steps[0]:
                    raise UserError(
                        f"No checkpoint is whole: {damage}. Restore one, or add --overwrite to start again."
                    ) from None
                warn(f"The checkpoint of step {step} is damaged ({damage}). Falling back to the one before.")
        return None

    def records(self) -> list[Record]:
        """The stored curves. They are a copy of what MLflow was sent, so a damaged part is passed over."""
        records = []
        for name in self.curves.names():
            with suppress(StorageError):
                if name.endswith(".json"):
                    records += [Record(*record) for record in self.curves.read_json(name)["records"]]
        return records

    def prune(self, progress: Progress, config: CheckpointConfig) -> None:
        """Keep the checkpoint of `progress`, one to fall back on, the last scheduled ones and the best.

        Any from later steps were passed over as damaged, and go.
        """
        validations = progress.validations
        best = sorted(validations, key=lambda validation: validation.merit, reverse=True)[: config.keep_best]
        keep = {validation.step for validation in validations[-config.keep_last :] + best}
        if progress.step not in keep or len(keep) < 2:
            keep.update([step for step in self.steps() if step <= progress.step][-2:])
        for step in set(self._begun()) - keep:
            self.delete(step)

    def delete(self, step: int) -> None:
        """Whatever else someone has put into its folder stays."""
        for name in (MANIFEST, WEIGHTS, OPTIMIZER):
            self._at(step).delete(name)
        self._at(step).delete_if_empty("")

    def _at(self, step: int) -> Folder:
        return self.folder / f"step-{step:08d}"

    def _begun(self) -> list[int]:
        return sorted(int(match[1]) for name in self.folder.names() if (match := re.fullmatch(r"step-(\d+)", name)))

    def _manifest(self, step: int) -> dict[str, Any]:
        where = self._at(step) / MANIFEST
        with suppress(ValueError, KeyError, TypeError):
            manifest = json.loads(self._at(step).read(MANIFEST))
            if isinstance(manifest["format_version"], int):
                check_format(manifest, FORMAT_VERSION, where)
                if manifest["seal"] == _seal(manifest):
                    return manifest
        raise Damaged(f"{where} is not as it was written")


def _as_safetensors(tensors: Mapping[str, Tensor]) -> list[bytes | memoryview]:
    """The file's header, and then the tensors' own memory.

    `safetensors.torch.save` copies it all while it holds Python's lock, which training needs to launch its kernels.
    """
    header, end = {}, 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": "F32", "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)  # The tensors start at a multiple of 8 bytes.
    contents = (tensor.flatten().numpy().astype("<f4", casting="equiv", copy=False).data for tensor in tensors.values())
    return [len(text).to_bytes(8, "little"), text, *contents]


def _digest(*blocks: bytes | memoryview) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def _seal(manifest: Mapping[str, Any]) -> str:
    """Of the manifest as it is stored, so a migration would have to come after the seal is checked."""
    return _digest(json.dumps([manifest["progress"], manifest["sha256"]], sort_keys=True).encode())


class Snapshot:
    """The tensors as they are now. A GPU copies them into pinned memory before its next work, and nobody waits."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._copies = {name: _start_copy(tensor) for name, tensor in tensors.items()}
        device = next(iter(tensors.values())).device
        self._copied = torch.get_device_module(device).Event()
        self._copied.record()

    def tensors(self) -> dict[str, Tensor]:
        """Waits for the copies. Any thread may call it."""
        self._copied.synchronize()
        return self._copies


def _start_copy(tensor: Tensor) -> Tensor:
    """PyTorch keeps pinned memory that is freed, so only the first snapshot pays for pinning."""
    return torch.empty_like(tensor, device="cpu", pin_memory=tensor.is_cuda).copy_(tensor, non_blocking=True)
