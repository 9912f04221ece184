"""A term's status, as termbases and people write it."""

import re
from enum import IntEnum


class Status(IntEnum):
    """In the order in which translations are tried. The last two are never used."""

    PREFERRED = 0
    ALLOWED = 1
    PROPOSED = 2
    UNKNOWN = 3
    RULED_OUT = 4


YES = ("yes", "y", "true", "1", "x", "✓", "wahr", "ja", "vrai", "oui", "verdadero", "sí")  # Excel translates TRUE.
NO = ("no", "n", "false", "0", "falsch", "nein", "faux", "non", "falso")

_WORDS = {
    Status.RULED_OUT: (
        r"(?:not|non|un|dis|never|no longer) ?(?:to be )?(?:approv|recommend|prefer|allow|admit|accept|permit|use)\w*"
        r"|do ?n[o ]?t use|deprecated|superseded|forbidden|prohibited|banned|blocked|black ?listed|rejected|obsolete"
        r"|outdated|retired|discouraged|avoid|invalid|incorrect|wrong|inactive"
    ),
    Status.PREFERRED: "preferred|recommended|standard|standardi[sz]ed|mandatory|required",
    Status.PROPOSED: "draft|new|proposed|pending|suggested|candidate|provisional|unprocessed|provisionally processed",
    Status.ALLOWED: (
        "admitted|approved|accepted|acceptable|allowed|permitted|valid|validated|verified|confirmed|reviewed|final"
        "|finali[sz]ed|active|ok|legal|regulated|synonym"
    ),
}
_PATTERNS = {status: re.compile(rf"\b(?:{words})\b") for status, words in _WORDS.items()}
_NEGATION = re.compile(r"\b(?:not|non|no|never)\b")
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?=term-admn)")  # As in TBX's preferredTerm-admn-sts.


def status_of(written: str) -> Status:
    if not written.strip() or written.strip().lower() in YES:
        return Status.ALLOWED
    if written.strip().lower() in NO:
        return Status.RULED_OUT
    words = _BETWEEN_WORDS.sub(" ", written).lower()
    status = next((status for status, pattern in _PATTERNS.items() if pattern.search(words)), Status.UNKNOWN)
    return Status.UNKNOWN if status is not Status.RULED_OUT and _NEGATION.search(words) else status
