"""What the user chooses about a server."""

from dataclasses import dataclass, field
from typing import Literal

from model.search.engine import SearchConfig
from model.text.glossary import Glossary

SMALL_REQUEST = 2000  # Characters. Larger requests cannot crowd these out.
FILE_BYTES_A_CHARACTER = 10  # Most of a document can be markup.


@dataclass(frozen=True)
class Decoder:
    """How each replica translates."""

    search: SearchConfig = field(default_factory=SearchConfig)
    engine: Literal["torch", "ctranslate2"] = "torch"
    precision: str = "auto"
    batch_tokens: int | None = None
    glossary: Glossary | None = None


@dataclass(frozen=True)
class Limits:
    characters: int = 100_000  # In one request.
    requests: int = 128  # Unanswered at once, for each replica.

    @property
    def file_bytes(self) -> int:
        return FILE_BYTES_A_CHARACTER * self.characters


@dataclass(frozen=True)
class Listener:
    host: str = "127.0.0.1"
    port: int = 5050
    api_key: str | None = field(default=None, repr=False)
