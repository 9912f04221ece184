"""Cutting a line into what a model can translate, and noticing what a translation has lost.

sentencex takes some full stops for a sentence's end that are none: after ordinals, initials and some abbreviations.
"""

import logging
import re
from collections.abc import Container, Iterator
from functools import cache
from itertools import pairwise

import regex

from .language import HAN_SCRIPTS, Language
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
WINDOW = 10_000  # Characters that sentencex sees at once. Its time grows with the square of unclosed quotation marks.
LANGUAGE_CODE = re.compile(r">>[^<>\s]+<<")  # Tells a Marian model of several target languages which to write.


# Languages that write "5." for "5th".
DOTTED_ORDINALS = {
    "bs", "cs", "da", "de", "et", "eu", "fi", "fo", "hr", "hu", "is",
    "lb", "lv", "nn", "no", "pl", "sk", "sl", "sr", "tr",
}  # fmt: skip
# German has capitals after an ordinal too. So it is known by the word before it, or by the one after.
_BEFORE_GERMAN_ORDINAL = regex.compile(
    r"(?:d(?:er|ie|as|em|en|es)|[aiu]m|[ai]ns|beim|vom|zu[mr]|(?:[mdsk]?ein|ihr|unser|eur|jed|dies)(?:e[mnrs]?)?)",
    regex.IGNORECASE,
)
_STARTS_GERMAN_SENTENCE = regex.compile(
    r"(?:D(?:er|ie|as|em|en|ann|anach|a|ort|och|ies\w*)|E[rs]|Sie|Wir|Ich|Du|Ihr|Man|Eine?|Aber|Und|I[mn]|Am|Wer|Was)\b"
)
# These always have something after them.
LEADING_ABBREVIATIONS = {
    "en": {"approx", "ca", "cf", "ch", "eq", "excl", "incl", "pp", "sec", "vol", "vs"},
    "de": {"bzgl", "ca", "evtl", "exkl", "ggf", "inkl", "sog", "zzgl"},
    "fr": {"cf", "env", "mgr", "mlle", "mm", "mme", "ste"},
    "es": {"aprox", "dra", "sr", "sra", "srta"},
    "it": {"dott", "ing", "sig"},
    "pt": {"aprox", "dra", "sr", "sra"},
}
_LAST_WORDS = regex.compile(r"(?r)(?:^|(\w*)\W+?)(\w+)\.\s*$")
_LOOKED_BACK = 60  # Characters.


def base_language(code: str) -> str:
    """`en` for `en-US`, `eng` or `English`."""
    return Language.of(code).code


def has_splitting_rules(language: str) -> bool:
    """Chinese needs none, as its full stop ends no abbreviation."""
    found = Language.of(language)
    return found.likely_script in HAN_SCRIPTS or (found.code in WITH_SPLITTING_RULES and found.has_usual_script)


@cache
def _warn_of_missing_rules(language: str) -> None:
    if not has_splitting_rules(language):
        log.warning(
            f"There are no sentence-splitting rules for {language}, so another language's are used, which may cut"
            " after an abbreviation or miss an end. To avoid that, give one sentence a line and add --no-split."
        )


def split_sentences(line: str, language: str, rejoin: bool = True, language_tags: Container[str] = ()) -> list[str]:
    """Without `rejoin`, they are sentencex's own, which the bare model is given. Each repeats the line's tag."""
    code, _, rest = line.partition(" ")
    if code in language_tags:
        return [f"{code} {sentence}" for sentence in split_sentences(rest, language, rejoin)]
    sentences = list(_segments(line, base_language(language)))
    if len(sentences) > 1 or len(line) > PARAGRAPH:
        _warn_of_missing_rules(language)
    if "".join("".join(sentences).split()) != "".join(line.split()):
        return [line]
    return _rejoin_false_splits(sentences, base_language(language)) if rejoin else sentences


def _segments(line: str, language: str) -> Iterator[str]:
    """A window's last sentence may go on, so the next window starts with it."""
    import sentencex  # Only here: training needs no more than torch, sentencepiece and safetensors.

    start = begun = 0  # Of the window, and of its first sentence.
    while True:
        window = line[start : start + WINDOW]
        sentences = sentencex.segment(language, window)
        if begun < start:
            sentences[:1] = [line[begun:start] + "".join(sentences[:1])] if len(sentences) > 1 else []
        if start + WINDOW >= len(line):
            yield from sentences or ([line[begun:]] if begun < start else [])
            return
        last = window.rfind(sentences[-1]) if len(sentences) > 1 else -1
        if last > 0:
            yield from sentences[:-1]
            start = begun = start + last
        else:
            start += WINDOW


def _rejoin_false_splits(sentences: list[str], language: str) -> list[str]:
    """Joins each piece to the one before, unless a sentence ends there. `language` is a base code."""
    groups = [[sentence] for sentence in sentences[:1]]
    for before, after in pairwise(sentences):
        if _is_false_split(before[-_LOOKED_BACK:], after.lstrip(), language):
            groups[-1].append(after)
        else:
            groups.append([after])
    return ["".join(group) for group in groups]


def _is_false_split(before: str, after: str, language: str) -> bool:
    match = _LAST_WORDS.search(before)
    if not match:
        return False
    previous, last = match[1] or "", match[2]
    if last.isdecimal():
        return language in DOTTED_ORDINALS and len(last) <= 3 and _is_ordinal(previous, after, language)
    if len(last) == 1 and last.isupper():  # "M. Martin" and "John F. Kennedy", but not "Take plan B. It works."
        return not previous or previous.istitle() or (language, last) == ("fr", "M")
    return last.lower() in LEADING_ABBREVIATIONS.get(language, ())


def _is_ordinal(previous: str, after: str, language: str) -> bool:
    if not previous or after[:1].islower():
        return True
    return (
        language == "de"
        and bool(_BEFORE_GERMAN_ORDINAL.fullmatch(previous) or previous in {"und", "oder", "bis", "ab", "seit"})
        and not _STARTS_GERMAN_SENTENCE.match(after)
    )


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
    gap = sentence_gap(language) if len(sentences) > 1 else ""
    return gap.join(sentences)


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
