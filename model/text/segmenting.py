"""Cutting a line into what a model can translate, and noticing what a translation has lost."""

import re
from collections import Counter

from .tokenizer import Tokenizer

WITHOUT_SPACES = {"zh", "ja", "yue", "cmn", "zho", "jpn"}
LANGUAGE_CODE = re.compile(r">>[^<>\s]+<<")  # Tells a Marian model of several target languages which to write.
PLACEHOLDER = re.compile(
    r"\{\{[^{}]*\}\}|\{[^{}\s]*\}"  # {{ name }}, {name}
    r"|%(?:\d+\$|\(\w+\))?[-+0#]?\d*(?:\.\d+)?l?[sdif@](?![a-z])"  # %s, %1$d, %(name)s
    r"|</?[A-Za-z][^<>]*>"  # <b>, </a>
)


def base_language(code: str) -> str:
    """`en` for `en-US`."""
    return code.replace("_", "-").partition("-")[0].lower()


def split_sentences(line: str, language: str) -> list[str]:
    import sentencex  # Only here: training needs no more than torch, sentencepiece and safetensors.

    code, _, rest = line.partition(" ")
    if LANGUAGE_CODE.fullmatch(code) and not rest.startswith(">>"):
        return [f"{code} {sentence}" for sentence in split_sentences(rest, language)]
    sentences = sentencex.segment(base_language(language), line)
    return sentences if "".join("".join(sentences).split()) == "".join(line.split()) else [line]


def join_sentences(sentences: list[str], language: str) -> str:
    return ("" if base_language(language) in WITHOUT_SPACES else " ").join(sentences)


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
