"""Text as people type it: in capitals, in title case, with a typo or a rare string, without its full stop."""

import re
import unicodedata
from collections import Counter
from random import Random

FINAL_PUNCTUATION = ".!?…。！？｡।॥؟۔։።"
CONSONANTS, VOWELS = "bcdfghjklmnprstvwxz", "aeiouy"
EMOJI = range(0x1F600, 0x1F650)
_WORD = re.compile(r"\w+")


def capitals(text: str) -> str:
    return unicodedata.normalize("NFC", text.upper())


def title_case(text: str) -> str:
    """Each word starts with a capital, and keeps its other letters. `str.title` would give "Man'S Nba"."""
    return unicodedata.normalize("NFC", " ".join(word[:1].title() + word[1:] for word in text.split(" ")))


def without_final_punctuation(text: str) -> str:
    return text.rstrip(FINAL_PUNCTUATION).rstrip() or text


def swap_letters(text: str, random: Random) -> str:
    """From a random place on, the first two unlike letters change places. Digits and marks never do."""
    start = random.randrange(max(1, len(text) - 1))
    for offset in range(len(text) - 1):
        at = (start + offset) % (len(text) - 1)
        first, second = text[at], text[at + 1]
        if first != second and first.isalpha() and second.isalpha():
            return text[:at] + second + first + text[at + 2 :]
    return text


def rare_string(random: Random) -> str:
    """What a translation must copy: a number, a made-up name, a product code or an emoji."""
    digits = str(random.randrange(10 ** random.randint(1, 6)))
    syllables = (random.choice(CONSONANTS) + random.choice(VOWELS) for _ in range(random.randint(2, 4)))
    code = "".join(random.choices(CONSONANTS.upper(), k=random.randint(1, 3))) + random.choice(["", "-"]) + digits
    return random.choice([digits, "".join(syllables).title(), code, chr(random.choice(EMOJI))])


def with_rare_string(source: str, target: str, random: Random) -> tuple[str, str]:
    """In place of a name or a number that stands once on each side; failing that, before or after both."""
    rare = rare_string(random)
    in_source, in_target = Counter(_WORD.findall(source)[1:]), Counter(_WORD.findall(target))
    shared = [word for word, count in in_source.items() if count == in_target[word] == 1 and not word.islower()]
    if shared:
        word = re.compile(rf"\b{random.choice(shared)}\b")
        return word.sub(rare, source), word.sub(rare, target)
    if random.random() < 0.5:
        return f"{rare} {source}", f"{rare} {target}"
    return f"{source} {rare}", f"{target} {rare}"
