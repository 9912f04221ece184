"""Text to token ids and back, through SentencePiece: one vocabulary for both languages, or one for each."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import sentencepiece

from ..errors import UserError

TOKENIZER, SOURCE_TOKENIZER = "tokenizer.model", "source_tokenizer.model"
LOOKUP, SOURCE_LOOKUP = "tokenizer.lookup", "source_tokenizer.lookup"
OPTIONAL_FILES = SOURCE_TOKENIZER, LOOKUP, SOURCE_LOOKUP
FEW_LINES = 16  # For a list, SentencePiece starts a thread, which takes longer than encoding these.

# Control characters, line separators and the mark that SentencePiece uses for a space.
_BLANKS = re.compile("[\x00-\x20\x7f-\x9f\u2028\u2029\u2581\ufeff]+")
_LINE_BREAKS = re.compile("[\x00-\x1f\x85\u2028\u2029]")


def normalize(text: str) -> str:
    """Compose accents, and turn each run of spaces and control characters into one space. Nothing else changes."""
    if not text.isprintable() or "  " in text or "\u2581" in text:
        text = _BLANKS.sub(" ", text)
    return unicodedata.normalize("NFC", text.strip())


class Tokenizer:
    """The target language's; `source` is the source language's, which is usually the same one.

    Needs no padding token, so any SentencePiece model with an end-of-sentence token will do.
    """

    def __init__(
        self, serialized: bytes, name: str = TOKENIZER, source: "Tokenizer | None" = None, lookup: bytes | None = None
    ) -> None:
        """With a `lookup`, it works as Marian does: it cuts text into pieces, and then looks each one up.

        The lookup is a SentencePiece model of just the pieces that text is cut into and that the vocabulary lacks.
        """
        self.serialized, self._source, self._lookup = serialized, source, lookup
        try:
            self._pieces = self._cutter = sentencepiece.SentencePieceProcessor()
            self._pieces.LoadFromSerializedProto(serialized)
            if lookup:  # Protocol buffers are merged by joining them.
                self._cutter = sentencepiece.SentencePieceProcessor(model_proto=serialized + lookup)
        except (RuntimeError, OSError, ValueError) as error:
            raise UserError(f"{name} is not a SentencePiece model. Give the .model file of one.") from error
        self.vocab_size: int = self._pieces.get_piece_size()
        self.end_id: int = self._pieces.eos_id()
        if self.end_id < 0:
            raise UserError(f"{name} has no end-of-sentence token. Train it again with SentencePiece's --eos_id.")
        self.start_id: int = self._pieces.bos_id() if self._pieces.bos_id() >= 0 else self.end_id
        self.unknown_id: int = self._pieces.unk_id()
        self.tags = self._tags()
        # M2M-100's layout: the end token also starts a target, and every language has a tag.
        self.tags_both_sides = bool(self.tags) and self._pieces.bos_id() == self.end_id
        special = {self.unknown_id, self._pieces.bos_id(), self._pieces.pad_id(), *self.tags.values()}
        if self.tags_both_sides:
            special.update(filter(self._pieces.is_unused, range(self.vocab_size)))
        self.never_written: list[int] = sorted(special - {-1, self.end_id})

    def _tags(self) -> dict[str, int]:
        """The id of each language's tag. No text encodes as one."""
        controls = list(filter(self._pieces.is_control, range(self.vocab_size)))
        named = zip(self.pieces(controls), controls, strict=True)
        return {piece: token for piece, token in named if piece.startswith(">>")}

    @cached_property
    def language_tags(self) -> frozenset[str]:
        """The tags that a text may begin with, as `>>deu<<` in a Marian model."""
        return frozenset(piece[1:] for piece in self.vocabulary() if piece.startswith("▁>>") and piece.endswith("<<"))

    def language_tag_of(self, line: str) -> str:
        """The one that the line begins with, if any."""
        tag = line[: line.find("<<") + 2] if line.startswith(">>") else ""
        return tag if tag and tag in self.language_tags else ""

    def tag_ids(self, tag: str) -> list[int]:
        """The tag's own token. A vocabulary that was learned without it spells it out."""
        token = self._pieces.piece_to_id(tag)
        return self.encode([tag])[0] if token == self.unknown_id else [token]

    @classmethod
    def stored(cls, read: Callable[[str], bytes], exists: Callable[[str], bool], folder: object) -> "Tokenizer":
        """From a folder that holds `all_files`."""

        def side(name: str, lookup: str, source: "Tokenizer | None" = None) -> "Tokenizer":
            return cls(read(name), f"{folder}/{name}", source, read(lookup) if exists(lookup) else None)

        return side(TOKENIZER, LOOKUP, side(SOURCE_TOKENIZER, SOURCE_LOOKUP) if exists(SOURCE_TOKENIZER) else None)

    @classmethod
    def load(cls, folder: Path) -> "Tokenizer":
        return cls.stored(lambda name: (folder / name).read_bytes(), lambda name: (folder / name).exists(), folder)

    @property
    def files(self) -> dict[str, bytes]:
        """The vocabularies, by whose digest runs and caches know it."""
        files = {TOKENIZER: self.serialized}
        if self._source:
            files[SOURCE_TOKENIZER] = self._source.serialized
        return files

    @property
    def all_files(self) -> dict[str, bytes]:
        """What a folder must hold."""
        lookups = {LOOKUP: self._lookup, SOURCE_LOOKUP: self._source._lookup if self._source else None}
        return self.files | {name: content for name, content in lookups.items() if content is not None}

    @property
    def source(self) -> "Tokenizer":
        return self._source or self

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        return self.encode_normalized([normalize(line) for line in lines])

    def encode_normalized(self, lines: list[str]) -> list[list[int]]:
        if self._lookup is not None:
            return [list(map(self._pieces.piece_to_id, self._cutter.encode(line, out_type=str))) for line in lines]
        if len(lines) < FEW_LINES:
            return [self._pieces.encode(line) for line in lines]
        return self._pieces.encode(lines, num_threads=1)

    def unknown_text(self, line: str) -> str:
        """The characters of a normalized line that become the unknown token, as SentencePiece has respelled them."""
        pieces = zip(self._pieces.encode(line), self._pieces.encode(line, out_type=str), strict=True)
        return "".join(piece for token, piece in pieces if token == self.unknown_id)

    def decode(self, ids: Sequence[int]) -> str:
        """One line, even if the model spelled a line break in bytes."""
        return _LINE_BREAKS.sub(" ", self._pieces.decode(list(ids))).strip()

    def decode_many(self, sentences: list[list[int]]) -> list[str]:
        """The inverse of `encode_normalized`."""
        return self._pieces.decode(sentences, num_threads=1) if sentences else []

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._pieces.id_to_piece(int(token)) for token in ids]

    def vocabulary(self) -> list[str]:
        return self.pieces(range(self.vocab_size))
