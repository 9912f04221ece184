"""Characters that show nothing, and that editors and web pages leave in text."""

import regex

_ALWAYS = r"[\u00ad\u034f\u061c\u180e\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff\ufff9-\ufffc]"
# These spell something in some scripts: a joiner in Persian, in Hindi and in emoji, and a word's end in Khmer.
_IDLE_JOINER = r"(?<=^|[\s\p{P}\p{N}\p{Cf}\p{Latin}\p{Greek}\p{Cyrillic}\p{Han}])[\u200c\u200d]"
_IDLE_BREAK = r"(?<![\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])\u200b"
_IDLE_SELECTOR = r"(?<=^|[\s\p{Latin}])(?<!\p{Extended_Pictographic})[\ufe0e\ufe0f]"
_INVISIBLE = regex.compile("|".join((_ALWAYS, _IDLE_JOINER, _IDLE_BREAK, _IDLE_SELECTOR)))


def without_invisible(text: str) -> str:
    return text if text.isascii() else _INVISIBLE.sub("", text)
