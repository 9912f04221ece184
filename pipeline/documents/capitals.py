"""Whether the capital that begins a cue begins a sentence, where no full stop came before it."""

import re
from collections.abc import Sequence

_WORD = re.compile(r"[^\W\d_]+")
_WITHIN_SENTENCE = re.compile(r"(?<=[\w,] )[^\W\d_]+")


class SentenceStarts:
    """That of a name, a German noun or "I" does not, unless most cues begin with one and have no full stop."""

    def __init__(self, texts: Sequence[tuple[str, bool]]) -> None:
        """Each text of the file, with whether it ends a sentence."""
        capitals = sum(bool(_capitalized_start(text)) for text, _ in texts)
        self._has_full_stops = 2 * sum(ends for _, ends in texts) >= capitals
        within = {word for text, _ in texts for word in _WITHIN_SENTENCE.findall(text)}
        self._names = within if 2 * capitals <= len(texts) else set()
        after_end = [True, *(ends for _, ends in texts)]
        openers = {_capitalized_start(text) for (text, _), is_first in zip(texts, after_end, strict=False) if is_first}
        self._common_words = (openers | {word.capitalize() for word in within if word.islower()}) - within - {""}

    def begins_sentence(self, text: str) -> bool:
        word = _capitalized_start(text)
        return word in self._common_words if self._has_full_stops else bool(word) and word not in self._names


def _capitalized_start(text: str) -> str:
    """The first word, if its capital says anything."""
    first = _WORD.search(text)
    return first[0] if first and first[0][0].isupper() and not text.isupper() else ""
