"""What an encoder has worked out, in files that are named after the question. Any of them may be deleted."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import xxhash

from pipeline.corpus import Encoder
from pipeline.storage.folder import Folder

CHECKSUM_BYTES = 8
READERS = 8


class Store:
    def __init__(self, encoder: Encoder, kind: str) -> None:
        self.folder = Folder(encoder.store, patient=True) / encoder.version / kind

    def get(self, key: str) -> bytes | None:
        """None if it is missing or damaged."""
        stored = self.folder.read_if_present(_name(key)) or b""
        checksum, content = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
        return content if checksum == xxhash.xxh3_64_digest(content) else None

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        with ThreadPoolExecutor(READERS) as readers:
            return list(readers.map(self.get, keys))

    def put(self, key: str, content: bytes) -> None:
        self.folder.write(_name(key), xxhash.xxh3_64_digest(content) + content)


def _name(key: str) -> str:
    return f"{key[:2]}/{key[2:]}"
