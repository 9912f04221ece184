"""Stored bytes with a checksum in front, so that damage shows when they are read."""

import pyarrow as pa
import xxhash

CHECKSUM_BYTES = 8


def sealed(content: bytes | pa.Buffer) -> bytes:
    return b"".join([xxhash.xxh3_64_digest(content), content])


def unsealed(stored: bytes) -> pa.Buffer | None:
    """None if it is damaged."""
    content = pa.py_buffer(stored).slice(min(CHECKSUM_BYTES, len(stored)))
    return content if xxhash.xxh3_64_digest(content) == stored[:CHECKSUM_BYTES] else None
