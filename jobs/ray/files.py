"""Files as they travel through Ray's object store."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Files = dict[str, NDArray[np.uint8]]  # By name.


def read_files(paths: Iterable[Path]) -> Files:
    """As arrays, since Ray packs `bytes` with msgpack, which refuses 4 GiB and more."""
    return {path.name: np.frombuffer(path.read_bytes(), np.uint8) for path in paths}
