"""What an encoder has worked out, in files that are named after the question. Any of them may be deleted."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from pipeline.corpus import Encoder
from pipeline.storage.checksums import sealed, unsealed
from pipeline.storage.folder import Folder

READERS = 8


class Store:
    def __init__(self, encoder: Encoder, kind: str) -> None:
        self.folder = Folder(encoder.store, patient=True) / encoder.version / kind

    def get(self, key: str) -> bytes | None:
        """None if it is missing or damaged."""
        content = unsealed(self.folder.read_if_present(_name(key)) or b"")
        return None if content is None else content.to_pybytes()

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        with ThreadPoolExecutor(READERS) as readers:
            return list(readers.map(self.get, keys))

    def put(self, key: str, content: bytes) -> None:
        self.folder.write(_name(key), sealed(content))


def _name(key: str) -> str:
    return f"{key[:2]}/{key[2:]}"
