"""Full stops that end no sentence, where sentencex takes them to: after ordinals, initials and some abbreviations."""

from itertools import pairwise

import regex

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


def mend(sentences: list[str], language: str) -> list[str]:
    """Joins each piece to the one before, unless a sentence ends there. `language` is a base code."""
    groups = [[sentence] for sentence in sentences[:1]]
    for before, after in pairwise(sentences):
        if _goes_on(before[-_LOOKED_BACK:], after.lstrip(), language):
            groups[-1].append(after)
        else:
            groups.append([after])
    return ["".join(group) for group in groups]


def _goes_on(before: str, after: str, language: str) -> bool:
    if not (match := _LAST_WORDS.search(before)):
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
