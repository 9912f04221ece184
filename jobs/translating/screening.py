"""What an outside model wrote, judged before it becomes training text. A doubtful pair is dropped."""

from collections.abc import Iterable

from model.text.language import Language
from pipeline.formats.identification import SHORTEST_JUDGED, identified_code, is_another_language

from ..interop.outside.answers import may_be_english_refusal

STOCK_SOURCES, STOCK_LETTERS = 3, 15  # So many sources with one answer of this length show it to be a stock reply.


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


class Screening:
    def __init__(self, target: str, check_language: bool) -> None:
        self.target, self.check_language = target, check_language
        self._sources: dict[int, tuple[int, ...]] = {}  # The first few of each answer. Hashes keep it small.

    def count_answers(self, pairs: Iterable[tuple[str, str]]) -> None:
        for source, answer in pairs:
            letters = _letters(answer)
            known = self._sources.get(hash(letters), ())
            if len(letters) >= STOCK_LETTERS and len(known) < STOCK_SOURCES:
                self._sources[hash(letters)] = tuple({*known, hash(_letters(source))})

    def is_stock_reply(self, answer: str) -> bool:
        """A refusal in any language gives itself away by being the answer to different sentences."""
        return len(self._sources.get(hash(_letters(answer)), ())) >= STOCK_SOURCES

    def fault(self, source: str, answer: str) -> str | None:
        if _letters(answer) == _letters(source):
            return "copy"
        if self.is_stock_reply(answer):
            return "refused"
        if Language.of(self.target).code == "en" and may_be_english_refusal(answer):
            return "refused"
        if self.check_language and self._is_wrong_language(answer):
            return "wrong_language"
        return None

    def _is_wrong_language(self, answer: str) -> bool:
        """Models fall back on English, which can be told even where the target language cannot."""
        if is_another_language(answer, self.target):
            return True
        is_english = len(answer) >= SHORTEST_JUDGED and identified_code(answer) == "en"
        return is_english and Language.of(self.target).code != "en"
