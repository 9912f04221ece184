"""Which script a sentence is in, for the languages that are written in two. A model is to write only one."""

import re
from functools import cache

import regex

from model.text.language import Language
from pipeline.formats.identification import codes_for

HAN, CYRILLIC_OR_LATIN = ("Hans", "Hant"), ("Cyrl", "Latn")
TWO_SCRIPTS = {
    **dict.fromkeys(("zh", "yue"), HAN),
    **dict.fromkeys(("sr", "sh", "bs", "az", "kk", "uz"), CYRILLIC_OR_LATIN),
    **dict.fromkeys(("ks", "sd"), ("Arab", "Deva")),
    "ku": ("Arab", "Latn"),
    "pa": ("Guru", "Arab"),
}


def scripts_of(language: str) -> tuple[str, str] | None:
    return TWO_SCRIPTS.get(Language.of(language).code)


@cache
def named_script(language: str) -> str | None:
    """The one of its two that the spelling names. A region settles it only for Chinese: Serbia uses both."""
    spelled, scripts = Language.of(language), scripts_of(language)
    script = spelled.likely_script if scripts == HAN and spelled.region else spelled.script
    return script if scripts and script in scripts else None


def writes_han(language: str) -> bool:
    return Language.of(language).likely_script in (*HAN, "Jpan")


def hides_its_language(language: str) -> bool:
    """Whether its text may rightly be in a script in which the identifier knows neither it nor a relative."""
    return bool(scripts_of(language)) and not named_script(language) and len(codes_for(language)) == 1


def script_of(text: str, language: str) -> str | None:
    """None if it could be in either."""
    if (scripts := scripts_of(language)) is None:
        return None
    first, second = (len(_letters_of(script).findall(text)) for script in scripts)
    if first > second:
        return scripts[0]
    may_be_names = scripts[1] == "Latn" and first > 0  # Latin words stand in text of every script.
    return scripts[1] if second > first and not may_be_names else None


def is_in_other_script(text: str, language: str) -> bool:
    """Than the one that `language` names."""
    wanted = named_script(language)
    return wanted is not None and script_of(text, language) not in (None, wanted)


@cache
def _letters_of(script: str) -> re.Pattern[str] | regex.Pattern[str]:
    """Unicode does not tell the two Chinese scripts apart, but each has an encoding that lacks the other's forms."""
    if script not in HAN:
        return regex.compile(rf"\p{{Script={script}}}")
    unified = "".join(map(chr, range(0x4E00, 0xA000)))
    simplified, traditional = (set(unified.encode(codec, "ignore").decode(codec)) for codec in ("gb2312", "big5"))
    own = simplified - traditional if script == "Hans" else traditional - simplified
    return re.compile(f"[{''.join(sorted(own))}]")  # `regex` would try them one by one.
