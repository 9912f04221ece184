"""The one table of released names that have since moved or changed, and the import hook that keeps them working.

An old module name yields the very same module as the new one. Nothing is imported until it is asked for.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

MOVED = {
    "jobs.attention_page": "jobs.translating.attention_page",
    "jobs.capacity": "jobs.runtime.capacity",
    "jobs.comparison": "jobs.metrics.comparison",
    "jobs.finetuning": "jobs.runs.finetuning",
    "jobs.generated_corpora": "jobs.translating.generated_corpora",
    "jobs.interruption": "jobs.runtime.interruption",
    "jobs.lock": "jobs.runs.lock",
    "jobs.marian": "jobs.loading.marian",
    "jobs.marian.hub": "jobs.loading.marian.hub",
    "jobs.marian.importing": "jobs.loading.marian.importing",
    "jobs.marian.names": "jobs.loading.marian.names",
    "jobs.marian.vocabulary": "jobs.loading.marian.vocabulary",
    "jobs.model_names": "jobs.loading.model_names",
    "jobs.models": "jobs.loading.models",
    "jobs.nodes": "jobs.runtime.nodes",
    "jobs.ray_session": "jobs.runtime.ray_session",
    "jobs.ray_translation": "jobs.translating.ray_translation",
    "jobs.run": "jobs.runs.run",
    "jobs.scoring": "jobs.metrics.scoring",
    "jobs.sweep": "jobs.runs.sweep",
    "jobs.text_io": "jobs.translating.text_io",
    "jobs.tokenized_bleu": "jobs.metrics.tokenized_bleu",
    "jobs.workflow": "jobs.runs.workflow",
    "jobs.training.rendezvous": "jobs.runtime.ray_internals.training",
    "model.attention_maps": "model.inference.attention_maps",
    "model.beam": "model.inference.beam",
    "model.cached_layer": "model.inference.cached_layer",
    "model.decoding": "model.inference.cache",
    "model.dropout": "model.cpu.dropout",
    "model.exchange": "model.cpu.all_reduce",
    "model.flat_attention": "model.cpu.flat_attention",
    "model.fused": "model.cpu.fused",
    "model.kernels": "model.cpu.kernels",
    "model.loss": "model.learning.loss",
    "model.micro_batches": "model.learning.micro_batches",
    "model.optimizer": "model.learning.optimizer",
    "model.products": "model.cpu.products",
    "model.sampling": "model.inference.sampling",
    "model.schedule": "model.learning.schedule",
    "model.search": "model.inference.search",
    "model.segmenting": "model.text.segmenting",
    "model.text_translator": "model.inference.text_translator",
    "model.tokenizer": "model.text.tokenizer",
    "model.translator": "model.inference.translator",
    "model.update": "model.learning.update",
    "pipeline.chunks": "pipeline.preparation.chunks",
    "pipeline.sharding": "pipeline.retired",
}

# By today's module: a name that it once had, or that one of its classes had, and what stands for that now.
RENAMED = {
    "jobs.stages.train": {"hold_to_checkpoints": "jobs.stages.train:check_resume_config"},
    "jobs.training.launch": {"PrivateTrainer": "jobs.runtime.ray_internals.training:PrivateTrainer"},
    "jobs.training.loop": {"SAMPLES": "jobs.training.validation:SAMPLES"},
    "model.cpu.all_reduce": {
        "Exchange": "model.cpu.all_reduce:CpuAllReduce",
        "PATIENCE_SECONDS": "model.cpu.all_reduce:TIMEOUT_SECONDS",
    },
    "model.hardware": {
        "M_MMAP_MAX": "model.cpu.allocator:M_MMAP_MAX",
        "M_TOP_PAD": "model.cpu.allocator:M_TOP_PAD",
        "M_TRIM_THRESHOLD": "model.cpu.allocator:M_TRIM_THRESHOLD",
        "side_by_side": "model.cpu.threads:side_by_side",
    },
    "model.layers": {
        "Dropout.mask": "model.cpu.dropout:WindowDropout.mask",
        "Residual.enter": "model.retired:residual_enter",
        "Residual.leave": "model.retired:residual_leave",
    },
    "model.learning.loss": {
        "LOG2_E": "model.cpu.loss:LOG2_E",
        "cpu_chunk_loss": "model.cpu.loss:cpu_chunk_loss",
    },
    "model.transformer": {
        "QUIET_EMBEDDINGS": "model.transformer:ZERO_INIT_EMBEDDING_SCALE",
        "Transformer.flat": "model.retired:transformer_flat",
        "Transformer.start_quietly": "model.transformer:Transformer.zero_init",
    },
    "pipeline.preparation.chunks": {
        name: f"pipeline.retired:{name}" for name in ("Chunk", "CleanedChunk", "clean_chunk", "cut_chunks")
    },
}


class _OldMember:
    """Stands in a class for a method or property that is defined elsewhere."""

    def __init__(self, target: str) -> None:
        self.target = target

    def __get__(self, instance: object, owner: type) -> Any:
        return resolve_name(self.target).__get__(instance, owner)

    def __set__(self, instance: object, value: object) -> None:
        resolve_name(self.target).__set__(instance, value)


def _add_old_names(module: ModuleType) -> None:
    names = RENAMED[module.__name__]

    def look_up(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return resolve_name(names[name])

    vars(module)["__getattr__"] = look_up
    for name, target in names.items():
        owner, _, member = name.rpartition(".")
        if owner:
            setattr(getattr(module, owner), member, _OldMember(target))


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in MOVED:
            return ModuleSpec(name, self)
        spec = PathFinder.find_spec(name, path) if name in RENAMED else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_add_old_names(module: ModuleType) -> None:
                execute(module)
                _add_old_names(module)

            vars(spec.loader)["exec_module"] = execute_and_add_old_names
        return spec

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


def install() -> None:
    sys.meta_path.insert(0, _Importer())
