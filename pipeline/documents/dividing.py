"""Dividing a translated sentence among cues, or a cue's text among lines."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import accumulate, pairwise

from model.text.content import Close, Content, Mark, Open
from pipeline.documents.passages import merged, trimmed

# Kana, Chinese characters, and Thai, Lao, Burmese and Khmer letters: scripts without spaces between words.
_UNSPACED = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff01-\uff1f\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")
_PAUSES = ",;:.!?…、。，；：！？،؟।"
# In characters: how far from its even place a cut will move.
_PAUSE_BONUS, _SPACE_BONUS, _ELEMENT_PENALTY = 8, 4, 20


def divided(content: Content, weights: Sequence[int], closes_elements: bool) -> list[Content]:
    """Parts whose lengths are about in the ratio of `weights`, cut between words. With too few words, fewer parts.

    With `closes_elements`, an element that spans a cut ends before it and starts again after it.
    """
    units = [unit for item in content for unit in (item if isinstance(item, str) else [item])]
    lengths = [0, *accumulate(int(isinstance(unit, str)) for unit in units)]
    costs = _cut_costs(units, _ELEMENT_PENALTY if closes_elements else 0)
    places, cuts = list(costs), [0]
    shares = list(accumulate(weights))[:-1][: len(places)]
    for index, share in enumerate(shares):
        even = lengths[-1] * share / sum(weights)
        free = places[: len(places) - (len(shares) - index - 1)]  # Each later cut needs a place too.
        cuts.append(min(free, key=lambda place: abs(lengths[place] - even) + costs[place]))
        places = places[places.index(cuts[-1]) + 1 :]
    parts = [trimmed(units[start:end])[1] for start, end in pairwise([*cuts, len(units)])]
    return _balanced(parts) if closes_elements else parts


def _cut_costs(units: list[str | Mark], element_penalty: int) -> dict[int, int]:
    """The places with text on both sides where a word begins, and how unwelcome a cut is there."""
    costs = {}
    depth = 0  # Of the open elements.
    last = ""  # The latest character that is no space.
    place, place_depth = None, 0  # The space after it, if there is one.
    for index, unit in enumerate(units):
        if not isinstance(unit, str):
            if isinstance(unit, Open):
                depth += 1
            elif isinstance(unit, Close):
                depth -= 1
        elif unit == " ":
            place, place_depth = index, depth
        else:
            pause = _PAUSE_BONUS if last in _PAUSES else 0
            if last and place is not None:
                costs[place] = (element_penalty if place_depth else 0) - pause - _SPACE_BONUS
            elif last == units[index - 1] and _can_part(last, unit):
                costs[index] = (element_penalty if depth else 0) - pause
            last, place = unit, None
    return costs


def _can_part(left: str, right: str) -> bool:
    is_unspaced = _UNSPACED.match(left) and _UNSPACED.match(right)
    return bool(is_unspaced) and unicodedata.category(right) in ("Lo", "Ps") and unicodedata.category(left) != "Ps"


def _balanced(parts: list[Content]) -> list[Content]:
    balanced, opened = [], list[Open]()
    for part in parts:
        reopened = list(opened)
        for item in part:
            if isinstance(item, Open):
                opened.append(item)
            elif isinstance(item, Close):
                opened.pop()
        balanced.append(merged([*reopened, *part, *(Close(mark.key) for mark in reversed(opened))]))
    return balanced
