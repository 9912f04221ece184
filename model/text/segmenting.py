"""Cutting a line into what a model can translate, and noticing what a translation has lost."""

import logging
import re
from collections import Counter
from functools import cache

from .language import HAN_SCRIPTS, Language
from .sentence_ends import mend
from .tokenizer import Tokenizer
from .words import Span

log = logging.getLogger("raymt")

WITHOUT_SPACES = {"zh", "ja", "yue", "cmn", "zho", "jpn"}  # Between sentences. So is all else in Chinese characters.
# sentencex has rules for these, and lends them to other languages without saying so.
WITH_SPLITTING_RULES = {
    "am", "ar", "bg", "bn", "ca", "da", "de", "el", "en", "es", "fi", "fr", "gu", "hi", "hy", "it",
    "ja", "kk", "kn", "ml", "mr", "my", "nl", "pa", "pl", "pt", "ru", "sk", "ta", "te", "uk",
}  # fmt: skip
PARAGRAPH = 300  # Characters. A longer line is likely to hold several sentences.
LANGUAGE_CODE = re.compile(r">>[^<>\s]+<<")  # Tells a Marian model of several target languages which to write.
PLACEHOLDER = re.compile(
    r"\{\{[^{}]*\}\}|\{[^{}\s]*\}"  # {{ name }}, {name}
    r"|%(?:\d+\$|\(\w+\))?[-+0#]?\d*(?:\.\d+)?l?[sdif@](?![a-z])"  # %s, %1$d, %(name)s
    r"|</?[A-Za-z][^<>]*>"  # <b>, </a>
)


def base_language(code: str) -> str:
    """`en` for `en-US`, `eng` or `English`."""
    return Language.of(code).code


def has_splitting_rules(language: str) -> bool:
    """Chinese needs none, as its full stop ends no abbreviation."""
    found = Language.of(language)
    return found.likely_script in HAN_SCRIPTS or (found.code in WITH_SPLITTING_RULES and found.has_usual_script)


@cache
def _notice_missing_rules(language: str) -> None:
    if not has_splitting_rules(language):
        log.warning(
            f"There are no sentence-splitting rules for {language}, so another language's are used, which may cut"
            " after an abbreviation or miss an end. To avoid that, give one sentence a line and add --no-split."
        )


def split_sentences(line: str, language: str, mended: bool = True) -> list[str]:
    """Not `mended`, they are sentencex's own, which the bare model is given."""
    import sentencex  # Only here: training needs no more than torch, sentencepiece and safetensors.

    code, _, rest = line.partition(" ")
    if LANGUAGE_CODE.fullmatch(code) and not rest.startswith(">>"):
        return [f"{code} {sentence}" for sentence in split_sentences(rest, language, mended)]
    sentences = sentencex.segment(base_language(language), line)
    if len(sentences) > 1 or len(line) > PARAGRAPH:
        _notice_missing_rules(language)
    if "".join("".join(sentences).split()) != "".join(line.split()):
        return [line]
    return mend(sentences, base_language(language)) if mended else sentences


def sentence_spans(line: str, language: str) -> list[Span]:
    """Where the sentences of `split_sentences` are, without the spaces around them."""
    spans, done = list[Span](), 0
    for sentence in filter(None, map(str.strip, split_sentences(line, language))):
        start = line.find(sentence, done)
        if start < 0:  # The splitter has changed its spaces.
            return [*spans, Span(len(line) - len(line[done:].lstrip()), len(line.rstrip()))]
        done = start + len(sentence)
        spans.append(Span(start, done))
    return spans


def join_sentences(sentences: list[str], language: str) -> str:
    return (sentence_gap(language) if len(sentences) > 1 else "").join(sentences)


def sentence_gap(language: str) -> str:
    found = Language.of(language)
    unspaced = found.likely_script in HAN_SCRIPTS or (found.code in WITHOUT_SPACES and found.likely_script != "Latn")
    return "" if unspaced else " "


def cut_to_length(ids: list[int], limit: int, tokenizer: Tokenizer) -> list[list[int]]:
    """Parts of at most `limit` tokens, cut between words where there are any."""
    parts, start = [], 0
    while len(ids) - start > limit:
        pieces = tokenizer.pieces(ids[start : start + limit + 1])
        cut = next((cut for cut in range(limit, 0, -1) if pieces[cut].startswith("▁")), limit)
        parts.append(ids[start : start + cut])
        start += cut
    return [*parts, ids[start:]] if ids else []


def lost_placeholders(source: str, translation: str) -> list[str]:
    return list(Counter(PLACEHOLDER.findall(source)) - Counter(PLACEHOLDER.findall(translation)))
