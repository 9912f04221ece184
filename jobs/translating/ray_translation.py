"""Blocks of lines, translated on a cluster's GPUs, or else by Ray Data tasks, and returned in order."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from model.errors import UserError
from model.translate.translator import LineOrRequest, Translator, blocks_of, numbered_blocks

from ..interop.models import EngineName, load_engine, open_model
from ..interop.outside.opening import open_outside
from ..ray.files import read_files
from ..ray.session import ray_session, usable_cores

if TYPE_CHECKING:
    from ..ray.gpu_pool import GpuPool


BLOCK_LINES, GPU_BLOCK_LINES, BLOCKS_PER_WORKER = 500, 2500, 16

Found = TypeVar("Found")
# Given a translator, a block of lines or requests, and the number of its first.
TranslateBlock = Callable[[Translator, list[LineOrRequest], int], list[Found]]


class RayTranslator:
    """Needs a running Ray. The models travel through its object store, so the nodes need share no folder."""

    def __init__(self, folders: Sequence[Path], engine: EngineName, precision: str) -> None:
        import ray

        files = [read_files(path for path in folder.glob("*.*") if path.is_file()) for folder in folders]
        self._model = ray.put(files), engine, precision
        self._pool: GpuPool | None = None

    def translate(
        self, lines: Iterable[LineOrRequest], translate: TranslateBlock[LineOrRequest, Found], first: int = 1
    ) -> Iterator[Found]:
        import ray

        from pipeline.prepare.ray_tasks import map_on_ray

        from ..interop.outside.engine import TextEngine
        from ..ray.gpu_pool import GpuPool
        from ..ray.nodes import possible_nodes

        model, shared = self._model, ray.put(translate)  # It may hold a large glossary, so it travels once.

        def task(block: tuple[int, list[LineOrRequest]]) -> list[Found]:
            number, its_lines = block
            translator, start = _translator(*model), number + first - 1
            if isinstance(translator.engine, TextEngine):  # A short last block may be all that this worker sees.
                translator.engine.must_translate_some = start == 1
            return _fetched(shared)(translator, its_lines, start)

        nodes = possible_nodes()  # Asking for a GPU makes an autoscaler start one.
        gpus, cpus = sum(node.gpus for node in nodes), sum(node.cpus for node in nodes)
        if gpus and not self._pool:
            self._pool = GpuPool(gpus)
        blocks = numbered_blocks(blocks_of(lines, GPU_BLOCK_LINES if gpus else BLOCK_LINES))
        while wave := list(islice(blocks, BLOCKS_PER_WORKER * (gpus or cpus or 1))):  # Bounds the driver's memory.
            results = dict(self._pool.map(task, wave) if self._pool else map_on_ray(task, wave))
            for index in range(len(wave)):
                yield from results[index]

    def close(self) -> None:
        """Gives the GPUs back."""
        if self._pool:
            self._pool.close()
            self._pool = None


@contextmanager
def ray_translator(locations: Sequence[str], engine: EngineName, precision: str) -> Iterator[RayTranslator]:
    """Starts or joins Ray for the time of the block."""
    with ExitStack() as stack:
        folders = [_folder_of(location, stack) for location in locations]
        load_engine([str(folder) for folder in folders], engine, precision)  # What is wrong is said before Ray starts.
        stack.enter_context(ray_session(None, usable_cores()))
        yield stack.enter_context(closing(RayTranslator(folders, engine, precision)))


def _folder_of(location: str, stack: ExitStack) -> Path:
    if (outside := open_outside(location)) is None:
        return stack.enter_context(open_model(location))
    if outside.folder is None:
        raise UserError("An endpoint's own server does the translating, so Ray cannot help. Leave out --ray.")
    return outside.folder


@lru_cache(maxsize=1)
def _fetched(stored: Any) -> Any:
    import ray

    return ray.get(stored)


@lru_cache(maxsize=1)
def _translator(stored: Any, engine: EngineName, precision: str) -> Translator:
    """Loaded once in each worker process."""
    import ray

    with tempfile.TemporaryDirectory() as scratch:
        folders = []
        for index, files in enumerate(ray.get(stored)):
            folder = Path(scratch) / str(index)
            folders.append(folder)
            folder.mkdir()
            for name, content in files.items():
                (folder / name).write_bytes(content)
        return load_engine([str(folder) for folder in folders], engine, precision, threads=1)
