"""Which of sacreBLEU's tokenizers suits a language's script. None of them downloads anything."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec

from model.text.language import HAN_SCRIPTS, Language

DEFAULT_TOKENIZER = "13a"
_JAPANESE_SCRIPTS = {"Jpan", "Hira", "Kana", "Hrkt"}
# Scripts without spaces between words, by the start of their characters' Unicode names.
_UNSPACED_SCRIPTS = {
    "CJK": "Hani",
    "HIRAGANA": "Hira",
    "KATAKANA": "Kana",
    "THAI": "Thai",
    "LAO": "Laoo",
    "KHMER": "Khmr",
    "MYANMAR": "Mymr",
    "TIBETAN": "Tibt",
    "YI": "Yiii",
    "JAVANESE": "Java",
    "BALINESE": "Bali",
    "TAI THAM": "Lana",
    "TAI LE": "Tale",
    "TAI VIET": "Tavt",
    "NEW TAI LUE": "Talu",
}
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 20_000


def bleu_tokenizer(language: str, references: Sequence[str] = ()) -> str:
    """`13a` splits at spaces and punctuation, so it takes a clause of Thai for one word, and scores 0."""
    found = Language.of(language)
    script = found.likely_script or _unspaced_script_of(references)
    if script in _JAPANESE_SCRIPTS or (found.code == "ja" and script in HAN_SCRIPTS):
        return "ja-mecab" if find_spec("MeCab") and find_spec("ipadic") else "char"
    if script in HAN_SCRIPTS:
        return "zh"
    return "char" if script in _UNSPACED_SCRIPTS.values() else DEFAULT_TOKENIZER


def _unspaced_script_of(lines: Sequence[str]) -> str | None:
    """If a third of the letters are in such scripts. Japanese shows by its kana, though most may be kanji."""
    letters = filter(str.isalpha, "".join(lines[:_SAMPLE_LINES])[:_SAMPLE_CHARACTERS])
    counts = Counter(map(_unspaced_script, letters))
    spaced = counts.pop(None, 0)
    if 2 * counts.total() <= spaced:
        return None
    if 10 * (counts["Hira"] + counts["Kana"]) > counts.total():
        return "Jpan"
    [(commonest, _)] = counts.most_common(1)
    return commonest


def _unspaced_script(letter: str) -> str | None:
    name = unicodedata.name(letter, "")
    return next((script for start, script in _UNSPACED_SCRIPTS.items() if name.startswith(f"{start} ")), None)
